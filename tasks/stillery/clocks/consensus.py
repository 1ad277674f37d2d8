"""Find the offsets that one camera's links agree on, and how unlikely each agreement is by chance.

Two cameras that saw one place may have seen it at any two times. What shows that they were together
is that they saw several places, with the same pauses between them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy

from stillery.clocks.codes import cosines
from stillery.clocks.evidence import ALIKE, DAY, HOUR, SAME_CLOCK_S, TAG_SLACK_S, Links, Moments
from stillery.clocks.timing import LONGEST_STAY_S, firm_timing
from stillery.support.arrays import Floats, Indices

# In nats: agreement that chance gives once in a hundred times.
SIGNIFICANT = 4.6

_TOLERANCES_S = (120, 360, 900)
_ENCOUNTER_GAP_S = 600
_TRIP_PAUSE_S, _LONGEST_TRIP_S = 2 * DAY, 14 * DAY
_MOST_OFFSETS = 8
# After a short pause, it takes more of a difference in looks to make another place.
_SAME_PLACE, _SAME_SITE, _SHORT_PAUSE_S = 0.85, 0.62, 240
_TIMING_NOISE_S, _EXACT_NOISE_S = 5, 0.05
# On a visit at another time, a pause would differ by about this share of its length.
_PACE_VARIES, _LEAST_VARIES_S = 0.7, 30
_STEADY_PACE, _STAYS_EXPLAIN = 0.04, 1.5
# Without any clock being wrong, visits to a place still fall within the same few hours.
_USUAL_HOURS_S = 3 * HOUR
_EXACT_EVIDENCE = 20
# Matches closer than this may be parts of one song, which can be played again.
_SONG_S = 300
_CLEAR_LINK = 0.75
_AROUND_S = 2 * HOUR


@dataclass(frozen=True)
class Fit:
    offset_s: float
    # Offsets up to this cannot be told from none.
    noise_s: float
    evidence: float
    places: int
    is_exact: bool
    # Moments of the camera, and the links between them that agree: each place's best.
    first: int
    last: int
    support: tuple[int, ...]
    # The best of the moments that they lead to.
    witness: int = 0
    # Whether a later visit, or a sound that was played again, is ruled out.
    is_firm: bool = False

    @property
    def is_zero(self) -> bool:
        return abs(self.offset_s) <= self.noise_s


def find_fits(moments: Moments, links: Links, offsets: Floats) -> Iterator[Fit]:
    """`links` lead from one camera, in order, to moments whose `offsets` are known."""
    seconds = moments.seconds[links.one]
    starts = (np.diff(seconds) > _TRIP_PAUSE_S) | (np.diff(moments.epoch[links.one]) != 0)
    trips = np.concatenate([[0], starts.cumsum()])
    weeks = (seconds - seconds[np.searchsorted(trips, trips)]) // _LONGEST_TRIP_S
    edges = np.flatnonzero(starts | (np.diff(weeks) != 0)) + 1
    for first, stop in pairwise([0, *edges, len(seconds)]):
        yield from _Encounters(moments, links.take(slice(first, stop)), offsets).fits()


class _Encounters:
    """An encounter sums up the links from one visit of the camera to one time on the others."""

    def __init__(self, moments: Moments, links: Links, offsets: Floats) -> None:
        implied, visits = links.delta_s + offsets[links.other], moments.visit[links.one]
        self.moments, self.all_links, self.implied = moments, links, implied
        order = np.lexsort((implied, links.is_exact, visits))
        links, implied, visits = links.take(order), implied[order], visits[order]
        is_new = (np.diff(visits) != 0) | (np.diff(implied) > _ENCOUNTER_GAP_S) | links.is_exact[1:]
        starts = np.flatnonzero(np.concatenate([[True], is_new]))
        member = np.concatenate([[0], is_new.cumsum()])

        def mean(values: Floats) -> Floats:
            return np.bincount(member, links.weight * values) / np.bincount(member, links.weight)

        self.best = links.take(np.lexsort((-links.weight, member))[starts])
        self.codes = moments.codes[moments.look[self.best.one]]
        self.offset, self.seconds = mean(implied), mean(moments.seconds[links.one])
        self.spread = np.sqrt(mean((implied - self.offset[member]) ** 2))
        self.links = np.bincount(member)
        self.first = np.minimum.reduceat(links.one, starts)
        self.last = np.maximum.reduceat(links.one, starts)
        self.visit = np.unique(visits[starts], return_inverse=True)[1]
        # A visit that fits several times has that many chances to agree with some offset.
        weight = self.best.weight
        self.chances = np.maximum(np.bincount(self.visit, weight)[self.visit], 1)
        self.vote = np.where(self.best.is_exact, _EXACT_EVIDENCE, weight / self.chances)

    def fits(self) -> Iterator[Fit]:
        left = np.argsort(self.offset)
        for _ in range(_MOST_OFFSETS):
            if not len(left):
                return
            offsets, votes = self.offset[left], np.append(0, self.vote[left].cumsum())
            near = np.searchsorted(offsets, offsets + np.array([[-1], [1]]) * _TOLERANCES_S[1])
            low, high = near[:, (votes[near[1]] - votes[near[0]]).argmax()]
            peak = left[low:high]
            apart = np.abs(offsets - _weighted_median(self.offset[peak], self.vote[peak]))
            choices = {tuple(left[apart <= tolerance]) for tolerance in _TOLERANCES_S}
            fits = (self._fit(np.array(rows)) for rows in sorted(choices))
            fit = self._timed(max(fits, key=lambda fit: fit.evidence), peak)
            if fit.evidence >= SIGNIFICANT:
                yield fit
            is_explained = fit.is_firm & (np.abs(offsets - fit.offset_s) <= LONGEST_STAY_S)
            left = left[(apart > _TOLERANCES_S[-1]) & ~is_explained]

    def _timed(self, fit: Fit, peak: Indices) -> Fit:
        """The fit, made firm and more exact if the times of its shots allow."""
        if fit.is_firm or len(peak) < 2:
            return fit
        timing = firm_timing(self.moments, self.all_links, self.implied, fit.offset_s)
        seen = peak[~self.best.is_exact[peak]]
        if not timing or len(self._places(seen[np.argsort(self.seconds[seen])], False)) < 2:
            return fit
        if fit.is_exact and abs(fit.offset_s - timing.offset_s) <= SAME_CLOCK_S:
            return replace(fit, is_firm=True, places=len(timing.places.one))
        return Fit(
            timing.offset_s,
            SAME_CLOCK_S,
            max(timing.evidence, 0 if fit.is_exact else fit.evidence),
            len(timing.places.one),
            False,
            timing.first,
            timing.last,
            tuple(timing.places.number.tolist()),
            self._best_of(timing.places.other),
            is_firm=True,
        )

    def _best_of(self, witnesses: Indices) -> int:
        return int(witnesses[self.moments.rank[witnesses].argmax()])

    def _is_heard_twice(self, exact: Indices, offset_s: float) -> bool:
        """Whether both sides have two recordings, well apart, that give this same offset."""
        links = self.best.take(exact[np.abs(self.offset[exact] - offset_s) <= TAG_SLACK_S])
        if len(links.one) < 2:
            return False
        starts = self.moments.seconds[links.one]
        cameras, others = self.moments.camera[links.other], self.moments.seconds[links.other]
        return any(
            min(np.ptp(starts[cameras == one]), np.ptp(others[cameras == one])) >= _SONG_S
            for one in np.unique(cameras)
        )

    def _fit(self, rows: Indices) -> Fit:
        rows = rows[np.argsort(self.seconds[rows], kind="stable")]
        exact, seen = rows[self.best.is_exact[rows]], rows[~self.best.is_exact[rows]]
        if len(exact):
            offset_s = _weighted_median(self.offset[exact], self.best.weight[exact])
        else:
            offset_s = _robust_mean(self.offset[seen], self.vote[seen] * self.links[seen] ** 0.5)
        noise_s = _EXACT_NOISE_S if len(exact) else self._noise_s(offset_s)
        is_zero = abs(offset_s) <= noise_s
        places = self._places(seen, may_recur=is_zero)
        evidence = self._evidence(places, offset_s, is_zero) if places else 0
        shown = [*exact, *(place[self.best.weight[place].argmax()] for place in places)]
        return Fit(
            offset_s,
            noise_s,
            _EXACT_EVIDENCE * len(exact) + evidence,
            len(places),
            bool(len(exact)),
            int(self.first[rows].min()),
            int(self.last[rows].max()),
            tuple(self.best.number[shown].tolist()),
            self._best_of(self.best.other[rows]),
            self._is_heard_twice(exact, offset_s),
        )

    def _noise_s(self, offset_s: float) -> float:
        """Cameras shoot at any time during a stay. This bounds what that does, 99 times in 100."""
        near = np.abs(self.offset - offset_s) <= _TOLERANCES_S[-1]
        visits = max(len(np.unique(self.seconds[near] // _TOLERANCES_S[-1])), 2)
        error_s = (
            self.offset[near].std() / np.sqrt(visits - 1) * scipy.special.stdtrit(visits - 1, 0.995)
        )
        # With two or three visits that bound is so wide that it says little.
        longest_s = 4 * np.hypot(self.offset[near].std(), self.spread[near].mean())
        return float(np.clip(min(error_s, longest_s), SAME_CLOCK_S, _TOLERANCES_S[-1]))

    def _places(self, rows: Indices, may_recur: bool) -> list[Indices]:
        """Runs of encounters, each begun by one that looks unlike those that began the others."""
        codes, founders = self.codes[rows], list[int]()
        for index, pause_s in enumerate(np.diff(self.seconds[rows], prepend=-np.inf)):
            most = _SAME_PLACE if pause_s > _SHORT_PAUSE_S else _SAME_SITE
            if cosines(codes[founders], codes[index]).max(initial=0) < most:
                founders.append(index)
        # One room has many views, so some two of them must be quite unalike.
        if cosines(codes[founders, None], codes[founders]).min(initial=1) > ALIKE:
            founders = founders[:1]
        runs = (rows[first:stop] for first, stop in pairwise([*founders, len(rows)]))
        places = [run[self.seconds[run] - self.seconds[run[0]] < _AROUND_S] for run in runs]
        recurs = [self._recurs(place[0]) for place in places]
        # A route that the camera takes again is a routine, which others may have at other hours.
        return places if may_recur or 2 * sum(recurs) < len(places) else []

    def _recurs(self, row: int) -> bool:
        is_other_day = np.abs(self.seconds - self.seconds[row]) > DAY / 2
        return bool((cosines(self.codes[is_other_day], self.codes[row]) > _SAME_PLACE).any())

    def _evidence(self, places: list[Indices], offset_s: float, is_zero: bool) -> float:
        """Fisher's combination of how closely each pause between two places agrees."""
        seconds, offsets = (
            np.array([np.average(values[place], weights=self.vote[place]) for place in places])
            for values in (self.seconds, self.offset)
        )
        stay_s = np.mean(
            [np.hypot(self.spread[one].mean(), self.offset[one].std()) for one in places]
        )
        if not is_zero and (_drifts(seconds, offsets) or _wavers(seconds, offsets, float(stay_s))):
            return 0
        rows = np.concatenate(places)
        is_near = np.abs(self.offset - offset_s) < _AROUND_S
        rivals = np.bincount(self.visit, self.best.weight * is_near)[self.visit]
        chances = np.maximum(rivals, _CLEAR_LINK) / self.best.weight
        chances = np.array([chances[place].min() for place in places])
        pauses = _PACE_VARIES * np.diff(seconds).clip(max=_AROUND_S) + _LEAST_VARIES_S
        odds = chances[1:] * (np.abs(np.diff(offsets)) + _TIMING_NOISE_S) / pauses
        # That clocks simply agree needs no second place, but it does need a second link.
        is_as_recorded = is_zero and self.links[rows].sum() > 1
        if is_as_recorded:
            vague_s = abs(offset_s) + self.spread[rows].min() / 2 + _TIMING_NOISE_S
            odds = np.append(odds, vague_s / _USUAL_HOURS_S)
        # A place that was shared at another time than this offset says speaks against it.
        is_around = np.abs(self.seconds - self.seconds.clip(seconds[0], seconds[-1])) < _AROUND_S
        shared = self.visit[is_around & (self.best.weight >= _CLEAR_LINK)]
        agreeing = np.unique(self.visit[rows])
        against = 0 if is_as_recorded else len(np.setdiff1d(shared, agreeing))
        if not len(odds) or against >= len(agreeing):
            return 0
        surprise = -np.log(np.minimum(odds, 1)).sum()
        by_chance = scipy.special.gammaincc(len(odds) + against, surprise) + 1e-100
        return float(-np.log(by_chance * (1 if is_as_recorded else self.chances[rows].mean())))


def _drifts(seconds: Floats, offsets: Floats) -> bool:
    """The same route at another pace gives offsets that rise or fall steadily."""
    if len(seconds) < 3 or np.ptp(offsets) < SAME_CLOCK_S:
        return False
    along, change = seconds - seconds.mean(), offsets - offsets.mean()
    slope = along @ change / (along @ along + 1)
    scatter = np.sqrt(((change - slope * along) ** 2).sum() / (len(seconds) - 2))
    return bool(abs(slope) > max(0.02, 3 * scatter / np.sqrt(along @ along + 1)))


def _wavers(seconds: Floats, offsets: Floats, stay_s: float) -> bool:
    """The same route on another occasion gives pauses that are alike, but not this much alike."""
    changes, pauses = np.abs(np.diff(offsets)), np.diff(seconds).clip(max=_AROUND_S)
    return bool(
        changes.sum() > max(_STAYS_EXPLAIN * stay_s * len(changes), _STEADY_PACE * pauses.sum())
    )


def _weighted_median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _robust_mean(values: Floats, weights: Floats) -> float:
    """A mean in which outliers count less."""
    middle = _weighted_median(values, weights)
    apart = np.abs(values - middle)
    scale = 2 * apart.mean() + _TIMING_NOISE_S
    return float(np.average(values, weights=weights / (1 + (apart / scale) ** 2)))
