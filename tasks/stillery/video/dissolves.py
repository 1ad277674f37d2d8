"""Dissolves: spans whose frames are blends of the unrelated pictures at their ends.

A blend of A and B with weight w lies on the line between them, and has w(1-w)|A-B|^2 less energy
than the ends. Motion within the two shots bends that line, but leaves the loss of energy as it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from stillery.video.sequence import Floats, FrameSequence, Glimpses, Transition

Indices = NDArray[np.intp]

# One frame is examined per tick of the clock.
_TICKS_PER_S = 12
# Slower dissolves are found by their middle part.
_LONGEST_S = 3
_MOST_STEPS = _LONGEST_S * _TICKS_PER_S + 1
# The ends differ by some grey levels per pixel, and by more than motion and light explain.
_LEAST_CHANGE, _LEAST_MISMATCH = 3, 0.27
# One step that goes this share of the way is a cut.
_SUDDEN = 0.7
# The most bend and misfit that a dissolve may have, as each is traded for the other. One with
# motion has to lose energy as expected. One that is almost straight gets more leeway.
_MOVING, _STRAIGHT = (1.8, 0.5), (0.4, 2.0)
# Motion bends the line more the longer it lasts, up to this long.
_DRIFT_S = 1.5


@dataclass(frozen=True)
class _Path:
    """Frames as points: their energies, and the squared distances to the frames that follow."""

    energies: Floats
    distances: Floats

    @classmethod
    def through(cls, rows: list[NDArray[np.int16]]) -> Self:
        # Small whole numbers, so that the sums are exact in any order.
        points = np.array(rows, np.float32)
        energies = np.einsum("ij,ij->i", points, points).astype(np.float64)
        distances = np.zeros((len(points), _MOST_STEPS + 1))
        for lag in range(1, min(_MOST_STEPS + 1, len(points))):
            products = np.einsum("ij,ij->i", points[:-lag], points[lag:])
            distances[:-lag, lag] = energies[:-lag] + energies[lag:] - 2 * products
        return cls(energies / points.shape[1], distances / points.shape[1])


def find_dissolves(footage: FrameSequence) -> list[Transition]:
    frames = np.flatnonzero(np.diff(np.floor(footage.times * _TICKS_PER_S), prepend=-np.inf))
    if not len(frames):
        return []
    times = footage.times[frames]
    colours = _Path.through([_colours(footage.glimpses[frame]) for frame in frames])
    details = _Path.through([_details(footage.glimpses[frame]) for frame in frames])
    spans = [
        span
        for steps in range(2, min(_MOST_STEPS + 1, len(frames)))
        for span in _blended_spans(times, colours, details, steps)
    ]
    return [
        Transition(float(times[first]), float(times[last]), "gradual")
        for first, last in _strongest(spans, times)
        if footage.mismatch(frames[first], frames[last]) > _LEAST_MISMATCH
    ]


def _colours(glimpse: Glimpses) -> NDArray[np.int16]:
    luma = cv2.resize(glimpse[0], (32, 18), interpolation=cv2.INTER_AREA)
    chroma = cv2.resize(np.vstack(list(glimpse[1:])), (16, 18), interpolation=cv2.INTER_AREA)
    return np.concatenate([luma, chroma], axis=None, dtype=np.int16) - np.int16(128)


def _details(glimpse: Glimpses) -> NDArray[np.int16]:
    luma = cv2.resize(glimpse[0], (32, 18), interpolation=cv2.INTER_AREA)
    return np.ravel(luma.astype(np.int16) - cv2.blur(luma, (5, 5))).astype(np.int16)


def _blended_spans(
    times: Floats, colours: _Path, details: _Path, steps: int
) -> Iterator[tuple[float, int, int]]:
    """The strength, first and last frame of each span of so many steps that looks like a blend."""
    durations = times[steps:] - times[:-steps]
    changes = colours.distances[:-steps, steps]
    firsts = np.flatnonzero((durations <= _LONGEST_S) & (changes > _LEAST_CHANGE**2))
    durations, changes = durations[firsts], changes[firsts]
    starts = firsts[:, None]
    weights = (times[starts + np.arange(1, steps)] - times[starts]) / durations[:, None]
    bend = _bend(colours, starts, weights) / np.sqrt(np.minimum(durations, _DRIFT_S))
    misfit = _misfit(details, starts, weights)
    largest_step = colours.distances[starts + np.arange(steps), 1].max(1)
    is_blend = (largest_step < _SUDDEN**2 * changes) & np.any(
        [bend / most + misfit / worst < 1 for most, worst in (_MOVING, _STRAIGHT)], axis=0
    )
    # The span that covers most of the change wins, unless it fits much worse.
    fault = bend / _MOVING[0] + np.minimum(misfit / _MOVING[1], 1)
    strengths = np.sqrt(details.distances[firsts, steps]) * (2 - fault)
    firsts = firsts[is_blend]
    return zip(
        strengths[is_blend].tolist(), firsts.tolist(), (firsts + steps).tolist(), strict=True
    )


def _bend(path: _Path, starts: Indices, weights: Floats) -> Floats:
    """How far the inner frames lie from their blends: 0 for a still dissolve, 1 for a wipe."""
    steps = weights.shape[1] + 1
    inner = np.arange(1, steps)
    arch = weights * (1 - weights) * path.distances[starts, steps]
    from_first, to_last = (
        path.distances[starts, inner],
        path.distances[starts + inner, steps - inner],
    )
    bend: Floats = ((1 - weights) * from_first + weights * to_last).sum(1) / arch.sum(1) - 1
    return bend


def _misfit(path: _Path, starts: Indices, weights: Floats) -> Floats:
    """How far the loss of energy is from that of blends: 0 for a dissolve, 1 for no loss."""
    steps = weights.shape[1] + 1
    unblended = (1 - weights) * path.energies[starts] + weights * path.energies[starts + steps]
    loss = unblended - path.energies[starts + np.arange(1, steps)]
    expected = weights * (1 - weights) * np.maximum(path.distances[starts, steps], 1e-3)
    misfit: Floats = np.sqrt(np.square(loss - expected).sum(1) / np.square(expected).sum(1))
    return misfit


def _strongest(spans: list[tuple[float, int, int]], times: Floats) -> Iterator[tuple[int, int]]:
    """The spans that neither hold the middle of a stronger one, nor have their middle in it.

    A span that loses still beats weaker ones. Otherwise verdicts would chain without bound.
    """
    ticks = np.floor(times * _TICKS_PER_S).astype(int).tolist()
    covered: set[int] = set()
    middles: set[int] = set()
    for _, first, last in sorted(spans, reverse=True):
        span, middle = range(ticks[first], ticks[last] + 1), (ticks[first] + ticks[last]) // 2
        if middle not in covered and middles.isdisjoint(span):
            yield first, last
        covered.update(span)
        middles.add(middle)
