"""Finished work, of this run or of an earlier one that was never published."""

from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from stillery.jobs.staging import Area, staging_folder
from stillery.stages.run import Run
from stillery.store.files import read_parquet
from stillery.store.schemas import PIECE, SHARD
from stillery.store.store import as_frame
from stillery.threads import ahead


def read_staged(run: Run, columns: Sequence[str]) -> pl.DataFrame:
    """Every staged file's `key`, `token` and `columns`, with the `source` file that holds it."""
    return _read(run, "files", SHARD, ["key", "token", *columns])


def read_pieces(run: Run, columns: Sequence[str]) -> pl.DataFrame:
    """The best attempt at each piece of a video. `columns` must include `retry`."""
    attempts = _read(run, "pieces", PIECE, ["content_id", "piece", *columns])
    return attempts.sort("retry").unique(["content_id", "piece"], keep="first").drop("source")


def _read(run: Run, area: Area, schema: pa.Schema, columns: list[str]) -> pl.DataFrame:
    store, folder = run.store.location, staging_folder(run.recipe, area)

    def read(name: str) -> pl.DataFrame:
        path = f"{folder}/{name}"
        return as_frame(read_parquet(store, path, columns)).with_columns(source=pl.lit(path))

    nothing = as_frame(schema.empty_table().select(columns)).with_columns(source=pl.lit(""))
    return pl.concat([nothing, *ahead(read, (store / folder).names())])
