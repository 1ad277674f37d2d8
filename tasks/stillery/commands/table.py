"""A table of the published run, for users' own queries."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from stillery.engine.runs import RUNS
from stillery.engine.store import Store, as_frame, every_file
from stillery.errors import UsageError
from stillery.features.tables import PART, stored_features
from stillery.stages.catalog import catalog_of
from stillery.storage.delta import Log
from stillery.storage.failures import storage_errors
from stillery.storage.files import read_parquet
from stillery.support.threads import ahead
from stillery.support.wording import near_matches

_FILES_AT_ONCE = 4


@storage_errors()
def scan_table(store: Store, name: str) -> pl.LazyFrame:
    """It reads as every command does, so it needs no storage options, and old rows have nulls."""
    if name == RUNS.name:
        return as_frame(store.runs()).lazy()
    tables = store.published()
    known = {table.name: table for table in catalog_of(stored_features(tables)).tables}
    if (table := known.get(name)) is None:
        hint = near_matches(name, known) or f" It has: {', '.join(sorted(known))}."
        raise UsageError(f"The store has no table {name!r}.{hint}")
    files = every_file(tables.files(table))
    if table.is_cache and (log := Log.open(store.location, name)):
        files = log.files()
    schema = as_frame(table.schema.empty_table()).drop(PART, strict=False).schema

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = columns or list(schema)
        stored = [column for column in wanted if column != table.partition] or [*table.columns][:1]
        parts = ahead(lambda f: read_parquet(store.location, f.path, stored), files, _FILES_AT_ONCE)
        for file, part in zip(files, parts, strict=True):
            rows = as_frame(table.completed(part, stored))
            rows = rows.with_columns(pl.lit(file.partition).alias(table.partition or PART))
            rows = rows.select(wanted)[:limit]
            yield rows if predicate is None else rows.filter(predicate)
            if limit is not None and not (limit := limit - rows.height):
                return

    return register_io_source(batches, schema=schema)
