"""Turn the tables into the arrays that clocks are fitted to."""

import numpy as np
import polars as pl

from stillery.clocks.evidence import (
    DAY,
    HOUR,
    LEAST_INLIERS,
    TAG_SLACK_S,
    Links,
    Moments,
    Rank,
    link_weights,
)
from stillery.clocks.linking import SAME_COLOURS, as_codes
from stillery.config.settings import Settings
from stillery.ingest.epochs import pinned_offset, with_epochs
from stillery.ingest.kinds import matches
from stillery.ingest.sidecars import with_sidecars
from stillery.ingest.towns import in_space

# The columns of `assets` that say how far a file's time can be relied on.
FACTS = (
    *("key", "width", "height", "file_lat", "file_lon", "gps_time"),
    *("exif_time", "xmp_time", "container_time", "container_utc"),
)

_TIMES = ("key", "owner", "camera", "local_time", "utc_time", "time_source", "zone_source")
_OF_AN_END = (
    *("row", "seconds", "zone_s", "lat", "lon"),
    *("pixels", "is_tagged", "is_nameless", "is_wall_assumed"),
)
_GPS_SLACK_S, _GPS_SHARE = 60, 0.8
# Other zones are assumed, or come from logs, which go by the times that are measured here.
_KNOWN_ZONES = ["file", "position", "camera"]
_ZONE_STEP_S, _ZONE_SLACK_S = HOUR // 2, 180
# A view that a camera has on more days than this is part of a routine.
_ROUTINE_DAYS = 2
_LIKELY_CONFIRMED = 0.85
# A resized picture is at least this like its original, and has at most this share of its pixels.
_SAME_PICTURE, _RESIZED = 0.9, 0.7
# No sound carries further.
_EARSHOT_M = 1000
# Encoders pad a recording by less than this, and signatures are good to as much.
_PADDING_S = 0.6


def file_facts(assets: pl.DataFrame, companions: pl.DataFrame) -> pl.DataFrame:
    """Positions are those of the file or its sidecar. One from a log depends on the clock."""
    return with_sidecars(
        assets.with_columns(has_fix=pl.col("file_lat").is_not_null()), companions
    ).select(
        *("key", "lat", "lon", "has_fix", "gps_time", "container_utc"),
        pixels=pl.col("width").cast(pl.Int64) * pl.col("height"),
        is_tagged=pl.coalesce("exif_time", "xmp_time", "container_time").is_not_null(),
    )


def ordered_moments(
    frames: pl.DataFrame, recordings: pl.DataFrame, facts: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """Frames and recordings in the order of `Moments`, with what is known of their clocks."""
    frames = frames.select(*_TIMES, "frame_id")
    recordings = recordings.select(*_TIMES, "content_id", "duration_s")
    local, utc = pl.col("local_time"), pl.col("utc_time").dt.replace_time_zone(None)
    moments = pl.concat([frames, recordings], how="diagonal").join(facts, "key", "left")
    has_zone = pl.col("zone_source").is_in(_KNOWN_ZONES).fill_null(False)
    is_utc = pl.col("time_source").is_in(["takeout", "gps"])
    is_utc |= ~pl.col("is_tagged") & (utc.min().over("key") == pl.col("container_utc"))
    moments = moments.with_columns(
        seconds=local.dt.epoch("us") / 1e6,
        # Abroad, an assumed zone is wrong for a camera whose clock is right.
        zone_s=pl.when(has_zone | is_utc).then((local - utc).dt.total_seconds()),
        is_wall_assumed=(is_utc & ~has_zone).fill_null(False),
        is_nameless=pl.col("camera").str.ends_with("/unknown"),
        pinned=pinned_offset(settings),
    )
    moments = with_epochs(moments).sort("camera", "epoch", "seconds", "key", "frame_id")
    has_own = (pl.col("zone_source") == "file").fill_null(False)
    is_held = (has_own | pl.col("lat").is_not_null()).any().over("camera")
    moments = moments.with_columns(rank=_rank(settings), is_held=is_held)
    return moments.drop("has_fix", "gps_time", "container_utc").with_row_index("row")


def _rank(settings: Settings) -> pl.Expr:
    utc, is_nameless = pl.col("utc_time").dt.replace_time_zone(None), pl.col("is_nameless")
    is_close = (utc - pl.col("gps_time")).abs().dt.total_seconds() <= _GPS_SLACK_S
    # A time that came from GPS agrees with it, and proves nothing of the clock.
    is_close = pl.when(pl.col("time_source") != "gps").then(is_close)
    month = pl.col("local_time").dt.truncate("1mo")
    is_confirmed = is_close.mean().over("camera", "epoch", month) >= _GPS_SHARE
    names = settings.reference_camera
    writes = (pl.col("zone_source") == "file").fill_null(False) | pl.col("has_fix")
    return (
        pl.when(pl.col("pinned").is_not_null())
        .then(int(Rank.SURE))
        .when(matches(pl.col("camera"), names) if names else False)
        .then(int(Rank.NAMED))
        .when(is_nameless & ~pl.col("is_tagged") & ~pl.col("has_fix"))
        .then(int(Rank.NO_WITNESS))
        .when(is_confirmed)
        .then(int(Rank.SURE))
        .when(writes | (writes.any().over("camera") & ~is_nameless))
        .then(int(Rank.SETS_ITSELF))
        .otherwise(int(Rank.SET_BY_HAND))
    )


def as_moments(moments: pl.DataFrame, anchors: pl.DataFrame) -> Moments:
    looks = anchors.select("frame_id").with_row_index("look")
    looks = moments.select("frame_id").join(looks, "frame_id", "left", maintain_order="left")
    return Moments(
        camera=moments["camera"].rle_id().to_numpy().astype(np.intp),
        file=moments["key"].rank("dense").to_numpy().astype(np.intp),
        look=looks["look"].cast(pl.Int64).fill_null(-1).to_numpy(),
        codes=as_codes(anchors["look"]) if anchors.height else np.zeros((1, 8), np.uint8),
        **{
            name: moments[name].to_numpy()
            for name in ("epoch", "seconds", "rank", "is_held", "pinned")
        },
    )


def picture_pairs(
    moments: pl.DataFrame, anchors: pl.DataFrame, links: pl.DataFrame
) -> pl.DataFrame:
    """The links between cameras, each with its `number` in `links`."""
    ends = anchors.select("frame_id", "camera", "content_id", "day").join(
        moments.select("frame_id", *_OF_AN_END), on="frame_id"
    )
    ends = ends.with_columns(pl.col("camera", "day").rank("dense"))
    pairs = links.with_row_index("number").join(ends, on="frame_id")
    pairs = pairs.join(ends, left_on="other_id", right_on="frame_id").sort("number")
    is_own = pl.col("camera") == pl.col("camera_right")
    own = pairs.filter(is_own)
    again = pl.concat([own.select("row", day="day_right"), own.select(row="row_right", day="day")])
    routine = again.unique().group_by("row").len().filter(pl.col("len") >= _ROUTINE_DAYS)["row"]
    is_routine = pl.any_horizontal(pl.col("row", "row_right").is_in(routine.implode()))
    pairs = pairs.filter(~is_own).with_columns(delta_s=_delta(pl.lit(0.0)))
    pairs = _without_copies(pairs, _is_resized("", "_right"), _is_resized("_right", ""))
    pairs = _with_metres(pairs.filter(~is_routine, _is_comparable()))
    return pairs.drop("^(lat|lon|seconds|zone_s|day|pixels|is_tagged|is_nameless|is_wall).*$")


def recording_pairs(moments: pl.DataFrame, alignments: pl.DataFrame) -> pl.DataFrame:
    ends = moments.drop_nulls("content_id").select(
        "content_id", "camera", "duration_s", *_OF_AN_END
    )
    pairs = alignments.join(ends, on="content_id")
    pairs = pairs.join(ends, left_on="other_id", right_on="content_id")
    pairs = pairs.filter(pl.col("camera") != pl.col("camera_right"))
    shift, one, other = pl.col("shift_s"), pl.col("duration_s"), pl.col("duration_s_right")
    # Two cameras neither start and stop together, nor have the same footage.
    is_inside = (shift < _PADDING_S) & (one - shift < other + _PADDING_S)
    is_around = (shift > -_PADDING_S) & (other + shift < one + _PADDING_S)
    is_same = (pl.col("by") == "signature") | (is_inside & is_around)
    pairs = _without_copies(pairs, is_same & is_inside, is_same & is_around)
    pairs = _with_metres(pairs.filter(~(is_inside & is_around)).with_columns(delta_s=_delta(shift)))
    pairs = pairs.filter(pl.col("metres").fill_nan(0) <= _EARSHOT_M, _is_comparable())
    # Some cameras tag a recording with its end, which must not pass for a wrong clock.
    delta = pl.col("delta_s")
    is_end = ((delta + gap).abs() < TAG_SLACK_S for gap in (one, -other, one - other))
    is_explained = pl.any_horizontal(is_end) & (delta.abs() > TAG_SLACK_S)
    pairs = pairs.with_columns(delta_s=pl.when(is_explained).then(0.0).otherwise(delta))
    return pairs.sort("row", "row_right", "by")


def without_aligned(pictures: pl.DataFrame, alignments: pl.DataFrame) -> pl.DataFrame:
    """An alignment speaks for its videos' key frames, even if it turns out to be no evidence."""
    for ends in (["content_id", "other_id"], ["other_id", "content_id"]):
        pairs = alignments.select(content_id=ends[0], content_id_right=ends[1])
        pictures = pictures.join(pairs, pairs.columns, "anti", maintain_order="left")
    return pictures


def _is_resized(side: str, other: str) -> pl.Expr:
    is_smaller = pl.col(f"pixels{side}") <= _RESIZED * pl.col(f"pixels{other}")
    has_lost_tags = ~pl.col(f"is_tagged{side}") | ~pl.col(f"is_nameless{other}")
    return (pl.col("similarity") > _SAME_PICTURE) & is_smaller & has_lost_tags


def _without_copies(pairs: pl.DataFrame, left: pl.Expr, right: pl.Expr) -> pl.DataFrame:
    """Drop every pair of a file that names no device, if some pair shows it to be a copy."""
    copies = pl.concat(
        pairs.filter(is_copy, f"is_nameless{side}")[f"row{side}"]
        for side, is_copy in (("", left), ("_right", right))
    )
    return pairs.filter(~pl.any_horizontal(pl.col("row", "row_right").is_in(copies.implode())))


def _with_metres(pairs: pl.DataFrame) -> pl.DataFrame:
    others = pairs.select(lat="lat_right", lon="lon_right")
    return pairs.with_columns(
        metres=1000 * np.linalg.norm(in_space(pairs) - in_space(others), axis=1)
    )


def _is_comparable() -> pl.Expr:
    """Between a time in UTC and a wall clock, whole hours are more likely a zone than an error."""
    delta = pl.col("delta_s").abs()
    is_zone = ((delta + _ZONE_SLACK_S) % _ZONE_STEP_S <= 2 * _ZONE_SLACK_S) & delta.is_between(
        _ZONE_STEP_S, 15 * HOUR
    )
    is_assumed = pl.col("is_wall_assumed") | pl.col("is_wall_assumed_right")
    return ~(is_zone & is_assumed & (pl.col("zone_s") + pl.col("zone_s_right")).is_null())


def _delta(shift_s: pl.Expr) -> pl.Expr:
    """Instants are compared, unless a wrong date may have given one of them a wrong summer time."""
    by_wall = pl.col("seconds_right") - pl.col("seconds") - shift_s
    by_instant = by_wall - pl.col("zone_s_right") + pl.col("zone_s")
    return pl.when(by_instant.abs() < DAY).then(by_instant).otherwise(by_wall)


def as_links(pictures: pl.DataFrame, recordings: pl.DataFrame, *, is_hopeful: bool) -> Links:
    """Links are numbered through both tables. If hopeful, fresh ones are taken to pass SIFT."""
    is_promising = (pl.col("similarity") > _LIKELY_CONFIRMED) | (pl.col("strips") > SAME_COLOURS)
    hope = pl.col("is_fresh") & is_promising & is_hopeful
    is_confirmed = pictures.select((pl.col("inliers") >= LEAST_INLIERS).fill_null(hope)).to_series()
    similarity, metres = (pictures[name].to_numpy() for name in ("similarity", "metres"))
    weights = link_weights(similarity, is_confirmed.to_numpy(), metres)
    pairs = pl.concat(rows.select("row", "row_right", "delta_s") for rows in (pictures, recordings))
    return Links(
        pairs["row"].to_numpy().astype(np.intp),
        pairs["row_right"].to_numpy().astype(np.intp),
        pairs["delta_s"].to_numpy(),
        # Among confirmed links, the one that looks most alike stands for its place.
        np.concatenate([weights * (0.99 + similarity / 100), recordings["strength"].to_numpy()]),
        is_exact=np.arange(pairs.height) >= pictures.height,
        number=np.arange(pairs.height),
    )
