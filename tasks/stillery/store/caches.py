"""Tables that are caches: anyone may add to them, and no run restores them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.location import Location
from stillery.store.delta import Log
from stillery.store.files import DataFile, read_parquet, write_parquet
from stillery.store.store import as_frame
from stillery.threads import ahead


@dataclass(frozen=True)
class Cache:
    name: str
    schema: pa.Schema

    def read(self, store: Location, wanted: pl.Expr) -> pl.DataFrame:
        def read_one(file: DataFile) -> pl.DataFrame:
            return as_frame(read_parquet(store, file.path)).filter(wanted)

        files = log.files() if (log := Log.open(store, self.name)) else []
        return pl.concat([as_frame(self.schema.empty_table()), *ahead(read_one, files)])

    def add(self, store: Location, rows: Sequence[dict[str, Any]]) -> None:
        log = Log.create(store, self.name, self.schema, None)
        file = DataFile(self.name, "", f"{uuid.uuid4().hex}.parquet", rows=len(rows))
        size = write_parquet(store, file.path, pa.Table.from_pylist(rows, self.schema))
        log.append(replace(file, size=size))
