"""Decide which files show the same moment, and so share one frame."""

import hashlib
from datetime import timedelta

import polars as pl

from stillery.ingest.kinds import FOLDER, KEY, STEM, has_extension
from stillery.media.formats import RAW_EXTENSIONS

# What the stems of partners may have beyond the name that they share.
RAW_SUFFIX, LIVE_SUFFIX = r"\.raw-\d+\..*", r"(?:_hevc|\.heic|\.jpe?g)$"
# However partners are named, this much is the same.
PARTNERS_NAME = STEM.str.to_lowercase().str.replace_all(r"(?s)_hevc|\..*", "")

_SAME_SHOT = timedelta(seconds=2)
_LONGEST_LIVE_S, _SAME_LIVE_S = 6, 10
_TIME = ("recorded", "recorded_in_utc", "offset_s", "time_source", "time_known")
# ExifTool leaves the file as it was beside the one that it has corrected.
_IS_BACKUP = KEY.str.ends_with("_original")


def with_moments(pictures: pl.DataFrame) -> pl.DataFrame:
    """Add `moment`, which such files share, and `is_primary` for the one that stands for it."""
    pictures = _with_shown(pictures)
    raw_partners = _raw_partners(pictures.filter(kind="picture"))
    stills = pictures.join(raw_partners, on=["owner", "shown"], how="anti")
    partners = pl.concat([raw_partners, _live_partners(stills)])
    pictures = pictures.join(partners, on=["owner", "shown"], how="left")
    shown = pictures.select("owner", pl.coalesce("partner", "shown"))
    ids = pl.Series([frame_id(*frame) for frame in shown.iter_rows()], dtype=pl.String)
    # The copy that knows its time best speaks for the others. "a (1).jpg" yields to "a.jpg".
    preference = (
        pl.col("partner").is_not_null(),
        _IS_BACKUP,
        "trust",
        pl.col("lat").is_null(),
        pl.col("state") != "ok",
        STEM.str.len_bytes(),
        "key",
    )
    pictures = pictures.with_columns(moment=ids).with_row_index()
    copies = pictures.filter(pl.col("moment").is_duplicated()).sort(preference)
    lesser = copies.filter(~pl.col("moment").is_first_distinct())["index"].implode()
    # A RAW file's sidecar also speaks for the JPEG that stands for it.
    by_trust = copies.sort(_IS_BACKUP, "trust", maintain_order=True).group_by("moment")
    best = by_trust.agg(pl.col(_TIME).first(), pl.col("lat", "lon").drop_nulls().first())
    if not best.is_empty():
        pictures = pictures.update(best, on="moment", include_nulls=True)
    return pictures.with_columns(is_primary=~pl.col("index").is_in(lesser)).drop(
        "partner", "shown", "index"
    )


def frame_id(owner: str, shown: str, position_s: float | None = None) -> str:
    return hashlib.sha256(f"{owner}\0{shown}\0{position_s}".encode()).hexdigest()[:24]


def _with_shown(files: pl.DataFrame) -> pl.DataFrame:
    """Add `shown`: the picture, and the time too if its owner has an earlier photo just like it.

    A covered camera takes the same pixels again and again. A copy without a time joins the first.
    """
    own = pl.col("still_id")
    recorded = pl.when(pl.col("time_known").is_in(["full", "time_of_day"])).then("recorded")
    taken = pl.when(~_IS_BACKUP).then(pl.coalesce("exif_time", "xmp_time", recorded))
    copies = files.filter(own.is_duplicated()).group_by("owner", "still_id", "content_id")
    later = copies.agg(taken=taken.min()).filter(
        pl.col("taken") > pl.col("taken").min().over("owner", "still_id")
    )
    later = later.select(
        "owner", "content_id", shown=pl.format("{} {}", own, pl.col("taken").dt.epoch())
    )
    files = files.join(later, on=["owner", "content_id"], how="left", maintain_order="left")
    return files.with_columns(shown=pl.coalesce("shown", own))


def _raw_partners(pictures: pl.DataFrame) -> pl.DataFrame:
    """For each RAW file, what is `shown` by the JPEG or HEIC that the camera wrote with it."""
    is_raw = has_extension(RAW_EXTENSIONS)
    pictures = pictures if pictures.select(is_raw.any()).item() else pictures.clear()
    shot = STEM.str.to_lowercase().str.replace(RAW_SUFFIX, "")
    files = pictures.select("owner", "shown", "exif_time", raw=is_raw, shot=shot, folder=FOLDER)
    raws, developed = files.filter("raw"), files.filter(~pl.col("raw"))
    raws = raws.join(developed, on=["owner", "shown"], how="anti")
    # Counters wrap around, so a shared name needs the same time, or failing that the same folder.
    same_time = (pl.col("exif_time") - pl.col("exif_time_right")).abs() <= _SAME_SHOT
    return (
        raws.join(developed, on=["owner", "shot"])
        .filter(same_time.fill_null(pl.col("folder") == pl.col("folder_right")))
        .group_by("owner", "shown")
        .agg(partner=pl.col("shown_right").min())
    )


def _live_partners(files: pl.DataFrame) -> pl.DataFrame:
    """For the clip of each Live Photo or motion photo, what is `shown` by its still."""
    name = STEM.str.to_lowercase().str.replace(LIVE_SUFFIX, "")
    clips = files.filter(pl.col("duration_s") <= _LONGEST_LIVE_S, kind="video").select(
        "owner", "shown", "container_time", "container_utc", name=name, folder=FOLDER
    )
    stills = files.filter(kind="picture") if clips.height else files.clear()
    stills = stills.select("owner", "exif_time", name=name, folder=FOLDER, partner="shown")
    apart_s = (pl.col("exif_time") - pl.coalesce("container_time", "container_utc")).abs()
    apart_s = apart_s.dt.total_seconds()
    # A clip may know only UTC, which is some quarter hours from the still's wall clock.
    same_time = ((apart_s + _SAME_LIVE_S) % 900 <= 2 * _SAME_LIVE_S) & (apart_s < 15 * 3600)
    return (
        clips.join(stills, on=["owner", "name"])
        .filter(same_time.fill_null(pl.col("folder") == pl.col("folder_right")))
        .group_by("owner", "shown")
        .agg(pl.col("partner").min())
    )
