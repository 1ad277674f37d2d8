"""Dates and times in the names of files and folders."""

import polars as pl

from stillery.ingest.kinds import FOLDER, KEY, STEM

_DATE = r"((?:19|20)[0-9]{2})[-_.]?([01][0-9])[-_.]?([0-3][0-9])"
_DATE_AND_TIME = (
    rf"(?i)(?:^|[^0-9]){_DATE}(?:[-_. T]{{0,3}}| [a-zà ]{{1,6}} )"
    r"([0-2][0-9]|[0-9]\b)[-_.:h]?([0-5][0-9])[-_.:m]?([0-5][0-9])([0-9]{3})?(?:\s?([ap])m|[^0-9]|$)"
)
_DATE_IN_NAME = rf"(?:^|[^0-9]){_DATE}(?:[^0-9]|$)"
_DATE_FOLDERS = (
    r"(?:^|/)(?:year=)?((?:19|20)[0-9]{2})/(?:month=)?([01]?[0-9])/(?:day=)?([0-3]?[0-9])/"
)
_DATE_FOLDER = rf"(?s).*(?:^|/)(?:\w+=)?{_DATE}[^0-9]"
_TIME_OF_DAY = r"^([0-9]{2})[-_.:]?([0-9]{2})[-_.:]?([0-9]{2})(?:[-_.][0-9]{1,3})?$"
_NO_SECONDS = rf"((?:^|[^0-9]){_DATE}(?: [0-2][0-9][.:h]|[T_][0-2][0-9][-.:h])[0-5][0-9])$"
_HASH = r"(?i)^(?:(?:[0-9]*[a-f]){3}[0-9a-f]*|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$"
_UNIX_MILLISECONDS = r"^(?:[A-Za-z_]+[-_])?(1[2-9][0-9]{11})$"
# How such a name is read depends on the others in its folder.
MAY_BE_COUNTER = KEY.str.contains(rf"(?:^|/){_TIME_OF_DAY[1:-1]}(?:\.[^./]*)?$")


def times_in_names(keys: pl.DataFrame, source_root: str) -> pl.DataFrame:
    """Columns `name_time`, `name_instant` (UTC), `name_date` and `name_time_of_day`."""
    parts, stem = keys.select(stem=STEM, folder=FOLDER), pl.col("stem")
    # A hash may hold eight digits that happen to make a date.
    telling = pl.when(~stem.str.contains(_HASH)).then(stem).otherwise(pl.lit(""))
    parts = parts.with_columns(telling.str.replace(_NO_SECONDS, "${1}00"))
    parts = parts.with_columns(
        stamp=stem.str.extract_groups(_DATE_AND_TIME),
        clock=stem.str.extract_groups(_TIME_OF_DAY),
    ).join(_folder_dates(parts, source_root), on="folder", how="left", maintain_order="left")
    parts = parts.with_columns(stamped=_timestamp(pl.col("stamp")), time_of_day=_time_of_day())
    time_of_day = pl.when(~_is_counter()).then("time_of_day")
    # Pixel phones name their files in UTC.
    is_utc = stem.str.contains(r"^PXL_|[0-9]{2}(?:Z|[-_ ]?UTC)(?:[-_ .]|$)")
    unix_time = pl.from_epoch(stem.str.extract(_UNIX_MILLISECONDS).cast(pl.Int64), "ms")
    return parts.select(
        name_time=pl.coalesce(
            pl.when(~is_utc).then("stamped"), pl.col("clip_date").dt.combine(time_of_day)
        ),
        name_instant=pl.coalesce(
            pl.when(is_utc).then("stamped"), unix_time.dt.cast_time_unit("us")
        ),
        name_date=pl.coalesce(_date(stem.str.extract_groups(_DATE_IN_NAME)), "folder_date"),
        name_time_of_day=time_of_day,
    )


def _folder_dates(parts: pl.DataFrame, source_root: str) -> pl.DataFrame:
    folder = pl.col("folder")
    in_key = pl.coalesce(
        _date(folder.str.extract_groups(_DATE_FOLDERS)),
        _date(folder.str.extract_groups(_DATE_FOLDER)),
    )
    # The source itself may be one year, month or day of a Narrative Clip's folders.
    with_root = _date((pl.lit(f"{source_root}/") + folder).str.extract_groups(f"{_DATE_FOLDERS}$"))
    return parts.select(folder.unique()).with_columns(
        folder_date=in_key, clip_date=pl.coalesce(in_key, with_root)
    )


def _date(groups: pl.Expr) -> pl.Expr:
    text = pl.concat_str([groups.struct[index] for index in range(3)], separator="-")
    return text.str.to_date("%Y-%m-%d", strict=False)


def _time(hour: pl.Expr, minute: pl.Expr, second: pl.Expr) -> pl.Expr:
    text = pl.concat_str(hour, minute, pl.when(second < "60").then(second), separator=":")
    return text.str.to_time("%H:%M:%S", strict=False)


def _timestamp(groups: pl.Expr) -> pl.Expr:
    hour, half = groups.struct[3].cast(pl.Int32), groups.struct[7].str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    milliseconds = pl.duration(milliseconds=groups.struct[6].cast(pl.Int64).fill_null(0))
    return _date(groups).dt.combine(_time(hour, groups.struct[4], groups.struct[5])) + milliseconds


def _time_of_day() -> pl.Expr:
    return _time(*(pl.col("clock").struct[index] for index in range(3)))


def _is_counter() -> pl.Expr:
    """Whether a folder's six-digit names count frames (000001, 000002, ...) and tell no time."""
    digits = pl.concat_str([pl.col("clock").struct[index] for index in range(3)]).cast(pl.Int64)
    span = digits.max() - digits.min() + 1
    # A camera that takes a frame each second would look the same, so only small numbers count.
    counts_up = (digits.min() < 1000) & (digits.count() > 1) & (span <= 1.2 * digits.count())
    mostly_times = pl.col("time_of_day").count() > 0.8 * digits.count()
    return (counts_up | ~mostly_times).over("folder")
