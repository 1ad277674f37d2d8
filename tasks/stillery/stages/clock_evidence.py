"""Turn the tables into the arrays that clocks are fitted to."""

import numpy as np
import polars as pl

from stillery.analysis.clocks.evidence import DAY, LEAST_INLIERS, Links, Moments, link_weights
from stillery.archive.epochs import pinned_offset, with_epochs
from stillery.archive.kinds import matches
from stillery.archive.towns import in_space
from stillery.settings import Settings
from stillery.stages.links import SAME_COLOURS, as_codes

_TIMES = ("key", "owner", "camera", "local_time", "utc_time", "time_source", "zone_source")
_GPS_SLACK_S, _GPS_SHARE = 60, 0.8
# In a vote, phones count for more: they write their zone and position, and set themselves.
_TRUST = {"file": 1.6, "position": 1.2}
_NAMELESS_TRUST = 0.9
# A view that a camera has on more days than this is part of a routine.
_ROUTINE_DAYS = 2
_LIKELY_CONFIRMED = 0.85
_TAG_SLACK_S = 2


def ordered_moments(
    frames: pl.DataFrame, recordings: pl.DataFrame, fixes: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """Frames and recordings in the order of `Moments`, with what is known of their clocks."""
    frames = frames.join(fixes, on="frame_id", how="left").select(*_TIMES, "frame_id", "gps_time")
    recordings = recordings.select(*_TIMES, "content_id", "duration_s")
    local, utc = pl.col("local_time"), pl.col("utc_time").dt.replace_time_zone(None)
    moments = pl.concat([frames, recordings], how="diagonal").with_columns(
        seconds=local.dt.epoch("us") / 1e6,
        # Abroad, the zone of the settings is wrong for a camera whose clock is right.
        zone_s=pl.when(pl.col("zone_source") != "setting").then((local - utc).dt.total_seconds()),
    )
    moments = with_epochs(moments).sort("camera", "epoch", "seconds", "key", "frame_id")
    is_close = (utc - pl.col("gps_time")).abs().dt.total_seconds() <= _GPS_SLACK_S
    # A time that came from GPS agrees with it, and proves nothing of the clock.
    is_close = pl.when(pl.col("time_source") != "gps").then(is_close)
    is_sure = is_close.mean().over("camera", "epoch", local.dt.truncate("1mo")) >= _GPS_SHARE
    if settings.reference_camera:
        is_sure = matches(pl.col("camera"), settings.reference_camera)
    is_nameless = pl.col("camera").str.ends_with("/unknown")
    trust = pl.col("zone_source").replace_strict(_TRUST, default=1.0, return_dtype=pl.Float64)
    return moments.with_row_index("row").with_columns(
        pinned=pinned_offset(settings),
        is_sure=is_sure.fill_null(False) & pinned_offset(settings).is_null(),
        is_nameless=is_nameless,
        trust=trust * pl.when(is_nameless).then(_NAMELESS_TRUST).otherwise(1),
    )


def as_moments(moments: pl.DataFrame, anchors: pl.DataFrame) -> Moments:
    looks = anchors.select("frame_id").with_row_index("look")
    looks = moments.select("frame_id").join(looks, "frame_id", "left", maintain_order="left")
    return Moments(
        camera=moments["camera"].rle_id().to_numpy().astype(np.intp),
        look=looks["look"].cast(pl.Int64).fill_null(-1).to_numpy(),
        codes=as_codes(anchors["look"]) if anchors.height else np.zeros((1, 8), np.uint8),
        **{
            name: moments[name].to_numpy()
            for name in ("epoch", "seconds", "is_sure", "trust", "pinned", "is_nameless")
        },
    )


def picture_pairs(
    moments: pl.DataFrame, anchors: pl.DataFrame, links: pl.DataFrame
) -> pl.DataFrame:
    """The links between cameras, each with its `number` in `links`."""
    ends = anchors.select("frame_id", "camera", "lat", "lon", "content_id", "day").join(
        moments.select("frame_id", "row", "seconds", "zone_s"), on="frame_id"
    )
    ends = ends.with_columns(pl.col("camera", "day").rank("dense"))
    pairs = links.with_row_index("number").join(ends, on="frame_id")
    pairs = pairs.join(ends, left_on="other_id", right_on="frame_id").sort("number")
    is_own = pl.col("camera") == pl.col("camera_right")
    own = pairs.filter(is_own)
    again = pl.concat([own.select("row", day="day_right"), own.select(row="row_right", day="day")])
    routine = again.unique().group_by("row").len().filter(pl.col("len") >= _ROUTINE_DAYS)["row"]
    is_routine = pl.any_horizontal(pl.col("row", "row_right").is_in(routine.implode()))
    pairs = pairs.filter(~is_own, ~is_routine).with_columns(delta_s=_delta(pl.lit(0.0)))
    others = pairs.select(lat="lat_right", lon="lon_right")
    metres = 1000 * np.linalg.norm(in_space(pairs) - in_space(others), axis=1)
    return pairs.with_columns(metres=metres).drop("^(lat|lon|seconds|zone_s|day).*$")


def recording_pairs(moments: pl.DataFrame, alignments: pl.DataFrame) -> pl.DataFrame:
    ends = moments.drop_nulls("content_id").select(
        "content_id", "camera", "row", "seconds", "zone_s", "duration_s"
    )
    pairs = alignments.join(ends, on="content_id")
    pairs = pairs.join(ends, left_on="other_id", right_on="content_id")
    pairs = pairs.filter(pl.col("camera") != pl.col("camera_right")).sort("row", "row_right", "by")
    pairs = pairs.with_columns(delta_s=_delta(pl.col("shift_s")))
    # Some cameras tag a recording with its end, which must not pass for a wrong clock.
    delta, one, other = pl.col("delta_s"), pl.col("duration_s"), pl.col("duration_s_right")
    is_end = ((delta + gap).abs() < _TAG_SLACK_S for gap in (one, -other, one - other))
    is_explained = pl.any_horizontal(is_end) & (delta.abs() > _TAG_SLACK_S)
    return pairs.with_columns(delta_s=pl.when(is_explained).then(0.0).otherwise(delta))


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
