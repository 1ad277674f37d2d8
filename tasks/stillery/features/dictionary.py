"""Choose key frames by greedy salient dictionary learning (Mademlis, Tefas and Pitas, 2018)."""

import numpy as np
from numpy.typing import NDArray

_SECONDS_PER_FRAME = 10


def describe(glimpses: NDArray[np.uint8]) -> NDArray[np.float32]:
    cells = glimpses.reshape(-1, 3, 9, 4, 16, 4).mean((3, 5), dtype=np.float32)
    return np.asarray(cells.reshape(len(glimpses), -1), np.float32)


def salient_dictionary(descriptors: NDArray[np.float32], count: int) -> list[int]:
    rows = descriptors.astype(np.float64)
    left = rows @ rows.T
    chosen: list[int] = []
    while len(chosen) < count and left.trace() > 1e-3:
        best = int((np.square(left).sum(0) / (left.diagonal() + 1e-3)).argmax())
        chosen.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    return chosen


def choose_in_shot(
    glimpses: NDArray[np.uint8], sharpness: NDArray[np.floating], duration_s: float
) -> list[int]:
    sharp = np.flatnonzero(sharpness >= np.median(sharpness) / 2)
    count = max(1, round(duration_s / _SECONDS_PER_FRAME))
    return sorted(sharp[salient_dictionary(describe(glimpses[sharp]), count) or [0]].tolist())
