"""A video or sound file, read by position: seconds of presentation time from its first frame."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import IO, Self

import av
import numpy as np
from av.stream import Disposition
from av.video.codeccontext import VideoCodecContext
from numpy.typing import NDArray

from stillery.errors import BadFileError
from stillery.media.video_decoders import hasty_decoder, plain_decoder
from stillery.media.video_file import Source
from stillery.media.video_packets import Packets
from stillery.media.video_pixels import Display, Kept
from stillery.media.video_reading import Clock, Reading

__all__ = ["Kept", "Video"]

_USUAL_RATE = 25
# Headers round their lengths, and some count the last frame or the sound's padding.
_SLACK_S = 0.5
# Up to this far ahead, decoding on is likely to be quicker than seeking.
_NEAR_S = 3.0
# Smaller frames decode so quickly that leaving some out is not worth it.
_LARGE_PIXELS = 900_000


class Video:
    """Reading from a new position ends the reading before it, so take one at a time."""

    def __init__(self, file: IO[bytes], threads: int = 1, gpu: bool = False) -> None:
        self._threads, self._gpu = threads, gpu
        source = Source(file)
        self.container = source.open()
        streams = self.container.streams
        moving = [one for one in streams.video if not one.disposition & Disposition.attached_pic]
        self.stream = max(moving, key=_pixels, default=None)
        if not (self.stream or streams.audio):
            raise BadFileError("it holds neither video nor sound")
        self._main = self.stream or streams.audio[0]
        if self._main.codec_context is None:
            raise BadFileError("there is no decoder for its codec")
        self._packets = Packets(source, self.container, self._main)
        self._shown: list[tuple[float, av.VideoFrame]] = []
        self.origin_s = self._packets.start_s
        self.frame_rate: float | None = None
        self.size = (0, 0)
        if self.stream:
            self._start(self.stream)
        self.duration_s = self._duration_s()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def frames(
        self, start_s: float = 0, end_s: float = math.inf
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """Every frame with start_s <= position < end_s, at full quality."""
        return (shown for shown in self._reading(start_s, end_s) if shown[0] >= start_s)

    def frame_at(self, position_s: float) -> av.VideoFrame:
        """The frame on show at that position. Quick for increasing positions."""
        position_s = round(position_s, 6)
        if not (self._shown and self._shown[0][0] <= position_s < self._shown[0][0] + _NEAR_S):
            self._upcoming = iter(self._reading(position_s, math.inf))
        while not self._shown or self._shown[-1][0] <= position_s:
            if not (following := next(self._upcoming, None)):
                break
            self._shown = [*self._shown[-1:], following]
        if not self._shown:
            raise BadFileError(f"no frame can be decoded at {position_s:.2f} s")
        return self._shown[-1 if self._shown[-1][0] <= position_s else 0][1]

    def skim(self, start_s: float, end_s: float, is_needed: Callable[[float], bool]) -> Reading:
        """Read as fast as possible, for small copies. Frames that are not needed may be missed."""
        self._shown = []
        may_skip = self._clock.has_pts and self.size[0] * self.size[1] >= _LARGE_PIXELS
        decoder, needed = self._hasty_decoder, is_needed if may_skip else None
        return Reading(self._packets, decoder, self._clock, start_s, end_s, needed)

    def broke_off(self) -> bool:
        """Whether the reading that just ran out of frames fell short of the promised length."""
        is_own = self._own_end_s() is not None
        reached_s = self._packets.reached_s if is_own else self._packets.any_reached_s
        return reached_s + self._clock.frame_s + _SLACK_S < self.origin_s + self.duration_s

    def shrink(self, frame: av.VideoFrame, least_side: int) -> Kept:
        """A small copy to hold, with both sides at least `least_side` where the original's are."""
        return self._display.shrink(frame, least_side)

    def upright(
        self, frame: av.VideoFrame | Kept, least_side: int | None = None
    ) -> NDArray[np.uint8]:
        """The sRGB pixels that a player shows."""
        return self._display.upright(frame, least_side)

    def _start(self, stream: av.VideoStream) -> None:
        self._decoder = plain_decoder(stream, self._threads)
        rate = stream.average_rate or stream.guessed_rate
        self.frame_rate = float(rate) if rate else None
        has_pts = self.container.format.name not in {"avi", "asf"}
        self._clock = Clock(0, 1 / (self.frame_rate or _USUAL_RATE), has_pts)
        if not (first := next(iter(self._reading(0, math.inf)), None)):
            raise BadFileError("none of its frames can be decoded")
        self.origin_s = first[0]
        self._clock = replace(self._clock, origin_s=self.origin_s)
        self._display = Display(first[1], stream.sample_aspect_ratio)
        self.size = self._display.size

    def _reading(self, start_s: float, end_s: float) -> Reading:
        if not self.stream:
            raise BadFileError("it holds sound but no video")
        self._shown = []
        return Reading(self._packets, self._decoder, self._clock, start_s, end_s)

    @cached_property
    def _hasty_decoder(self) -> VideoCodecContext:
        return hasty_decoder(self._decoder, self._gpu, lambda: self._packets.since(-math.inf))

    def _own_end_s(self) -> float | None:
        """The end of the stream itself, where the header tells it from the end of the file."""
        if self.container.format.name == "avi" and self.stream and self.stream.frames:
            return self.origin_s + self._packets.seconds(self.stream.frames)
        if self._main.duration and self.container.format.name != "asf":
            return self._packets.start_s + self._packets.seconds(self._main.duration)
        return None

    def _duration_s(self) -> float:
        end_s = self._own_end_s()
        if end_s is None and self.container.duration:
            end_s = self.container.duration / av.time_base
        if end_s is None:
            for _ in self._packets.since(-math.inf):
                pass
            end_s = self._packets.reached_s
        return max(round(end_s - self.origin_s, 6), 0)


def _pixels(stream: av.VideoStream) -> int:
    return stream.width * stream.height if stream.codec_context else 0
