"""The `detections` table. It is a cache: anyone may add to it, and no run restores it."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.location import Location
from stillery.store.delta import Log
from stillery.store.files import DataFile, read_parquet, write_parquet
from stillery.store.schemas import DETECTIONS
from stillery.store.store import as_frame
from stillery.threads import ahead

_NAME = "detections"


def read_detections(store: Location, detector: str) -> pl.DataFrame:
    files = log.files() if (log := Log.open(store, _NAME)) else []
    parts = [DETECTIONS.empty_table(), *ahead(lambda file: read_parquet(store, file.path), files)]
    return pl.concat(map(as_frame, parts)).filter(detector=detector).unique("picture_id")


def add_detections(store: Location, rows: Sequence[dict[str, Any]]) -> None:
    log = Log.create(store, _NAME, DETECTIONS, None)
    file = DataFile(_NAME, "", f"{uuid.uuid4().hex}.parquet", rows=len(rows))
    size = write_parquet(store, file.path, pa.Table.from_pylist(rows, DETECTIONS))
    log.append(replace(file, size=size))
