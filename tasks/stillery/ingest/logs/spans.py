"""Turn a log's text cells into spans of time, which is what every kind of log comes down to."""

import math
from datetime import datetime, timedelta

import polars as pl

from stillery.config.types import zone_name
from stillery.errors import BadFileError
from stillery.ingest.logs import columns
from stillery.ingest.logs.times import read_times
from stillery.ingest.timezones import instant_of
from stillery.media.stamps import parse_offset

SPANS = pl.Schema(
    {
        "user": pl.String(),
        "local_start": pl.Datetime("us"),
        "utc_start": pl.Datetime("us"),
        "duration_s": pl.Float64(),
        "open_s": pl.Float64(),
        "zone": pl.String(),
        "place": pl.String(),
        "activity": pl.String(),
        "lat": pl.Float64(),
        "lon": pl.Float64(),
        "end_lat": pl.Float64(),
        "end_lon": pl.Float64(),
        "heart_rate": pl.Float64(),
        "steps": pl.Float64(),
        "context": pl.String(),
    }
)

_MISSING = ["", "null", "none", "nan", "n/a", "#n/a", "na", "-", "\\n"]
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)
_ONE_PM = timedelta(hours=13)
_ENDS = ("end", "end_date", *columns.DURATIONS)
_LARGEST = {"lat": 90, "lon": 180, "heart_rate": 1e9, "steps": 1e12}
_THOUSANDS = r"^[1-9][0-9]{0,2}(?:[,.'\s][0-9]{3})+$"


def as_spans(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(duration_s=pl.col("duration").dt.total_microseconds() / 1e6)
    present = {name: name if name in rows else None for name in SPANS}
    return rows.with_columns(**present).select(SPANS.names()).cast(SPANS)


def spans_of_cells(
    cells: pl.DataFrame, date_order: str | None, is_diary: bool = False
) -> pl.DataFrame:
    """A row with no end lasts one minute. In a diary it also has an `open_s`."""
    has_ends = any(name in cells for name in _ENDS)
    text = pl.col(pl.String).str.replace_all("\xa0", " ", literal=True)
    text = text.str.strip_chars().str.strip_chars("\u200b\ufeff\0")
    cells = cells.with_columns(text).with_columns(
        pl.when(~pl.col(pl.String).str.to_lowercase().is_in(_MISSING))
        .then(pl.col(pl.String))
        .name.keep()
    )
    absent = [pl.lit(None, pl.String).alias(name) for name in columns.KNOWN if name not in cells]
    cells = cells.with_columns(absent).filter(pl.any_horizontal(pl.exclude("line").is_not_null()))
    minute_id = pl.col("minute_id")
    # Minute ids are in UTC, and may start with the user: u1_20180701_0705.
    from_id = pl.when(pl.col("start").is_null()).then(minute_id.str.extract(r"(\d{8}_\d{4})$"))
    cells = cells.with_columns(
        user=pl.coalesce("user", minute_id.str.extract(r"^(.+)_\d{8}_\d{4}$")),
        utc=pl.coalesce("utc", from_id),
        is_open=pl.all_horizontal(pl.col(_ENDS).is_null()),
    )
    rows = _with_times(cells, date_order).with_columns(
        *(_numbers(cells, name) for name in _LARGEST), context=_context(cells)
    )
    has_fix = pl.col("lat").is_not_null() & pl.col("lon").is_not_null()
    has_fix &= (pl.col("lat") != 0) | (pl.col("lon") != 0)
    rows = rows.with_columns(pl.when(has_fix).then(pl.col("lat", "lon")))
    return as_spans(_with_open_times(rows, has_ends) if is_diary else rows)


def _with_open_times(rows: pl.DataFrame, has_ends: bool) -> pl.DataFrame:
    """How long it is from a row with no end until the log next says where its user is."""
    start, has_place = pl.col("start_for_end"), pl.col("place").is_not_null()
    is_open = pl.col("is_open")
    if not has_ends:
        # Rows that come every minute, or for whole days, say all that they mean.
        is_dense = (start.sort().diff().median() <= _MINUTE).fill_null(False).over("user")
        is_open = (
            has_place & ~is_dense & pl.col("minute_id").is_null() & (pl.col("duration") < _DAY)
        )
    placed = rows.filter(has_place | pl.col("lat").is_not_null())
    user = pl.col("user").fill_null("").alias("whose")
    later = (
        rows.select(pl.row_index(), user, start)
        .sort(start)
        .join_asof(
            placed.select(user, until=start).sort("until"),
            left_on="start_for_end",
            right_on="until",
            by="whose",
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
    )
    open_s = (later.sort("index")["until"] - rows["start_for_end"]).dt.total_seconds()
    return rows.with_columns(open_s=pl.when(is_open).then(open_s.cast(float).fill_null(math.inf)))


def _with_times(cells: pl.DataFrame, date_order: str | None) -> pl.DataFrame:
    col = pl.col
    # Beside a whole date and time, a "day" column may hold anything, such as Monday.
    has_date = col("start").str.contains(r"\d{4}|\d[-/.]\d+[-/.]\d").fill_null(False)
    rows = read_times(
        cells.with_columns(pl.when(~has_date).then(col("date"))),
        ["date", "start", "end_date", "end", "utc"],
        date_order,
    )

    def moment(day: pl.Expr, clock: pl.Expr) -> pl.Expr:
        return day.cast(pl.Datetime("us")) + clock

    def shift(seconds: pl.Expr) -> pl.Expr:
        return pl.duration(seconds=seconds)

    start_day, end_day = (
        pl.coalesce("start_day", "date_day"),
        pl.coalesce("end_day", "end_date_day"),
    )
    clock = pl.coalesce("start_clock", "date_clock")
    offset = pl.coalesce("start_offset_s", "date_offset_s")
    rows = rows.with_columns(
        stated=moment(start_day, clock.fill_null(timedelta(0))),
        # An end with no time of day includes that whole day.
        stated_end=moment(
            pl.coalesce(end_day, start_day, "utc_day"),
            pl.coalesce("end_clock", "end_date_clock", pl.when(end_day.is_not_null()).then(_DAY)),
        ),
        stated_utc=moment(col("utc_day").fill_null(col("date_day")), col("utc_clock"))
        - shift(col("utc_offset_s").fill_null(0)),
        zone=_zones(cells),
    )
    _refuse(rows, col("stated").is_null() & col("stated_utc").is_null(), "no date and time")

    rows = rows.with_columns(start_for_end=pl.coalesce("stated", "stated_utc"))
    past_midnight = end_day.is_null() & (col("stated_end") < col("start_for_end"))
    is_twelve_hour = (clock < _ONE_PM).all() & (col("end_clock") >= timedelta(hours=1))
    _refuse(
        rows, past_midnight & is_twelve_hour, "it may end at night or after noon. Use 24-hour times"
    )
    rows = rows.with_columns(
        col("stated_end") + pl.when(past_midnight).then(_DAY).otherwise(timedelta(0))
    )
    zone_change = shift((pl.coalesce("end_offset_s", "end_date_offset_s") - offset).fill_null(0))
    length = pl.coalesce(
        pl.when(offset.is_null()).then(
            instant_of(rows["stated_end"], rows["zone"]) - instant_of(rows["stated"], rows["zone"])
        ),
        col("stated_end") - col("start_for_end") - zone_change,
        _stated_duration(cells),
    )
    is_whole_day = clock.is_null() & col("stated_utc").is_null()
    # Among other offsets, +00:00 is a wall clock, as in London in winter.
    is_utc = (((offset == 0) & (offset == 0).all()) | (col("zone") == "UTC")).fill_null(False)
    rows = rows.with_columns(
        duration=pl.coalesce(
            pl.when(length != timedelta(0)).then(length),
            pl.when(is_whole_day).then(_DAY).otherwise(_MINUTE),
        ),
        # A time in UTC says nothing of the wall clock, unless the log gives both.
        local_start=pl.when(
            pl.when(col("stated_utc").is_null()).then(~is_utc).otherwise(clock.is_not_null())
        ).then("stated"),
        utc_start=pl.coalesce(
            "stated_utc", col("stated") - shift(offset), instant_of(rows["stated"], rows["zone"])
        ),
    )
    _refuse(rows, col("duration") < timedelta(0), "it ends before it starts")
    # A zone, or the hour 24, can push a time past what the tables' readers can hold.
    is_beyond = ~col("local_start", "utc_start").is_between(datetime.min, datetime.max)
    _refuse(rows, pl.any_horizontal(is_beyond), "its time is outside the years 1 to 9999")
    return rows.with_columns(zone=pl.when(col("zone") != "UTC").then("zone"))


def _stated_duration(cells: pl.DataFrame) -> pl.Expr:
    clock = pl.col("duration").str.extract_groups(r"^([0-9]{1,4}):([0-9]{2})(?::([0-9]{2}))?$")
    hours, minutes, seconds = (clock.struct[index].cast(pl.Int64) for index in range(3))
    total = pl.coalesce(
        3600 * hours + 60 * minutes + seconds.fill_null(0),
        60 * _as_number(pl.col("duration_min")),
        _as_number(pl.col("duration_sec")),
    )
    is_stated = pl.any_horizontal(pl.col("^duration.*$").is_not_null()) & pl.col("end").is_null()
    is_unclear = is_stated & ~total.is_between(0, 1e9).fill_null(False)
    _refuse(cells, is_unclear, "an unclear duration. Write 1:30:00, or head it `duration (min)`")
    return pl.duration(seconds=total.clip(0, 1e9))


def _zones(cells: pl.DataFrame) -> pl.Expr:
    """Zone names as the database spells them, and fixed offsets as a number of seconds."""
    zones = {}
    for line, text in (
        cells.select("line", "zone").drop_nulls().unique("zone", keep="first").iter_rows()
    ):
        offset = parse_offset(text.upper().removeprefix("UTC").removeprefix("GMT"))
        try:
            zones[text] = zone_name(text) if offset is None else str(offset)
        except ValueError as error:
            raise BadFileError(f"line {line}: {error}") from error
    return pl.col("zone").replace_strict(zones, default=None, return_dtype=pl.String)


def _numbers(cells: pl.DataFrame, name: str) -> pl.Expr:
    text = pl.col(name)
    if name == "steps":  # Steps are whole, so a separator before three digits marks thousands.
        is_grouped = text.str.contains(_THOUSANDS)
        text = pl.when(is_grouped).then(text.str.replace_all(r"\D", "")).otherwise(text)
    if name in {"lat", "lon"}:
        text = pl.concat_str(text, pl.col(f"{name}_side"), ignore_nulls=True)
        text = text.str.replace(r"(?i)^-?(.*?)[°\s]*[SW]$", "-$1").str.replace(
            r"(?i)[°\s]*[NE]?$", ""
        )
    number = _as_number(text)
    is_valid = (number.abs() <= _LARGEST[name]).fill_null(False)
    _refuse(cells, pl.col(name).is_not_null() & ~is_valid, f"not a valid {name}", shown=name)
    return number.alias(name)


def _as_number(text: pl.Expr) -> pl.Expr:
    return text.str.replace(",", ".").str.replace("\u2212", "-").cast(pl.Float64, strict=False)


def _context(cells: pl.DataFrame) -> pl.Expr:
    """The other columns as JSON. One that is not plainly numbers, as with 1,234, stays text."""
    values = {}
    for name in sorted(name for name in cells.columns if name.startswith("extra:")):
        text = pl.col(name)
        is_number = _as_number(text).is_finite().fill_null(False) | text.is_null()
        has_comma = text.str.contains(",")
        may_be_thousands = text.str.contains(_THOUSANDS).filter(has_comma).all() & has_comma.any()
        is_numeric = cells.select(is_number.all() & ~may_be_thousands).item()
        if cells[name].count():
            values[name.removeprefix("extra:")] = _as_number(text) if is_numeric else text
    if not values:
        return pl.lit(None, pl.String)
    has_any = pl.any_horizontal(value.is_not_null() for value in values.values())
    return pl.when(has_any).then(
        pl.struct(value.alias(name) for name, value in values.items()).struct.json_encode()
    )


def _refuse(rows: pl.DataFrame, is_wrong: pl.Expr, problem: str, shown: str | None = None) -> None:
    for row in rows.filter(is_wrong).head(1).select({"line", shown or "line"}).to_dicts():
        value = f"{row[shown][:60]!r} is " if shown else ""
        raise BadFileError(f"line {row['line']}: {value}{problem}")
