"""The `detections` table, which is a cache."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from stillery.location import Location
from stillery.store.caches import DETECTIONS_CACHE


def read_detections(store: Location, detector: str) -> pl.DataFrame:
    return DETECTIONS_CACHE.read(store, pl.col("detector") == detector).unique("picture_id")


def add_detections(store: Location, rows: Sequence[dict[str, Any]]) -> None:
    DETECTIONS_CACHE.add(store, rows)
