"""Finished shards, of this run or of an earlier one that was never published."""

from collections.abc import Sequence

import polars as pl

from stillery.jobs.extract import staging_folder
from stillery.stages.run import Run
from stillery.store.files import read_parquet
from stillery.store.schemas import SHARD
from stillery.store.store import as_frame
from stillery.threads import ahead


def read_staged(run: Run, columns: Sequence[str]) -> pl.DataFrame:
    """Every staged row's `key`, `token` and `columns`, with the `source` file that holds it."""
    store, folder = run.store.location, staging_folder(run.recipe)
    columns = ["key", "token", *columns]

    def read(name: str) -> pl.DataFrame:
        path = f"{folder}/{name}"
        return as_frame(read_parquet(store, path, columns)).with_columns(source=pl.lit(path))

    nothing = as_frame(SHARD.empty_table().select(columns)).with_columns(source=pl.lit(""))
    return pl.concat([nothing, *ahead(read, (store / folder).names())])
