"""Split a stream of frames into events, by content and time together."""

from itertools import pairwise

import numpy as np

from stillery.events.pauses import SHORTEST_S, endings, rhythms
from stillery.support.arrays import Floats

_COLOUR_WEIGHT = 0.3
# What a boundary must explain, in units of the usual change from one frame to the next.
_PENALTY = 9
# Whitening shrinks the square of a change that happens once by 1 plus this.
_WHITENING = 4
# How far apart neighbouring events must lie, in units of the spread inside and around them.
_SEPARATION = 0.5
# A camera that stands still has almost no noise, which would make every flicker a boundary.
_LEAST_NOISE = 0.04
# The search looks this far back. Longer events are found in pieces, which are joined again.
_WINDOW = 512


def event_starts(
    embeddings: Floats,
    colours: Floats,
    seconds: Floats,
    gap_s: float | None,
    detail: float = 1,
    points: Floats | None = None,
) -> list[int]:
    """The index of each event's first frame.

    A pause of `gap_s` always ends an event, and frames beyond such a pause have no say in it.
    Without it, the camera's rhythm, the looks and the positions, in metres, tell which pauses do.
    """
    features = np.hstack([embeddings, _COLOUR_WEIGHT * np.sqrt(colours)])
    pauses = np.diff(seconds, prepend=seconds[0])
    rhythm: Floats
    if gap_s:
        rhythm, ends = np.zeros(len(seconds)), pauses >= gap_s
    else:
        points = np.full((len(seconds), 1), np.nan) if points is None else points
        rhythm = rhythms(seconds)
        ends = endings(seconds, rhythm, embeddings, points)
    starts = []
    for first, stop in pairwise([0, *np.flatnonzero(ends).tolist(), len(seconds)]):
        starts.append(first)
        if stop - first > 1:
            resistance = _resistance(pauses[first:stop], rhythm[first:stop], gap_s or SHORTEST_S)
            starts += [first + at for at in _split(features[first:stop], resistance / detail)[1:]]
    return starts


def _split(features: Floats, resistance: Floats) -> list[int]:
    features = features - features.mean(0)
    steady = _whitened(features)
    noise = _noise(steady, _LEAST_NOISE / (1 + _WHITENING))
    starts = _change_points(steady, _PENALTY * noise * resistance)
    return _join_similar(features, starts, _SEPARATION * resistance)


def _noise(features: Floats, least: float) -> float:
    return max(float(np.median(np.square(np.diff(features, axis=0)).sum(1))) / 2, least)


def _whitened(features: Floats) -> Floats:
    """Play down what keeps changing from frame to frame, such as sky and trees on one walk."""
    if len(features) < features.shape[1]:  # The same distances in fewer columns.
        features = np.linalg.qr(features.T, mode="r").T
    steps = np.diff(features, axis=0)
    # No step counts for more than a usual one, or a boundary would hide itself.
    usual = np.sqrt(2 * _noise(features, _LEAST_NOISE))
    steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), usual)
    scatter = steps.T @ steps * _WHITENING * min(_WINDOW / len(steps), 1)
    root = np.linalg.cholesky(np.eye(len(scatter), dtype=scatter.dtype) + scatter)
    return np.linalg.solve(root, features.T).T


def _resistance(pauses: Floats, rhythm: Floats, gap_s: float) -> Floats:
    """The more unusual a pause is for this camera, the less change it takes to split there."""
    usual, long = np.percentile(pauses[1:], [50, 90])
    scale = np.maximum(min(max(5 * long, 60), gap_s / 3), rhythm)
    resistance: Floats = np.exp(-np.clip((pauses - np.maximum(usual, rhythm)) / scale, 0, 20))
    return resistance


def _change_points(features: Floats, penalties: Floats) -> list[int]:
    """The split with the least squared error around segment means, plus a penalty per start."""
    count = len(features)
    costs = np.zeros(count + 1)
    previous = np.zeros(count + 1, int)
    # For each possible start, the squared length of the sum of the frames since then.
    energies = np.zeros(count)
    lengths = np.arange(_WINDOW, 0, -1)
    for block in range(0, count, _WINDOW):
        base = max(block - _WINDOW, 0)
        products = features[block : block + _WINDOW] @ features[base : block + _WINDOW].T
        for last, row in enumerate(products, block):
            starts = slice(max(last + 1 - _WINDOW, 0), last + 1)
            with_last = row[starts.start - base : last + 1 - base]
            energies[starts] += 2 * with_last[::-1].cumsum()[::-1] - with_last[-1]
            options = (
                costs[starts] + penalties[starts] - energies[starts] / lengths[-len(with_last) :]
            )
            best = int(options.argmin())
            costs[last + 1], previous[last + 1] = options[best], starts.start + best
    found = [int(previous[count])]
    while found[-1]:
        found.append(int(previous[found[-1]]))
    return found[::-1]


def _join_similar(features: Floats, starts: list[int], least: Floats) -> list[int]:
    """In a long event even slight drift pays its penalty, so join neighbours that overlap."""
    sums = list(np.add.reduceat(features, starts, dtype=float))
    squares = list(np.add.reduceat(np.square(features).sum(1), starts, dtype=float))
    sizes = np.diff(starts, append=len(features)).tolist()
    # Without this, a turn of the head would end an event in which the camera is nearly still.
    overall = features.var(0).sum()

    def margin(right: int) -> float:
        pair = slice(right - 1, right + 1)
        counts = np.array(sizes[pair])
        means = np.array(sums[pair]) / counts[:, None]
        spreads = np.array(squares[pair]) / counts - np.square(means).sum(1)
        # Chance alone puts the means of short events some way apart.
        by_chance = (spreads / np.maximum(counts - 1, 1)).sum()
        distance = np.square(means[0] - means[1]).sum() - by_chance
        spread = max((spreads.mean() + overall) / 2, _LEAST_NOISE)
        return float(distance / spread / least[starts[right]])

    margins = [np.inf, *map(margin, range(1, len(starts)))]
    while margins[weakest := int(np.argmin(margins))] < 1:
        for totals in (sums, squares, sizes):
            totals[weakest - 1] += totals[weakest]
            del totals[weakest]
        del starts[weakest], margins[weakest]
        for right in {weakest - 1, weakest} & set(range(1, len(starts))):
            margins[right] = margin(right)
    return starts
