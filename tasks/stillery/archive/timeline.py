"""From raw facts about files to frames with an owner, a camera, a time and a day."""

import hashlib

import polars as pl

from stillery.archive import owners
from stillery.archive.capture_time import with_capture_time
from stillery.archive.kinds import FOLDER
from stillery.archive.logs.join import with_context, with_log_zones
from stillery.archive.moments import with_frame_ids
from stillery.archive.sidecars import with_sidecars
from stillery.archive.towns import with_towns
from stillery.archive.zones import with_zones
from stillery.settings import Settings

UNDATED = "undated"
IS_DATED = pl.col("time_known").is_in(["full", "date"])

_IDENTITY = ("key", "content_id", "owner", "state")
_CLAIMS = (
    *("exif_time", "exif_offset_s", "xmp_time", "xmp_offset_s", "gps_time", "edit_time"),
    *("modified", "file_lat", "file_lon"),
)


def derive_frames(
    pictures: pl.DataFrame,
    companions: pl.DataFrame,
    spans: pl.DataFrame,
    settings: Settings,
    source_root: str,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row per frame, and each picture's `key` with its `frame_id` and `day`."""
    # Each step drops the columns that it has used up, since this holds a row for every picture.
    pictures = pictures.select(*_IDENTITY, *_CLAIMS, camera=owners.camera())
    pictures = with_capture_time(with_sidecars(pictures, companions), source_root)
    pictures = with_frame_ids(pictures.drop("modified", "^(xmp|gps|edit|sidecar|takeout)_.*$"))
    frames = pictures.filter("is_primary").drop("state", "trust", "is_primary", "^exif_.*$")
    pictures = pictures.select("key", "frame_id")
    frames = with_towns(with_context(with_zones(with_log_zones(frames, spans), settings), spans))
    frames = frames.with_columns(day=_day(frames), position_s=pl.lit(None, pl.Float64))
    members = pictures.join(frames.select("frame_id", "day"), "frame_id")
    return frames, members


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
