"""Read columns of dates and times as people and programs write them, and never guess."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

import polars as pl
from dateutil import parser

from stillery.errors import BadFileError
from stillery.media.stamps import parse_offset

_PARTS = (
    r"(?i)^(?<day>.*?)(?:(?:^|[ T_,]+|\sat\s)"
    r"(?<clock>[0-9]{1,2}[:.h][0-9]{2}(?::[0-9]{0,2}(?:[.,][0-9]+)?)?(?:\s*[ap]\.?m\.?)?"
    r"|[0-9]{1,2}\s*[ap]\.?m\.?)"
    r"[ _]*(?<zone>Z|(?:UTC|GMT)?[+-][0-9]{1,2}(?::?[0-9]{2})?|UTC|GMT)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.:_ ]+(\d\d?)[-/.:_ ]+(\d\d?)\.?|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)([-/. ]) ?(\d\d?)[-/. ]+(\d{4}|\d\d)")
_CLOCK = re.compile(r"(\d+)(?:[:.h](\d\d))?(?::(\d\d?(?:[.,]\d+)?)?)?\s*(?:([ap])\.?m\.?)?", re.I)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def read_times(cells: pl.DataFrame, columns: list[str], date_order: str | None) -> pl.DataFrame:
    """For each column, add `<column>_day`, `_clock` (since midnight) and `_offset_s`.

    Each distinct date, time of day and offset is parsed once.
    """
    split = {
        name: cells.select(
            "line", _spelt_out(pl.col(name)).str.extract_groups(_PARTS).struct.unnest()
        )
        for name in columns
    }
    split = {
        name: parts.with_columns(pl.col("day").replace("", None)) for name, parts in split.items()
    }
    day_first = _is_day_first(pl.concat(split.values()), date_order)
    for name, parts in split.items():
        cells = cells.with_columns(
            _parsed(parts, "day", lambda text: _date(text, day_first), pl.Date()).alias(
                f"{name}_day"
            ),
            _parsed(parts, "clock", _clock, pl.Duration("us")).alias(f"{name}_clock"),
            _parsed(parts, "zone", _offset, pl.Int32()).alias(f"{name}_offset_s"),
        )
    return cells


def _spelt_out(text: pl.Expr) -> pl.Expr:
    """Rewrite the forms that have no separators: 20150401_0705, Unix times, spreadsheet days."""
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = pl.when(number > 1e11).then(number / 1000).otherwise(number)
    unix = pl.from_epoch((seconds * 1000).cast(pl.Int64, strict=False), "ms")
    since_epoch = pl.duration(seconds=(number * 86400).round().cast(pl.Int64, strict=False))
    spreadsheet = pl.lit(_SPREADSHEET_EPOCH) + since_epoch
    compact = r"^((?:19|20)[0-9]{6})[_T ]?([0-9]{2})([0-9]{2})([0-9]{2})?"
    plain = text.str.replace(r"(?i)^UTC[_ ](.*)", "$1 UTC").str.replace_all(r"\s+", " ")
    return (
        pl.when(text.str.contains(r"^(?:[0-9]{10}|1[0-9]{12})(?:[.,][0-9]+)?$"))
        .then(pl.when(seconds < 1e10).then(unix).dt.strftime("%Y-%m-%d %H:%M:%S%.3fZ"))
        .when(text.str.contains(r"^[3-5][0-9]{4}(?:[.,][0-9]+)?$"))
        .then(pl.when(number < 6e4).then(spreadsheet).dt.strftime("%Y-%m-%d %H:%M:%S"))
        .otherwise(plain.str.replace(compact, "$1 $2:$3:$4"))
    )


def _parsed(
    parts: pl.DataFrame, name: str, parse: Callable[[str], Any], dtype: pl.DataType
) -> pl.Series:
    distinct = (
        parts.select("line", name).drop_nulls().unique(name, keep="first", maintain_order=True)
    )
    values = []
    for line, text in distinct.iter_rows():
        try:
            values.append(parse(text))
        except (ValueError, ArithmeticError) as error:
            raise BadFileError(
                f"line {line}: cannot read {text[:60]!r} as a date or time"
            ) from error
    lookup = distinct.select(name, value=pl.Series(values, dtype=dtype))
    return parts.join(lookup, on=name, how="left", maintain_order="left")["value"]


def _is_day_first(parts: pl.DataFrame, date_order: str | None) -> bool:
    """Settle 01/04/2015 by the file's other dates, or else by the setting."""
    distinct = parts.drop_nulls("day").unique("day", keep="first", maintain_order=True)
    ambiguous = None
    for line, text in distinct.select("line", "day").iter_rows():
        if match := _YEAR_LAST.fullmatch(text):
            first, second = int(match[1]), int(match[3])
            if first > 12 or second > 12:
                return first > 12
            # Wherever dates are written with dots, the day comes first.
            if first != second and match[2] != ".":
                ambiguous = ambiguous or (line, text)
    if ambiguous and date_order is None:
        raise BadFileError(
            "line {}: the date {!r} is ambiguous, as day or month may come first. Write the year "
            "first, or set `log_date_order` to dmy or mdy".format(*ambiguous)
        )
    return not ambiguous or date_order == "dmy"


def _date(text: str, day_first: bool) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in match.groups() if part))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        return date(int(match[4]) + (2000 if len(match[4]) == 2 else 0), int(month), int(day))
    # With a month's name. dateutil fills in missing parts, which two defaults bring to light.
    readings = {
        parser.parse(text[:100], default=default, dayfirst=True, ignoretz=True)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    }
    if len(readings) > 1 or ":" in text or not re.search("[A-Za-z]{3}", text):
        raise ValueError(text)
    reading: datetime = readings.pop()
    return reading.date()


def _clock(text: str) -> timedelta:
    match = _CLOCK.fullmatch(text)
    if not match:
        raise ValueError(text)
    hours, minutes = int(match[1]), int(match[2] or 0)
    if match[4] and hours <= 12:
        hours = hours % 12 + (12 if match[4].lower() == "p" else 0)
    clock = timedelta(
        hours=hours, minutes=minutes, seconds=float((match[3] or "0").replace(",", "."))
    )
    if minutes > 59 or clock > timedelta(days=1):
        raise ValueError(text)
    return clock


def _offset(text: str) -> int:
    if (offset := parse_offset(re.sub("(?i)utc|gmt", "", text).upper() or "Z")) is None:
        raise ValueError(text)
    return offset
