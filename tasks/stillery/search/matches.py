"""Tell good matches from the rest, whatever the scale of a model's scores."""

import numpy as np

from stillery.support.arrays import Floats

GOOD = 0.5

# The very best may be a copy of the example, or a freak.
_BEST_FEW = 3


def strengths(scores: Floats) -> Floats:
    """Scores on a scale from 0 for the mean to 1 for the mean of the best few."""
    if not len(scores):
        return scores
    few = min(_BEST_FEW, len(scores))
    mean, best = scores.mean(), np.partition(scores, -few)[-few:].mean()
    return np.asarray((scores - mean) / (best - mean)) if best > mean else np.ones_like(scores)
