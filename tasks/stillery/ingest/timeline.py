"""From raw facts about files to frames with an owner, a camera, a time and a day."""

import hashlib
from typing import NamedTuple

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest import owners
from stillery.ingest.assets import PICTURE
from stillery.ingest.capture_time import with_capture_time
from stillery.ingest.kinds import FOLDER
from stillery.ingest.logs.join import with_context, with_log_zones
from stillery.ingest.moments import frame_id, with_moments
from stillery.ingest.neighbours import (
    KNOWN_ZONES,
    known_zones,
    with_neighbours_zones,
    zone_by_wall_clock,
)
from stillery.ingest.offsets import Offsets, shift
from stillery.ingest.sidecars import with_sidecars
from stillery.ingest.timezones import with_zones
from stillery.ingest.towns import with_towns

UNDATED = "undated"
IS_DATED = pl.col("time_known").is_in(["full", "date"])
HAS_CLOCK = pl.col("time_known").is_in(["full", "time_of_day"])

_IS_TIMED = pl.col("time_known") == "full"
_AHEAD = pl.col("local_time") - pl.col("utc_time").dt.replace_time_zone(None)
_CLOCK = (
    *("key", "owner", "camera", "lat", "lon"),
    *("recorded", "recorded_in_utc", "offset_s", "time_known"),
)
_IDENTITY = ("key", "content_id", "kind", "owner", "state", "duration_s")
_CLAIMS = (
    *("exif_time", "exif_offset_s", "xmp_time", "xmp_offset_s", "gps_time", "edit_time"),
    *("container_time", "container_offset_s", "container_utc", "modified", "file_lat", "file_lon"),
)


class Timeline(NamedTuple):
    """Times are as recorded. `as_shown` corrects them."""

    frames: pl.DataFrame
    # A row per picture of each file, in order. Its `moment` is the id of the frame that stands for
    # it: for the clip of a Live Photo, that of the still. Only key frames have a `frame_id` too.
    members: pl.DataFrame
    # The videos and sounds whose time is known.
    recordings: pl.DataFrame
    # Each timed file's `offset_s`, how far its shown wall clock is `ahead` of UTC, and the offset
    # from UTC that it has `lent_s` to others.
    clocks: pl.DataFrame


def derive_frames(
    files: pl.DataFrame,
    keyframes: pl.DataFrame,
    companions: pl.DataFrame,
    spans: pl.DataFrame,
    settings: Settings,
    source_root: str,
    offsets: Offsets | None = None,
    other_zones: pl.DataFrame | None = None,
) -> Timeline:
    """`other_zones` are the `KNOWN_ZONES` of files that are not among these."""
    is_seen = pl.col("kind") != "sound"
    # Each step drops the columns that it has used up, since this holds a row for every file.
    files = files.select(*_IDENTITY, *_CLAIMS, camera=owners.camera(), still_id=PICTURE)
    files = with_capture_time(with_sidecars(files, companions), settings, source_root)
    files = with_moments(files.drop("modified", "^(gps|edit|sidecar|takeout)_.*$"))
    frames = files.filter("is_primary").drop("state", "trust", "is_primary")
    frames = frames.drop("^(exif|xmp|container)_.*$")
    files = files.filter(is_seen).select("key", "content_id", "still_id", "moment")

    unzoned = frames.select(_CLOCK).filter(_IS_TIMED, ~pl.col("recorded_in_utc"))
    frames = with_zones(with_log_zones(frames, spans), settings)
    known = known_zones(frames.filter(_IS_TIMED))
    lent, known = known.select("key", lent_s="utc_offset_s"), known.select(*KNOWN_ZONES)
    known = pl.concat([known] if other_zones is None else [known, other_zones]).unique()
    frames = with_neighbours_zones(frames, known, settings.timezone).drop("recorded_in_utc")
    clocks = frames.filter(_IS_TIMED).select(
        *("key", "owner", "camera", "local_time", "utc_time", "zone_source"),
        has_fix=pl.col("lat").is_not_null(),
        ahead=_AHEAD,
    )
    clocks = clocks.join(lent, on="key", how="left", maintain_order="left")
    clocks = clocks.with_columns((offsets or Offsets()).of(clocks, settings))
    clocks = _with_corrected_zones(clocks, unzoned, spans, known, settings)
    del unzoned, lent

    recordings = frames.filter(_IS_TIMED, pl.col("kind") != "picture")
    frames = _at_keyframes(frames.filter(is_seen).drop("duration_s"), keyframes)
    shown = as_shown(frames, clocks) if spans.height else frames
    frames = with_context(shown, spans).with_columns(frames.select("local_time", "utc_time"))
    frames = with_towns(frames)
    frames = frames.with_columns(day=_day(frames))
    members = _members(files, keyframes, frames)
    return Timeline(frames.drop("moment", "kind"), members, recordings, clocks)


def as_shown(rows: pl.DataFrame, clocks: pl.DataFrame) -> pl.DataFrame:
    """Frames or recordings with the times that the user is shown. Whatever joins uses these."""
    moved = clocks.filter(pl.col("offset_s") != 0).select("key", "offset_s", "ahead")
    if moved.is_empty():
        return rows
    local = pl.col("local_time") + shift()
    utc = (local - pl.col("ahead")).dt.replace_time_zone("UTC")
    return (
        rows.join(moved, on="key", how="left", maintain_order="left")
        .with_columns(
            local_time=local,
            utc_time=pl.when(pl.col("offset_s").is_null()).then("utc_time").otherwise(utc),
        )
        .drop("offset_s", "ahead")
    )


def _with_corrected_zones(
    clocks: pl.DataFrame,
    unzoned: pl.DataFrame,
    spans: pl.DataFrame,
    known: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """The zone of a wrong wall clock is looked up again, for the right date and hour."""
    moved = clocks.filter(pl.col("offset_s") != 0).select("key", by=shift())
    moved = unzoned.join(moved, on="key").with_columns(pl.col("recorded") + pl.col("by"))
    if moved.is_empty():
        return clocks
    # The clock may be wrong because its owner is away, so the setting comes last.
    nearby = zone_by_wall_clock(moved, known).cast(pl.String)
    moved = with_log_zones(moved, spans).with_columns(
        log_zone=pl.coalesce(nearby, "log_zone", "track_zone")
    )
    ahead = with_zones(moved, settings).select("key", ahead=_AHEAD)
    return clocks.update(ahead, on="key", include_nulls=True)


def _with_pictures(files: pl.DataFrame, keyframes: pl.DataFrame) -> pl.DataFrame:
    """A row for each photo, and for each key frame of each video."""
    keyframes = keyframes.select("content_id", "position_s", "picture_id").sort("position_s")
    pictures = files.join(keyframes, on="content_id", how="left", maintain_order="left_right")
    return pictures.with_columns(picture_id=pl.coalesce("picture_id", "still_id")).drop("still_id")


def _at_keyframes(moments: pl.DataFrame, keyframes: pl.DataFrame) -> pl.DataFrame:
    frames = _with_pictures(moments, keyframes)
    into = pl.duration(microseconds=(pl.col("position_s").fill_null(0) * 1e6).round())
    is_video = frames["kind"] == "video"
    positions = frames.filter(is_video).select("owner", "content_id", "position_s").iter_rows()
    ids = pl.Series([frame_id(*position) for position in positions], dtype=pl.String)
    return frames.with_columns(
        pl.col("local_time", "utc_time") + into,
        frame_id=frames["moment"].clone().scatter(is_video.arg_true(), ids),
    )


def _members(files: pl.DataFrame, keyframes: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    stills = frames.filter(kind="picture").select("moment", still="frame_id", still_day="day")
    moving = frames.filter(kind="video").select("moment", "picture_id", "frame_id", "day")
    return (
        _with_pictures(files, keyframes)
        .join(stills, on="moment", how="left", maintain_order="left")
        .join(moving, on=["moment", "picture_id"], how="left", maintain_order="left")
        .select(
            *("key", "picture_id", "position_s", "frame_id"),
            moment=pl.coalesce("still", "frame_id"),
            day=pl.coalesce("still_day", "day"),
        )
    )


def month(day: pl.Expr) -> pl.Expr:
    return day.str.slice(0, len("2015-04")).fill_null("none")


def _day(frames: pl.DataFrame) -> pl.Expr:
    """The local date. Undated frames are spread by folder over names that reveal nothing."""
    folders = frames.filter(~IS_DATED).select(FOLDER.unique()).to_series()
    buckets = {
        name: f"{UNDATED}-{hashlib.sha256(name.encode()).hexdigest()[:2]}" for name in folders
    }
    return (
        pl.when(IS_DATED)
        .then(pl.col("local_time").dt.date().cast(pl.String))
        .otherwise(FOLDER.replace_strict(buckets, default=None, return_dtype=pl.String))
    )
