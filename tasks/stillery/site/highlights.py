"""Choose the events whose covers sum up a trip, a month or a year."""

import numpy as np

from stillery.support.arrays import Floats, Indices

# A highlight has at least this share of the merit of the period's better covers.
_GOOD_ENOUGH = 0.5
_REPEAT_SIMILARITY = 0.92


def choose_highlights(
    embeddings: Floats, merit: Floats, weights: Floats, parts: Indices, most: int
) -> list[int]:
    """Good covers of great weight, unlike each other, and spread over the period's `parts`."""
    is_open = merit >= _GOOD_ENOUGH * np.percentile(merit, 90)
    nearest, used = np.zeros(len(merit)), np.zeros(parts.max() + 1)
    chosen: list[int] = []
    while len(chosen) < most and is_open.any():
        gain = weights * (1 - nearest) / (1 + used[parts]) ** 2
        chosen.append(best := int(np.where(is_open, gain, -1).argmax()))
        used[parts[best]] += 1
        nearest = np.maximum(nearest, embeddings @ embeddings[best])
        is_open &= nearest < _REPEAT_SIMILARITY
    return sorted(chosen)
