"""The `detections` table, which is a cache."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from stillery.location import Location
from stillery.store.caches import Cache
from stillery.store.schemas import DETECTIONS

_CACHE = Cache("detections", DETECTIONS)


def read_detections(store: Location, detector: str) -> pl.DataFrame:
    return _CACHE.read(store, pl.col("detector") == detector).unique("picture_id")


def add_detections(store: Location, rows: Sequence[dict[str, Any]]) -> None:
    _CACHE.add(store, rows)
