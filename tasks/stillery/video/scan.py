"""Look through a stretch of video once, for its transitions and for frames worth keeping."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stillery.media.video import Video
from stillery.media.video_pixels import GLIMPSE_SHAPE, Glimpser, Kept
from stillery.media.video_reading import Reading
from stillery.video.sequence import Transition
from stillery.video.shots import find_transitions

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


@dataclass
class _Seen:
    """What a look has gathered, by position."""

    glimpses: dict[float, NDArray[np.uint8]] = field(default_factory=dict)
    kept: dict[float, Kept] = field(default_factory=dict)
    spared: set[float] = field(default_factory=set)
    end_s: float = 0.0

    def add(self, others: list["_Seen"]) -> None:
        for other in others:
            self.glimpses |= other.glimpses
            self.kept |= other.kept
            self.spared |= other.spared
            self.end_s = max(self.end_s, other.end_s)

    def in_order(self) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
        times = sorted(self.glimpses)
        glimpses = np.array([self.glimpses[at_s] for at_s in times], np.uint8)
        return glimpses.reshape(-1, *GLIMPSE_SHAPE), np.array(times, np.float64)


def scan(video: Video, start_s: float, end_s: float, least_side: int | None = None) -> Scan:
    """Scan the frames with start_s <= position < end_s. Frames are kept only with `least_side`."""
    look, seen = partial(_look, video, least_side), _Seen(end_s=start_s)
    parts, is_damaged = video.skim(max(start_s, 0), end_s, look, lambda _: False)
    seen.add(parts)
    frame_times = np.array(sorted(seen.spared | seen.glimpses.keys()), np.float64)
    glimpses, times = seen.in_order()
    transitions = find_transitions(glimpses, times)
    if missed := _missed(transitions, frame_times, seen.spared - seen.glimpses.keys()):
        for run in np.split(missed, np.flatnonzero(np.diff(missed) > _SHARED_S) + 1):
            seen.add(video.skim(run[0], run[-1] + 1e-6, look, set(missed).__contains__)[0])
        glimpses, times = seen.in_order()
        transitions = find_transitions(glimpses, times)
    firsts = {math.floor(at_s): at_s for at_s in sorted(seen.kept, reverse=True)}
    kept = [(at_s, seen.kept[at_s]) for at_s in sorted(firsts.values())]
    return Scan(transitions, frame_times, seen.end_s, times, glimpses, kept, is_damaged)


def _look(video: Video, least_side: int | None, reading: Reading) -> _Seen:
    seen, glimpse, next_kept_s = _Seen(), Glimpser(), 0
    for position_s, frame in reading:
        if position_s < reading.start_s:
            continue
        seen.glimpses[position_s] = glimpse(frame)
        if least_side and position_s >= next_kept_s:
            seen.kept[position_s] = video.shrink(frame, least_side)
            next_kept_s = math.floor(position_s) + 1
    seen.spared = {at_s for at_s in reading.spared if reading.start_s <= at_s < reading.end_s}
    seen.end_s = reading.reached_s
    return seen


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
