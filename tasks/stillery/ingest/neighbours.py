"""Give a file that has no time zone that of its owner's neighbouring files."""

from datetime import timedelta

import polars as pl

from stillery.ingest.timezones import offset_in_zone

# Zones are known by the hour, which is all that a store remembers of a withheld file's time.
KNOWN_ZONES = pl.Schema(
    {
        "owner": pl.String(),
        "hour": pl.Datetime("us"),
        "utc_offset_s": pl.Int64(),
        "zone_source": pl.String(),
    }
)

_NEAR = timedelta(hours=12)
_SOURCE = pl.col("zone_source")
_UTC = pl.col("utc_time").dt.replace_time_zone(None)
UTC_HOUR = _UTC.dt.truncate("1h")
_MIDDLE = pl.col("hour") + timedelta(minutes=30)
# These say where the owner was. A camera's zone or a log's may still be that of home.
_IS_FIRST_HAND = _SOURCE.is_in(["file", "position"])


def known_zones(files: pl.DataFrame) -> pl.DataFrame:
    """The `key` and `KNOWN_ZONES` of each file whose zone is neither assumed nor borrowed."""
    return files.filter(_IS_FIRST_HAND | _SOURCE.is_in(["camera", "log"])).select(
        "key",
        "owner",
        hour=UTC_HOUR,
        utc_offset_s=(pl.col("local_time") - _UTC).dt.total_seconds(),
        zone_source=_SOURCE,
    )


def with_neighbours_zones(
    files: pl.DataFrame, known: pl.DataFrame, timezone: str | None
) -> pl.DataFrame:
    """Set `local_time` and `zone_source` of the files that have only an instant."""
    is_own = (_IS_FIRST_HAND | (_SOURCE == "camera")).fill_null(False)
    rows = files.select("owner", "zone_source", "recorded_in_utc", "time_known", time=_UTC)
    rows = rows.with_row_index("row").filter("recorded_in_utc", ~is_own, time_known="full")
    if rows.is_empty() or known.is_empty():
        return files
    known = known.with_columns(time=_MIDDLE)
    near, far = _nearest(rows, known.filter(_IS_FIRST_HAND), _NEAR), _nearest(rows, known, None)
    # At home the setting knows better, since the clocks may have changed in between.
    at_home = offset_in_zone(near["hour"], pl.Series([timezone] * rows.height, dtype=pl.String))
    is_at_home = (_SOURCE == "setting") & (at_home == near["utc_offset_s"])
    offset_s = pl.coalesce(
        pl.when(~is_at_home.fill_null(False)).then(near["utc_offset_s"]),
        pl.when(_SOURCE.is_null()).then(far["utc_offset_s"]),
    )
    rows = rows.select("row", local=pl.col("time") + pl.duration(seconds=offset_s)).drop_nulls()
    return files.with_columns(
        files["local_time"].clone().scatter(rows["row"], rows["local"]),
        files["zone_source"].clone().scatter(rows["row"], "neighbour"),
    )


def nearest_offsets(files: pl.DataFrame, known: pl.DataFrame) -> pl.Series:
    """The offset from UTC that each file borrows if nothing else gives it a zone."""
    rows = files.select("owner", time=_UTC)
    return _nearest(rows, known.with_columns(time=_MIDDLE), None)["utc_offset_s"]


def zone_by_wall_clock(files: pl.DataFrame, known: pl.DataFrame) -> pl.Series:
    """The offset from UTC that nearby files state, at each file's `recorded` wall clock."""
    known = known.filter(_IS_FIRST_HAND)
    known = known.with_columns(time=_MIDDLE + pl.duration(seconds="utc_offset_s"))
    return _nearest(files.select("owner", time="recorded"), known, _NEAR)["utc_offset_s"]


def _nearest(rows: pl.DataFrame, known: pl.DataFrame, reach: timedelta | None) -> pl.DataFrame:
    rows = rows.select("owner", "time").with_row_index().sort("time")
    return rows.join_asof(
        known.sort("time", "utc_offset_s"),
        on="time",
        by="owner",
        strategy="nearest",
        tolerance=reach,
        check_sortedness=False,
    ).sort("index")
