"""What moves in a stretch of video: dense optical flow, made small enough to keep."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from stillery.media.video import Video
from stillery.media.video_pixels import Floats

FLOWS_PER_S = 10
# Height and width. Pictures of any shape are stretched to it.
FLOW_SHAPE = (32, 48)
# A stored vector points the way of the motion, and is this long for each e-fold of its speed.
STEPS_PER_LOG = 16

# Flow is measured on pictures of about this many pixels, whatever their shape.
_PIXELS = 256 * 144
_LEAST_SIDE = 32
# Speeds, in those pixels per second, are kept linearly below this and by their logarithm above.
_SLOW = 3.0
# A repeated frame differs only by compression noise: this share of pixels by this many levels.
_REPEAT_SHARE, _REPEAT_LEVELS = 0.001, 8
# A picture that stays for longer than this many flows is at rest, not waiting for the next frame.
_MOST_HELD = 5


def describe_motion(video: Video, start_s: float, end_s: float) -> NDArray[np.int8] | None:
    """(flows, 2, height, width): rightward and downward motion against the background.

    None where there are not two frames. Windows that are asked for in order cost no seek.
    """
    positions = _positions(video, start_s, min(end_s, video.duration_s))
    if not video.stream or len(set(positions)) < 2:
        return None
    scale = math.sqrt(_PIXELS / math.prod(video.size))
    width, height = (max(round(side * scale), _LEAST_SIDE) for side in video.size)

    def picture_at(position_s: float) -> NDArray[np.uint8]:
        pixels = video.upright(video.frame_at(position_s), min(width, height))
        return np.asarray(cv2.resize(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (width, height)))

    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(0)  # Coarser flow blurs limbs into one body.
    flows = np.zeros((len(positions) - 1, 2, *FLOW_SHAPE), np.int8)
    since, before = 0, picture_at(positions[0])
    for number, position_s in enumerate(positions[1:], 1):
        after = picture_at(position_s)
        is_due = number - since >= _MOST_HELD or (number == len(flows) and not since)
        if position_s == positions[since] or (_is_repeat(before, after) and not is_due):
            continue
        # The step after repeated frames is spread over the time for which they were shown.
        shift = finder.calc(before, after, None)  # type: ignore[call-overload]
        flows[since:number] = _reduced(shift / (position_s - positions[since]))
        since, before = number, after
    # Repeats at the end may be waiting for a frame of the next window, so they are left out.
    return flows[:since]


def _positions(video: Video, start_s: float, end_s: float) -> list[float]:
    """The middles of the frames on show at each tick, so that the time between them is true."""
    rate = video.frame_rate or FLOWS_PER_S
    first, last = math.ceil(start_s * rate - 0.01), math.ceil(end_s * rate - 0.01) - 1
    ticks = max(round((last - first) / rate * FLOWS_PER_S), 1) + 1 if last > first else 0
    numbers = (min(first + round(tick * rate / FLOWS_PER_S), last) for tick in range(ticks))
    return [(number + 0.5) / rate for number in numbers]


def _is_repeat(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> bool:
    changed = np.count_nonzero(cv2.absdiff(before, after) > _REPEAT_LEVELS)
    return bool(changed < _REPEAT_SHARE * before.size)


def _reduced(velocities: Floats) -> NDArray[np.int8]:
    small = cv2.resize(velocities, FLOW_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    # The camera's motion is the mean of the middle half, which people in the picture do not sway.
    ranked = np.sort(small.reshape(-1, 2), axis=0)
    own = (small - ranked[len(ranked) // 4 : -len(ranked) // 4].mean(axis=0)).transpose(2, 0, 1)
    speed = np.maximum(np.hypot(*own), 1e-6)
    steps = own / speed * STEPS_PER_LOG * np.log1p(speed / _SLOW)
    return np.asarray(steps.round().clip(-127, 127), np.int8)
