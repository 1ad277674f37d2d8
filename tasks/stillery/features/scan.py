"""Look through a stretch of video once, for its transitions and for frames worth keeping."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stillery.features.shots import Transition, find_transitions
from stillery.media.video import Kept, Video
from stillery.media.video_pixels import GLIMPSE_SHAPE, Glimpser

# A transition next to a frame that was left out is judged again on all frames this near.
_CLOSE_S = 0.25
# Second looks that are this near each other share one pass of the decoder.
_SHARED_S = 5.0


@dataclass(frozen=True)
class Scan:
    transitions: list[Transition]
    frame_times: NDArray[np.float64]  # Of every frame, also of those that were left out.
    end_s: float  # When the last readable frame ends.
    times: NDArray[np.float64]  # Of the frames that were looked at.
    glimpses: NDArray[np.uint8]
    kept: list[tuple[float, Kept]]  # The first frame looked at in each whole second.
    is_damaged: bool


def scan(video: Video, start_s: float, end_s: float, least_side: int | None = None) -> Scan:
    """Scan the frames with start_s <= position < end_s. Frames are kept only with `least_side`."""
    seen = _Seen(video, least_side)
    is_damaged = seen.look(start_s, end_s, lambda _: False)
    frame_times = np.array(sorted(seen.spared | seen.glimpses.keys()), np.float64)
    times, glimpses = seen.in_order()
    transitions = find_transitions(glimpses, times)
    if missed := _missed(transitions, frame_times, seen.spared - seen.glimpses.keys()):
        for run in np.split(missed, np.flatnonzero(np.diff(missed) > _SHARED_S) + 1):
            seen.look(run[0], run[-1] + 1e-6, set(missed).__contains__)
        times, glimpses = seen.in_order()
        transitions = find_transitions(glimpses, times)
    kept = [seen.kept[second] for second in sorted(seen.kept)]
    last_s = max(seen.end_s, start_s)
    return Scan(transitions, frame_times, last_s, times, glimpses, kept, is_damaged)


class _Seen:
    """What the looks at a video have gathered."""

    def __init__(self, video: Video, least_side: int | None) -> None:
        self._video, self._least_side, self._glimpse = video, least_side, Glimpser()
        self.glimpses: dict[float, NDArray[np.uint8]] = {}
        self.spared: set[float] = set()
        self.kept: dict[int, tuple[float, Kept]] = {}
        self.end_s = 0.0

    def look(self, start_s: float, end_s: float, is_needed: Callable[[float], bool]) -> bool:
        """Returns whether the range is damaged."""
        reading = self._video.skim(start_s, end_s, is_needed)
        for position_s, frame in reading:
            if position_s < start_s or position_s in self.glimpses:
                continue
            self.glimpses[position_s] = self._glimpse(frame)
            second = math.floor(position_s)
            if self._least_side and position_s < self.kept.get(second, (math.inf,))[0]:
                self.kept[second] = position_s, self._video.shrink(frame, self._least_side)
        self.spared |= {at_s for at_s in reading.spared if start_s <= at_s < end_s}
        self.end_s = max(self.end_s, reading.reached_s)
        return reading.has_faults or (reading.is_exhausted and self._video.broke_off())

    def in_order(self) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        times = sorted(self.glimpses)
        glimpses = np.array([self.glimpses[at_s] for at_s in times], np.uint8)
        return np.array(times, np.float64), glimpses.reshape(-1, *GLIMPSE_SHAPE)


def _missed(
    transitions: list[Transition], frame_times: NDArray[np.float64], unseen: set[float]
) -> list[float]:
    """The frames that were left out around cuts whose exact place is in doubt."""
    missed: set[float] = set()
    for transition in transitions:
        number = np.searchsorted(frame_times, transition.at_s)
        is_brief = transition.end_s - transition.start_s < _CLOSE_S
        if is_brief and (transition.kind != "cut" or frame_times[number - 1] in unseen):
            missed |= {at_s for at_s in unseen if abs(at_s - transition.at_s) <= _CLOSE_S}
    return sorted(missed)
