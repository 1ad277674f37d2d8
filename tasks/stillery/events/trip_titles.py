"""Name a trip by the smallest places that cover it, and by its dates."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from stillery.events.journeys import Stop, Trip
from stillery.support.wording import date_range, listed

TOWN, COUNTY, REGION, COUNTRY = range(4)

# Names cover a trip if they hold this share of its days. The rest is the way there.
_MOST = 0.75
_MOST_COUNTRIES = 4


def trip_title(trip: Trip) -> str:
    return f"{_where(trip) or 'Away'}, {date_range(trip.start.date(), trip.end.date())}"


def visited(stops: Sequence[Stop], level: int) -> list[str]:
    """Its towns, regions or countries, in the order of arrival."""
    return list(dict.fromkeys(filter(None, (stop.names[level] for stop in stops))))


def _where(trip: Trip) -> str:
    home = trip.home.names if trip.home else (None,) * 4
    regions = _covering(trip.stops, REGION)
    # A county says more than the region that one lives in.
    middle = COUNTY if home[REGION] in regions else REGION
    choices = [(TOWN, 1), (middle, 1), (TOWN, 2), (middle, 2), (REGION, 3)]
    if home[COUNTRY] not in _covering(trip.stops, COUNTRY):
        choices = choices[:3]
    for level, most in choices:
        if 0 < len(names := _covering(trip.stops, level)) <= most:
            return listed(names)
    countries = _covering(trip.stops, COUNTRY, 0.95) or visited(trip.stops, COUNTRY)
    return listed(countries, _MOST_COUNTRIES)


def _covering(stops: Sequence[Stop], level: int, share: float = _MOST) -> list[str]:
    """The fewest names that hold over this share of the days, in the order of arrival."""
    frames: Counter[date] = Counter()
    for stop in stops:
        frames[stop.start.date()] += stop.frames
    days: dict[str | None, float] = {}
    for stop in stops:
        name = stop.names[level]
        days[name] = days.get(name, 0) + stop.frames / frames[stop.start.date()]
    chosen: list[str] = []
    for name in sorted(visited(stops, level), key=lambda name: -days[name]):
        chosen.append(name)
        if sum(days[one] for one in chosen) > share * len(frames):
            return [one for one in visited(stops, level) if one in chosen]
    return []
