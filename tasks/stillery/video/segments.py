"""From one piece of a video to its shots and key frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from stillery.media.video import Video
from stillery.video.dictionary import choose_in_shot
from stillery.video.scan import scan
from stillery.video.sequence import Transition
from stillery.video.shots import REACH_S

SIGNATURE_ROWS = 12

# A border between pieces moves this far to meet a transition, so that no shot leaves a sliver.
_SNAP_S = 2
_MARGIN_S = _SNAP_S + REACH_S + 1


@dataclass(frozen=True)
class Stretch:
    """The part of one shot that lies in one piece. Without a `transition`, it continues a shot."""

    start_s: float
    end_s: float
    frames: int
    transition: str | None
    colours: bytes
    signature: bytes
    keyframes: dict[float, NDArray[np.uint8]]


class Piece:
    """Neighbouring pieces overlap, and so agree on every transition near their border."""

    def __init__(self, video: Video, start_s: float, end_s: float, least_side: int) -> None:
        self._video, self._least_side = video, least_side
        self._scan = scan(video, max(start_s - _MARGIN_S, 0), end_s + _MARGIN_S, least_side)
        self._start_s = _snapped(start_s, self._scan.transitions) if start_s else -math.inf
        self._end_s = _snapped(end_s, self._scan.transitions)
        self.is_damaged = self._scan.is_damaged

    def stretches(self) -> Iterator[Stretch]:
        inside = [one for one in self._scan.transitions if self._start_s <= one.at_s < self._end_s]
        times = np.append(self._scan.frame_times, self._scan.end_s)
        borders = [self._start_s, *(one.at_s for one in inside), self._end_s]
        edges = np.searchsorted(times[:-1], borders).tolist()
        kinds = [None, *(one.kind for one in inside)]
        for kind, (first, stop) in zip(kinds, pairwise(edges), strict=True):
            if first < stop:
                colours, keyframes = self._illustrate(times[first:stop], times[stop])
                start_s, end_s = round(float(times[first]), 6), round(float(times[stop]), 6)
                signature = self._signature(start_s, end_s)
                yield Stretch(start_s, end_s, stop - first, kind, colours, signature, keyframes)

    def _illustrate(
        self, times: NDArray[np.float64], end_s: float
    ) -> tuple[bytes, dict[float, NDArray[np.uint8]]]:
        """A stretch's mean colour for each second, and its key frames."""
        found, video = self._scan, self._video
        kept = {at_s: frame for at_s, frame in found.kept if times[0] <= at_s < end_s}
        looks = {at_s: _look(video.upright(frame)) for at_s, frame in kept.items()}
        if candidates := self._unblended(np.array(list(kept))).tolist():
            glimpses = found.glimpses[np.searchsorted(found.times, candidates)]
            sharpness = np.array([looks[at_s][1] for at_s in candidates])
            chosen = choose_in_shot(glimpses, sharpness, end_s - times[0])
            pixels = {candidates[n]: video.upright(kept[candidates[n]]) for n in chosen}
        else:
            unblended = self._unblended(times)
            clean = unblended if len(unblended) else times
            middle = float(clean[len(clean) // 2])
            pixels = {middle: video.upright(video.frame_at(middle), self._least_side)}
            looks = looks or {middle: _look(pixels[middle])}
        # A colour lasts until the next frame, which in a time-lapse may be many seconds away.
        seconds = np.arange(max(round(end_s - times[0]), 1)) + times[0] + 1
        shown = (np.searchsorted(list(looks), seconds) - 1).clip(0)
        colours = [colour for colour, _ in looks.values()]
        keyframes = {round(at_s, 6): rgb for at_s, rgb in pixels.items()}
        return b"".join(colours[n] for n in shown), keyframes

    def _signature(self, start_s: float, end_s: float) -> bytes:
        """For each whole second, the picture as one column of grey levels."""
        seconds = np.arange(math.ceil(start_s), math.ceil(end_s))
        shown = (np.searchsorted(self._scan.times, seconds, "right") - 1).clip(0)
        rows = self._scan.glimpses[shown, 0].mean(2)
        bands = rows.reshape(len(rows), SIGNATURE_ROWS, -1 if len(rows) else 1).mean(2)
        levels: NDArray[np.uint8] = bands.round().astype(np.uint8)
        return levels.tobytes()

    def _unblended(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        for one in self._scan.transitions:
            if one.kind == "gradual":
                times = times[(times < one.start_s) | (times > one.end_s)]
        return times


def _snapped(border_s: float, transitions: Sequence[Transition]) -> float:
    near = [one.at_s for one in transitions if abs(one.at_s - border_s) <= _SNAP_S]
    return min(near, key=lambda at_s: abs(at_s - border_s), default=border_s)


def _look(pixels: NDArray[np.uint8]) -> tuple[bytes, float]:
    """A frame's mean colour and its sharpness."""
    edges = cv2.Laplacian(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.CV_16S)
    colour = bytes(round(level) for level in np.ravel(cv2.mean(pixels))[:3])
    return colour, float(cv2.meanStdDev(edges)[1].item()) ** 2 + 1e-3
