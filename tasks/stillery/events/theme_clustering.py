"""Find the kinds of event in an archive, and how many there are."""

import numpy as np

from stillery.support.arrays import Floats, Indices

_SAMPLE = 2048
_DIMENSIONS = 24
_MOST_THEMES = 64
# Below this silhouette, the events fall into no groups.
_CLEAR = 0.2
# Differences count for less between events that are closer than this.
_CLOSE = 0.1
# Where nothing stands out, events are of one kind if their mean cosine reaches this.
_ALIKE = 0.7
_FEW = 16


def find_themes(embeddings: Floats, lots: Indices) -> Indices:
    """A theme number for each event. The events are in order of time, and each drew a fixed lot.

    The result depends on the events alone, and not on the nights on which they came.
    """
    if len(embeddings) < 2:
        return np.zeros(len(embeddings), np.intp)
    # The newest few have no say yet, so that most nights find the themes of the night before.
    step = 1 if len(lots) < 256 else 1 << (len(lots).bit_length() - 6)
    chosen = np.argsort(lots[: len(lots) // step * step], kind="stable")[:_SAMPLE]
    sample = embeddings[chosen]
    axes = _principal_axes(sample - sample.mean(0))
    points = embeddings @ axes - sample.mean(0) @ axes
    numbers = _best_cut(sample, points[chosen])
    # Ward's method never takes a merge back, and each event's nearest centre mends that.
    centres = mean_of_each(points[chosen], numbers)
    return np.asarray((points @ centres.T - np.square(centres).sum(1) / 2).argmax(1))


def mean_of_each(vectors: Floats, numbers: Indices) -> Floats:
    """A row for each number from 0 on. All of them must occur."""
    from scipy.sparse import csr_array

    shares = (1 / np.bincount(numbers)[numbers]).astype(vectors.dtype)
    return np.asarray(csr_array((shares, (numbers, np.arange(len(numbers))))) @ vectors)


def _principal_axes(centred: Floats) -> Floats:
    if len(centred) < centred.shape[1]:
        return np.asarray(np.linalg.svd(centred, full_matrices=False)[2][:_DIMENSIONS].T)
    return np.asarray(np.linalg.eigh(centred.T @ centred)[1][:, -_DIMENSIONS:])


def _best_cut(embeddings: Floats, points: Floats) -> Indices:
    from scipy.cluster.hierarchy import fcluster, linkage

    tree = linkage(points, "ward")
    counts = range(2, min(len(points), _MOST_THEMES) + 1)
    cuts = [fcluster(tree, count, "maxclust") - 1 for count in counts]
    # The few axes overrate small tight groups, and all of them blur the borders of large ones.
    scores = np.array([[_silhouette(one, cut) for one in (embeddings, points)] for cut in cuts])
    best = scores.sum(1).argmax()
    if scores[best, 0] < _CLEAR:
        alike = fcluster(linkage(embeddings, "average", "cosine"), 1 - _ALIKE, "distance")
        if alike.max() <= _FEW:
            return np.asarray(alike - 1, np.intp)
    return np.asarray(cuts[best], np.intp)


def _silhouette(vectors: Floats, numbers: Indices) -> float:
    """By half the squared distance, whose mean over a group follows from the group's means."""
    sizes, own = np.bincount(numbers), (np.arange(len(numbers)), numbers)
    if len(sizes) < 2:
        return 0
    halves = np.einsum("ij,ij->i", vectors, vectors)[:, None] / 2
    means = halves + mean_of_each(halves, numbers).T - vectors @ mean_of_each(vectors, numbers).T
    inside = means[own] * (sizes / np.maximum(sizes - 1, 1))[numbers]
    means[own] = np.inf
    outside = means.min(1)
    scores = (outside - inside) / np.maximum(inside, outside).clip(_CLOSE)
    # A few events that are alike prove less than many do, and one proves nothing.
    return float(np.mean(scores * (1 - 1 / sizes[numbers])))
