"""Find the events that show the same place, in near-linear time.

No one threshold suits every place: views of a campus differ more than two coral reefs do. So
scenes are the branches of an average-linkage tree that stand apart from what lies around them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stillery.support.arrays import Floats, Indices

# So many events go into one tree.
AT_ONCE = 2048
# In multiples of `1 - scene_similarity`. Closer events are always one scene.
_SURE = 0.2
# Surroundings count as no further off than this: for a pair, and for a scene of many views.
_FAR, _FURTHEST, _MANY = 2, 2.7, 40
# A scene's surroundings must be this much further away than its events are from each other.
_CONTRAST = 1.4
# Above 1, so that one place of many views beats its many pairs of views.
_SIZE_POWER = 1.2
# A scene that moves as a whole is stood for by so many of its events.
_DELEGATES = 32
# A new event reopens the scenes of so many of its nearest.
_NEIGHBOURS = 8
# With fewer frames, an event's name depends on the view.
_FEWEST_TO_NAME = 3
_PASSES = 3
_NEVER = 1e9


@dataclass(frozen=True)
class Views:
    """What tells where events were. In `places` and `towns`, 0 stands for unknown."""

    embeddings: Floats
    frame_counts: Indices
    # A column for each level of names.
    places: Indices
    towns: Indices

    def distances(self, rows: Indices, sure: float) -> Floats:
        embeddings = self.embeddings[rows]
        distances: Floats = np.maximum(1 - embeddings @ embeddings.T, 0)
        # The mean of many frames loses what set each apart, which leaves a third of the distance.
        share = ((1 + 2 / self.frame_counts[rows]) / 3).astype(np.float32)
        distances /= np.add.outer(share, share) / 2
        # Such means make all rooms look alike, but their names tell them apart.
        for names in self.places[rows].T * (self.frame_counts[rows] >= _FEWEST_TO_NAME):
            distances[_differ(names) & (distances > sure)] = _NEVER
        distances[_differ(self.towns[rows])] = _NEVER
        return distances


def find_scenes(views: Views, previous: Indices, similarity: float) -> Indices:
    """A scene number for each event. `previous` has last night's numbers, and -1 for new events."""
    everything, new = np.arange(len(previous)), np.flatnonzero(previous < 0)
    if len(previous) <= AT_ONCE:
        return _scenes(views, everything, similarity)
    if len(new) > AT_ONCE:
        return _regrouped(views, everything, everything, similarity)
    if not len(new):
        return previous

    numbers = np.where(previous < 0, previous.max() + 1 + everything, previous)
    neighbours, surroundings = _nearest(views.embeddings, new)
    rows = np.flatnonzero(np.isin(numbers, numbers[np.r_[new, neighbours, surroundings]]))
    # Large scenes stay whole, or every night would move events at their edges in every month.
    is_large = np.bincount(numbers)[numbers[rows]] > _DELEGATES
    found = _regrouped(views, rows, np.where(is_large, numbers[rows], -1 - rows), similarity)
    # The rest was only there to be compared with, and lacked surroundings of its own.
    has_new = np.isin(found, found[previous[rows] < 0])
    is_open = np.isin(numbers[rows], np.r_[numbers[rows[has_new]], numbers[neighbours]])
    numbers[rows[is_open]] = numbers.max() + 1 + found[is_open]
    return numbers


def _nearest(embeddings: Floats, new: Indices) -> tuple[Indices, Indices]:
    """The few events nearest to each new one, and a tree's worth that are nearest to any."""
    neighbours, closeness = [], np.full(len(embeddings), -1, np.float32)
    for some in np.array_split(new, -(-len(new) // 64)):
        cosines = embeddings[some] @ embeddings.T
        neighbours.append(np.argpartition(cosines, -_NEIGHBOURS)[:, -_NEIGHBOURS:].flatten())
        closeness = np.maximum(closeness, cosines.max(0))
    return np.concatenate(neighbours), np.argsort(closeness)[-AT_ONCE // 2 :]


def _regrouped(views: Views, rows: Indices, units: Indices, similarity: float) -> Indices:
    """Scenes made of whole `units`. Each pass cuts other blocks, and mends the last one's cuts."""
    for seed in range(_PASSES):
        units = np.unique(units, return_inverse=True)[1]
        order = np.argsort(units, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(units[order], units[order])
        delegates = np.sort(order[ranks < _DELEGATES])
        found = np.empty(len(views.embeddings), np.intp)
        for block in _blocks(views.embeddings, rows[delegates], np.random.default_rng(seed)):
            found[block] = block[_scenes(views, block, similarity)]
        (voters, choices), votes = np.unique(
            np.stack([units[delegates], found[rows[delegates]]]), axis=1, return_counts=True
        )
        order = np.lexsort((-votes, voters))
        units = choices[order][np.searchsorted(voters[order], units)]
        if len(delegates) <= AT_ONCE:
            break
    return units


def _blocks(embeddings: Floats, rows: Indices, rng: np.random.Generator) -> Iterator[Indices]:
    """Halve the rows by 2-means until each part fits a tree."""
    if len(rows) <= AT_ONCE:
        yield rows
        return
    sample = embeddings[rng.choice(rows, 256, replace=False)]
    centres = sample[:2].copy()
    for _ in range(4):
        sides = (sample @ centres.T - np.square(centres).sum(1) / 2).argmax(1)
        for side in np.unique(sides):
            centres[side] = sample[sides == side].mean(0)
    across = centres[1] - centres[0]
    parts = np.array_split(rows, len(rows) // AT_ONCE)
    heights = np.concatenate([embeddings[part] @ across for part in parts])
    cut = np.clip((heights < centres.mean(0) @ across).sum(), len(rows) // 5, len(rows) * 4 // 5)
    for half in np.split(rows[np.argsort(heights, kind="stable")], [cut]):
        yield from _blocks(embeddings, half, rng)


def _scenes(views: Views, rows: Indices, similarity: float) -> Indices:
    """For each of the rows, the place among them of one event of its scene."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    if (count := len(rows)) < 2:
        return np.arange(count)
    sure, far, furthest = (1 - similarity) * np.array([_SURE, _FAR, _FURTHEST])
    tree = linkage(squareform(views.distances(rows, sure), checks=False), "average")
    tree = tree[tree[:, 2] < furthest]
    children, heights = tree[:, :2].astype(np.intp), tree[:, 2]
    sizes = np.r_[np.ones(count), tree[:, 3]]
    around = np.full(len(sizes), np.inf)
    around[children] = heights[:, None]
    around = around.clip(sure, np.interp(np.log(sizes), np.log([2, _MANY]), [far, furthest]))

    # From the leaves up, a branch is kept if it is worth more than the best within it.
    totals, worth = np.zeros((2, len(sizes)))
    is_kept = np.zeros(len(sizes), bool)
    for node, ((a, b), height) in enumerate(zip(children.tolist(), heights, strict=True), count):
        size = sizes[node]
        totals[node] = totals[a] + totals[b] + height * sizes[a] * sizes[b]
        within = max(totals[node] / (size * (size - 1) / 2), sure)
        own = size**_SIZE_POWER * np.log(around[node] / within / _CONTRAST)
        is_kept[node] = own > worth[a] + worth[b] or height <= sure
        worth[node] = max(own, worth[a] + worth[b])

    scenes = np.arange(len(sizes))
    for node in range(len(sizes) - 1, count - 1, -1):
        if is_kept[node]:
            scenes[children[node - count]], is_kept[children[node - count]] = scenes[node], True
    _, firsts, numbers = np.unique(scenes[:count], return_index=True, return_inverse=True)
    return firsts[numbers]


def _differ(names: Indices) -> Indices:
    is_known = names > 0
    return np.asarray(np.not_equal.outer(names, names) & np.outer(is_known, is_known))
