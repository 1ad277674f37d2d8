"""Plan a quick look at a video from its packets: what to leave out, and how to share the work."""

import math
from collections.abc import Callable, Iterable, Iterator

from stillery.media.video_file import Packet
from stillery.media.video_reading import Clock, Step

# A cut is suspected where a frame's size, over that of its like before it, leaves this range.
_USUAL_GROWTH = (0.4, 1.5)
_LEAST_RUN = 16


def sparing(
    packets: Iterable[Packet], clock: Clock, is_needed: Callable[[float], bool]
) -> Iterator[list[Step]]:
    """Groups in which frames may be left out, unless they are needed or a cut is suspected.

    New content takes more bytes. Decoding those few frames now is far cheaper than coming back.
    """
    least, most = _USUAL_GROWTH
    usual_size = 0
    for anchor, *between in _groups(packets):
        is_suspect = (
            anchor.is_keyframe
            or not least * usual_size < anchor.size < most * usual_size
            or any(packet.size > anchor.size for packet in between)
        )
        if between and not anchor.is_keyframe:
            usual_size = anchor.size
        spared = (not (is_suspect or is_needed(clock.packet_position(p) or 0)) for p in between)
        yield [(anchor, False), *zip(between, spared, strict=True)]


def runs(
    groups: Iterable[list[Step]], clock: Clock, start_s: float, end_s: float
) -> Iterator[tuple[list[Step], float, float]]:
    """Split at key frames into runs that decode on their own, each with its start and end."""
    run: list[Step] = []
    for group in groups:
        anchor = group[0][0]
        at_s = -math.inf if anchor.pts is None else clock.position(anchor.pts)
        if anchor.is_keyframe and len(run) >= _LEAST_RUN and start_s < at_s < end_s:
            # In an open GOP, the frames shown just before a key frame need both runs.
            yield run + group if len(group) > 1 else run, start_s, at_s
            run, start_s = [], at_s
        run += group
        if at_s >= end_s:
            break
    yield run, start_s, end_s


def _groups(packets: Iterable[Packet]) -> Iterator[list[Packet]]:
    """A packet together with those that follow it in the file but are shown before it."""
    group: list[Packet] = []
    for packet in packets:
        if group and (packet.pts is None or group[0].pts is None or packet.pts > group[0].pts):
            yield group
            group = []
        group.append(packet)
    if group:
        yield group
