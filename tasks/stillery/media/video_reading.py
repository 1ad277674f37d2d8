"""Decode a stretch of a video, on request leaving out frames that no other frame depends on."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import av
from av.video.codeccontext import VideoCodecContext

from stillery.media.video_file import Packet
from stillery.media.video_packets import ticks_of

# Frames that are timed by their decoding may show this much later than their packet says.
REORDER_S = 1.0
# A transport stream also flags a harmless splice as corrupt, but then less time is missing.
_LOST_S = 0.3

# A packet, and whether the decoder may leave it out.
Step = tuple[Packet, bool]


@dataclass(frozen=True)
class Clock:
    """Turns a stream's timestamps into positions."""

    tick_s: float
    origin_s: float
    frame_s: float
    has_pts: bool  # Otherwise, as in AVI, packets only say when they are decoded.

    def position(self, ticks: int) -> float:
        return round(ticks * self.tick_s - self.origin_s, 6)

    def frame_position(self, frame: av.VideoFrame, previous_s: float = -math.inf) -> float:
        ticks = frame.pts if self.has_pts and frame.pts is not None else frame.dts
        return (
            max(round(previous_s + self.frame_s, 6), 0) if ticks is None else self.position(ticks)
        )

    def packet_position(self, packet: Packet) -> float | None:
        return None if (ticks := ticks_of(packet)) is None else self.position(ticks)


class Reading:
    """Iterates once over positions and frames, from a key frame up to `end_s`.

    Of the `attempts`, which begin ever earlier, the first that gives a frame by `start_s` is read.
    """

    def __init__(
        self,
        attempts: Iterable[Iterable[Step]],
        decoder: Callable[[], VideoCodecContext],
        clock: Clock,
        start_s: float,
        end_s: float,
    ) -> None:
        self._attempts, self._decoder, self._clock = attempts, decoder, clock
        self.start_s, self.end_s = start_s, end_s
        self.spared: set[float] = set()  # Positions that the decoder was allowed to leave out.
        self.first_s = math.inf
        self.reached_s = 0.0  # When the latest frame ends.
        self.has_faults = False  # From `start_s` on.
        self.is_exhausted = False

    def __iter__(self) -> Iterator[tuple[float, av.VideoFrame]]:
        clock, latest_s = self._clock, -math.inf
        for frame in self._entered():
            position_s = clock.frame_position(frame, latest_s)
            self.first_s = min(self.first_s, position_s)
            if position_s >= self.end_s:
                self.reached_s = min(s for s in {position_s, *self.spared} if s >= self.end_s)
                return
            if position_s > latest_s:
                self.has_faults |= frame.is_corrupt and position_s >= self.start_s
                latest_s = position_s
                length_s = frame.duration * clock.tick_s or clock.frame_s
                self.reached_s = round(position_s + length_s, 6)
                yield position_s, frame
            elif position_s < latest_s - REORDER_S:
                self.has_faults |= latest_s >= self.start_s
        self.is_exhausted = True

    def _entered(self) -> Iterator[av.VideoFrame]:
        frames: Iterator[av.VideoFrame] = iter([])
        decoder = self._decoder()
        for steps in self._attempts:
            self.spared, self.has_faults = set(), False
            frames = self._decoded(decoder, steps)
            if first := next(frames, None):
                frames = chain([first], frames)
                if self._clock.frame_position(first) <= self.start_s:
                    break
        return frames

    def _decoded(
        self, decoder: VideoCodecContext, steps: Iterable[Step]
    ) -> Iterator[av.VideoFrame]:
        decoder.flush_buffers()
        position_s, was_corrupt = -math.inf, False
        for packet, is_spared in steps:
            if (at_s := self._clock.packet_position(packet)) is not None:
                position_s, before_s = at_s, position_s
                if was_corrupt and position_s - before_s > _LOST_S:
                    self.has_faults |= position_s >= self.start_s and before_s < self.end_s
            was_corrupt = packet.is_corrupt
            if is_spared and not packet.is_discard:
                self.spared.add(position_s)
            decoder.skip_frame = "NONREF" if is_spared else "DEFAULT"
            yield from self._decode(decoder, packet, position_s)
        yield from self._decode(decoder, None, position_s)

    def _decode(
        self, decoder: VideoCodecContext, packet: "Packet | None", position_s: float
    ) -> list[av.VideoFrame]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            self.has_faults |= position_s >= self.start_s
            return []
