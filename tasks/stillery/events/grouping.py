"""Find the stretches in which several cameras were together (Apostolidis and Mezaris, 2015)."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from stillery.events.segmentation import event_starts
from stillery.support.arrays import Floats, Indices

# Nothing joins frames that are further apart than this.
REACH_S = 600
# Within this pause a camera has not left, and cameras at one position have met.
_PAUSE_S = 300
# A camera that keeps moving while it shoots this often is on one ride.
_RIDE_STEP_S = 120
_NEAR_M = 200
# The mean cosine of different views of one place, and how far two groups may fall short of it.
_ALIKE = 0.85
_SHORTFALL = 0.05
# Stays are split more finely than events: merging mends a needless cut, but not a missed one.
_DETAIL = 3
_SHORTEST_TO_SPLIT = 4
_BLOCK = 256


@dataclass(frozen=True)
class Frames:
    """In order of time. `points` are positions in space, in metres, and NaN where unknown."""

    cameras: Indices
    seconds: Floats
    points: Floats
    embeddings: Floats


def sub_events(frames: Frames, method: str = "stages") -> list[Indices]:
    """The frames of each sub-event. A frame that no other camera was with is in none."""
    stays = sorted(_stays(frames), key=lambda stay: stay[0])
    labels = _METHODS[method](_Groups.of(frames, stays))
    label_of = np.empty(len(frames.seconds), np.intp)
    label_of[np.concatenate(stays)] = np.repeat(labels, [len(stay) for stay in stays])
    found = [part for group in _by_value(label_of) for part in in_company(frames, group)]
    return sorted(found, key=lambda part: part[0])


def _by_value(values: Indices) -> list[Indices]:
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def _stays(frames: Frames) -> Iterator[Indices]:
    """Each camera's frames, split by time, by position and by looks."""
    for own in _by_value(frames.cameras):
        pauses = np.diff(frames.seconds[own])
        has_moved = np.linalg.norm(np.diff(frames.points[own], axis=0), axis=1) > _NEAR_M
        is_quick = np.r_[False, has_moved & (pauses <= _RIDE_STEP_S), False]
        is_riding = is_quick[:-2] & is_quick[1:-1] & is_quick[2:]
        has_left = (pauses > _PAUSE_S) | has_moved & ~is_riding
        for stay in np.split(own, np.flatnonzero(has_left) + 1):
            if len(stay) < _SHORTEST_TO_SPLIT:
                yield stay
                continue
            no_colours, steps = np.empty((len(stay), 0), np.float32), np.arange(float(len(stay)))
            starts = event_starts(frames.embeddings[stay], no_colours, steps, REACH_S, _DETAIL)
            yield from np.split(stay, starts[1:])


def in_company(frames: Frames, group: Indices) -> Iterator[Indices]:
    """Without the frames that one camera took long before or after any other was there."""
    seconds, cameras = frames.seconds[group], frames.cameras[group]
    changes = np.flatnonzero(np.diff(cameras)) + 1
    turn = np.searchsorted(changes, np.arange(len(group)), "right")
    before, after = np.r_[-np.inf, seconds[changes - 1]], np.r_[seconds[changes], np.inf]
    kept = group[np.minimum(seconds - before[turn], after[turn] - seconds) <= REACH_S]
    if len(kept):
        yield from np.split(kept, np.flatnonzero(np.diff(frames.seconds[kept]) > REACH_S) + 1)


@dataclass(frozen=True)
class _Groups:
    """Groups of frames, as totals that can be merged."""

    starts: Floats
    ends: Floats
    sizes: Floats
    looks: Floats
    # Over the frames that have a position: their count, squared lengths and coordinates.
    fixes: Floats

    @classmethod
    def of(cls, frames: Frames, stays: list[Indices]) -> Self:
        squares = np.square(frames.points).sum(1)
        fixes = np.nan_to_num(np.c_[np.isfinite(squares), squares, frames.points])
        return cls(
            frames.seconds[[stay[0] for stay in stays]],
            frames.seconds[[stay[-1] for stay in stays]],
            np.array([len(stay) for stay in stays], float),
            np.array([frames.embeddings[stay].sum(0) for stay in stays]),
            np.array([fixes[stay].sum(0) for stay in stays]),
        )

    def merge(self, kept: int, other: int) -> None:
        self.starts[kept] = min(self.starts[kept], self.starts[other])
        self.ends[kept] = max(self.ends[kept], self.ends[other])
        for totals in (self.sizes, self.looks, self.fixes):
            totals[kept] += totals[other]

    def pauses(self, some: Indices, others: Indices) -> Floats:
        starts = np.maximum.outer(self.starts[some], self.starts[others])
        pauses: Floats = starts - np.minimum.outer(self.ends[some], self.ends[others])
        return pauses

    def costs(self, some: Indices, others: Indices) -> Floats:
        """How unlike each pair of groups is. Under 1 they were together."""
        (means, agreement), (other_means, other_agreement) = self._look(some), self._look(others)
        shortfall = np.add.outer(agreement, other_agreement) / 2 - means @ other_means.T
        # The fewer the frames, the further chance alone puts two groups apart.
        chance = np.add.outer(1 / self.sizes[some], 1 / self.sizes[others])
        costs = shortfall / (_SHORTFALL * (1 + chance))

        (centres, spread), (other_centres, other_spread) = self._place(some), self._place(others)
        distances = np.linalg.norm(centres[:, None] - other_centres, axis=2)
        distances /= _NEAR_M + 2 * np.minimum.outer(spread, other_spread)
        pauses = self.pauses(some, others)
        costs = np.where(pauses <= _PAUSE_S, np.fmin(costs, distances), costs)
        return np.where((distances > 1) | (pauses > REACH_S), np.inf, costs)

    def _look(self, groups: Indices) -> tuple[Floats, Floats]:
        """The mean, and how well the frames agree: varied groups need not match as closely."""
        sums, sizes = self.looks[groups], self.sizes[groups]
        pairs = sizes * (sizes - 1)
        cosines = np.einsum("ij,ij->i", sums, sums) - sizes
        # Two imagined pairs steady the estimate for a small group.
        agreement = np.minimum((cosines + 4 * _ALIKE) / (pairs + 4), _ALIKE)
        return sums / sizes[:, None].astype(sums.dtype), agreement

    def _place(self, groups: Indices) -> tuple[Floats, Floats]:
        """The centre, and the usual distance from it."""
        fixes = self.fixes[groups]
        means = fixes / np.where(fixes[:, :1], fixes[:, :1], np.nan)
        centres = means[:, 2:]
        return centres, np.sqrt(np.maximum(means[:, 1] - np.square(centres).sum(1), 0))


def _by_stages(groups: _Groups) -> Indices:
    """Merge the most alike first, in blocks of time. Groups that may still grow are carried on."""
    labels = np.arange(len(groups.sizes))
    carried = labels[:0].copy()
    for first, stop in _blocks(groups):
        carried = carried[groups.ends[carried] >= groups.starts[first] - REACH_S]
        carried = carried[np.argsort(groups.ends[carried], kind="stable")[-2 * _BLOCK :]]
        block = np.r_[carried, first:stop]
        costs = groups.costs(block, block)
        np.fill_diagonal(costs, np.inf)
        is_left = np.ones(len(block), bool)
        while costs.flat[cheapest := int(costs.argmin())] < 1:
            kept, other = divmod(cheapest, len(block))
            groups.merge(block[kept], block[other])
            labels[block[other]], is_left[other] = block[kept], False
            costs[kept, is_left] = costs[is_left, kept] = groups.costs(
                block[[kept]], block[is_left]
            )[0]
            costs[other] = costs[:, other] = costs[kept, kept] = np.inf
        carried = block[is_left]
    while (labels != labels[labels]).any():
        labels = labels[labels]
    return labels


def _by_affinity(groups: _Groups) -> Indices:
    """Affinity propagation over looks, position and time, in blocks of time."""
    from sklearn.cluster import affinity_propagation

    labels = np.arange(len(groups.sizes))
    for first, stop in _blocks(groups):
        block = np.arange(first, stop)
        costs = groups.costs(block, block).clip(0) + groups.pauses(block, block).clip(0) / REACH_S
        with warnings.catch_warnings(action="ignore"):  # Of ties, and of slow convergence.
            _, found = affinity_propagation(
                -np.minimum(costs, _BLOCK), preference=-2, damping=0.8, random_state=0
            )
        labels[block] = np.where(found < 0, block, first + found)
    return labels


def _blocks(groups: _Groups) -> Iterator[tuple[int, int]]:
    """Ranges of stays, cut where all cameras pause and wherever they would grow too large."""
    pauses = groups.starts[1:] - np.maximum.accumulate(groups.ends)[:-1]
    edges = [0, *(np.flatnonzero(pauses > REACH_S) + 1).tolist(), len(groups.sizes)]
    for first, stop in pairwise(edges):
        yield from pairwise([*range(first, stop, _BLOCK), stop])


_METHODS: dict[str, Callable[[_Groups], Indices]] = {"stages": _by_stages, "affinity": _by_affinity}
