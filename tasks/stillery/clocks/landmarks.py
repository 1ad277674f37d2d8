"""Find recordings that may hold the same sound, by hashes of pairs of spectral peaks."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy
from numpy.typing import NDArray

from stillery.clocks.alignment import MOST_DRIFT, RATE, REACH_S, is_long_enough, overlap

MARK = np.dtype([("hash", "<u4"), ("step", "<u4")])
Marks = NDArray[np.void]

_WINDOW, _HOP = 512, 256
_STEP_S = _HOP / RATE
BLOCK_SAMPLES = 1024 * _HOP
# From 130 Hz, above wind and hum, to 5 kHz.
_BINS = slice(6, 232)
_PEAK_AREA = (3, 7)
_SECOND_STEPS = round(1 / _STEP_S)
_PEAKS_PER_SECOND = 24
# A long recording has many chances to match, so its peaks need fewer partners.
_PARTNERS, _AMPLE_MARKS = (3, 24), 40_000
_MOST_GAP_STEPS = 63
_SILENCE = 1e-3
# A hash that keeps coming back in one recording says nothing about when.
_MOST_REPEATS = 8
_LEAST_VOTES = 5
_MOST_RIVAL = 0.25
# Exact copies win far more votes where their steps happen to coincide.
_AMPLE_VOTES_PER_SECOND = 10
_LEAST_SPREAD = 0.25
_SHIFT_BITS = 21


def landmarks(blocks: Iterable[NDArray[np.float32]]) -> Marks:
    """The marks of a sound that comes in blocks of BLOCK_SAMPLES, in the order of their hashes."""
    found = [
        _peaks(block) + np.array([n * BLOCK_SAMPLES // _HOP, 0]) for n, block in enumerate(blocks)
    ]
    steps, bins = np.concatenate([np.zeros((0, 2), np.int64), *found]).T
    count = np.clip(_AMPLE_MARKS // max(len(steps), 1), *_PARTNERS)
    # Peaks of one instant come in an order that noise decides, so partners are later ones.
    partners = np.searchsorted(steps, steps + 2)[:, None] + np.arange(count)
    first, rank = np.nonzero(partners < len(steps))
    second = partners[first, rank]
    gaps = steps[second] - steps[first]
    marks = np.zeros(len(first), MARK)
    marks["hash"], marks["step"] = bins[first] << 14 | bins[second] << 6 | gaps, steps[first]
    marks = marks[gaps <= _MOST_GAP_STEPS]
    marks = marks[np.argsort(marks["hash"], kind="stable")]
    repeats = np.unique(marks["hash"], return_counts=True)[1]
    telling: Marks = marks[np.repeat(repeats <= _MOST_REPEATS, repeats)]
    return telling


def _peaks(samples: NDArray[np.float32]) -> NDArray[np.int64]:
    """The step and the bin of the peaks that stand highest above their band's usual level."""
    padded = np.pad(samples, (0, _WINDOW))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[:-1:_HOP]
    levels = np.abs(scipy.fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32)))[:, _BINS]
    levels /= np.sqrt((levels**2).mean(0)) + _SILENCE
    steps, bins = np.nonzero(
        (levels == scipy.ndimage.maximum_filter(levels, _PEAK_AREA)) & (levels > 1)
    )
    seconds = steps // _SECOND_STEPS
    order = np.lexsort((-levels[steps, bins], seconds))
    kept = np.sort(
        order[np.arange(len(order)) - np.searchsorted(seconds, seconds) < _PEAKS_PER_SECOND]
    )
    return np.column_stack([steps[kept], bins[kept]])


class Index:
    """What it says of two recordings does not depend on which others it holds."""

    def __init__(self, prints: Sequence[Marks], durations_s: Sequence[float]) -> None:
        marks = np.concatenate(prints)
        order = np.argsort(marks["hash"])
        self._hashes, self._steps = marks["hash"][order], marks["step"][order].astype(np.int64)
        self._owners = np.repeat(np.arange(len(prints)), [len(one) for one in prints])[order]
        self._durations_s = durations_s

    def candidates(self, marks: Marks, duration_s: float) -> Iterator[tuple[int, float, int]]:
        """Each likely recording's number, where in it these marks start, and the votes for that."""
        low = np.searchsorted(self._hashes, marks["hash"])
        counts = np.searchsorted(self._hashes, marks["hash"], "right") - low
        hits = np.repeat(low - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        steps = np.repeat(marks["step"].astype(np.int64), counts)
        owners, shifts = self._owners[hits], self._steps[hits] - steps
        ballots = (owners << _SHIFT_BITS) + shifts
        order = np.argsort(ballots)
        ballots, owners = ballots[order], owners[order]
        votes = np.searchsorted(ballots, ballots + 2, "right") - np.arange(len(ballots))
        for owner in np.unique(owners[votes >= _LEAST_VOTES]).tolist():
            own = slice(*np.searchsorted(owners, [owner, owner + 1]))
            lengths_s = self._durations_s[owner], duration_s
            shift_s = _winner(shifts[order[own]], steps[order[own]], votes[own], lengths_s)
            if shift_s is not None:
                yield owner, shift_s, int(votes[own].max())


def _winner(
    shifts: NDArray[np.int64],
    steps: NDArray[np.int64],
    votes: NDArray[np.int64],
    lengths_s: tuple[float, float],
) -> float | None:
    """The shift with the most votes, unless it has a rival or they come from one short stretch."""
    best = shifts[votes.argmax()] + 1
    shift_s = float(best * _STEP_S)
    start_s, end_s = overlap(shift_s, *lengths_s)
    if not is_long_enough(end_s - start_s, *lengths_s):
        return None
    apart, drift = abs(shifts - best), MOST_DRIFT * (end_s - start_s) / _STEP_S
    # Nearer rivals are left to the correlation. A far one has less overlap to win its votes in.
    rivals = (apart * _STEP_S > REACH_S) & (votes >= _LEAST_VOTES)
    starts_s, ends_s = overlap(shifts[rivals] * _STEP_S, *lengths_s)
    shares = np.maximum(ends_s - starts_s, 1) / (end_s - start_s)
    won = min(float(votes.max()), _AMPLE_VOTES_PER_SECOND * (end_s - start_s))
    has_rival = (votes[rivals] > _MOST_RIVAL * won * shares).any()
    spread_s = np.ptp(steps[apart <= 1 + drift]) * _STEP_S
    is_clear = not has_rival and spread_s >= _LEAST_SPREAD * (end_s - start_s)
    return shift_s if is_clear else None
