"""The `timeline` table: what analyze needs of all frames, and merge of those that it leaves."""

import polars as pl

from stillery.engine.build import Build
from stillery.frames.tables import TIMELINE
from stillery.ingest.neighbours import KNOWN_ZONES, UTC_HOUR
from stillery.ingest.timeline import Timeline, month

# Only a recording's row has this flag, which is quicker to read than `frame_id`.
IS_FRAME = pl.col("is_readable").is_null()
# One row for each photo or recording that has a clock.
IS_TIMED_FILE = (pl.col("time_known") == "full") & pl.col("position_s").is_null()

_OF_RECORDINGS = ("content_id", "duration_s", "has_sound", "is_readable")
_OF_MERGE = ("offset_s", "lent_s")


def timeline_rows(derived: Timeline, assets: pl.DataFrame) -> pl.DataFrame:
    facts = assets.select(
        "key",
        has_sound=pl.col("sound_codec").is_not_null(),
        is_readable=pl.col("state").is_in(["ok", "partial"]),
    )
    recordings = derived.recordings.join(facts, on="key")
    recordings = recordings.with_columns(day=pl.col("local_time").dt.date().cast(pl.String))
    rows = pl.concat(
        [
            some.select(name for name in TIMELINE.columns if name in some)
            for some in (derived.frames.drop("content_id"), recordings)
        ],
        how="diagonal",
    )
    rows = rows.join(derived.clocks.select("key", *_OF_MERGE), on="key", how="left")
    rows = rows.join(assets.select("key", "generation").drop_nulls(), on="key", how="left")
    rows = rows.with_columns(month=month(pl.col("day"))).sort("key", "position_s")
    return rows.select(TIMELINE.schema.names).cast(pl.Schema(TIMELINE.schema))


def read_timeline(build: Build) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every frame's times and places, and every timed recording's."""
    rows = build.read_once(TIMELINE).drop(_OF_MERGE)
    recordings = rows.filter(~IS_FRAME).drop("frame_id", "day", "position_s")
    return rows.filter(IS_FRAME).drop(_OF_RECORDINGS), recordings


def lent_zones(rows: pl.LazyFrame) -> pl.DataFrame:
    zones = rows.filter(IS_TIMED_FILE).drop_nulls("lent_s")
    zones = zones.with_columns(hour=UTC_HOUR, utc_offset_s="lent_s")
    return zones.select(*KNOWN_ZONES).unique().collect()
