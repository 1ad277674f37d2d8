"""Choose a few relevant frames that differ from each other."""

from typing import Literal

import numpy as np
import polars as pl

from stillery.events import keyframes
from stillery.search.relevance import ranks_within
from stillery.support.arrays import Floats, Indices

# A frame stands for its occasion only with this share of the quality of the occasion's best.
_GOOD_ENOUGH = 0.6
_POOR_QUALITY = 0.08
_DARK = 0.2
# In the units of relevance: how far apart frames may be for the better picture to be taken.
_ABOUT_EQUAL = 1
# The share of the best relevance that a frame needs to be a second one of its occasion.
SURE = 1 / 3
_REPEAT_SIMILARITY = 0.97


def round_robin(rounds: Indices, relevance: Floats) -> Indices:
    """Every group's first frame, then every group's second; each round in order of relevance."""
    return np.lexsort((-relevance, rounds))


def by_clusters(
    features: Floats, relevance: Floats, count: int, clustering: Literal["kmeans", "tree"]
) -> Indices:
    """The published method: as many clusters as places, and key frames drawn from each in turn."""
    from sklearn.cluster import AgglomerativeClustering, KMeans

    clusters = min(count, len(np.unique(features, axis=0)))
    if clustering == "tree" and clusters > 1:
        labels = AgglomerativeClustering(clusters).fit_predict(features)
        return round_robin(ranks_within(labels, relevance), relevance)[:count]
    kmeans = KMeans(clusters, n_init=3, random_state=0).fit(features)
    labels = kmeans.labels_
    # The less relevant half of each cluster is dropped, and the rest ranked by how typical it is.
    kept = np.flatnonzero(ranks_within(labels, relevance) < np.bincount(labels)[labels] / 2)
    distances = np.linalg.norm(features - kmeans.cluster_centers_[labels], axis=1)
    rounds = ranks_within(labels[kept], -distances[kept])
    return kept[round_robin(rounds, relevance[kept])][:count]


def usable(occasions: Indices, quality: Floats, brightness: Floats) -> Indices:
    """Judge quality within each occasion, so that a dark one keeps its best frames."""
    best = np.zeros(occasions.max(initial=0) + 1)
    np.maximum.at(best, occasions, quality)
    is_fair = quality >= _GOOD_ENOUGH * best[occasions]
    # Darkness excuses a low score. Otherwise it means a blurred or blank frame.
    is_good = is_fair & (quality >= _POOR_QUALITY * np.clip(brightness / _DARK, 0.1, 1) ** 2)
    return np.flatnonzero(is_good if is_good.any() else is_fair)


def appeal(frames: pl.DataFrame) -> Floats:
    """From 0 to 1: how sharp, telling and good-looking each frame is."""
    return keyframes.merit(*(frames[name].to_numpy() for name in ("quality", "interest", "looks")))


def merit(relevance: Floats, appeal: Floats) -> Floats:
    return relevance + _ABOUT_EQUAL * appeal


def by_occasions(
    occasions: Indices, relevance: Floats, frames: pl.DataFrame, *, keeps_weak: bool = False
) -> Indices:
    """Frames in summary order: one from each occasion, however short or weak, before any repeats.

    Occasions go by their mean relevance, which one lucky frame moves little.
    """
    relevance = relevance - relevance.min(initial=0)
    means = np.bincount(occasions, relevance)[occasions] / np.bincount(occasions)[occasions]
    # A sharp frame that barely matches must not stand for a dull occasion that clearly does.
    some = np.flatnonzero(keeps_weak | (relevance >= means - _ABOUT_EQUAL))
    quality, brightness = (frames[name].to_numpy()[some] for name in ("quality", "brightness"))
    some = some[usable(occasions[some], quality, brightness)]
    rounds = ranks_within(occasions[some], merit(relevance, appeal(frames))[some])
    # A doubtful occasion gets its one place, and the sure ones share the rest.
    kept = keeps_weak | (rounds == 0) | (relevance[some] >= SURE * relevance.max(initial=0))
    return np.asarray(some[kept][round_robin(rounds[kept], means[some[kept]])])


def without_repeats(embeddings: Floats, occasions: Indices, count: int, sure: int = 0) -> Indices:
    """The first `count` frames, less those that nearly repeat an earlier one of their occasion.

    The first `sure` frames stay in any case.
    """
    chosen = list(range(sure))
    for index in range(sure, len(embeddings)):
        if len(chosen) == count:
            break
        earlier = [other for other in chosen if occasions[other] == occasions[index]]
        if (embeddings[earlier] @ embeddings[index]).max(initial=0) < _REPEAT_SIMILARITY:
            chosen.append(index)
    return np.array(chosen, np.intp)


def most_varied(embeddings: Floats, weights: Floats, count: int) -> Indices:
    """Pick weighty items that are unlike those already picked."""
    novelty = np.ones(len(embeddings))
    chosen: list[int] = []
    for _ in range(min(count, len(embeddings))):
        gain = weights * novelty
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        novelty = np.minimum(novelty, 1 - embeddings @ embeddings[chosen[-1]])
    return np.array(chosen, np.intp)
