"""Minutes per owner, day and label."""

from datetime import timedelta

import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.events.tables import EVENTS, TIME_USE
from stillery.ingest.timeline import month

LONGEST_FRAME_S = 60
_DAY = timedelta(days=1)
_STEP_S = (pl.col("duration_s") / (pl.col("frame_count") - 1)).fill_nan(0)
# An event's last frame stands for as long as the others do. Without a time, its length would
# come from when its files were last saved.
RECORDED_S = (pl.col("duration_s") + _STEP_S.clip(0, LONGEST_FRAME_S)) * (
    pl.col("time_known") != "none"
)


def update_time_use(build: Build) -> None:
    build.put(TIME_USE, time_use(build.tables).with_columns(month=month(pl.col("day"))))


def time_use(tables: Snapshot) -> pl.DataFrame:
    """Events' time by label, beside the day's wear time. An event past midnight is shared out."""
    events = tables.read(
        EVENTS, ["owner", "label", "start", "duration_s", "frame_count", "time_known"]
    )
    end = pl.col("start") + pl.duration(milliseconds=1000 * RECORDED_S)
    events = events.filter(time_known="full").with_columns(end=end)
    events = events.with_columns(
        day=pl.date_ranges(pl.col("start").dt.date(), pl.col("end").dt.date())
    )
    midnight = pl.col("day").cast(pl.Datetime("us"))
    inside = pl.min_horizontal("end", midnight + _DAY) - pl.max_horizontal("start", midnight)
    return (
        events.explode("day")
        .group_by("owner", pl.col("day").cast(pl.String), "label")
        .agg(minutes=inside.sum().dt.total_milliseconds() / 60_000)
        .filter(pl.col("minutes") > 0)
        .sort("owner", "day", "label")
        .with_columns(wear_minutes=pl.col("minutes").sum().over("owner", "day"))
        .with_columns(pl.col("minutes", "wear_minutes").round(2))
    )
