"""Grow groups of cameras along their strongest links, and bring each group onto one clock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stillery.clocks.consensus import Fit, find_fits
from stillery.clocks.evidence import SAME_CLOCK_S, Links, Moments, Rank
from stillery.clocks.periods import REACH_S, Period, find_periods, freed
from stillery.support.arrays import Mask

# Cameras with this share of the best one's evidence join in the same round.
_STRONG_SHARE = 0.5
_SWEEPS = 2
_UNFITTED = Fit(0, 0, 0, 0, False, 0, 0, ())


@dataclass(frozen=True)
class Clock:
    """A period of one camera's clock. One that is known to be right has no fit."""

    rows: slice
    offset_s: float
    fit: Fit | None
    # A moment of the camera that it is measured against.
    reference: int
    # If so, the offset is not applied.
    is_suggested: bool = False

    def contains(self, moment: int) -> bool:
        return bool(self.rows.start <= moment < self.rows.stop)


def anchored_clocks(moments: Moments, links: Links, is_free: Mask, is_right: Mask) -> list[Clock]:
    """The free clocks that are linked to right ones, directly or through each other."""
    roots = [Period(rows, _UNFITTED) for rows in runs(moments, is_right)]
    return list(_Group(moments, links, is_free, roots, is_sure=True).clocks())


def voted_clocks(moments: Moments, links: Links, is_free: Mask, root: slice) -> list[Clock]:
    """The free clocks that are linked to `root`, against the one that most of them agree with."""
    if not is_free[root].all():
        return []
    group = _Group(moments, links, is_free, [Period(root, _UNFITTED)])
    # If most others seem to have been reset at once, it was the root that was.
    split = [periods for periods in group.periods.values() if len(periods) > 1]
    if len(split) > max(1, len(group.periods) / 2):
        whole = slice(split[0][0].rows.start, split[0][-1].rows.stop)
        other = _Group(moments, links, is_free, [Period(whole, _UNFITTED)])
        group = max(group, other, key=_Group.simplicity)
    return list(group.clocks())


def _size(period: Period) -> int:
    return int(period.rows.stop - period.rows.start)


def runs(moments: Moments, chosen: Mask) -> Iterator[slice]:
    """Stretches of chosen moments in which one clock is likely to have kept its error."""
    breaks = (np.diff(moments.camera) != 0) | (np.diff(moments.epoch) != 0)
    breaks |= (np.diff(moments.seconds) > REACH_S) | (chosen[1:] != chosen[:-1])
    edges = [0, *np.flatnonzero(breaks) + 1, len(chosen)]
    return (slice(*edge) for edge in pairwise(edges) if chosen[slice(*edge)].any())


class _Group:
    """Prim's spanning tree, in which a camera's links to all that have joined count together.

    Each camera is then fitted again to all the others in turn, which is a joint robust fit.
    """

    def __init__(
        self,
        moments: Moments,
        links: Links,
        is_free: Mask,
        roots: list[Period],
        is_sure: bool = False,
    ) -> None:
        self._moments, self._links, self._is_free = moments, links, is_free
        self._sure = roots if is_sure else []
        self._offsets = np.full(len(is_free), np.nan)
        self.periods: dict[int, list[Period]] = {}
        for root in roots:
            self._offsets[root.rows] = 0
        cameras = {int(moments.camera[root.rows.start]) for root in roots}
        if not is_sure:
            self.periods = dict.fromkeys(cameras, roots)
        self._reference = max(roots, key=_size).rows.start if roots else 0
        self._grow(cameras)
        if is_sure or len(self.periods) > 1:
            for _ in range(_SWEEPS):
                self._centre()
                self._refit(list(self.periods))
                self._grow(self.periods)
            self._centre()

    def simplicity(self) -> tuple[int, int]:
        return len(self.periods), -sum(map(len, self.periods.values()))

    def clocks(self) -> Iterator[Clock]:
        if not self._sure and len(self.periods) < 2:
            return
        # Clocks that are right are held at zero while the others are fitted a last time.
        wrong = []
        for camera, periods in list(self.periods.items()):
            self._place(camera, [self._snapped(period) for period in periods])
            wrong += [camera] * (not any(map(self._is_held, periods)))
        self._refit(wrong)
        for periods in self.periods.values():
            for period in map(self._snapped, periods):
                reference = period.fit.witness if self._sure else self._reference
                yield Clock(period.rows, period.fit.offset_s, period.fit, reference)

    def _has_reference(self, period: Period) -> bool:
        return bool(not self._sure and period.rows.start <= self._reference < period.rows.stop)

    def _is_held(self, period: Period) -> bool:
        return period.fit.is_zero or self._has_reference(period)

    def _snapped(self, period: Period) -> Period:
        is_held = self._is_held(period)
        return Period(period.rows, replace(period.fit, offset_s=0)) if is_held else period

    def _grow(self, joined: Iterable[int]) -> None:
        offers: dict[int, list[Period]] = {}
        while True:
            for camera in self._neighbours(joined) - self.periods.keys():
                offers[camera] = self._fitted(camera)
            evidence = {
                camera: max(period.fit.evidence for period in periods)
                for camera, periods in offers.items()
                if periods
            }
            if not evidence:
                return
            least = _STRONG_SHARE * max(evidence.values())
            joined = [camera for camera, strength in evidence.items() if strength >= least]
            for camera in joined:
                self._place(camera, offers.pop(camera))

    def _refit(self, cameras: list[int]) -> None:
        for camera in cameras:
            periods = self._fitted(camera)
            is_root = not self._sure and self._moments.camera[self._reference] == camera
            if periods or not is_root:
                self._place(camera, periods)

    def _centre(self) -> None:
        """Shift the group onto the clock that most cameras agree with."""
        periods = [period for some in self.periods.values() for period in some]
        if self._sure or not periods:
            return
        moments, starts = self._moments, [period.rows.start for period in periods]
        errors = np.array([period.fit.offset_s for period in periods])
        agree = np.abs(errors[:, None] - errors) <= SAME_CLOCK_S
        votes = agree @ (moments.rank[starts] > Rank.NO_WITNESS).astype(int)
        best = np.lexsort(([_size(period) for period in periods], votes))[-1]
        self._reference = starts[best]
        for camera, some in list(self.periods.items()):
            fits = (replace(one.fit, offset_s=one.fit.offset_s - errors[best]) for one in some)
            self._place(
                camera, [Period(one.rows, fit) for one, fit in zip(some, fits, strict=True)]
            )

    def _links_of(self, camera: int) -> Links:
        return self._links.leaving(self._moments.of_camera(camera))

    def _neighbours(self, cameras: Iterable[int]) -> set[int]:
        others = (self._links_of(camera).other for camera in cameras)
        linked = (np.unique(self._moments.camera[some[self._is_free[some]]]) for some in others)
        return {int(camera) for some in linked for camera in some}

    def _fitted(self, camera: int) -> list[Period]:
        links = self._links_of(camera)
        links = links.take(self._is_free[links.one] & ~np.isnan(self._offsets[links.other]))
        links = links.take(self._moments.rank[links.other] > Rank.NO_WITNESS)
        fits = find_fits(self._moments, links, self._offsets) if len(links.one) else []
        periods = find_periods(self._moments, camera, fits, is_strict=True)
        return [freed(period, self._is_free) for period in periods]

    def _place(self, camera: int, periods: list[Period]) -> None:
        for period in self.periods.pop(camera, []):
            self._offsets[period.rows] = np.nan
        for period in periods:
            self._offsets[period.rows] = period.fit.offset_s
            self.periods[camera] = periods
