"""The filters that narrow a question, for flags, keyword arguments and topic files alike."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stillery.config.conditions import parse_condition
from stillery.config.validation import Texts
from stillery.errors import UsageError
from stillery.support.wording import near_matches

_YEAR_FIRST = re.compile(r"([12]\d{3})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))")
_DATE_PARTS = re.compile(
    r"(?:([12]\d{3})(?:-(?=\d)|$))?(?:(0?[1-9]|1[0-2])(?:-(0?[1-9]|[1-3]\d))?)?"
)
_HOURS = re.compile(r"\s*(\d\d?)(?:[:.](\d\d))?\s*[-\u2013]\s*(\d\d?)(?:[:.](\d\d))?\s*")
_WEEKDAYS = {name.lower(): [number] for number, name in enumerate(calendar.day_name, 1)}
_WEEKDAYS |= {name[:3]: days for name, days in _WEEKDAYS.items()}
_WEEKDAYS |= {"weekend": [6, 7], "weekdays": [1, 2, 3, 4, 5]}


def parse_day(day: date | str) -> date:
    if isinstance(day, date):
        return day.date() if isinstance(day, datetime) else day
    if not (match := _YEAR_FIRST.fullmatch(str(day).strip())):
        raise UsageError(f"Cannot read the date {day!r}. Write the year first, as in 2015-04-01.")
    try:
        return date(*(int(part) for part in match.groups() if part))
    except ValueError as error:
        raise UsageError(f"The date {day!r} does not exist: {error}.") from error


def weekday_numbers(name: str) -> list[int]:
    if (days := _WEEKDAYS.get(name.strip().lower())) is None:
        raise UsageError(f"{name!r} is not a day of the week.{near_matches(name, _WEEKDAYS)}")
    return days


def parse_hours(text: str) -> tuple[time, time]:
    match = _HOURS.fullmatch(text)
    parts: list[Any] = [int(part or 0) for part in match.groups()] if match else [99] * 4
    if max(parts[::2]) > 24 or max(parts[1::2]) > 59:
        raise UsageError(f"Cannot read the hours {text!r}. Write them as 08:00-12:30.")
    return time(parts[0] % 24, parts[1]), time(parts[2] % 24, parts[3])


@dataclass(frozen=True)
class Hours:
    start: time
    end: time
    # Whether what comes after midnight counts for the day before, as in "Friday night".
    is_overnight: bool


def hour_spans(text: str) -> list[Hours]:
    parts = [part.strip() for part in text.split(",")]
    spans = [(parse_hours(part.removesuffix("+1")), part.endswith("+1")) for part in parts]
    return [Hours(start, end, is_marked and end <= start) for (start, end), is_marked in spans]


@dataclass(frozen=True)
class Dates:
    """The first and last day as numbers: 20230714, or 714 for that day of every year."""

    first: int
    last: int
    is_yearly: bool


def parse_dates(text: str) -> Dates:
    first, is_range, last = text.strip().partition("..")
    ends = [_DATE_PARTS.fullmatch(end) for end in (first, last if is_range else first) if end]
    parts = [[int(part or 0) for part in end.groups()] for end in ends if end]
    kinds = {not year for year, _, _ in parts}
    if not all(ends) or len(kinds) != 1 or (True in kinds and len(parts) < 2):
        raise UsageError(
            f"Cannot read the dates {text!r}. Write them as 2023, 2023-07, 2023-07-14, or without "
            "the year as 07 or 07-14, and a range as 06..08."
        )
    for year, month, day in parts:
        parse_day(f"{year or 2000}-{month or 1}-{day or 1}")
    start = 10_000 * parts[0][0] + 100 * parts[0][1] + parts[0][2] if first else 0
    year, month, day = parts[-1] if last or not is_range else (9999, 0, 0)
    dates = Dates(start, 10_000 * year + 100 * (month or 12) + (day or 31), True in kinds)
    if dates.first > dates.last and not dates.is_yearly:
        raise UsageError(f"The dates {text!r} end before they begin.")
    return dates


Day = Annotated[date, BeforeValidator(parse_day)]


class Filters(BaseModel):
    """A frame must pass every filter, and match any one value of a list."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    day: Day | None = None
    """One local day, such as 2015-04-01."""
    since: Day | None = None
    """The first day."""
    until: Day | None = None
    """The last day."""
    last_days: int | None = Field(None, ge=1, le=100_000)
    """This many days, up to the archive's newest."""
    dates: Texts = []
    """A year, month or day, or a range: 2023, 2023-07, 07-14 of any year, or 06..08."""
    hours: str | None = None
    """A time of day, such as 08:00-12:30 or 22-06."""
    weekday: Texts = []
    """A day of the week, `weekend` or `weekdays`."""
    owner: Texts = []
    """An owner."""
    camera: Texts = []
    """A camera, with or without its owner."""
    place: Texts = []
    """A place from a log, a town, a region or a country."""
    path: Texts = []
    """Words in the name of a file or its folders."""
    activity: Texts = []
    """An activity from a log."""
    scene: Texts = []
    """A scene's id or name."""
    trip: Texts = []
    """A trip's id or title."""
    theme: Texts = []
    """A theme's id or name."""
    event_type: Texts = []
    """An event type, such as `birthday`."""
    kind: Texts = []
    """A kind of picture: `photo`, `screenshot` or `document`."""
    label: Texts = []
    """A classifier's label, such as `arousal=calm`."""
    without: Texts = []
    """A classifier's label to leave out, such as `violence=yes`."""
    said: Texts = []
    """Words in a video's subtitles."""
    where: Texts = []
    """A condition such as `looks > 0.5`, or `redness.red > 0.5` for a feature. All must hold."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise UsageError(f"`since` ({self.since}) is after `until` ({self.until}).")
        if self.hours:
            hour_spans(self.hours)
        for dates in self.dates:
            parse_dates(dates)
        for name in self.weekday:
            weekday_numbers(name)
        for condition in self.where:
            parse_condition(condition)
        return self
