"""How well each frame fits a topic."""

from collections.abc import Mapping

import numpy as np

from stillery.support.arrays import Floats, Indices, Mask

OCCASION_GAP_S = 20 * 60
_STRIDE = 23


def passes_quality(quality: Floats, percentile: float) -> Mask:
    return np.asarray(quality >= np.percentile(quality, percentile))


def fuse(parts: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    return np.asarray(sum(weights[name] * part for name, part in parts.items()))


def smooth(scores: Floats, runs: Indices, window: int, looks: Floats | None = None) -> Floats:
    """A triangular mean over `window` frames that never mixes frames of different runs.

    With `looks`, which are unit vectors, a neighbour counts only as far as it looks the same.
    """
    reach = window // 2
    total, weight = (reach + 1.0) * scores, np.full(len(scores), reach + 1.0)
    for shift in range(1, reach + 1):
        share = (reach + 1.0 - shift) * (runs[shift:] == runs[:-shift])
        if looks is not None:
            share *= np.maximum(np.einsum("ij,ij->i", looks[shift:], looks[:-shift]), 0)
        total[shift:] += share * scores[:-shift]
        total[:-shift] += share * scores[shift:]
        weight[shift:] += share
        weight[:-shift] += share
    return np.asarray(total / weight)


def number_runs(streams: Indices, seconds: Floats, gap_s: float) -> Indices:
    """Number the stretches of ordered frames that share a stream and have no pause of `gap_s`."""
    breaks = (np.diff(streams) != 0) | (np.abs(np.diff(seconds)) >= gap_s)
    return np.concatenate([[0], breaks.cumsum()])[: len(streams)]


def number_occasions(people: Indices, seconds: Floats) -> Indices:
    """Number the occasions of matches that are in order of person and time."""
    return number_runs(people, seconds, OCCASION_GAP_S)


def top(scores: Floats, count: int) -> Indices:
    """The best `count`, best first."""
    if 0 < count < len(scores) // _STRIDE**2:
        # The best of a sample set a bar that few others reach.
        near = np.flatnonzero(scores >= np.partition(scores[::_STRIDE], -count)[-count])
        if len(near) >= count:
            best = near[np.argpartition(-scores[near], count - 1)[:count]]
            return best[np.lexsort((best, -scores[best]))]
    best = (
        np.argpartition(-scores, count)[:count] if count < len(scores) else np.arange(len(scores))
    )
    return best[np.lexsort((best, -scores[best]))]


def ranks_within(groups: Indices, scores: Floats) -> Indices:
    """Each item's place in its group, from 0 for the highest score."""
    order = np.lexsort((-scores, groups))
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
