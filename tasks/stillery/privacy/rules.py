"""A rule of `forget`, or a private zone. Keys, owners and places are held only as hashes."""

import hashlib
import re
import unicodedata
from collections.abc import Collection
from datetime import datetime, time, timedelta
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from stillery.config.filters import parse_day, parse_hours, weekday_numbers
from stillery.config.types import PrivateZone
from stillery.errors import UsageError
from stillery.ingest.regions import AREAS, areas_called
from stillery.ingest.towns import in_space
from stillery.support.intervals import EARLIEST, LATEST, Integers, Windows

Kind = Literal["key", "file", "name", "shot", "owner", "place", "waiting"]

DAY_US = 86_400 * 10**6

_WITH_TIME = re.compile(r"(.*?)(?:[T ]\s*(\d\d?):(\d\d)(?::(\d\d))?)?", re.DOTALL)
_THURSDAY = 4  # The weekday of 1970-01-01.


def mark(kind: Kind, text: str) -> str:
    """Stands for a name in the store. Owners and places are the same in any letter case."""
    if kind in {"owner", "place"}:
        text = unicodedata.normalize("NFKC", text).strip().casefold()
    return hashlib.sha256(f"{kind}\0{text}".encode()).hexdigest()[:32]


def marks(kind: Kind, names: pl.Series) -> pl.Series:
    return pl.Series([mark(kind, name) for name in names], dtype=pl.String)


def is_marked(values: pl.Series, kind: Kind, marks: Collection[str]) -> pl.Series:
    wanted = set(marks)
    candidates = values.drop_nulls().unique() if wanted else values.clear()
    found = [value for value in candidates if mark(kind, value) in wanted]
    return values.is_in(pl.Series(found, dtype=pl.String).implode()).fill_null(False)


class Rule(BaseModel, frozen=True, extra="forbid"):
    """It reaches its `keys` and their `contents`, or else what meets all of its conditions."""

    # A folder's ends in a slash.
    keys: list[str] = []
    contents: list[str] = []
    owners: list[str] = []
    places: list[str] = []
    # The counties, regions and countries that its places stand for. Rules of format 3 have none.
    regions: list[str] = []
    # Latitude, longitude and radius in metres.
    area: tuple[float, float, float] | None = None
    since: datetime | None = None
    before: datetime | None = None
    hours: tuple[time, time] | None = None
    weekdays: list[int] = []
    is_zone: bool = False

    @classmethod
    def of(cls, zone: PrivateZone, *, is_zone: bool) -> Self:
        rule = cls(
            owners=sorted({mark("owner", name) for name in zone.owner}),
            places=sorted({mark("place", name) for name in zone.place}),
            area=zone.area,
            since=_period(zone.since)[0] if zone.since else None,
            before=_period(zone.until)[1] if zone.until else None,
            hours=parse_hours(zone.hours) if zone.hours else None,
            weekdays=sorted({day for name in zone.weekday for day in weekday_numbers(name)}),
            is_zone=is_zone,
        )
        if rule.since and rule.before and rule.since >= rule.before:
            raise UsageError(f"`since` ({zone.since}) is after `until` ({zone.until}).")
        return rule

    def with_regions(self, names: Collection[str]) -> Self:
        """Apart from `of`, since it loads the gazetteer, which a rule's id does not need."""
        regions = {mark("place", area) for name in names for area in areas_called(name)}
        return self.model_copy(update={"regions": sorted(regions)})

    @property
    def id(self) -> str:
        given = self.model_dump_json(exclude_defaults=True, exclude={"regions"})
        return hashlib.sha256(given.encode()).hexdigest()[:16]

    @property
    def place_id(self) -> str:
        return Rule(places=self.places, area=self.area).id

    @property
    def is_by_place(self) -> bool:
        return bool(self.places or self.area)

    @property
    def is_by_time(self) -> bool:
        return bool(self.since or self.before or self.hours or self.weekdays)

    @property
    def is_by_owner_alone(self) -> bool:
        return bool(self.owners) and not (self.is_by_place or self.is_by_time)

    def is_whose(self, owners: pl.Series) -> pl.Series:
        return is_marked(owners, "owner", self.owners) | (not self.owners)

    def is_where(self, rows: pl.DataFrame) -> pl.Series:
        """A rule with both places and an area reaches either."""
        found = pl.repeat(not self.is_by_place, rows.height, eager=True)
        for column in ("place", "town", "country") if self.places else ():
            found |= is_marked(rows[column], "place", self.places)
        for column in AREAS if self.regions else ():
            found |= is_marked(rows[column], "place", self.regions)
        if self.area:
            lat, lon, radius_m = self.area
            centre = in_space(pl.DataFrame({"lat": lat, "lon": lon}))
            found |= pl.Series(1000 * np.linalg.norm(in_space(rows) - centre, axis=1) <= radius_m)
        return found

    def windows(self, starts: Integers, ends: Integers) -> Windows:
        """When it holds around these intervals, in microseconds on the wall clock."""
        since = np.array([_microseconds(self.since) if self.since else EARLIEST])
        before = np.array([_microseconds(self.before) if self.before else LATEST])
        period = Windows(since, before)
        if not (self.hours or self.weekdays) or not len(starts):
            return period
        days = np.arange(starts.min() // DAY_US - 1, ends.max() // DAY_US + 1)
        if self.weekdays:
            days = days[np.isin((days + _THURSDAY - 1) % 7 + 1, self.weekdays)]
        epoch = datetime(1970, 1, 1)
        opens, closes = (
            _microseconds(datetime.combine(epoch, clock)) for clock in self.hours or [time()] * 2
        )
        closes += DAY_US * (closes <= opens)
        return Windows.covering(*period.cut(days * DAY_US + opens, days * DAY_US + closes)[1:])


def _microseconds(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1)) // timedelta(microseconds=1)


def _period(text: str) -> tuple[datetime, datetime]:
    """The start and the end of the day, minute or second that is written."""
    match = _WITH_TIME.fullmatch(text.strip())
    assert match is not None
    day, *clock = match.groups()
    parts = [int(part) for part in clock if part]
    try:
        start = datetime.combine(parse_day(day), time(*parts))  # type: ignore[arg-type]
    except ValueError as error:
        raise UsageError(f"The time {text!r} does not exist: {error}.") from error
    return start, start + timedelta(seconds={0: 86_400, 2: 60, 3: 1}[len(parts)])
