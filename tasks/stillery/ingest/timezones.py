"""Give each picture both its wall clock and its instant. The host's own zone is never used."""

from collections.abc import Callable
from datetime import timedelta

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest.kinds import matches

# A pause shorter than this shows that a camera kept running.
_RUNNING = timedelta(minutes=20)


def with_zones(pictures: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Add `local_time`, `utc_time` and `zone_source`."""
    by_camera = [
        pl.when(matches(pl.col("camera"), [pattern])).then(pl.lit(zone))
        for pattern, zone in settings.camera_timezones.items()
    ]
    # In order of trust.
    zones = [
        ("file", pl.col("offset_s").cast(pl.String)),
        ("position", pl.lit(zone_at(pictures))),
        ("camera", pl.coalesce(*by_camera, pl.lit(None, pl.String))),
        ("log", pl.col("log_zone")),
        ("setting", pl.lit(settings.timezone, pl.String)),
        ("log", pl.col("track_zone")),
    ]
    has_instant = pl.col("time_known").is_in(["full", "none"])
    sources = (pl.when(zone.is_not_null()).then(pl.lit(name)) for name, zone in zones)
    pictures = pictures.with_columns(
        zone=pl.when(has_instant).then(pl.coalesce(zone for _, zone in zones)),
        zone_source=pl.when(has_instant).then(pl.coalesce(sources)),
    )
    clocks = pictures.select("zone", "recorded", "recorded_in_utc", "camera", "key")
    recorded, in_utc = pl.col("recorded"), pl.col("recorded_in_utc")
    offset = pl.duration(seconds=pl.lit(_offsets_by_zone(clocks, _camera_offsets)))
    local_time = pl.when(in_utc).then((recorded + offset).fill_null(recorded)).otherwise(recorded)
    utc_time = pl.when(in_utc).then(recorded).otherwise(recorded - offset)
    return pictures.with_columns(
        local_time=local_time, utc_time=utc_time.dt.replace_time_zone("UTC")
    ).drop("zone", "log_zone", "track_zone", "offset_s", "recorded")


def offset_in_zone(instants: pl.Series, zones: pl.Series) -> pl.Series:
    """Each zone's offset from UTC in seconds, at the instant beside it."""
    return _offsets_by_zone(
        pl.DataFrame({"time": instants, "zone": zones}),
        lambda rows, zone: rows.select(_offset_at_instant(pl.col("time"), zone)).to_series(),
    )


def instant_of(wall_clocks: pl.Series, zones: pl.Series) -> pl.Expr:
    offsets = _offsets_by_zone(
        pl.DataFrame({"time": wall_clocks, "zone": zones}),
        lambda rows, zone: rows.select(_offset_at_wall_clock(pl.col("time"), zone)).to_series(),
    )
    return pl.lit(wall_clocks) - pl.duration(seconds=pl.lit(offsets))


def zone_at(rows: pl.DataFrame) -> pl.Series:
    """The zone at each row's `lat` and `lon`."""
    from tzfpy import get_tz

    rounded = rows.select(pl.col("lat", "lon").round(3))
    spots = rounded.drop_nulls().unique()
    names = pl.Series([get_tz(lon, lat) or None for lat, lon in spots.iter_rows()], dtype=pl.String)
    spots = spots.with_columns(zone=names)
    return rounded.join(spots, on=["lat", "lon"], how="left", maintain_order="left")["zone"]


def _offsets_by_zone(
    rows: pl.DataFrame, offsets_in: Callable[[pl.DataFrame, str], pl.Series]
) -> pl.Series:
    """A `zone` is a name in the zone database, or a fixed offset in seconds."""
    offsets = rows["zone"].cast(pl.Int64, strict=False).rename("offset_s")
    named = rows.with_row_index("row").filter(offsets.is_null() & rows["zone"].is_not_null())
    for (zone,), part in named.partition_by("zone", as_dict=True).items():
        offsets.scatter(part["row"], offsets_in(part, zone))
    return offsets


def _offset_at_instant(utc: pl.Expr, zone: str) -> pl.Expr:
    wall_clock = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return (wall_clock.dt.replace_time_zone(None) - utc).dt.total_seconds()


def _offset_at_wall_clock(wall: pl.Expr, zone: str, repeated: str = "earliest") -> pl.Expr:
    placed = wall.dt.replace_time_zone(zone, ambiguous=pl.lit(repeated), non_existent="null")
    return (placed.dt.base_utc_offset() + placed.dt.dst_offset()).dt.total_seconds()


def _camera_offsets(pictures: pl.DataFrame, zone: str) -> pl.Series:
    """Each picture's offset from UTC, following what its camera did when the clocks changed."""
    wall, in_utc = pl.col("recorded"), pl.col("recorded_in_utc")
    rows = pictures.with_row_index().with_columns(
        first=_offset_at_wall_clock(wall, zone),
        second=_offset_at_wall_clock(wall, zone, "latest"),
        date=wall.dt.date(),
    )
    offsets = rows.select(pl.when(in_utc).then(_offset_at_instant(wall, zone)).otherwise("first"))
    near_change = (
        rows.filter(~in_utc)
        .with_columns(changing=(pl.col("first") != pl.col("second")).fill_null(True))
        .filter(pl.col("changing").any().over("camera", "date"))
        .sort("key")
        .with_columns(before=_offset_at_instant(wall - timedelta(days=2), zone))
        .select("index", offset=_across_change().over("camera", "date"))
    )
    return offsets.to_series().scatter(near_change["index"], near_change["offset"])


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
