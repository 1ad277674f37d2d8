"""Choose the few frames that stand for an event."""

import numpy as np

from stillery.support.arrays import Floats, thinned

_MOST_COMPARED = 400
# A candidate has at least this share of the interest and quality of the event's better frames.
_GOOD_ENOUGH = 0.75
_REPEAT_SIMILARITY = 0.92


def merit(quality: Floats, interest: Floats, looks: Floats) -> Floats:
    """From 0 to 1: how well frames would do as a cover. A score that is NaN counts as 1."""
    return np.asarray(
        np.nan_to_num(interest, nan=1) * np.sqrt(quality * np.nan_to_num(looks, nan=1))
    )


def choose_keyframes(
    embeddings: Floats, quality: Floats, interest: Floats, looks: Floats, most: int
) -> list[int]:
    """Indices of sharp, telling, typical frames that differ from each other, the best first."""
    count = len(embeddings)
    wanted = min(most, 1 + int(np.log2(count) * 0.8))
    # Frames are judged within the event, so that a dark evening still gets key frames.
    telling = np.flatnonzero(interest >= _GOOD_ENOUGH * interest[(quality * interest).argmax()])
    good = telling[quality[telling] >= _GOOD_ENOUGH * np.percentile(quality[telling], 90)]
    candidates = thinned(good, _MOST_COMPARED)
    similarity = embeddings[candidates] @ embeddings[thinned(np.arange(count), _MOST_COMPARED)].T
    weights = merit(quality, interest, looks)[candidates] + 0.01

    chosen: list[int] = []
    covered = np.full(similarity.shape[1], np.percentile(similarity, 5))
    is_open = np.ones(len(candidates), bool)
    while len(chosen) < wanted and is_open.any():
        gain = (np.maximum(similarity - covered, 0).mean(1) + 1e-3) * weights
        best = int(np.where(is_open, gain, -1).argmax())
        chosen.append(int(candidates[best]))
        covered = np.maximum(covered, similarity[best])
        is_open &= embeddings[candidates] @ embeddings[chosen[-1]] < _REPEAT_SIMILARITY
    return chosen
