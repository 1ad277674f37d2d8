"""Choose each file's capture time from all that claims to know it."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest.kinds import matches
from stillery.ingest.names import times_in_names
from stillery.media.stamps import LARGEST_OFFSET_S

# Stands in for the date where only a time of day is known.
UNKNOWN_DATE = date(1970, 1, 1)

_ZONE_STEP_S, _NAMING_DELAY_S = 900, 10
_RESET_DAYS = [date(1904, 1, 1), date(1969, 12, 31), date(1970, 1, 1), date(1980, 1, 1)]
_RESET_MOMENTS = [datetime(year, 1, 1) for year in (1900, 2000, 2001)]


@dataclass(frozen=True)
class _Claim:
    source: str
    time: pl.Expr
    offset_s: pl.Expr | None = None
    is_utc: bool = False
    known: str = "full"


def _claims() -> list[_Claim]:
    """In order of trust."""
    col = pl.col
    edit_fits_name = (col("edit_time").dt.date() == col("name_date")).fill_null(True)
    sidecar_utc, exif_utc = (
        col(f"{source}_time") - pl.duration(seconds=f"{source}_offset_s")
        for source in ("sidecar", "exif")
    )
    # Some exporters restate the camera's instant in another zone, which corrects nothing.
    restates = ((sidecar_utc - exif_utc).abs() < timedelta(seconds=1)).fill_null(False)
    restates &= col("sidecar_offset_s").ne_missing(col("exif_offset_s"))
    # A camera whose clock was never set counts on from its factory date.
    witness = pl.coalesce("takeout_time", "gps_time", "name_time", "name_instant")
    is_unset = col("exif_time").dt.ordinal_day() == 1
    is_unset &= ((witness - col("exif_time")) > timedelta(days=365)).fill_null(False)
    is_unset &= col("exif_time").dt.year() >= 2000
    named_offset = _offset_of_name()
    return [
        # A sidecar is where photo managers keep the corrections that people make.
        _Claim(
            "xmp_sidecar",
            pl.when(~restates).then("sidecar_time"),
            _offset("sidecar", or_from="exif"),
        ),
        _Claim("exif", pl.when(~is_unset).then("exif_time"), _offset("exif", or_from="xmp")),
        _Claim("xmp", col("xmp_time"), col("xmp_offset_s")),
        _Claim("container", col("container_time"), col("container_offset_s")),
        _Claim("container", pl.when("has_local_clock").then("container_utc")),
        _Claim(
            "container",
            pl.when(named_offset.is_not_null()).then("name_time"),
            named_offset.replace(0, None),
        ),
        _Claim("container", col("container_utc"), is_utc=True),
        _Claim("takeout", col("takeout_time"), is_utc=True),
        _Claim("gps", col("gps_time"), is_utc=True),
        _Claim("name", col("name_time")),
        _Claim("name", col("name_instant"), is_utc=True),
        _Claim("exif", pl.when(edit_fits_name).then("edit_time")),
        _Claim("name", col("name_date").cast(pl.Datetime("us")), known="date"),
    ]


def _offset(source: str, or_from: str) -> pl.Expr:
    """A source's own offset, or that of another that shows the same wall clock."""
    agree = (pl.col(f"{source}_time") - pl.col(f"{or_from}_time")).abs() < timedelta(seconds=1)
    return pl.coalesce(f"{source}_offset_s", pl.when(agree).then(f"{or_from}_offset_s"))


def _offset_of_name() -> pl.Expr:
    """Phones name a video by the wall clock at its start, and tag its start or its end in UTC."""
    ahead_s = (pl.col("name_time") - pl.col("container_utc")).dt.total_seconds()
    offsets = []
    for apart in (ahead_s, ahead_s + pl.col("duration_s")):
        offset = (apart / _ZONE_STEP_S).round() * _ZONE_STEP_S
        fits = ((apart - offset).abs() <= _NAMING_DELAY_S) & (offset.abs() <= LARGEST_OFFSET_S)
        offsets.append(pl.when(fits).then(offset.cast(pl.Int32)))
    return pl.coalesce(offsets)


def _has_local_clock(settings: Settings) -> pl.Expr:
    """Whether a camera writes its wall clock where a container expects UTC."""
    camera = pl.col("camera")
    chosen = (
        pl.when(matches(camera, [pattern])).then(clock == "local")
        for pattern, clock in settings.video_clocks.items()
    )
    return pl.coalesce(*chosen, camera.str.contains("(?i)/(?:gopro|nikon)[^/]*$"))


def _last_resorts() -> list[_Claim]:
    time_of_day = pl.lit(UNKNOWN_DATE).dt.combine(pl.col("name_time_of_day"))
    modified = pl.col("modified").dt.replace_time_zone(None)
    return [
        _Claim("name", time_of_day, known="time_of_day"),
        _Claim("mtime", modified, is_utc=True, known="none"),
    ]


def with_capture_time(pictures: pl.DataFrame, settings: Settings, source_root: str) -> pl.DataFrame:
    """Add `recorded`, `recorded_in_utc`, `offset_s`, `time_source`, `time_known` and `trust`."""
    claims = [*_claims(), *_last_resorts()]
    holds = [_is_plausible(claim.time) for claim in _claims()]
    holds += [claim.time.is_not_null() for claim in _last_resorts()]
    trust = pl.coalesce(pl.when(held).then(rank) for rank, held in enumerate(holds))

    def chosen(values: list[pl.Expr]) -> pl.Expr:
        return pl.coalesce(
            pl.when(pl.col("trust") == rank).then(value) for rank, value in enumerate(values)
        )

    no_offset = pl.lit(None, pl.Int32)
    names = times_in_names(pictures, source_root)
    return (
        pictures.hstack(names)
        .with_columns(has_local_clock=_has_local_clock(settings))
        .with_columns(trust=trust)
        .with_columns(
            recorded=chosen([claim.time for claim in claims]),
            recorded_in_utc=chosen([pl.lit(claim.is_utc) for claim in claims]),
            offset_s=chosen([no_offset if c.offset_s is None else c.offset_s for c in claims]),
            time_source=chosen([pl.lit(claim.source) for claim in claims]),
            time_known=chosen([pl.lit(claim.known) for claim in claims]),
        )
        .drop(*names.columns, "has_local_clock")
    )


def _is_plausible(time: pl.Expr) -> pl.Expr:
    """Rule out the far past, the future, and what clocks show after a reset."""
    latest = datetime.now(UTC).replace(tzinfo=None) + timedelta(days=366)
    is_reset = time.dt.date().is_in(_RESET_DAYS) | time.is_in(_RESET_MOMENTS)
    return time.is_between(datetime(1900, 1, 1), latest) & ~is_reset
