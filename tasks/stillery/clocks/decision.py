"""Decide which clocks move, and which only get a suggestion.

A clock moves only onto one that has a better claim to be right, and only on firm evidence.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from stillery.clocks.consensus import find_fits
from stillery.clocks.evidence import DAY, SAME_CLOCK_S, TAG_SLACK_S, Links, Moments, Rank
from stillery.clocks.graph import Clock, anchored_clocks, runs, voted_clocks
from stillery.clocks.periods import find_periods, freed, is_zone_change
from stillery.clocks.timing import LONGEST_STAY_S
from stillery.support.arrays import Floats, Mask

# A clock that is this far behind another was reset, whatever kind of device it is in.
_FACTORY_DATE_S = 3650 * DAY


def synchronize(moments: Moments, links: Links) -> list[Clock]:
    """The periods that have an offset or a suggestion, in order."""
    # Pinned moments take part with their corrected times.
    pins, rank = np.nan_to_num(moments.pinned), moments.rank
    links = replace(links, delta_s=links.delta_s + pins[links.other] - pins[links.one])
    links = links.take(links.weight > 0).both_ways()
    witnessed = links.take(rank[links.other] > Rank.NO_WITNESS)
    is_free = ~moments.is_held & (rank < Rank.SETS_ITSELF)
    settle = partial(_settle, moments, witnessed, is_free)

    clocks = [Clock(rows, 0, None, rows.start) for rows in runs(moments, rank >= Rank.SURE)]
    for is_right in (rank == Rank.NAMED, rank >= Rank.SETS_ITSELF):
        clocks += settle(partial(anchored_clocks, moments, links, is_free, is_right))
    is_root = is_free & (rank > Rank.NO_WITNESS)
    has_links = np.bincount(witnessed.one, minlength=len(rank)) > 0
    for rows in sorted(runs(moments, is_root), key=lambda rows: rows.start - rows.stop):
        if has_links[rows].any():
            clocks += settle(partial(voted_clocks, moments, links, is_free, rows))

    clocks += _suggestions(moments, links, _offsets(moments, clocks))
    is_cited = np.zeros(len(rank), bool)
    is_cited[[clock.reference for clock in clocks if not clock.is_suggested]] = True
    rest = runs(moments, np.isnan(_offsets(moments, clocks)))
    clocks += [Clock(rows, 0, None, rows.start) for rows in rest if is_cited[rows].any()]
    return sorted(clocks, key=lambda clock: clock.rows.start)


def _offsets(moments: Moments, clocks: Sequence[Clock]) -> Floats:
    offsets = np.full(len(moments.rank), np.nan)
    for clock in clocks:
        offsets[clock.rows] = clock.offset_s
    return offsets


def _settle(
    moments: Moments, links: Links, is_free: Mask, fit: Callable[[], list[Clock]]
) -> list[Clock]:
    """Fit again without the clocks in doubt, so that none is moved through them."""
    while True:
        clocks = fit()
        doubted = list(_in_doubt(moments, links, clocks))
        for clock in doubted or clocks:
            is_free[clock.rows] = False
        if not doubted:
            return clocks


def _in_doubt(moments: Moments, links: Links, clocks: Sequence[Clock]) -> Iterator[Clock]:
    """The moved clocks of which it may as well be the other side that is wrong."""
    if not any(clock.offset_s for clock in clocks):
        return
    offsets = np.where(moments.rank >= Rank.SETS_ITSELF, 0, _offsets(moments, clocks))
    apart_s = np.abs(links.delta_s + offsets[links.other] - offsets[links.one])
    met, camera = links.take(apart_s <= LONGEST_STAY_S), moments.camera
    ends, shape = (camera[met.one], camera[met.other]), (camera[-1] + 1,) * 2
    graph = scipy.sparse.coo_array((met.weight, ends), shape)
    company = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    # One moment speaks for each period.
    voters = np.unique(met.other)
    is_new = [np.diff(one[voters], prepend=-np.inf) != 0 for one in (camera, offsets, moments.rank)]
    voters = voters[np.any(is_new, axis=0)]
    for clock in (clock for clock in clocks if clock.offset_s):
        own = camera[clock.rows.start]
        rows = voters[company[camera[voters]] == company[own]]
        right = rows[np.abs(offsets[rows]) <= SAME_CLOCK_S]
        alike = rows[np.abs(offsets[rows] - clock.offset_s) <= SAME_CLOCK_S]
        lead = len(np.unique(camera[right])) - len({own, *np.unique(camera[alike])})
        best = moments.rank[right].max(initial=Rank.NO_WITNESS)
        # Clocks that are set by hand miss summer time and journeys together, so their agreement
        # says nothing of whole hours. On any other error they agree only if they are right.
        if best >= Rank.SURE or (best == Rank.SETS_ITSELF and abs(clock.offset_s) <= SAME_CLOCK_S):
            is_proven = True
        elif is_zone_change(clock.offset_s):
            is_proven = best == Rank.SETS_ITSELF
        else:
            is_proven = lead + (best == Rank.SETS_ITSELF and clock.offset_s > -_FACTORY_DATE_S) > 0
        if not is_proven:
            yield clock


def _suggestions(moments: Moments, links: Links, known: Floats) -> list[Clock]:
    """Fit what is left to the clocks that stand above it. Agreement with them needs no consent."""
    is_open, offsets, sizes = np.isnan(known), np.nan_to_num(known), np.bincount(moments.camera)
    by_size = np.argsort(np.argsort(-sizes, kind="stable"))[moments.camera] / len(sizes)
    standing = 2 * moments.rank + ~is_open - by_size
    implied = links.delta_s + offsets[links.other]
    is_above = (standing[links.other] > standing[links.one]) | (implied > _FACTORY_DATE_S)
    is_above &= (implied > -_FACTORY_DATE_S) | (moments.rank[links.other] >= Rank.SURE)
    is_witness = (moments.rank[links.other] > Rank.NO_WITNESS) | (
        moments.rank[links.one] == Rank.NO_WITNESS
    )
    links = links.take(is_open[links.one] & is_above & is_witness)
    cameras = np.unique(moments.camera[links.one])
    clocks = []
    for camera in sorted(cameras, key=lambda one: -standing[moments.of_camera(one)].max()):
        fits = find_fits(moments, links.leaving(moments.of_camera(camera)), offsets)
        for period in find_periods(moments, camera, fits, is_strict=False):
            rows, fit = freed(period, is_open).rows, period.fit
            is_right = fit.is_zero or abs(fit.offset_s) <= TAG_SLACK_S
            offsets[rows] = offset_s = 0 if is_right else fit.offset_s
            clocks.append(Clock(rows, offset_s, fit, fit.witness, is_suggested=not is_right))
    return clocks
