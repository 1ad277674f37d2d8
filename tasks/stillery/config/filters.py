"""The filters that narrow a question, for flags, keyword arguments and topic files alike."""

import calendar
import re
from datetime import date, datetime, time
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from stillery.config.conditions import parse_condition
from stillery.config.validation import Texts
from stillery.errors import UsageError
from stillery.support.wording import near_matches

_YEAR_FIRST = re.compile(r"([12]\d{3})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))")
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
            parse_hours(self.hours)
        for name in self.weekday:
            weekday_numbers(name)
        for condition in self.where:
            parse_condition(condition)
        return self
