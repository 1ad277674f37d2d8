"""From the parts' raw scores to probabilities: calibrated, fused, and weighed with a collection.

Arrays of several parts are (part, row, class). A part that has nothing for a row gives NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from stillery.analysis.events import Floats
from stillery.analysis.relevance import Indices

_LOG_SCALES = (-6.0, 3.0)
# How many examples' worth of doubt holds a scale, and a weight, near 1.
_SCALE_PRIOR = 0.1
_WEIGHT_PRIOR = 2.0
# A collection starts to count where its other members give a class the first mean probability,
# and from the second it multiplies that class's odds by the most.
_CLEAR_COLLECTION = (0.55, 0.8)
_MOST_LIFT = 4.0


@dataclass(frozen=True)
class Fusion:
    """A scale that calibrates each part, and a weight for each part and class."""

    scales: Floats
    weights: Floats

    def calibrated(self, scores: Floats) -> Floats:
        probabilities: Floats = softmax(scores * self.scales[:, None, None], axis=-1)
        return probabilities

    def fused(self, scores: Floats) -> Floats:
        """Where only one part answers, its answer stands."""
        evidence, answers = _evidence(scores, self.scales)
        weights = np.where(answers[:, None] > 1, self.weights[:, None], 1)
        probabilities: Floats = softmax((weights * evidence).sum(axis=0), axis=-1)
        return probabilities


def fit_fusion(
    scores: Floats, labels: Indices, weights: Floats, most_weights: Sequence[float]
) -> Fusion:
    """`scores` must come from parts that were fitted without these rows."""
    classes = scores.shape[-1]
    # Platt's targets: a few examples without a mistake do not justify certainty.
    targets = (np.eye(classes)[labels] * weights.sum() + 1) / (weights.sum() + classes)
    targets *= weights[:, None]
    scales = np.array([_fit_scale(part, targets) for part in scores])
    evidence, answers = _evidence(scores, scales)
    evidence, targets = evidence[:, answers > 1], targets[answers > 1]
    start = np.minimum(1.0, np.repeat(most_weights, classes))

    def loss(flat: Floats) -> tuple[float, Floats]:
        cost, slope = _log_loss((flat.reshape(-1, 1, classes) * evidence).sum(axis=0), targets)
        gradient = (slope * evidence).sum(axis=1).ravel() + 2 * _WEIGHT_PRIOR * (flat - start)
        return cost + _WEIGHT_PRIOR * np.square(flat - start).sum(), gradient

    bounds = [(0.0, most) for most in np.repeat(most_weights, classes)]
    return Fusion(scales, _minimum(loss, start, bounds).reshape(-1, classes))


def with_collections(
    probabilities: Floats, files: Indices, collections: Indices
) -> tuple[Floats, Floats]:
    """Each row's probabilities once its collection has had its say, and that collection's own.

    A file counts once however many rows it has. Only a collection that agrees counts, and never
    for enough to overturn a confident row.
    """
    classes = probabilities.shape[1]
    _, first, member = np.unique(
        np.column_stack([collections, files]), axis=0, return_index=True, return_inverse=True
    )
    own, collection = means(probabilities, member), np.unique(collections, return_inverse=True)[1]
    verdicts = means(own, collection[first])[collection]
    sizes = np.bincount(collection[first])[collection, None]
    # An undecided member takes the file's own place, so that one neighbour is not a consensus.
    others = verdicts + (1 / classes - own[member]) / sizes
    lifted = probabilities * _MOST_LIFT ** np.interp(others, _CLEAR_COLLECTION, (0, 1))
    return lifted / lifted.sum(axis=1, keepdims=True), verdicts


def means(values: Floats, groups: Indices) -> Floats:
    """The mean row of each group. Groups are numbered from 0, without gaps."""
    sums = np.column_stack([np.bincount(groups, column) for column in values.T])
    return sums / np.bincount(groups)[:, None]


def _evidence(scores: Floats, scales: Floats) -> tuple[Floats, Indices]:
    """Log probabilities against chance, so 0 for no answer, and how many parts answer each row."""
    has_answer = ~np.isnan(scores[..., 0])
    logs = log_softmax(np.nan_to_num(scores) * scales[:, None, None], axis=-1)
    return logs + np.log(scores.shape[-1]), has_answer.sum(axis=0)


def _fit_scale(scores: Floats, targets: Floats) -> float:
    has_answer = ~np.isnan(scores[:, 0])
    scores, targets = scores[has_answer], targets[has_answer]

    def loss(log_scale: Floats) -> tuple[float, Floats]:
        cost, slope = _log_loss(odds := scores * np.exp(log_scale), targets)
        gradient = (slope * odds).sum() + 2 * _SCALE_PRIOR * log_scale
        return cost + _SCALE_PRIOR * log_scale[0] ** 2, gradient

    return float(np.exp(_minimum(loss, np.zeros(1), [_LOG_SCALES])[0]))


def _log_loss(odds: Floats, targets: Floats) -> tuple[float, Floats]:
    """The loss against weighted targets, and its gradient."""
    logs = log_softmax(odds, axis=-1)
    return -(targets * logs).sum(), np.exp(logs) * targets.sum(axis=1, keepdims=True) - targets


def _minimum(
    loss: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    bounds: Sequence[tuple[float, float]],
) -> Floats:
    from scipy.optimize import minimize

    best: Floats = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return best
