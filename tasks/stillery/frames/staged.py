"""Finished work, of this run or of an earlier one that was never published."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from stillery.engine.build import Build
from stillery.engine.store import as_frame
from stillery.ingest.recordings import large_recordings
from stillery.ingest.sampled_ids import content_ids
from stillery.ingest.staging import PIECE, SHARD, STAGED_TAGS, Area, staging_folder
from stillery.privacy.remembered import privacy_of
from stillery.storage.files import read_parquet
from stillery.support.threads import ahead


def read_staged(build: Build, columns: Sequence[str]) -> pl.DataFrame:
    """Every staged file's `key`, `token` and `columns`, with the `source` file that holds it."""
    wanted = ["key", "token", *columns]
    if "content_id" not in columns:
        return _read(build, "files", SHARD, wanted)
    rows = _read(build, "files", SHARD, list(dict.fromkeys([*wanted, "checksum", "sample_id"])))
    return _with_stored_ids(build, rows).select(*wanted, "source")


def read_pieces(build: Build, columns: Sequence[str]) -> pl.DataFrame:
    """The best attempt at each piece of a video. `columns` must include `retry`."""
    attempts = _read(build, "pieces", PIECE, ["content_id", "piece", *columns])
    return attempts.sort("retry").unique(["content_id", "piece"], keep="first").drop("source")


def read_staged_tags(build: Build) -> pl.DataFrame:
    return _read(build, "tags", STAGED_TAGS, STAGED_TAGS.names)


def _with_stored_ids(build: Build, rows: pl.DataFrame) -> pl.DataFrame:
    probed, last = rows.drop_nulls("checksum"), build.published.run
    if probed.is_empty() or last is None:
        return rows
    withheld = {content for rule in privacy_of(build).rules for content in rule.contents}
    withheld.update(privacy_of(build).withheld["content_id"].drop_nulls())
    has_moved = last["source"] != str(build.source)
    ids = content_ids(probed, large_recordings(build.published), withheld, has_moved)
    stored = pl.col("checksum").replace_strict(ids["checksum"], ids["content_id"], default=None)
    return rows.with_columns(content_id=pl.coalesce(stored, "content_id"))


def _read(build: Build, area: Area, schema: pa.Schema, columns: list[str]) -> pl.DataFrame:
    store, folder = build.store, staging_folder(build.recipe, area)

    def read(name: str) -> pl.DataFrame:
        path = f"{folder}/{name}"
        return as_frame(read_parquet(store, path, columns)).with_columns(source=pl.lit(path))

    nothing = as_frame(schema.empty_table().select(columns)).with_columns(source=pl.lit(""))
    # What an earlier release staged may lack a column.
    return pl.concat([nothing, *ahead(read, (store / folder).names())], how="diagonal")
