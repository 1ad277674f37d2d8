"""Finished work, of this run or of an earlier one that was never published."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from stillery.engine.store import as_frame
from stillery.ingest.recordings import large_recordings
from stillery.ingest.sampled_ids import content_ids
from stillery.ingest.staging import Area, staging_folder
from stillery.ingest.tables import PIECE, SHARD
from stillery.stages.run import Run
from stillery.storage.files import read_parquet
from stillery.support.threads import ahead


def read_staged(run: Run, columns: Sequence[str]) -> pl.DataFrame:
    """Every staged file's `key`, `token` and `columns`, with the `source` file that holds it."""
    wanted = ["key", "token", *columns]
    if "content_id" not in columns:
        return _read(run, "files", SHARD, wanted)
    rows = _read(run, "files", SHARD, list(dict.fromkeys([*wanted, "checksum", "sample_id"])))
    return _with_stored_ids(run, rows).select(*wanted, "source")


def read_pieces(run: Run, columns: Sequence[str]) -> pl.DataFrame:
    """The best attempt at each piece of a video. `columns` must include `retry`."""
    attempts = _read(run, "pieces", PIECE, ["content_id", "piece", *columns])
    return attempts.sort("retry").unique(["content_id", "piece"], keep="first").drop("source")


def _with_stored_ids(run: Run, rows: pl.DataFrame) -> pl.DataFrame:
    probed, last = rows.drop_nulls("checksum"), run.published.run
    if probed.is_empty() or last is None:
        return rows
    withheld = {content for rule in run.privacy.rules for content in rule.contents}
    withheld.update(run.privacy.withheld["content_id"].drop_nulls())
    has_moved = last["source"] != str(run.source)
    ids = content_ids(probed, large_recordings(run.published), withheld, has_moved)
    stored = pl.col("checksum").replace_strict(ids["checksum"], ids["content_id"], default=None)
    return rows.with_columns(content_id=pl.coalesce(stored, "content_id"))


def _read(run: Run, area: Area, schema: pa.Schema, columns: list[str]) -> pl.DataFrame:
    store, folder = run.store.location, staging_folder(run.recipe, area)

    def read(name: str) -> pl.DataFrame:
        path = f"{folder}/{name}"
        return as_frame(read_parquet(store, path, columns)).with_columns(source=pl.lit(path))

    nothing = as_frame(schema.empty_table().select(columns)).with_columns(source=pl.lit(""))
    # What an earlier release staged may lack a column.
    return pl.concat([nothing, *ahead(read, (store / folder).names())], how="diagonal")
