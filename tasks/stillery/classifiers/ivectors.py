"""Classes of sound: a universal background model (UBM), i-vectors, and PLDA to score them.

The UBM is a mixture of Gaussians over frames of any sound. A window shifts their means and
variances, and its i-vector gives that shift along the few directions in which windows differ most.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stillery.classifiers.parts import SEED, Tensors
from stillery.classifiers.plda import fit_plda, score_plda
from stillery.support.arrays import Floats, Indices

Frames = NDArray[Any]

_MOST_WINDOWS = 4000
_MOST_SEGMENTS = 4000
_SEGMENT_FRAMES = 75
_UBM_FRAMES = 16_000
_UBM_ROUNDS = 15
_WINDOWS_PER_GAUSSIAN = 20
_MOST_GAUSSIANS = 64
_VARIANCE_FLOOR = 0.05
# Neighbouring frames are much alike, so each counts as a share of an observation. This also
# spreads a frame over several Gaussians, so that it matters less just where they lie.
_FRAME_WORTH = 0.25
# The observations that it takes to pull a Gaussian halfway from where the UBM has it.
_RELEVANCE = 2
# PLDA is too sure of new sounds, since the i-vectors' space was fitted to its own examples.
_CONFIDENCE = 1 / 3
_BATCH = 256


def fit_sound(
    windows: Sequence[Frames], labels: Indices, weights: Floats, classes: int, dimensions: int = 100
) -> Tensors:
    """Each window has a row for each frame. Few windows give fewer `dimensions` than asked for."""
    random = np.random.default_rng(SEED)
    chosen, weights = _sample(labels, weights, random)
    windows, labels = [windows[index] for index in chosen], labels[chosen]
    ubm = _fit_ubm(windows, random)
    cuts = [_segments(window, _MOST_SEGMENTS // len(windows)) for window in windows]
    sizes = np.array([len(cut) for cut in cuts])
    counts, shifts = _statistics(ubm, [segment for cut in cuts for segment in cut])
    weights = np.repeat(weights / weights.mean() / sizes, sizes)
    space = _fit_variability(counts, shifts, weights, dimensions)
    vectors = _ivectors(space, counts, shifts)
    return {**ubm, **space, **fit_plda(vectors, np.repeat(labels, sizes), weights, classes)}


def score_sound(tensors: Tensors, windows: Sequence[Frames]) -> Floats:
    """Raw log odds, with a row for each window and a column for each class."""
    odds = np.zeros((len(windows), len(tensors["plda_means"])))
    for first in range(0, len(windows), _BATCH):
        vectors = _ivectors(tensors, *_statistics(tensors, windows[first : first + _BATCH]))
        odds[first : first + _BATCH] = _CONFIDENCE * score_plda(tensors, vectors)
    return odds


def _sample(
    labels: Indices, weights: Floats, random: np.random.Generator
) -> tuple[Indices, Floats]:
    """Rare classes are kept whole, and every class keeps its total weight."""
    order, ranks = random.permutation(len(labels)), np.zeros(len(labels))
    for label in np.unique(labels):
        members = order[labels[order] == label]
        ranks[members] = np.arange(len(members))
    chosen = np.sort(np.argsort(ranks, kind="stable")[:_MOST_WINDOWS])
    kept = labels[chosen]
    totals, kept_totals = np.bincount(labels, weights), np.bincount(kept, weights[chosen])
    return chosen, weights[chosen] * totals[kept] / kept_totals[kept]


def _segments(window: Frames, most: int) -> list[Frames]:
    """The window and overlapping parts of it, which show how one sound varies."""
    spare = len(window) - _SEGMENT_FRAMES
    count = min(most - 1, 2 * len(window) // _SEGMENT_FRAMES - 1) if spare > 0 else 0
    starts = np.linspace(0, spare, count, dtype=int)
    return [window, *(window[start : start + _SEGMENT_FRAMES] for start in starts)]


def _fit_ubm(windows: Sequence[Frames], random: np.random.Generator) -> Tensors:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    # As many frames of each, or long windows would take all the Gaussians.
    drawn = [random.choice(window, _UBM_FRAMES // len(windows)) for window in windows]
    frames = np.concatenate(drawn, dtype=np.float64)
    centre, scale = frames.mean(axis=0), frames.std(axis=0) + 1e-3
    mixture = GaussianMixture(
        int(np.clip(len(windows) // _WINDOWS_PER_GAUSSIAN, 2, _MOST_GAUSSIANS)),
        covariance_type="diag",
        reg_covar=_VARIANCE_FLOOR,
        max_iter=_UBM_ROUNDS,
        random_state=SEED,
    )
    # A rough partition serves as well. Folds are fitted on threads, so the filter has to stay.
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module=r"sklearn\.mixture")
    mixture.fit((frames - centre) / scale)
    return {
        "ubm_shares": mixture.weights_,
        "ubm_means": mixture.means_ * scale + centre,
        "ubm_variances": mixture.covariances_ * scale**2,
    }


def _statistics(ubm: Tensors, windows: Sequence[Frames]) -> tuple[Floats, Floats]:
    """Each Gaussian's count of frames, and its shift in standard units times that count.

    Speech systems shift only the means, but a steady hum and a crackle differ most in variance.
    """
    means, variances = ubm["ubm_means"], ubm["ubm_variances"]
    slopes = np.hstack([means / variances, -0.5 / variances])
    offsets = np.log(ubm["ubm_shares"]) - (np.log(variances) + means**2 / variances).sum(axis=1) / 2
    counts = np.zeros((len(windows), len(means)), np.float32)
    shifts = np.zeros((len(windows), *slopes.shape), np.float32)
    for row, window in enumerate(windows):
        frames = window.astype(np.float64)
        powers = np.hstack([frames, frames**2])
        fits = _FRAME_WORTH * (powers @ slopes.T + offsets)
        shares = np.exp(fits - fits.max(axis=1, keepdims=True))
        shares *= _FRAME_WORTH / shares.sum(axis=1, keepdims=True)
        counts[row] = shares.sum(axis=0)
        count, (sums, squares) = shares.sum(axis=0)[:, None], np.hsplit(shares.T @ powers, 2)
        scatter = (squares - 2 * sums * means + count * means**2) / variances
        moved = (sums - count * means) / np.sqrt(variances)
        widened = count * np.log((scatter + 1) / (count + 1)) / np.sqrt(2)
        shifts[row] = np.hstack([moved, widened])
    return counts, shifts


def _fit_variability(counts: Floats, shifts: Floats, weights: Floats, dimensions: int) -> Tensors:
    """The total variability matrix, as the principal components of the adapted Gaussians."""
    from sklearn.utils.extmath import randomized_svd

    adapted = (shifts / (counts[:, :, None] + _RELEVANCE)).reshape(len(counts), -1)
    adapted *= np.sqrt(weights / weights.sum())[:, None]
    size = min(dimensions, *adapted.shape)
    _, spreads, axes = randomized_svd(adapted, size, n_iter=2, random_state=SEED)
    return {"variability": np.ascontiguousarray(axes.T * spreads).reshape(*shifts.shape[1:], size)}


def _ivectors(space: Tensors, counts: Floats, shifts: Floats) -> Floats:
    """The posterior mean of each window's factors, brought to unit length."""
    matrix = space["variability"]
    size, grams = matrix.shape[2], matrix.mT @ matrix
    vectors = shifts.reshape(len(shifts), -1) @ matrix.reshape(-1, size)
    for first in range(0, len(counts), _BATCH):
        rows = slice(first, first + _BATCH)
        precisions = np.eye(size) + np.tensordot(counts[rows], grams, 1)
        vectors[rows] = np.linalg.solve(precisions, vectors[rows, :, None])[:, :, 0]
    # With few examples the weak directions are mostly noise, so they should not count as much.
    vectors *= np.sqrt(np.linalg.norm(matrix, axis=(0, 1)))
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return unit
