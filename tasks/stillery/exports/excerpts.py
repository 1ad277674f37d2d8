"""Share a skim's frames among its items, and choose the stretch that each video item shows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from stillery.exports.movie import FRAME_RATE

Span = tuple[float, float]


@dataclass(frozen=True)
class Moment:
    """A key frame, the shot around it, and where its video ends."""

    key: str
    position_s: float
    shot: Span
    video_end_s: float


@dataclass(frozen=True)
class Excerpt:
    """`frames` frames, of which the first `moving` play from `start_s` and the rest stand still."""

    frames: int
    moving: int = 0
    start_s: float = 0


def plan_excerpts(items: Sequence[Moment | None], frames: int) -> list[Excerpt]:
    """None is a photo. Time goes first to photos and shots, then beyond shots, then to holds."""
    reaches = _reaches([item for item in items if item])
    shots = {
        item: (max(item.shot[0], start), min(item.shot[1], end))
        for item, (start, end) in reaches.items()
    }
    inside, beyond = (
        [_frames_in(spans[item]) if item else frames for item in items]
        for spans in (shots, reaches)
    )
    shares = [1] * len(items)
    for limits in (inside, beyond, [frames] * len(items)):
        shares = _topped_up(shares, limits, frames)

    excerpts = []
    for item, share, fits, most in zip(items, shares, inside, beyond, strict=True):
        if item is None:
            excerpts.append(Excerpt(share))
            continue
        moving = min(share, max(most, 1))
        seconds = moving / FRAME_RATE
        start, end = shots[item] if moving <= fits else reaches[item]
        centred = item.position_s - seconds / 2
        excerpts.append(Excerpt(share, moving, max(start, min(centred, end - seconds))))
    return excerpts


def _reaches(moments: Sequence[Moment]) -> dict[Moment, Span]:
    """Divide each video among its moments: halfway between two, but not in one's own shot."""
    reaches: dict[Moment, Span] = {}
    ordered = sorted(moments, key=lambda moment: (moment.key, moment.position_s))
    for _, group in groupby(ordered, lambda moment: moment.key):
        own, edges = list(group), [0.0]
        for earlier, later in pairwise(own):
            halfway = (earlier.position_s + later.position_s) / 2
            between = min(max(halfway, earlier.shot[1]), later.shot[0])
            edges.append(halfway if earlier.shot == later.shot else between)
        reaches.update(zip(own, pairwise([*edges, own[0].video_end_s]), strict=True))
    return reaches


def _frames_in(span: Span) -> int:
    return math.floor((span[1] - span[0]) * FRAME_RATE + 1e-6)


def _topped_up(shares: Sequence[int], limits: Sequence[int], total: int) -> list[int]:
    """Add to the shares evenly, each up to its limit, until they make `total`."""
    topped, left = list(shares), total - sum(shares)
    rooms = sorted((max(limit - shares[index], 0), index) for index, limit in enumerate(limits))
    for done, (room, index) in enumerate(rooms):
        added = min(room, left // (len(rooms) - done))
        topped[index] += added
        left -= added
    return topped
