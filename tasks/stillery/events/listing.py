"""List events."""

from datetime import date, timedelta
from typing import Any

import polars as pl

from stillery.config.filters import parse_day
from stillery.engine.store import Snapshot
from stillery.events.editing import edited_events
from stillery.ingest.timeline import IS_DATED
from stillery.storage.failures import storage_errors

_LISTED = (
    *("event_id", "start", "end", "label", "event_type", "keys", "keyframes"),
    *("owner", "time_known", "scene_id", "place", "town", "country", "frame_count"),
    *("event_type_confidence", "theme_id"),
)


@storage_errors()
def list_events(tables: Snapshot, day: date | str | None) -> list[dict[str, Any]]:
    if day is None:
        events = edited_events(tables)
    else:
        chosen = parse_day(day)
        # An event just after midnight is stored with the evening that it continues.
        months = {f"{chosen + timedelta(days):%Y-%m}" for days in (-1, 0, 1)}
        events = edited_events(tables, months).filter(day=chosen.isoformat())
    positions = pl.col("stills").list.eval(pl.element().struct["position_s"])
    events = events.sort(~IS_DATED, "start_s", "start", "event_id")
    events = events.select(*_LISTED, keyframe_positions_s=positions)
    return events.with_columns(pl.col("start", "end").dt.strftime("%Y-%m-%dT%H:%M:%S")).to_dicts()
