"""Order frames into streams, and cut those into periods that can be analysed apart."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from stillery.ingest.kinds import FOLDER, KEY
from stillery.ingest.offsets import shift
from stillery.support.hashing import digest

# A camera that never pauses has its stream cut at this hour.
QUIET_HOUR = timedelta(hours=5)
ENDLESS = timedelta(hours=20)
_SAME_OUTING = timedelta(hours=1)
# Modification times closer than this come from copying, and say nothing of order or pauses.
_BULK_COPY_S = 2
_MOST_OWNERS = 32

_OWN_CLOCKS = ["exif", "xmp", "xmp_sidecar"]
_STREAM = ("owner", "time_known", "folder")


def corrected(frames: pl.DataFrame, corrections: pl.DataFrame) -> pl.DataFrame:
    """Add each frame's clock offset to its times."""
    if corrections.is_empty():
        return frames
    frames = frames.join(corrections, on="frame_id", how="left", maintain_order="left")
    times = [name for name in ("local_time", "utc_time") if name in frames.columns]
    return frames.with_columns(pl.col(times) + shift()).drop("offset_s")


def with_periods(frames: pl.DataFrame, gap_s: float, kept: Sequence[str] = ()) -> pl.DataFrame:
    """Frames in stream order, with their `stream`, `period`, and `seconds` on a steady clock.

    A period is normally a day, but keeps an evening that runs past midnight in one piece. Frames
    whose time is only partly known form streams of their own, one per folder or video. A day
    with many owners is several periods, so that a photo of one leaves most others' events alone.
    """
    is_timed, is_video = pl.col("time_known") == "full", pl.col("position_s").is_not_null()
    folder = pl.when(is_video).then(KEY).otherwise(FOLDER)
    frames = _with_seconds(frames).with_columns(folder=pl.when(~is_timed).then(folder))
    pause = pl.col("seconds").sort().diff().median().over(_STREAM)
    is_copied = (pl.col("time_known") == "none") & (pause < _BULK_COPY_S) & ~is_video
    # Padded numbers put 9.jpg before 10.jpg.
    name = pl.col("tied").str.replace_all(r"\d+", "000000000000$0")
    name = name.str.replace_all(r"0*(\d{12})", "$1")
    frames = frames.with_columns(seconds=pl.when(is_copied).then(0.0).otherwise("seconds"))
    # Padding is slow, and only breaks ties.
    frames = frames.with_columns(tied=pl.when(pl.col("seconds").is_duplicated()).then(KEY))
    frames = frames.sort(*_STREAM, "seconds", name, "tied")

    starts_stream = pl.struct(_STREAM).is_first_distinct()
    session = (starts_stream | (pl.col("seconds").diff() >= gap_s)).cum_sum()
    local = pl.col("local_time")
    is_endless = pl.col("seconds").last() - pl.col("seconds").first() > ENDLESS.total_seconds()
    first_day = local.first().dt.date()
    rolling_day = pl.max_horizontal(first_day, (local - QUIET_HOUR).dt.date().cum_max())
    period = pl.when(is_endless).then(rolling_day).otherwise(first_day).over("session")
    frames = frames.with_columns(session=session, stream=pl.struct(_STREAM).hash())
    frames = frames.with_columns(
        period=pl.when(is_timed).then(period.cast(pl.String)).otherwise("day")
    )
    if len(owners := frames["owner"].unique()) > _MOST_OWNERS:
        group = pl.col("owner").replace_strict({name: f" {digest(name)[:2]}" for name in owners})
        is_crowded = pl.col("owner").n_unique().over("period") > _MOST_OWNERS
        frames = frames.with_columns(
            pl.col("period") + pl.when(is_crowded).then(group).otherwise(pl.lit(""))
        )
    columns = ("frame_id", "day", "stream", "period", "seconds", "has_zone")
    return frames.select(*columns, *kept, time="local_time")


def _with_seconds(frames: pl.DataFrame) -> pl.DataFrame:
    """Order by instants. Where a frame's own is missing or assumed, borrow a neighbour's offset."""
    local, utc = pl.col("local_time"), pl.col("utc_time").dt.replace_time_zone(None)
    source = pl.col("zone_source")
    frames = frames.with_columns(date=local.dt.date())
    timed = frames.filter(time_known="full")

    # Abroad, a photo without a fix belongs among its camera's others, not in the home zone.
    located = timed.filter(zone_source="position").select(
        "camera", "local_time", located=local - utc
    )
    frames = frames.sort("local_time").join_asof(
        located.sort("local_time", "located"),
        on="local_time",
        by="camera",
        strategy="nearest",
        tolerance=_SAME_OUTING,
        check_sortedness=False,
    )
    offsets = (
        timed.drop_nulls("zone_source").group_by("owner", "date").agg(usual=(local - utc).min())
    )
    days = frames.select("owner", "date").unique().sort("date")
    days = days.join_asof(
        offsets.sort("date"), on="date", by="owner", strategy="nearest", check_sortedness=False
    )
    is_assumed = (source == "setting") & pl.col("time_source").is_in(_OWN_CLOCKS)
    steady = pl.coalesce(
        pl.when(is_assumed | utc.is_null()).then(local - pl.col("located")),
        utc,
        local - pl.col("usual"),
        local,
    )
    frames = frames.join(days, on=["owner", "date"], how="left")
    return frames.with_columns(
        seconds=steady.dt.epoch("us") / 1e6,
        has_zone=utc.is_not_null() | pl.col("usual").is_not_null(),
    )
