"""What a store holds besides its published run: older versions, and work that was not published."""

from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from stillery.engine.pruning import sizes_in
from stillery.engine.store import Snapshot, as_frame, every_file
from stillery.engine.table import Table
from stillery.storage.delta import LOG_FOLDER
from stillery.storage.files import read_parquet
from stillery.support.threads import ahead

SCRATCH = ("staging", "work")


def read_history(
    tables: Snapshot, table: Table, columns: Sequence[str], scratch: Sequence[str] = ()
) -> pl.DataFrame:
    """The distinct rows of the table's other versions, and of the files in `scratch` folders.

    A column that a file lacks is null.
    """
    store, published = tables.location, {file.path for file in every_file(tables.files(table))}
    paths = [
        path
        for folder in (f"tables/{table.name}", *scratch)
        for name in sizes_in(store / folder)
        if (path := f"{folder}/{name}") not in published and not name.startswith(LOG_FOLDER)
    ]
    nothing = as_frame(table.schema.empty_table().select(columns))

    def read(path: str) -> pl.DataFrame:
        # A run may clear a file away meanwhile, and a damaged one must not stop an erasure.
        with suppress(FileNotFoundError, ValueError):
            if (rows := read_parquet(store, path, columns)).num_columns:
                return as_frame(table.completed(rows, columns)).select(columns).unique()
        return nothing

    return pl.concat([nothing, *ahead(read, paths)], how="vertical_relaxed").unique()
