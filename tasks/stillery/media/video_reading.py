"""Decode a stretch of a video, on request leaving out frames that no other frame depends on."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import av
from av.video.codeccontext import VideoCodecContext

from stillery.media.video_file import Packet
from stillery.media.video_packets import Packets

# A packet's size is unusual when it differs by this factor from that of its like before it.
_UNUSUAL = 1.5
# Frames that are timed by their decoding may show this much later than their packet says.
_REORDER_S = 1.0
_LOST_S = 0.3


@dataclass(frozen=True)
class Clock:
    """Turns a stream's timestamps into positions."""

    origin_s: float
    frame_s: float
    has_pts: bool  # Otherwise, as in AVI, packets only say when they are decoded.


class Reading:
    """Iterates over the positions and frames from the key frame before `start_s` to `end_s`.

    With `is_needed`, frames may be left out where it is false and the packets hint at no cut.
    """

    def __init__(
        self,
        packets: Packets,
        decoder: VideoCodecContext,
        clock: Clock,
        start_s: float,
        end_s: float,
        is_needed: Callable[[float], bool] | None = None,
    ) -> None:
        self._packets, self._decoder, self._clock = packets, decoder, clock
        self._start_s, self._end_s, self._is_needed = start_s, end_s, is_needed
        self.spared: set[float] = set()  # Positions that the decoder was allowed to leave out.
        self.reached_s = 0.0  # When the latest frame ends.
        self.has_faults = False
        self.is_exhausted = False

    def __iter__(self) -> Iterator[tuple[float, av.VideoFrame]]:
        latest_s = None
        for frame in self._decoded():
            ticks = frame.pts if self._clock.has_pts and frame.pts is not None else frame.dts
            if ticks is not None:
                position_s = self._position(ticks)
            elif latest_s is None:
                position_s = 0.0
            else:
                position_s = round(latest_s + self._clock.frame_s, 6)
            if position_s >= self._end_s:
                self.reached_s = min(s for s in {position_s, *self.spared} if s >= self._end_s)
                return
            if latest_s is None or position_s > latest_s:
                self.has_faults |= frame.is_corrupt and position_s >= self._start_s
                latest_s = position_s
                length_s = self._packets.seconds(frame.duration) or self._clock.frame_s
                self.reached_s = round(position_s + length_s, 6)
                yield position_s, frame
            elif position_s < latest_s - _REORDER_S:
                self.has_faults |= latest_s >= self._start_s
        self.is_exhausted = True

    def _position(self, ticks: int) -> float:
        return round(self._packets.seconds(ticks) - self._clock.origin_s, 6)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        lead_s = -1e-6 if self._clock.has_pts else _REORDER_S
        from_s = self._clock.origin_s + self._start_s - lead_s if self._start_s > 0 else -math.inf
        packets = self._packets.since(from_s)
        self._decoder.flush_buffers()
        position_s, was_corrupt = -math.inf, False
        marked = _with_hints(packets) if self._is_needed else ((one, True) for one in packets)
        for packet, is_hinted in marked:
            if (at_s := self._packets.time(packet)) is not None:
                position_s, before_s = round(at_s - self._clock.origin_s, 6), position_s
                # A transport stream also flags a harmless splice, but then no time is missing.
                if was_corrupt and position_s - before_s > _LOST_S:
                    self.has_faults |= position_s >= self._start_s and before_s < self._end_s
            was_corrupt = packet.is_corrupt
            is_spared = not (is_hinted or (self._is_needed and self._is_needed(position_s)))
            if is_spared and not packet.is_discard:
                self.spared.add(position_s)
            self._decoder.skip_frame = "NONREF" if is_spared else "DEFAULT"
            yield from self._decode(packet, position_s)
        yield from self._decode(None, position_s)

    def _decode(self, packet: "Packet | None", position_s: float) -> list[av.VideoFrame]:
        try:
            return self._decoder.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self.has_faults |= position_s >= self._start_s
            return []


def _with_hints(packets: Iterable[Packet]) -> Iterator[tuple[Packet, bool]]:
    """Each packet, and whether its group may hold a cut: new content takes more bytes."""
    anchor_size = 0
    for anchor, *between in _groups(packets):
        is_hinted = (
            anchor.is_keyframe
            or not 1 / _UNUSUAL < anchor_size / anchor.size < _UNUSUAL
            or any(packet.size > anchor.size for packet in between)
        )
        anchor_size = anchor_size if anchor.is_keyframe else anchor.size
        yield anchor, True
        yield from ((packet, is_hinted) for packet in between)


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
