"""Group events into recurring scenes, a night at a time."""

import numpy as np
from numpy.typing import NDArray

from stillery.support.arrays import Floats

_EVENTS_AT_ONCE = 2048


def assign_scenes(
    events: Floats, means: Floats, sizes: Floats, similarity: float
) -> NDArray[np.int64]:
    """A scene number for each new event. Numbers below `len(means)` are the existing scenes.

    New events are clustered among themselves, and each cluster then joins the nearest scene or
    founds one. Both steps use average linkage: for unit vectors that is the product of two means,
    so an old event's embedding is never needed again.
    """
    numbers = np.empty(len(events), np.int64)
    sums, sizes = means * sizes[:, None], sizes.copy()
    for first in range(0, len(events), _EVENTS_AT_ONCE):
        chunk = events[first : first + _EVENTS_AT_ONCE]
        clusters = _clusters(chunk, similarity)
        counts = np.bincount(clusters).astype(chunk.dtype)
        totals = np.zeros((len(counts), chunk.shape[1]), chunk.dtype)
        np.add.at(totals, clusters, chunk)

        linkage = (totals / counts[:, None]) @ sums.T / sizes
        is_new = linkage.max(1, initial=-1) < similarity
        scene_of = len(sizes) + is_new.cumsum() - 1
        if not is_new.all():
            scene_of[~is_new] = linkage[~is_new].argmax(1)
        sums = np.pad(sums, [(0, int(is_new.sum())), (0, 0)])
        sizes = np.pad(sizes, (0, int(is_new.sum())))
        np.add.at(sums, scene_of, totals)
        np.add.at(sizes, scene_of, counts)
        numbers[first : first + len(chunk)] = scene_of[clusters]
    return numbers


def _clusters(events: Floats, similarity: float) -> NDArray[np.int64]:
    if len(events) == 1:
        return np.zeros(1, np.int64)
    from scipy.cluster import hierarchy

    distances = np.maximum(1 - events @ events.T, 0)[np.triu_indices(len(events), 1)]
    tree = hierarchy.linkage(distances, "average")
    return np.asarray(hierarchy.fcluster(tree, 1 - similarity, "distance") - 1, np.int64)
