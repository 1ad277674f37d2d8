"""A video or sound file, read by position: seconds of presentation time from its first frame."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import IO, Self

import av
import numpy as np
from av.stream import Disposition, Stream
from numpy.typing import NDArray

from stillery.errors import BadFileError
from stillery.media.video_decoders import Decoders
from stillery.media.video_file import MAX_PIXELS, Packet, Source
from stillery.media.video_packets import Packets
from stillery.media.video_pixels import Display, Kept
from stillery.media.video_reading import REORDER_S, Clock, Reading, Step
from stillery.media.video_skimming import runs, sparing
from stillery.support.threads import ahead

_USUAL_RATE = 25
_MOST_RATE = 1000  # Some containers give the rate of their clock instead.
# Headers round their lengths, and some count the last frame or the sound's padding.
_SLACK_S = 0.5
# Up to this far ahead, decoding on is likely to be quicker than seeking.
_NEAR_S = 3.0
# Some streams build the picture up gradually after a key frame, taking at most about this long.
_REFRESH_S = 20.0
# Smaller frames decode so quickly that leaving some out is not worth it.
_LARGE_PIXELS = 900_000


class Video:
    """Reading from a new position ends the reading before it, so take one at a time."""

    def __init__(self, file: IO[bytes], threads: int = 1, gpu: bool = False) -> None:
        self._threads = threads
        source = Source(file)
        self.container = source.open()
        streams = self.container.streams
        moving = [one for one in streams.video if not one.disposition & Disposition.attached_pic]
        self.stream = max(moving, key=_pixels, default=None)
        if not (self.stream or streams.audio):
            raise BadFileError("it holds neither video nor sound")
        main = self.stream or streams.audio[0]
        if main.codec_context is None:
            raise BadFileError("there is no decoder for its codec")
        self._packets = Packets(source, self.container, main)
        self._shown: list[tuple[float, av.VideoFrame]] = []
        self.origin_s = self._packets.start_s
        self.frame_rate: float | None = None
        self.size = (0, 0)
        if self.stream:
            self._start(self.stream, gpu)
        self.duration_s = max(round(self._packets.end_s - self.origin_s, 6), 0)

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

    def skim[Seen](
        self,
        start_s: float,
        end_s: float,
        look: Callable[[Reading], Seen],
        is_needed: Callable[[float], bool],
    ) -> tuple[list[Seen], bool]:
        """Read as fast as possible, for small copies. Frames that are not needed may be left out.

        Returns what `look` made of each part, maybe on several threads, and if there is damage.
        """
        self._interrupt()
        decoders, needed = self._decoders, is_needed if self._may_skip else lambda _: True
        is_shared = self._may_skip and decoders.can_share
        if is_shared and (parts := self._skim_shared(start_s, end_s, look, needed)):
            return parts, False
        while True:
            planned = (sparing(packets, self._clock, needed) for packets in self._entries(start_s))
            attempts = map(chain.from_iterable, planned)
            reading = Reading(attempts, decoders.hasty, self._clock, start_s, end_s)
            seen = look(reading)
            # A fault of the GPU must not pass for damage in the file.
            if not (reading.has_faults and decoders.give_up_gpu()):
                return [seen], reading.has_faults or self._broke_off(reading)

    def packets_of(
        self, tracks: Sequence[Stream], start_s: float, end_s: float
    ) -> Iterator[Packet]:
        """The packets of sound or subtitle tracks that are stored along with this range."""
        self._shown = []
        return self._packets.beside(tracks, self.origin_s + start_s, self.origin_s + end_s)

    def shrink(self, frame: av.VideoFrame, least_side: int) -> Kept:
        """A small copy to hold, with both sides at least `least_side` where the original's are."""
        return self._display.shrink(frame, least_side)

    def upright(
        self, frame: av.VideoFrame | Kept, least_side: int | None = None
    ) -> NDArray[np.uint8]:
        """The sRGB pixels that a player shows."""
        return self._display.upright(frame, least_side)

    def _start(self, stream: av.VideoStream, gpu: bool) -> None:
        sample = partial(self._since, 0) if gpu else None
        self._decoders = Decoders(stream, self._threads, sample)
        rates = (stream.average_rate, stream.guessed_rate)
        self.frame_rate = next((float(rate) for rate in rates if rate and rate < _MOST_RATE), None)
        has_pts = self.container.format.name not in {"avi", "asf"}
        self._clock = Clock(self._packets.tick_s, 0, 1 / (self.frame_rate or _USUAL_RATE), has_pts)
        if not (first := next(iter(self._reading(0, math.inf)), None)):
            # FFmpeg reports no size for frames that are too large.
            limit = f": their size is unknown or above {MAX_PIXELS // 10**6} megapixels"
            is_sized = 0 < _pixels(stream) <= MAX_PIXELS
            raise BadFileError("none of its frames can be decoded" + ("" if is_sized else limit))
        self.origin_s = first[0]
        self._clock = replace(self._clock, origin_s=self.origin_s)
        self._display = Display(first[1], stream.sample_aspect_ratio)
        self.size = self._display.size
        # Interlaced H.264 may store each field in its own packet, so packets do not count frames.
        has_fields = first[1].interlaced_frame and self._decoders.codec == "h264"
        self._may_skip = has_pts and not has_fields and _pixels(stream) >= _LARGE_PIXELS

    def _skim_shared[Seen](
        self,
        start_s: float,
        end_s: float,
        look: Callable[[Reading], Seen],
        is_needed: Callable[[float], bool],
    ) -> list[Seen] | None:
        """None if there is damage, or if the stream cannot be entered at every key frame."""

        def part(run: tuple[list[Step], float, float]) -> tuple[Seen, bool]:
            reading = Reading([run[0]], self._decoders.of_this_thread, self._clock, *run[1:])
            seen, is_late = look(reading), reading.first_s > reading.start_s
            is_short = reading.end_s == end_s and self._broke_off(reading)
            return seen, is_late or is_short or reading.has_faults

        groups = sparing(self._since(start_s), self._clock, is_needed)
        parts = list(ahead(part, runs(groups, self._clock, start_s, end_s), self._threads))
        return None if any(is_off for _, is_off in parts) else [seen for seen, _ in parts]

    def _interrupt(self) -> None:
        if not self.stream:
            raise BadFileError("it holds sound but no video")
        self._shown = []

    def _reading(self, start_s: float, end_s: float) -> Reading:
        self._interrupt()
        attempts = (zip(packets, repeat(False)) for packets in self._entries(start_s))
        return Reading(attempts, self._decoders.exact, self._clock, start_s, end_s)

    def _entries(self, position_s: float) -> Iterator[Iterator[Packet]]:
        yield self._since(position_s)
        if position_s > 0:
            yield self._since(max(position_s - _REFRESH_S, 0))

    def _since(self, position_s: float) -> Iterator[Packet]:
        lead_s = -1e-6 if self._clock.has_pts else REORDER_S
        return self._packets.since(self.origin_s + position_s - lead_s if position_s else -math.inf)

    def _broke_off(self, reading: Reading) -> bool:
        return reading.is_exhausted and self._packets.shortfall_s > self._clock.frame_s + _SLACK_S


def _pixels(stream: av.VideoStream) -> int:
    return stream.cctx.width * stream.cctx.height if stream.codec_context else 0
