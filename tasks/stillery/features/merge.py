"""Fold staged rows into the features' tables, and take out those whose pictures are gone."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from stillery.engine.build import Build, day_groups
from stillery.engine.fingerprints import fingerprints
from stillery.engine.partitions import write_file
from stillery.engine.store import as_arrow
from stillery.engine.table import Table
from stillery.features.progress import is_current, picture_files, staged_results, with_parts
from stillery.features.tables import FAILURES, PART, of_pictures, table_of
from stillery.storage.files import DataFile, read_parquet
from stillery.storage.location import Location
from stillery.support.threads import ahead

_FILES_AT_ONCE = 4


def merge_features(build: Build) -> None:
    """It needs no feature's code, so it serves those that the run does not name as well."""
    pictures = with_parts(picture_files(build.tables))
    inputs, before = fingerprints(pictures, PART), build.published.read(FAILURES)
    failures = []
    for name in of_pictures(build.state.features):
        record = build.state.features[name]
        table = table_of(name, record)
        staged = staged_results(build, name).join(pictures, on="picture_id")
        _merge_rows(build, table, pictures, inputs, staged)
        kept = before.filter(is_current(build, name), feature=name)
        kept = kept.join(pictures, "picture_id", "semi").join(staged, "picture_id", "anti")
        fresh = staged.drop_nulls("error").with_columns(feature=pl.lit(name))
        failures.append(failed := pl.concat([kept, fresh.select(kept.columns)]))
        record["failed"] = failed.height
        record["behind"] = pictures.height - build.tables.count(table) - failed.height
    build.put(FAILURES, pl.concat(failures))


def _merge_rows(
    build: Build, table: Table, pictures: pl.DataFrame, inputs: dict[str, str], staged: pl.DataFrame
) -> None:
    redone, held = set(staged[PART]), build.published.files(table)
    stale = build.parts(table, inputs, redone).stale.keys()
    # A picture that has another day now comes from a partition that is stale or gone.
    touched = stale | (held.keys() - inputs.keys()) if is_current(build, table.name) else set()
    paths = {part: own.paths[0] for part, own in held.items()}
    stored = build.published.read(table, ["picture_id", PART], touched).select(
        "picture_id", source=pl.col(PART).replace_strict(paths, return_dtype=pl.String)
    )
    rows = pl.concat(
        [
            stored.join(staged, "picture_id", "anti"),
            staged.filter(pl.col("error").is_null()).select(stored.columns),
        ]
    ).join(pictures, on="picture_id")
    by_part = {part: some for (part,), some in rows.partition_by(PART, as_dict=True).items()}
    # A partition without rows has no file.
    filled = {part: mark for part, mark in inputs.items() if part in by_part or part not in stale}
    parts = build.parts(table, filled, redone)

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for group in day_groups({part: by_part[part].height for part in parts.stale}):
            wanted = as_arrow(pl.concat(by_part[part] for part in group))
            files = [parts.stale[part] for part in group]
            yield partial(write_parts, build.store, table.file_schema, files, wanted)

    parts.commit(chain.from_iterable(build.cluster.run(tasks())))


def write_parts(
    store: Location, schema: pa.Schema, files: Sequence[DataFile], wanted: pa.Table
) -> list[DataFile]:
    """`wanted` has each picture's partition, and the `source` file to copy its row from."""

    def among(rows: pa.Table, column: str, value: str) -> pa.Table:
        ids = wanted.filter(pc.field(column) == value)["picture_id"].combine_chunks()
        return rows.filter(pc.is_in(rows["picture_id"], ids.cast(pa.string())))

    def read(source: str) -> pa.Table:
        rows = among(read_parquet(store, source, schema.names), "source", source)
        return rows.select(schema.names).cast(schema)

    rows = pa.concat_tables(ahead(read, wanted["source"].unique().to_pylist(), _FILES_AT_ONCE))
    written = []
    for file in files:
        own = among(rows, PART, file.partition).sort_by("picture_id")
        written.append(write_file(store, file, own))
    return written
