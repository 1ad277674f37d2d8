"""What a table is, and the types of its columns."""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

TEXT = pa.string()
TEXTS = pa.list_(pa.string())
COUNT = pa.int64()
SMALL = pa.int32()
REAL = pa.float32()
PRECISE = pa.float64()
VECTOR = pa.list_(pa.float32())
WALL_CLOCK = pa.timestamp("us")
INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Table:
    name: str
    partition: str
    columns: dict[str, pa.DataType]

    @property
    def file_schema(self) -> pa.Schema:
        """As in Delta generally, the partition column is in the log and not in the files."""
        return pa.schema(self.columns)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({**self.columns, self.partition: TEXT})

    def completed(self, rows: pa.Table, columns: Iterable[str]) -> pa.Table:
        """Rows that were written before a column existed have null in it."""
        for name in columns:
            if name not in rows.column_names:
                rows = rows.append_column(name, pa.nulls(rows.num_rows, self.columns[name]))
        return rows
