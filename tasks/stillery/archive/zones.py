"""Give each picture both its wall clock and its instant. The host's own zone is never used."""

from datetime import timedelta

import polars as pl

from stillery.archive.kinds import matches
from stillery.settings import Settings

# A pause shorter than this shows that a camera kept running.
_RUNNING = timedelta(minutes=20)


def with_zones(pictures: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Add `local_time`, `utc_time` and `zone_source`."""
    by_camera = [
        pl.when(matches(pl.col("camera"), [pattern])).then(pl.lit(zone))
        for pattern, zone in settings.camera_timezones.items()
    ]
    zones = {
        "position": pl.lit(zone_at(pictures)),
        "camera": pl.coalesce(*by_camera, pl.lit(None, pl.String)),
        "setting": pl.lit(settings.timezone, pl.String),
    }
    has_offset = pl.col("offset_s").is_not_null()
    has_instant = pl.col("time_known").is_in(["full", "none"])
    pictures = pictures.with_columns(
        zone=pl.when(has_instant & ~has_offset).then(pl.coalesce(zones.values())),
        zone_source=pl.when(has_instant).then(
            pl.coalesce(
                pl.when(has_offset).then(pl.lit("file")),
                *(pl.when(zone.is_not_null()).then(pl.lit(name)) for name, zone in zones.items()),
            )
        ),
    )
    parts = [
        part if zone is None else part.with_columns(offset_s=_offsets(part, zone))
        for (zone,), part in pictures.partition_by("zone", as_dict=True).items()
    ]
    recorded, in_utc = pl.col("recorded"), pl.col("recorded_in_utc")
    offset = pl.duration(seconds="offset_s")
    return pl.concat([pictures.clear(), *parts]).with_columns(
        local_time=pl.when(in_utc)
        .then((recorded + offset).fill_null(recorded))
        .otherwise(recorded),
        utc_time=pl.when(in_utc)
        .then(recorded)
        .otherwise(recorded - offset)
        .dt.replace_time_zone("UTC"),
    )


def zone_at(rows: pl.DataFrame) -> pl.Series:
    """The zone at each row's `lat` and `lon`."""
    from tzfpy import get_tz

    rounded = rows.select(pl.col("lat", "lon").round(3))
    spots = rounded.drop_nulls().unique()
    names = pl.Series([get_tz(lon, lat) or None for lat, lon in spots.iter_rows()], dtype=pl.String)
    spots = spots.with_columns(zone=names)
    return rounded.join(spots, on=["lat", "lon"], how="left", maintain_order="left")["zone"]


def offset_at_instant(utc: pl.Expr, zone: str) -> pl.Expr:
    wall_clock = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return (wall_clock.dt.replace_time_zone(None) - utc).dt.total_seconds()


def _offsets(pictures: pl.DataFrame, zone: str) -> pl.Series:
    """Each picture's offset from UTC, following what its camera did when the clocks changed."""
    wall = pl.col("recorded")

    def offset(ambiguous: str) -> pl.Expr:
        placed = wall.dt.replace_time_zone(zone, ambiguous=pl.lit(ambiguous), non_existent="null")
        return (placed.dt.base_utc_offset() + placed.dt.dst_offset()).dt.total_seconds()

    rows = (
        pictures.select("recorded", "recorded_in_utc", "camera", "key")
        .with_row_index()
        .sort("key")
        .with_columns(
            first=offset("earliest"),
            second=offset("latest"),
            before=offset_at_instant(wall - timedelta(days=2), zone),
            date=wall.dt.date(),
        )
        .with_columns(
            offset=pl.col("first"), changing=pl.col("first").ne(pl.col("second")).fill_null(True)
        )
    )
    near_change = pl.col("changing").any().over("camera", "date")
    rows = pl.concat(
        [
            rows.filter(~near_change),
            rows.filter(near_change).with_columns(offset=_across_change().over("camera", "date")),
        ]
    )
    return (
        rows.sort("index")
        .select(
            pl.when("recorded_in_utc")
            .then(offset_at_instant(wall, zone))
            .otherwise("offset")
            .cast(pl.Int32)
        )
        .to_series()
    )


def _across_change() -> pl.Expr:
    """One camera's offsets on the day of a change, with its pictures in file order."""
    wall, changing = pl.col("recorded"), pl.col("changing")
    step = wall.diff()
    went_back = (changing & changing.shift() & (step < -timedelta(minutes=1))).fill_null(False)
    ran_in = (changing & ~changing.shift() & (step < _RUNNING)).any()
    ran_out = (~changing & changing.shift() & (step < _RUNNING)).any()
    shows_skipped_hour = pl.col("first").is_null().any()
    never_changed = shows_skipped_hour | (ran_in & ran_out & ~went_back.any())
    started_after = ran_out & ~ran_in & ~went_back.any()
    return (
        pl.when(never_changed)
        .then("before")
        .when(started_after | (went_back.cum_sum() > 0))
        .then("second")
        .otherwise("first")
    )
