"""Join spans to frames by owner and time, in time and memory that grow with the two together."""

from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stillery.ingest.timezones import offset_in_zone, zone_at
from stillery.media.stamps import LARGEST_OFFSET_S

# A log's zone holds for frames this near to one of its rows.
_ZONE_REACH = timedelta(hours=12)
# A row has no effect on frames that are further from it, whatever the zones of the two.
NEAR_DAYS = 2
LOG_MONTH = pl.coalesce("local_start", "utc_start").dt.strftime("%Y-%m")
_VALUES = ("place", "activity", "heart_rate", "steps", "context")

_IS_TIMED = pl.col("time_known") == "full"


def with_log_zones(frames: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Add `log_zone`, from logs that know the wall clock, and `track_zone`, from those in UTC."""
    spans = _near(spans, frames.select(pl.when(_IS_TIMED).then("recorded")).to_series())
    local, utc = pl.col("local_start"), pl.col("utc_start")
    apart_s = (local - utc).dt.total_seconds()
    # A row with a wrong date in one of its clocks must not move pictures by days or centuries.
    fixed = pl.when(apart_s.abs() <= LARGEST_OFFSET_S).then(apart_s).cast(pl.String)
    stated = pl.coalesce("zone", fixed)
    unstated = spans.select(pl.when(stated.is_null()).then(pl.col("lat", "lon")))
    zone = pl.coalesce(stated, zone_at(unstated))
    spans = spans.select("owner", local, utc, "duration_s", zone=zone).drop_nulls("zone")
    offset = pl.duration(seconds=pl.lit(offset_in_zone(spans["utc_start"], spans["zone"])))
    spans = spans.with_columns(time=local.fill_null(utc + offset)).sort("time")
    spans = spans.with_columns(end=pl.col("time") + pl.duration(seconds="duration_s"))
    times = frames.select("owner", time=pl.when(_IS_TIMED).then("recorded")).with_row_index()
    times = times.sort("time")

    def zones(rows: pl.DataFrame) -> pl.Series:
        rows = rows.select("owner", "time", "end", "zone")
        options: dict[str, Any] = {"on": "time", "by": "owner", "check_sortedness": False}
        near = times.join_asof(rows, strategy="nearest", tolerance=_ZONE_REACH, **options)
        during = times.join_asof(rows, **options)
        is_during = pl.col("time") < pl.col("end") + _ZONE_REACH
        zone = pl.coalesce(
            pl.when(pl.col("time") < pl.col("end")).then("zone"),
            near["zone"],
            pl.when(is_during).then("zone"),
        )
        return during.select("index", zone=zone).sort("index")["zone"]

    return frames.with_columns(
        log_zone=zones(spans.filter(local.is_not_null())),
        track_zone=zones(spans.filter(local.is_null())),
    )


def with_context(frames: pl.DataFrame, spans: pl.DataFrame) -> pl.DataFrame:
    """Fill each value from the shortest span that covers the frame and has that value."""
    spans = _near(spans, frames.select(pl.when(_IS_TIMED).then("local_time")).to_series())
    clocks = frames.select(
        "owner",
        local=pl.when(_IS_TIMED).then("local_time").dt.epoch("us"),
        utc=pl.when(_IS_TIMED).then("utc_time").dt.epoch("us"),
    )
    spans = spans.with_columns(
        local=pl.col("local_start").dt.epoch("us"),
        utc=pl.col("utc_start").dt.epoch("us"),
        length=(pl.col("duration_s") * 1e6).cast(pl.Int64),
    )
    timing = ("owner", "local", "utc", "length")

    def covering(*names: str) -> pl.DataFrame:
        having = spans.select(*timing, *names).drop_nulls(names[0])
        return having.select(pl.all().gather(_covering_rows(clocks, having)))

    fixes = covering("lat", "lon", "end_lat", "end_lon")
    along = ((clocks["utc"] - fixes["utc"]) / fixes["length"]).fill_null(0)
    eastward = (pl.col("end_lon") - pl.col("lon") + 180) % 360 - 180
    fixes = fixes.select(
        lat=pl.col("lat") + (along * (pl.col("end_lat") - pl.col("lat"))).fill_null(0),
        lon=pl.coalesce((pl.col("lon") + along * eastward + 180) % 360 - 180, "lon"),
    )
    return frames.with_columns(
        *(covering(name)[name] for name in _VALUES),
        lat=pl.coalesce("lat", fixes["lat"]),
        lon=pl.coalesce("lon", fixes["lon"]),
    )


def longest_days(spans: pl.DataFrame) -> int:
    return int(spans.select(pl.col("duration_s").max().fill_null(0) // 86400 + 1).item())


def _near(spans: pl.DataFrame, times: pl.Series) -> pl.DataFrame:
    """A few days' frames do not need a year's logs."""
    seconds, reach_s = pl.lit(times).dt.epoch("s"), NEAR_DAYS * 86400
    first, last = seconds.min() - reach_s - longest_days(spans) * 86400.0, seconds.max() + reach_s
    starts = pl.col("local_start", "utc_start").dt.epoch("s")
    return spans.filter(pl.any_horizontal(starts.is_between(first, last)))


def _covering_rows(frames: pl.DataFrame, spans: pl.DataFrame) -> pl.Series:
    """The row of a span that covers each frame. Instants are compared where both have one."""
    found = np.full(frames.height, -1)
    frames_of = frames.with_row_index().partition_by("owner", as_dict=True)
    # Spans of about one length rarely nest, so each such tier can be searched by start alone.
    spans = spans.with_row_index().with_columns(tier=pl.col("length").clip(1).log(2).floor())
    tiers = spans.sort("tier", maintain_order=True).partition_by("tier", "owner", as_dict=True)
    has_instant = pl.col("utc").is_not_null()
    for (_, owner), tier in tiers.items():
        own = frames_of.get((owner,), frames.with_row_index().clear())
        for clock, some_frames, some_spans in (
            ("utc", own, tier),
            ("local", own, tier.filter(~has_instant)),
            ("local", own.filter(~has_instant), tier),
        ):
            times = some_frames.select("index", clock).drop_nulls()
            starts = some_spans.select("index", clock, "length").drop_nulls().sort(clock, "index")
            if not starts.is_empty():
                rows = times["index"].to_numpy()
                hits = _search(times[clock].to_numpy(), *(column.to_numpy() for column in starts))
                found[rows] = np.where(found[rows] < 0, hits, found[rows])
    return pl.Series(found).replace(-1, None)


def _search(
    times: NDArray[np.int64],
    rows: NDArray[np.int64],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
) -> NDArray[np.int64]:
    """The latest span to have started if it still runs, or else the one that runs longest."""
    ends = starts + lengths
    is_furthest = ends == np.maximum.accumulate(ends)
    furthest = np.maximum.accumulate(np.where(is_furthest, np.arange(len(ends)), 0))
    latest = np.searchsorted(starts, times, "right") - 1
    chosen = np.where(times < ends[latest], latest, furthest[latest])
    return np.where((latest >= 0) & (times < ends[chosen]), rows[chosen].astype(np.int64), -1)
