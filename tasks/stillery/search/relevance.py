"""How well each frame fits a topic."""

from collections.abc import Mapping

import numpy as np

from stillery.support.arrays import Floats, Indices, Mask

OCCASION_GAP_S = 20 * 60

_SYNONYM_DEVIATIONS = 2.5
_SYNONYM_PULL = 0.5


def passes_quality(quality: Floats, percentile: float) -> Mask:
    return np.asarray(quality >= np.percentile(quality, percentile))


def fuse(parts: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    return np.asarray(sum(weights[name] * part for name, part in parts.items()))


def smooth(scores: Floats, runs: Indices, window: int) -> Floats:
    """A triangular mean over `window` frames that never mixes frames of different runs."""
    reach = window // 2
    total, weight = (reach + 1.0) * scores, np.full(len(scores), reach + 1.0)
    for shift in range(1, reach + 1):
        share = (reach + 1 - shift) * (runs[shift:] == runs[:-shift])
        total[shift:] += share * scores[:-shift]
        total[:-shift] += share * scores[shift:]
        weight[shift:] += share
        weight[:-shift] += share
    return np.asarray(total / weight)


def number_runs(streams: Indices, seconds: Floats, gap_s: float) -> Indices:
    """Number the stretches of ordered frames that share a stream and have no pause of `gap_s`."""
    breaks = (np.diff(streams) != 0) | (np.abs(np.diff(seconds)) >= gap_s)
    return np.concatenate([[0], breaks.cumsum()])[: len(streams)]


def top(scores: Floats, count: int) -> Indices:
    """The best `count`, best first."""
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


def are_synonyms(descriptions: Floats, queries: Floats) -> Mask:
    """Which descriptions stand out from the others as saying what some query says."""
    centred = descriptions - descriptions.mean(0)
    products = (queries - descriptions.mean(0)) @ (
        centred / np.linalg.norm(centred, axis=1, keepdims=True)
    ).T
    return np.asarray((products > _SYNONYM_DEVIATIONS * products.std(1, keepdims=True)).any(0))


def with_synonyms(queries: Floats, descriptions: Floats) -> Floats:
    """Pull each query towards the descriptions that say the same in the model's own idiom."""
    synonyms = np.array([are_synonyms(descriptions, query[None]) for query in queries])
    means = synonyms @ descriptions / np.maximum(synonyms.sum(1, keepdims=True), 1)
    pulled = queries + _SYNONYM_PULL * means
    return np.asarray(pulled / np.linalg.norm(pulled, axis=1, keepdims=True))
