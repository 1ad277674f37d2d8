"""Find "this, then that": a frame like one query, and soon after it one like another."""

import numpy as np
import polars as pl

from stillery.errors import UsageError
from stillery.search.library import Library
from stillery.search.matches import relative_leads
from stillery.search.relevance import OCCASION_GAP_S, number_runs, ranks_within
from stillery.support.arrays import Floats, Indices, Mask

_LONGEST_WAIT_S = 7 * 24 * 3600


def find_pairs(
    library: Library, scores: Floats, leads: Floats, within_s: float
) -> tuple[Indices, Indices]:
    """The rows of each occasion's best pair, best first. Both arrays have a row for each query."""
    if not 0 < within_s <= _LONGEST_WAIT_S:
        raise UsageError(f"`within` must be above 0 and at most {_LONGEST_WAIT_S:,} seconds.")
    this, that = map(relative_leads, scores)
    # A frame that fits both takes the part that it fits better, or it would follow its own kind.
    firsts, owners, starts = _in_order(library, (leads[0] >= 0) & (this >= that))
    thens, _, ends = _in_order(library, (leads[1] >= 0) & (that >= this))
    low, high = (np.searchsorted(ends, starts + wait, "right") for wait in (0, int(within_s * 1e3)))
    has_sequel = low < high
    occasions = number_runs(owners, starts / 1e3, OCCASION_GAP_S)[has_sequel]
    firsts = firsts[has_sequel]
    thens = thens[_best_between(that[thens], low[has_sequel], high[has_sequel])]
    together = this[firsts] + that[thens]
    best = np.flatnonzero(ranks_within(occasions, together) == 0)
    best = best[np.argsort(-together[best], kind="stable")]
    return firsts[best], thens[best]


def _in_order(library: Library, is_wanted: Mask) -> tuple[Indices, Indices, Indices]:
    """Timed rows, their owners, and milliseconds on a line where owners lie ages apart."""
    timed = library.select(pl.when(time_known="full").then("local_time")).with_row_index("row")
    timed = timed.filter(is_wanted).drop_nulls()
    rows = timed["row"].to_numpy().astype(np.intp)
    owners = library.coded("owner").codes[rows].astype(np.intp)
    moments = (owners << 49) + timed.select(pl.col("local_time").dt.epoch("ms")).to_numpy()[:, 0]
    order = np.argsort(moments, kind="stable")
    return rows[order], owners[order], moments[order]


def _best_between(scores: Floats, low: Indices, high: Indices) -> Indices:
    """Where the highest score of each range is. Two spans of a power of two cover any range."""

    def better(one: Indices, other: Indices) -> Indices:
        return np.where(scores[one] >= scores[other], one, other)

    found, best, span = low.copy(), np.arange(len(scores)), 1
    while (reaching := high - low >= span).any():
        found[reaching] = better(best[low[reaching]], best[high[reaching] - span])
        best, span = better(best[:-span], best[span:]), 2 * span
    return found
