"""Tell exactly how two recordings of one scene are shifted, or refuse to.

A false alignment would move a right clock, so a match must hold over most of the overlap that it
implies, and no other shift may come near it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

RATE = 11_025
# Two recorders' clocks differ in speed by less than this.
MOST_DRIFT = 1e-4

# The samples between two positions.
Listen = Callable[[float, float], NDArray[np.float32]]

_LEAST_OVERLAP_S = 4
# One long recording may end with the jingle that another starts with.
_LEAST_SHARE, _AMPLE_OVERLAP_S = 0.2, 15
_MOST_WINDOWS, _WINDOW_S = 9, 6
_AGREEING_SHARE = 0.6
# Rivals are sought this far around a window, but a room's echoes are none.
REACH_S, _ECHO_S = 8, 0.1
_MOST_RIVAL = 0.7
_GUESS_ERROR_S, _AGREEMENT_S = 0.08, 0.015
_BAND_HZ = (100, 5000)
# Full whitening would give bands of mere noise an equal say.
_WHITENING = 0.8

_LEAST_SIGNATURE_S = 10
_LEAST_CHANGES = 6
# In grey levels: less is noise or drift, and more must not let one cut decide.
_LEAST_CHANGE, _MOST_CHANGE = 1.0, 4.0
_LEAST_CORRELATION = 0.6
_LEAST_SIGMAS = 8
_SIGNATURE_PARTS = 4


@dataclass(frozen=True)
class Alignment:
    """Position p in the second recording is position p + shift_s in the first."""

    shift_s: float
    overlap_s: float
    strength: float


def overlap[Shift: (float, NDArray[np.float64])](
    shift_s: Shift, first_s: float, second_s: float
) -> tuple[Shift, Shift]:
    """The positions in the second recording that the first has too."""
    return np.maximum(-shift_s, 0), np.minimum(second_s, first_s - shift_s)


def is_long_enough(overlap_s: float, *lengths_s: float) -> bool:
    return overlap_s >= max(_LEAST_OVERLAP_S, min(_LEAST_SHARE * min(lengths_s), _AMPLE_OVERLAP_S))


def align_sounds(
    first: Listen, second: Listen, lengths_s: tuple[float, float], guess_s: float
) -> Alignment | None:
    """Where the recorders drift apart, the shift is that of the middle of the overlap."""
    start_s, end_s = overlap(guess_s, *lengths_s)
    overlap_s = end_s - start_s
    count = min(int(overlap_s), _MOST_WINDOWS)
    half_s = min(overlap_s / count, _WINDOW_S) / 2
    middles_s = ((np.arange(count) + 0.5) / count - 0.5) * overlap_s
    found = []
    for middle_s in middles_s:
        at_s = (start_s + end_s) / 2 + middle_s
        low_s, high_s = at_s - half_s - REACH_S, at_s + half_s + REACH_S
        one, other = first(low_s + guess_s, high_s + guess_s), second(low_s, high_s)
        # Either may be the one that repeats itself.
        (lag_s, rival), (back_s, back_rival) = _lag(one, other), _lag(other, one)
        is_near = abs(lag_s) <= _GUESS_ERROR_S + MOST_DRIFT * overlap_s
        if is_near and abs(lag_s + back_s) <= _AGREEMENT_S and max(rival, back_rival) < _MOST_RIVAL:
            found.append((middle_s, lag_s, max(rival, back_rival)))
    if len(found) < max(_AGREEING_SHARE * count, 3):
        return None
    times_s, lags_s, rivals = np.array(found).T
    early, late = np.triu_indices(len(found), 1)
    drift = np.median((lags_s[late] - lags_s[early]) / (times_s[late] - times_s[early]))
    lags_s = lags_s - drift.clip(-MOST_DRIFT, MOST_DRIFT) * times_s
    agrees = abs(lags_s - np.median(lags_s)) <= _AGREEMENT_S
    if agrees.sum() < _AGREEING_SHARE * count:
        return None
    strength = float((1 - rivals[agrees]).sum() / count)
    return Alignment(round(guess_s + float(np.median(lags_s)), 4), round(overlap_s, 2), strength)


def _lag(wide: NDArray[np.float32], other: NDArray[np.float32]) -> tuple[float, float]:
    """By GCC-PHAT, how much later the middle of `other` comes in `wide`, and its rival's share."""
    reach, size = REACH_S * RATE, scipy.fft.next_fast_len(len(wide), real=True)
    window = other[reach:-reach]
    # Abrupt ends would match each other.
    ramp = np.minimum(np.arange(len(window)) / (_ECHO_S * RATE), 1).astype(np.float32)
    cross = scipy.fft.rfft(wide, size) * scipy.fft.rfft(window * ramp * ramp[::-1], size).conj()
    hertz = scipy.fft.rfftfreq(size, 1 / RATE)
    cross *= ((hertz > _BAND_HZ[0]) & (hertz < _BAND_HZ[1])) / (abs(cross) ** _WHITENING + 1e-9)
    scores = abs(scipy.fft.irfft(cross, size)[: 2 * reach + 1])
    best, rival = _peak(scores, round(_ECHO_S * RATE))
    return (best - reach) / RATE, rival


def _peak(scores: NDArray[np.floating], width: int) -> tuple[int, float]:
    """The best place, and the best score beyond its surroundings as a share of its own."""
    best = int(scores.argmax())
    others = np.delete(scores, slice(max(best - width, 0), best + width + 1))
    return best, float(others.max(initial=0) / scores[best]) if scores[best] > 0 else 1


def align_signatures(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> Alignment | None:
    """From a row of grey levels for each second, and so to about half a second."""
    if min(len(first), len(second)) <= _LEAST_SIGNATURE_S:
        return None
    one, other = _changes(first), _changes(second)
    shifts = np.arange(1 - len(other), len(one))
    starts, ends = np.maximum(-shifts, 0), np.minimum(len(other), len(one) - shifts)
    size = scipy.fft.next_fast_len(len(shifts), real=True)
    cross = scipy.fft.rfft(one, size, axis=0) * scipy.fft.rfft(other, size, axis=0).conj()
    products = scipy.fft.irfft(cross.sum(1), size)[shifts]
    sums, other_sums = (np.append(0, (rows**2).sum(1).cumsum()) for rows in (one, other))
    energy = (sums[ends + shifts] - sums[starts + shifts]) * (other_sums[ends] - other_sums[starts])
    scores = products / np.sqrt(energy.clip(1)) * (ends - starts >= _LEAST_SIGNATURE_S)
    # A short overlap correlates well by chance more easily.
    weighted = scores * np.sqrt(ends - starts)
    best, rival = _peak(weighted, 2)
    shift, start, end = int(shifts[best]), int(starts[best]), int(ends[best])
    one, other = one[start + shift : end + shift], other[start:end]
    agreement = (one * other).sum(1)
    holding = sum(
        agreement[part].sum()
        > _LEAST_CORRELATION / 2 * np.linalg.norm(one[part]) * np.linalg.norm(other[part])
        for part in np.array_split(np.arange(end - start), _SIGNATURE_PARTS)
    )
    changes = (agreement > 0).sum()
    if (
        scores[best] < _LEAST_CORRELATION
        or max(rival, _peak(scores, 2)[1]) > _MOST_RIVAL
        or holding < _AGREEING_SHARE * _SIGNATURE_PARTS
        or changes < _LEAST_CHANGES
        or scores[best] * np.sqrt(changes * one.shape[1]) < _LEAST_SIGMAS
        or not is_long_enough(end - start, len(first), len(second))
    ):
        return None
    # A shift between two whole seconds shares its correlation out between them.
    near = scores[best - 1 : best + 2].clip(0)
    between = float((near[2] - near[0]) / near.sum())
    return Alignment(round(shift + between, 2), end - start + 1, min(float(scores[best]), 1))


def _changes(signature: NDArray[np.uint8]) -> NDArray[np.float64]:
    """From each second to the next, less what a change of exposure does to the whole picture."""
    changes = np.diff(signature.astype(np.float64), axis=0)
    changes -= changes.mean(1, keepdims=True)
    sizes = np.sqrt((changes**2).mean(1, keepdims=True))
    scaled: NDArray[np.float64] = changes / np.maximum(sizes, _MOST_CHANGE)
    return np.where(sizes >= _LEAST_CHANGE, scaled, 0)
