"""Which pauses end an event, going by the camera's rhythm, its position and what it sees."""

from itertools import pairwise

import numpy as np

from stillery.support.arrays import Floats, Mask

# By default no shorter pause ends an event by itself, and none goes on over the longest.
SHORTEST_S, LONGEST_S = 1800, 7200
# A pause is unusual from this multiple of the rhythm. Of random ones, 1 in 64 is so long.
_UNUSUAL = 3
# Frames within one such slot of time are a burst, which counts as one shot.
_BURST_S = 30
_NEIGHBOURS = 16
_NEAR_M, _FAR_M = 500, 2000
# After a longer pause, people may well be back at one place for something else.
_STAY_S = 3600
# So many frames on each side show the place, and at this cosine two of them show the same.
_VIEWS, _ALIKE = 3, 0.75


def rhythms(seconds: Floats) -> Floats:
    """For the pause before each frame, the upper quartile of the other pauses around it."""
    found = np.zeros(len(seconds))
    shots = np.flatnonzero(np.diff(seconds // _BURST_S, prepend=-np.inf))[1:]
    pauses = seconds[shots] - seconds[shots - 1]
    # What lies beyond the longest pause has no say, so later photos leave earlier events alone.
    for last, stop in pairwise([-1, *np.flatnonzero(pauses >= LONGEST_S), len(pauses)]):
        run = np.arange(last + 1, stop)
        if (width := min(len(run), _NEIGHBOURS + 1)) > 1:
            own = np.arange(len(run))[:, None]
            window = (own - width // 2).clip(0, len(run) - width) + np.arange(width)
            others = pauses[run[window[window != own]]].reshape(len(run), -1)
            found[shots[run]] = np.quantile(others, 0.75, axis=1, method="higher")
    return found


def endings(seconds: Floats, rhythm: Floats, embeddings: Floats, points: Floats) -> Mask:
    """Whether the pause before each frame ends an event. `points` are in metres, or NaN."""
    pauses = np.diff(seconds, prepend=seconds[0])
    ends: Mask = pauses >= np.clip(_UNUSUAL * rhythm, SHORTEST_S, LONGEST_S)
    for first, stop in pairwise([0, *np.flatnonzero(ends), len(seconds)]):
        for at in first + 1 + np.flatnonzero(pauses[first + 1 : stop] >= SHORTEST_S):
            before, after = slice(max(at - _VIEWS, first), at), slice(at, min(at + _VIEWS, stop))
            is_close = seconds[after] - seconds[before, None] < LONGEST_S
            is_alike = (embeddings[before] @ embeddings[after].T)[is_close].max() >= _ALIKE
            moved = _moved(points[before], points[after])
            has_stayed = moved <= _NEAR_M and pauses[at] <= _STAY_S
            ends[at] = moved > _FAR_M or not (has_stayed or is_alike)
    return ends


def _moved(before: Floats, after: Floats) -> float:
    """The distance from the last known position to the next, or NaN."""
    before, after = (side[np.isfinite(side[:, 0])] for side in (before, after))
    return float(np.linalg.norm(after[0] - before[-1])) if len(before) and len(after) else np.nan
