"""Write a partition's rows, but for those that its large files hold already."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
import pyarrow as pa

from stillery.engine.store import as_frame
from stillery.engine.table import Table
from stillery.storage.files import DataFile, write_parquet
from stillery.storage.location import Location

# A row that changes has its whole file written again, so files are kept to about this size.
_FILE_BYTES = 4 << 20


def write_file(store: Location, file: DataFile, rows: pa.Table) -> DataFile:
    return replace(file, size=write_parquet(store, file.path, rows), rows=rows.num_rows)


def write_files(store: Location, table: Table, first: DataFile, rows: pa.Table) -> list[DataFile]:
    return [write_file(store, *one) for one in cut_into_files(table, first, rows)]


def cut_into_files(
    table: Table, first: DataFile, rows: pa.Table
) -> list[tuple[DataFile, pa.Table]]:
    """At least one file, numbered from `first` on, and the rows of each."""
    count = 1 + rows.nbytes // _FILE_BYTES if table.order else 1
    length = -(-rows.num_rows // count)
    return [
        (first.following(number), rows.slice(number * length, length)) for number in range(count)
    ]


def unchanged(
    store: Location, table: Table, rows: pl.DataFrame, keepable: Sequence[DataFile]
) -> tuple[list[DataFile], pl.DataFrame]:
    """The files whose rows are all among these, and the rows that are in none of those files."""
    if not keepable:
        return [], rows
    rows = rows.cast(as_frame(table.file_schema.empty_table().select(rows.columns)).schema)
    kept, hashes, is_new = [], rows.hash_rows(), pl.repeat(True, rows.height, eager=True)
    for file in keepable:
        try:
            held = as_frame(table.read(store, (file.path,), rows.columns)).hash_rows()
        except OSError:  # Writing its rows again is what mends a lost or damaged file.
            continue
        is_held = hashes.is_in(held.implode()) & is_new
        if 0 < is_held.sum() == len(held) == held.n_unique():
            kept.append(file)
            is_new &= ~is_held
    return kept, rows.filter(is_new)
