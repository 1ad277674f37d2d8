"""The filters that narrow a question, for flags, keyword arguments and topic files alike."""

import re
from datetime import date, datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from stillery.errors import UsageError
from stillery.settings import Texts

_YEAR_FIRST = re.compile(r"([12]\d{3})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))")


def parse_day(day: date | str) -> date:
    if isinstance(day, date):
        return day.date() if isinstance(day, datetime) else day
    if not (match := _YEAR_FIRST.fullmatch(str(day).strip())):
        raise UsageError(f"Cannot read the date {day!r}. Write the year first, as in 2015-04-01.")
    try:
        return date(*(int(part) for part in match.groups() if part))
    except ValueError as error:
        raise UsageError(f"The date {day!r} does not exist: {error}.") from error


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
    """A place from a log, a town or a country."""
    activity: Texts = []
    """An activity from a log."""
    scene: Texts = []
    """A scene's id or name."""
