"""From the parts' raw scores to probabilities: calibrated, fused, and weighed with a collection.

Arrays of several parts are (part, row, class). A part that has nothing for a row gives NaN,
and so it does for a class that it had no examples of.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from stillery.support.arrays import Floats, Indices, Mask

_LOG_SCALES = (-6.0, 3.0)
# How many examples' worth of doubt holds a scale near 1, and a weight near its usual one.
_SCALE_PRIOR = 0.1
_WEIGHT_PRIOR = 2.0
# A part must beat chance by this much log likelihood, which luck manages about one time in twenty.
_LEAST_GAIN = 1.35
_IMPOSSIBLE = -1e6
# A collection starts to count where its other members give a class the first mean probability,
# and from the second it multiplies that class's odds by the most.
_CLEAR_COLLECTION = (0.55, 0.8)
_MOST_LIFT = 4.0


@dataclass(frozen=True)
class Fusion:
    """A scale that calibrates each part, and a weight for each part and class."""

    scales: Floats
    weights: Floats

    def fused(self, scores: Floats) -> Floats:
        """Where only one part answers, or only parts that weigh nothing, their answer stands."""
        answers = _answers(scores)
        is_shared = (answers.sum(axis=0) > 1) & answers[self.weights.any(axis=1)].any(axis=0)
        weights = np.where(is_shared[:, None], self.weights[:, None], 1)
        evidence = _evidence(scores * self.scales[:, None, None])
        probabilities: Floats = scipy.special.softmax((weights * evidence).sum(axis=0), axis=-1)
        return probabilities


def fit_fusion(
    scores: Floats,
    labels: Indices,
    weights: Floats,
    most_weights: Sequence[float],
    usual_weights: Sequence[float],
) -> Fusion:
    """`scores` must come from parts that were fitted without these rows."""
    classes, answers = scores.shape[-1], _answers(scores)
    scales, gains = np.array([_fit_scale(part, labels, weights) for part in scores]).T
    is_shared = answers.sum(axis=0) > 1
    evidence = _evidence(scores[:, is_shared] * scales[:, None, None])
    kinds = np.unique(answers[:, is_shared].T, axis=0, return_inverse=True)[1]
    targets = _targets(labels[is_shared], weights[is_shared], kinds, classes)
    is_heard = gains >= min(_LEAST_GAIN, gains.max())
    most = np.repeat(np.where(is_heard, most_weights, 0), classes)
    start = np.minimum(np.repeat(usual_weights, classes), most)

    def loss(flat: Floats) -> tuple[float, Floats]:
        cost, slope = _log_loss((flat.reshape(-1, 1, classes) * evidence).sum(axis=0), targets)
        gradient = (slope * evidence).sum(axis=1).ravel() + 2 * _WEIGHT_PRIOR * (flat - start)
        return cost + _WEIGHT_PRIOR * np.square(flat - start).sum(), gradient

    from scipy.optimize import minimize

    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, one) for one in most])
    return Fusion(scales, best.x.reshape(-1, classes))


def likeliest(probabilities: Floats, labels: Sequence[str]) -> list[str | None]:
    """Where all are equally likely, no part had anything to go by, and there is no label."""
    names = np.array(labels, object)[probabilities.argmax(axis=1)]
    names[np.ptp(probabilities, axis=1) < 1e-9] = None
    return list(names)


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
    return np.asarray(sums / np.bincount(groups)[:, None])


def _answers(scores: Floats) -> Mask:
    return np.asarray(~np.isnan(scores).all(axis=-1))


def _evidence(odds: Floats) -> Floats:
    """Log probabilities against chance, so 0 for no answer."""
    is_known = ~np.isnan(odds)
    logs = scipy.special.log_softmax(np.where(is_known, odds, _IMPOSSIBLE), axis=-1)
    return np.where(is_known, logs + np.log(is_known.sum(axis=-1, keepdims=True).clip(1)), 0)


def _targets(labels: Indices, weights: Floats, kinds: Indices, classes: int) -> Floats:
    """Weighted targets, in which classes count equally among the rows of each kind.

    Rows are of a kind if the same parts answer them, so having an answer says nothing of the class.
    """
    totals = np.zeros((kinds.max(initial=0) + 1, classes))
    np.add.at(totals, (kinds, labels), weights)
    is_present = totals > 0
    shares = np.divide(1, totals, out=np.zeros_like(totals), where=is_present)[kinds]
    present = is_present.sum(axis=1)[kinds]
    # The harmonic mean, so that a few rows of one class do not pass for many.
    weights = weights / totals[kinds, labels] * present / shares.sum(axis=1)
    # Platt's targets: a few examples without a mistake do not justify certainty.
    counts = np.eye(classes)[labels] * weights.sum() + is_present[kinds]
    targets: Floats = counts * (weights / counts.sum(axis=1))[:, None]
    return targets


def _fit_scale(scores: Floats, labels: Indices, weights: Floats) -> tuple[float, float]:
    """The scale that calibrates a part, and the log likelihood that it then gains over chance."""
    from scipy.optimize import minimize_scalar

    rows = _answers(scores)
    scores, alike = scores[rows], np.zeros(rows.sum(), np.intp)
    targets = _targets(labels[rows], weights[rows], alike, scores.shape[1])

    def cost(scale: float) -> float:
        return _log_loss(_evidence(scores * scale), targets)[0]

    def loss(log_scale: float) -> float:
        return cost(np.exp(log_scale)) + _SCALE_PRIOR * log_scale**2

    scale = np.exp(minimize_scalar(loss, bounds=_LOG_SCALES, options={"xatol": 1e-3}).x)
    return scale, cost(0) - cost(scale)


def _log_loss(odds: Floats, targets: Floats) -> tuple[float, Floats]:
    """The loss and its gradient. A class that no row of a kind has is left out of it."""
    logs = scipy.special.log_softmax(np.where(targets > 0, odds, _IMPOSSIBLE), axis=-1)
    return -(targets * logs).sum(), np.exp(logs) * targets.sum(axis=1, keepdims=True) - targets
