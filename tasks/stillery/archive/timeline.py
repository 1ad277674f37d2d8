"""From raw facts about files to frames with an owner, a camera, a time and a day."""

import hashlib

import polars as pl

from stillery.archive import owners
from stillery.archive.capture_time import with_capture_time
from stillery.archive.kinds import FOLDER
from stillery.archive.logs.join import with_context, with_log_zones
from stillery.archive.moments import frame_id, with_moments
from stillery.archive.sidecars import with_sidecars
from stillery.archive.towns import with_towns
from stillery.archive.zones import with_zones
from stillery.settings import Settings

UNDATED = "undated"
IS_DATED = pl.col("time_known").is_in(["full", "date"])

_IDENTITY = ("key", "content_id", "kind", "owner", "state", "duration_s")
_CLAIMS = (
    *("exif_time", "exif_offset_s", "xmp_time", "xmp_offset_s", "gps_time", "edit_time"),
    *("container_time", "container_offset_s", "container_utc", "modified", "file_lat", "file_lon"),
)


def derive_frames(
    files: pl.DataFrame,
    keyframes: pl.DataFrame,
    companions: pl.DataFrame,
    spans: pl.DataFrame,
    settings: Settings,
    source_root: str,
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """A row per frame, one per picture of each file in order, and one per timed recording.

    A picture's `moment` is the id of the frame that stands for it: for the clip of a Live Photo,
    that of the still. Only a video's key frames have a `frame_id` there too.
    """
    is_seen = pl.col("kind") != "sound"
    # Each step drops the columns that it has used up, since this holds a row for every file.
    files = files.select(*_IDENTITY, *_CLAIMS, camera=owners.camera())
    files = with_capture_time(with_sidecars(files, companions), settings, source_root)
    files = with_moments(files.drop("modified", "^(xmp|gps|edit|sidecar|takeout)_.*$"))
    frames = files.filter("is_primary").drop("state", "trust", "is_primary")
    frames = frames.drop("^(exif|container)_.*$")
    files = files.filter(is_seen).select("key", "content_id", "moment")

    frames = with_zones(with_log_zones(frames, spans), settings)
    recordings = frames.filter(pl.col("kind") != "picture", time_known="full")
    frames = _at_keyframes(frames.filter(is_seen).drop("duration_s"), keyframes)
    frames = with_towns(with_context(frames, spans))
    frames = frames.with_columns(day=_day(frames))
    return frames.drop("moment", "kind"), _members(files, keyframes, frames), recordings


def _with_pictures(files: pl.DataFrame, keyframes: pl.DataFrame) -> pl.DataFrame:
    """A row for each photo, and for each key frame of each video."""
    keyframes = keyframes.select("content_id", "position_s", "picture_id").sort("position_s")
    pictures = files.join(keyframes, on="content_id", how="left", maintain_order="left_right")
    return pictures.with_columns(picture_id=pl.coalesce("picture_id", "content_id"))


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
