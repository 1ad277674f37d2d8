"""Fades: the picture's contrast ramps down to black or white, or up from it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stillery.video.sequence import FrameSequence, Transition

# Black or white for less than this is part of a transition. For longer, it is a shot.
_HOLD_S = 0.4
# A fade this near to the start or end of a video has no other shot beyond it.
_LEADER_S = 0.7
# How far a ramp is followed from the edge of the blank: into the picture, and into the blank.
_RISE_S, _TAIL_S = 1.5, 0.5
# A ramp ends where its slope, over this long, falls below this share of the steepest so far.
_SLOPE_S, _LEVELS_OFF = 0.15, 0.35
# The picture has this many times the blank's contrast, and some grey levels more.
_LEAST_GAIN, _LEAST_RISE = 2.5, 5.0
# One step that makes this share of the rise is a cut.
_SUDDEN = 0.8
# With less contrast than this nothing is left of a picture, as it would be with the lights low.
_GONE = 1.5
_SAME_SCENE = 0.2
_FLASH_S = 0.7


@dataclass(frozen=True)
class _Ramp:
    """Two frames: the one with the whole picture, and the blank one."""

    picture: int
    blank: int
    is_sudden: bool

    @property
    def is_out(self) -> bool:
        return self.picture < self.blank


class Fades:
    """A transition per ramp, but one for a quick dip, and none for a flash."""

    def __init__(self, footage: FrameSequence) -> None:
        times = footage.times.tolist()
        edges = np.flatnonzero(np.diff(footage.is_blank)).tolist()
        ramps = [ramp for edge in edges if (ramp := _ramp(footage, edge))]
        dips = [
            (out, back)
            for out, back in pairwise(ramps)
            if out.is_out and not back.is_out and times[back.blank] - times[out.blank] < _HOLD_S
        ]
        paired = {ramp for dip in dips for ramp in dip}
        slow = {
            ramp: sorted((times[ramp.picture], times[ramp.blank]))
            for ramp in ramps
            if not ramp.is_sudden
        }
        self.transitions = [
            Transition(times[out.picture + 1], times[back.picture - 1], "gradual")
            for out, back in dips
            if times[back.picture] - times[out.picture] > _FLASH_S
            or footage.mismatch(out.picture, back.picture) > _SAME_SCENE
        ] + [
            Transition(start_s, end_s, "gradual")
            for ramp, (start_s, end_s) in slow.items()
            if ramp not in paired and _leads_to_blank_shot(footage, ramp)
        ]
        # The last trace of a picture goes at once, so a ramp reaches a little into the blank.
        self._ramps = [
            (start_s, end_s + _SLOPE_S) if ramp.is_out else (start_s - _SLOPE_S, end_s)
            for ramp, (start_s, end_s) in slow.items()
        ]
        self._dips = [(times[out.picture], times[back.picture]) for out, back in dips]

    def explain(self, other: Transition) -> bool:
        """Whether what looks like a cut or a dissolve is part of a fade."""
        spans = self._ramps + self._dips if other.kind == "cut" else self._ramps
        return any(start_s < other.end_s and other.start_s <= end_s for start_s, end_s in spans)


def _leads_to_blank_shot(footage: FrameSequence, ramp: _Ramp) -> bool:
    blank_s, onward = footage.times[ramp.blank], 1 if ramp.is_out else -1
    held = footage.between(*sorted((blank_s, blank_s + onward * _LEADER_S)))
    beyond = footage.between(*sorted(blank_s + onward * (_LEADER_S + s) for s in (0, _RISE_S)))
    emptiest = min(held, key=footage.contrast.__getitem__)
    return bool(beyond) and (
        footage.contrast[emptiest] < _GONE or footage.mismatch(ramp.picture, emptiest) > _SAME_SCENE
    )


def _ramp(footage: FrameSequence, before: int) -> _Ramp | None:
    """The ramp, if any, through a frame and the next, of which one is blank."""
    edge, outward = (before, 1) if footage.is_blank[before] else (before + 1, -1)
    contrast, times = footage.contrast, footage.times
    picture = _follow(footage, edge, outward, is_rising=True)
    if contrast[picture] <= contrast[edge]:
        return None
    slope = (contrast[picture] - contrast[edge]) / abs(times[picture] - times[edge])
    blank = _follow(footage, edge, -outward, is_rising=False, steepest=slope)
    if contrast[picture] < _LEAST_GAIN * contrast[blank] + _LEAST_RISE:
        return None
    first, last = sorted((blank, picture))
    steps = np.abs(np.diff(contrast[first : last + 1]))
    if steps.max() < _SUDDEN * (contrast[picture] - contrast[blank]):
        return _Ramp(picture, blank, is_sudden=False)
    return _Ramp(edge + outward, edge, is_sudden=True) if first + steps.argmax() == before else None


def _follow(
    footage: FrameSequence, start: int, direction: int, *, is_rising: bool, steepest: float = 0
) -> int:
    """The frame at which the contrast stops rising, or falling."""
    limit_s, sign = (_RISE_S, 1) if is_rising else (_TAIL_S, -1)
    start_s = footage.times[start]
    near = footage.between(start_s - limit_s, start_s + limit_s)
    frames = np.arange(start, near.stop if direction > 0 else near.start - 1, direction)
    elapsed = np.abs(footage.times[frames] - start_s)
    levels = sign * footage.contrast[frames]
    ahead = np.minimum(elapsed.searchsorted(elapsed + _SLOPE_S), len(frames) - 1)
    for here, there in enumerate(ahead[:-1]):
        slope, next_slope = (
            (levels[end] - levels[here]) / (elapsed[end] - elapsed[here])
            for end in (there, here + 1)
        )
        steepest = max(steepest, slope)
        has_turned = footage.is_blank[frames[here + 1]] == is_rising
        if has_turned or max(slope, next_slope) <= _LEVELS_OFF * steepest:
            return int(frames[here])
    return int(frames[-1])
