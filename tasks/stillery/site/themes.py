"""The page of themes: each one's typical events, and its week."""

import calendar

import polars as pl

from stillery.engine.store import Snapshot
from stillery.events.tables import EVENTS, THEMES
from stillery.pages.render import render

_NAMES_SHOWN = 3


def themes_page(tables: Snapshot, events: pl.DataFrame) -> bytes:
    """`events` have their pages and tiles."""
    # Joined only here, so that an event which changes its theme leaves its day's page alone.
    events = events.join(tables.read(EVENTS, ["event_id", "theme_id"]), on="event_id")
    themes = tables.read(THEMES).sort("events", "theme_id", descending=True)
    typical = events.filter(pl.col("event_id").is_in(themes["typical_events"].explode().implode()))
    start = pl.col("start")
    hours = events.filter(time_known="full").group_by(
        "theme_id", weekday=start.dt.weekday() - 1, hour=start.dt.hour()
    )
    names = events.group_by("theme_id", "label").len().sort(-pl.col("len").cast(int), "label")
    return render(
        "themes.html",
        root="",
        themes=themes.to_dicts(),
        typical=typical.rows_by_key("event_id", named=True, include_key=True, unique=True),
        weeks=hours.len().sort("weekday", "hour").rows_by_key("theme_id", named=True),
        names=names.group_by("theme_id").head(_NAMES_SHOWN).rows_by_key("theme_id"),
        weekdays=list(calendar.day_abbr),
    )
