"""A run of tiny frames, and the ways in which the shot detector compares them."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Glimpses = NDArray[np.uint8]
Floats = NDArray[np.float64]

# A frame is blank if it is darker or brighter than this, with less contrast (a logo may remain).
_BLACK, _WHITE, _FLAT = 32, 215, 6.0
_HEIGHT, _WIDTH = 36, 64
_BLOCK_HEIGHT, _BLOCK_WIDTH = 12, 16
# How far the camera may turn between two frames, and a block stray from that, in pixels.
_SHIFT_Y, _SHIFT_X, _STRAY = 12, 24, 3
_BLOCKS = [
    (top, left)
    for top in range(0, _HEIGHT, _BLOCK_HEIGHT)
    for left in range(0, _WIDTH, _BLOCK_WIDTH)
]
# Texture this faint, in grey levels, is as likely noise.
_GRAIN = 0.5
# The mismatch of a block that has left the picture.
_OUTSIDE = 0.45
# Shifts of the mean colour that white balance may cause, and that only another picture does.
_COLOUR_SHIFTS = 16, 48
_BLACK_YUV = 16, 128, 128


@dataclass(frozen=True)
class Transition:
    """A cut is at the first frame of the new shot. A gradual spans its first to its last frame."""

    start_s: float
    end_s: float
    kind: Literal["cut", "gradual"]

    @property
    def at_s(self) -> float:
        """Where the one shot ends and the next begins."""
        return (self.start_s + self.end_s) / 2


class FrameSequence:
    def __init__(self, glimpses: Glimpses, times: Floats) -> None:
        self.glimpses = np.ascontiguousarray(glimpses)
        self.times = times
        self.brightness, self.contrast = light(self.glimpses)
        self.is_blank = is_blank(self.brightness, self.contrast)
        # Each frame's distance from the one before.
        self.steps = np.array([self.distance(max(i - 1, 0), i) for i in range(len(times))])
        self._mismatches: dict[tuple[int, int], float] = {}

    def between(self, start_s: float, end_s: float) -> range:
        """The frames from one time to another, both included."""
        return range(self.times.searchsorted(start_s), self.times.searchsorted(end_s, "right"))

    def distance(self, one: int, other: int) -> float:
        """The mean difference of a pixel, summed over the planes."""
        return cv2.norm(self.glimpses[one], self.glimpses[other], cv2.NORM_L1) / (_HEIGHT * _WIDTH)

    def mismatch(self, one: int, other: int) -> float:
        """What motion and exposure cannot explain: 0 for one scene, about 0.5 for two."""
        if (one, other) not in self._mismatches:
            lumas = _without_bars(self.glimpses[one, 0], self.glimpses[other, 0])
            self._mismatches[one, other] = max(_mismatch(*lumas), self._recolouring(one, other))
        return self._mismatches[one, other]

    def _recolouring(self, one: int, other: int) -> float:
        """Title cards may share their layout, or have none, and differ in colour alone."""
        pair = [one, other]
        means = self.glimpses[pair].mean((2, 3)) - _BLACK_YUV
        dim, bright = sorted(means, key=lambda colour: colour @ colour)
        are_cards = self.contrast[pair].max() < _GRAIN and not self.is_blank[pair].any()
        # Exposure scales a colour, so only what lies off that line counts.
        gain = 1 if are_cards else dim @ bright / (bright @ bright + 1)
        distance = np.linalg.norm(dim - gain * bright)
        return float(np.interp(distance, _COLOUR_SHIFTS, (0, 0.5)))


def light(glimpses: Glimpses) -> Floats:
    """Two rows: each frame's brightness and its contrast, in grey levels."""
    return np.array([cv2.meanStdDev(luma) for luma in glimpses[:, 0]], np.float64).reshape(-1, 2).T


def is_blank(brightness: Floats, contrast: Floats) -> NDArray[np.bool_]:
    return (contrast < _FLAT) & ((brightness < _BLACK) | (brightness > _WHITE))


def _without_bars(one: Glimpses, other: Glimpses) -> list[NDArray[np.float32]]:
    """Black bars would make any two pictures look alike."""
    brightest = np.maximum(one, other)
    is_lit = brightest > min(int(brightest.min()), 16) + 2
    left, top, width, height = cv2.boundingRect(is_lit.view(np.uint8))
    rows, columns = _inside(top, height, _HEIGHT), _inside(left, width, _WIDTH)
    return [
        np.asarray(cv2.blur(cv2.resize(luma[rows, columns], (_WIDTH, _HEIGHT)), (2, 2)), np.float32)
        for luma in (one, other)
    ]


def _inside(start: int, length: int, whole: int) -> slice:
    """The pixels next to a bar are partly bar."""
    return slice(start + 1, start + length - 1) if whole / 4 < length < whole else slice(None)


def _mismatch(one: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    """One minus the correlation of blocks, each at its best place near the best common shift."""
    blocks = _patches(one)[::_BLOCK_HEIGHT, ::_BLOCK_WIDTH].reshape(len(_BLOCKS), -1)
    size = blocks.shape[1]
    # Whole numbers keep the products exact, in whatever order they are summed.
    blocks = blocks - blocks.mean(1, keepdims=True).round()
    padded = np.pad(other, _STRAY, "edge")
    places = _patches(padded)
    rows, columns = places.shape[:2]
    patches = places.transpose(2, 3, 0, 1).reshape(size, -1)
    sums, block_sums = patches.sum(0), blocks.sum(1, keepdims=True)
    grain = size * _GRAIN**2
    energies = np.einsum("ij,ij->j", patches, patches) - sums * sums / size + grain
    block_energies = np.square(blocks).sum(1, keepdims=True) - block_sums**2 / size + grain
    products = blocks @ patches - block_sums * (sums / size) + grain
    misses = 1 - products / np.sqrt(energies) / np.sqrt(block_energies)
    weights = block_energies[:, 0] ** 0.25
    shape = len(_BLOCKS), 2 * _SHIFT_Y + rows, 2 * _SHIFT_X + columns
    costs = np.full(shape, _OUTSIDE, np.float32)
    costs[:, _SHIFT_Y:-_SHIFT_Y, _SHIFT_X:-_SHIFT_X] = misses.reshape(-1, rows, columns)
    total = np.zeros((2 * (_SHIFT_Y + _STRAY) + 1, 2 * (_SHIFT_X + _STRAY) + 1), np.float32)
    nearby = np.ones((2 * _STRAY + 1,) * 2, np.uint8)
    for cost, weight, (top, left) in zip(costs, weights, _BLOCKS, strict=True):
        total += weight * cv2.erode(cost[top:, left:][: len(total), : total.shape[1]], nearby)
    return float(total.min() / weights.sum())


def _patches(luma: NDArray[np.float32]) -> NDArray[np.float32]:
    return sliding_window_view(luma, (_BLOCK_HEIGHT, _BLOCK_WIDTH))[..., ::2, ::2]
