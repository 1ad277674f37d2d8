"""Tell one owner's trips from their commutes, stray positions and other people's photos."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import groupby, pairwise
from math import dist
from operator import attrgetter

import numpy as np

from stillery.events.homes import find_base, find_homes

# One place reaches this far from its centre, and so does home.
PLACE_KM = 50
# A trip goes on through this long without a photo, and this long without a position.
_SILENCE, _UNLOCATED = timedelta(days=4), timedelta(days=14)
# Nobody goes somewhere and back this fast, to take a photo or two.
_STRAY_KM_H, _STRAY_FRAMES = 100, 2
# Nor does a whole trip go this fast, from one photo at home to the next.
_TRIP_KM_H = 300
_DAY_TRIP, _DAY_TRIP_FRAMES = timedelta(hours=1), 3
# Going to one place this often within this time is a routine.
_ROUTINE_TIMES, _ROUTINE = 3, timedelta(days=15)
# A camera is the owner's if it was also used on this many other days, or for this many frames.
_OWN_DAYS, _OWN_FRAMES = 3, 20
# A longer stay may be a home, unless home was seen both before and after it.
_LONGEST_OPEN_STAY = timedelta(days=21)

_START = attrgetter("start")


@dataclass(frozen=True, slots=True, eq=False)
class Stop:
    """One camera's consecutive frames at one spot on one day."""

    camera: str
    start: datetime
    end: datetime
    frames: int
    # In kilometres from the Earth's centre.
    point: tuple[float, float, float]
    # The town, county, region and country.
    names: tuple[str | None, ...]


@dataclass(frozen=True, eq=False)
class Trip:
    stops: list[Stop]
    # The commonest spot at home, if home is known.
    home: Stop | None
    # When its cameras were last at home before it, and first after it.
    left: datetime
    returned: datetime

    @property
    def start(self) -> datetime:
        return self.stops[0].start

    @property
    def end(self) -> datetime:
        return max(stop.end for stop in self.stops)

    @property
    def home_town(self) -> str | None:
        return self.home.names[0] if self.home else None


def find_trips(stops: Sequence[Stop], camera_days: Mapping[str, set[date]]) -> list[Trip]:
    """`camera_days` are those on which each camera took frames, with or without positions."""
    by_camera = groupby(sorted(stops, key=attrgetter("camera", "start")), attrgetter("camera"))
    kept = [stop for _, own in by_camera for stop in _without_strays([*own])]
    return _Travels(sorted(kept, key=_START), camera_days).trips()


def _without_strays(stops: Sequence[Stop]) -> Iterator[Stop]:
    yield stops[0]
    for before, stop, after in zip(stops, stops[1:], stops[2:], strict=False):
        km = dist(before.point, stop.point) + dist(stop.point, after.point)
        is_detour = km - dist(before.point, after.point) > 2 * PLACE_KM
        is_too_fast = km > _STRAY_KM_H * ((after.start - before.end) / timedelta(hours=1))
        if not (is_detour and is_too_fast and stop.frames <= _STRAY_FRAMES):
            yield stop
    yield from stops[1:][-1:]


def _places(stops: Sequence[Stop]) -> tuple[dict[Stop, int], list[Stop]]:
    """Each stop's place, and each place's centre. Spots that are seen on most days come first."""
    spots: dict[tuple[int, ...], list[Stop]] = defaultdict(list)
    for stop in stops:
        spots[tuple(round(axis / 10) for axis in stop.point)].append(stop)
    places: dict[Stop, int] = {}
    centres: list[Stop] = []
    points = np.empty((len(spots), 3))
    for own in sorted(spots.values(), key=lambda own: -len({one.start.date() for one in own})):
        points[len(centres)] = own[0].point
        is_near = np.linalg.norm(points[: len(centres) + 1] - own[0].point, axis=1) <= PLACE_KM
        if (place := int(is_near.argmax())) == len(centres):
            usual = Counter(stop.names for stop in own).most_common(1)[0][0]
            centres.append(next(stop for stop in own if stop.names == usual))
        places |= dict.fromkeys(own, place)
    return places, centres


class _Travels:
    def __init__(self, stops: list[Stop], camera_days: Mapping[str, set[date]]) -> None:
        self._stops, self._camera_days = stops, camera_days
        self._place, self._centres = _places(stops)
        days: dict[date, set[int]] = defaultdict(set)
        for stop in stops:
            days[stop.start.date()].add(self._place[stop])
        self._homes = self._bases = find_homes(days)
        if not self._homes and (base := find_base(days)) is not None:
            self._bases = dict.fromkeys(days, base)
        # Around a move, both homes count.
        at_home = {day: {self._bases[day]} for day in self._bases}
        for one, other in pairwise(sorted(self._bases)):
            at_home[one].add(self._bases[other])
            at_home[other].add(self._bases[one])
        self._at_home = {
            stop
            for stop in stops
            for home in at_home.get(stop.start.date(), ())
            if dist(stop.point, self._centres[home].point) <= PLACE_KM or self._place[stop] == home
        }

    def trips(self) -> list[Trip]:
        journeys = self._merged(sorted(self._journeys(), key=_START))
        by_place, unusual = defaultdict(list), []
        for journey in journeys:
            days = {(self._place[stop], stop.start.date()) for stop in journey.stops}
            main = Counter(place for place, _ in sorted(days)).most_common(1)[0][0]
            by_place[main].append(journey)
        for place, own in by_place.items():
            unusual += [one for one in own if not self._may_be_everyday(one, own, place)]
        has_others = len(journeys) > 1 or bool(self._bases)
        return sorted(filter(_is_evident, unusual), key=_START) if has_others else []

    def _journeys(self) -> Iterator[Trip]:
        """Camera by camera, since one of a family's may stay at home."""
        by_camera = defaultdict(list)
        for stop in self._stops:
            by_camera[stop.camera].append(stop)
        for camera, stops in by_camera.items():
            away = {stop.start.date() for stop in stops if stop not in self._at_home}
            days = self._camera_days[camera]
            is_main = len(days) == max(map(len, self._camera_days.values()))
            is_own = is_main or len(days - away) >= _OWN_DAYS
            at_home = [stop for stop in stops if stop in self._at_home]
            for run in self._runs(stops):
                after = bisect_right(at_home, run[0].start, key=_START)
                left = at_home[after - 1].end if after else datetime.min
                returned = at_home[after].start if after < len(at_home) else datetime.max
                home = self._homes.get(run[0].start.date())
                trip = Trip(run, None if home is None else self._centres[home], left, returned)
                if 0 < after < len(at_home):
                    km = 2 * max(dist(at_home[after].point, stop.point) for stop in run)
                    if km > _TRIP_KM_H * ((returned - left) / timedelta(hours=1)):
                        continue
                if is_own or self._is_from_holiday_camera(trip):
                    yield trip

    def _runs(self, stops: Sequence[Stop]) -> Iterator[list[Stop]]:
        for is_home, group in groupby(stops, self._at_home.__contains__):
            run: list[Stop] = []
            for stop in () if is_home else group:
                if run and not self._goes_on(run[-1].end.date(), stop.start.date()):
                    yield run
                    run = []
                run.append(stop)
            if run:
                yield run

    def _goes_on(self, last: date, day: date) -> bool:
        between = self._days[bisect_left(self._days, last) : bisect_right(self._days, day)]
        silence = max((b - a for a, b in pairwise([last, *between, day])))
        return day - last <= _UNLOCATED and silence <= _SILENCE

    def _is_from_holiday_camera(self, trip: Trip) -> bool:
        """A camera that is seen only away is a friend's, unless it took many photos and no other
        shows the owner at home meanwhile."""
        times = self._home_times
        was_home = bisect_right(times, trip.start) < bisect_left(times, trip.end)
        is_much = sum(stop.frames for stop in trip.stops) >= _OWN_FRAMES
        return not was_home and (is_much or not self._bases)

    def _merged(self, journeys: Sequence[Trip]) -> list[Trip]:
        """Several cameras may have gone on one trip. Those that were far apart did not."""
        merged: list[Trip] = []
        for journey in journeys:
            recent = (one for one in merged[-len(self._camera_days) :] if self._joins(one, journey))
            if other := next(recent, None):
                merged.remove(other)
                stops = sorted(other.stops + journey.stops, key=_START)
                last = max(other, journey, key=attrgetter("end"))
                journey = Trip(stops, other.home, other.left, last.returned)
            merged.append(journey)
        return merged

    def _joins(self, one: Trip, later: Trip) -> bool:
        if later.start <= one.end:
            return bool({*map(self._place.get, one.stops)} & {*map(self._place.get, later.stops)})
        was_home = one.returned <= later.start or later.left >= one.end
        return not was_home and self._goes_on(one.end.date(), later.start.date())

    def _may_be_everyday(self, journey: Trip, same: Sequence[Trip], place: int) -> bool:
        """`same` are all journeys that went mainly to this place."""
        first = bisect_left(same, journey.start - _ROUTINE, key=_START)
        if bisect_right(same, journey.end + _ROUTINE, key=_START) - first >= _ROUTINE_TIMES:
            return True
        times = self._home_times
        gap = bisect_left(times, journey.start)
        if journey.start.date() not in self._bases:
            if len(same) > 1 or journey.start.date() == journey.end.date():
                return True
        elif 0 < gap < len(times):
            return False
        # Before home is first seen, or after it is last seen, they may have lived here.
        stays = [one for one in same if bisect_left(times, one.start) == gap]
        there = [stop.start for one in stays for stop in one.stops if self._place[stop] == place]
        return max(there) - min(there) > _LONGEST_OPEN_STAY

    @cached_property
    def _days(self) -> list[date]:
        return sorted(set().union(*self._camera_days.values()))

    @cached_property
    def _home_times(self) -> list[datetime]:
        return sorted(map(_START, self._at_home))


def _is_evident(trip: Trip) -> bool:
    """It has positions on two days, or several over some time."""
    if trip.end - trip.start < _DAY_TRIP:
        return False
    frames = sum(stop.frames for stop in trip.stops)
    return trip.start.date() < trip.end.date() or frames >= _DAY_TRIP_FRAMES
