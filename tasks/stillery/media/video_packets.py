"""Read one stream's packets from any point in time, however rough the container's seeking is."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import av
from av.container import InputContainer
from av.stream import Stream

from stillery.media.video_file import Packet, Source
from stillery.media.video_joins import Joins, without_stray_pts

# A longer run of packets is decoded, not held in the hope of a later key frame.
_HELD_BYTES = 32 << 20
_MPEG_STREAMS = {"mpegts", "mpeg"}
# These tell only when the longest of their streams ends.
_SHARED_ENDS = {"matroska,webm", "flv", "asf"}
# An MXF file without its footer has no index, and seeking in it gives made-up times.
_MXF_FOOTER = re.compile(bytes.fromhex("060e2b34020501010d01020101") + rb"[\x04\x11]")
_TAIL_BYTES = 1 << 20


class Packets:
    """All times are the container's, in seconds. One reading is under way at a time."""

    def __init__(self, source: Source, container: InputContainer, stream: Stream) -> None:
        self._source, self._container, self._stream = source, container, stream
        self.tick_s = float(stream.time_base or 1 / av.time_base)
        self.start_s = self.seconds(stream.start_time or 0)
        self._is_unread = True
        self._reached_s = -math.inf
        format = container.format.name
        self._is_end_shared = format in _SHARED_ENDS
        self._can_seek = format != "mxf" or bool(
            _MXF_FOOTER.search(source.peek(source.size - _TAIL_BYTES, _TAIL_BYTES))
        )
        self._joins = None
        if format in _MPEG_STREAMS:
            is_delayed = isinstance(stream, av.VideoStream) and bool(stream.cctx.has_b_frames)
            self._joins = Joins(self._from_byte, source.size, self.tick_s, is_delayed)
        self.end_s = self._promised_end_s() or self._measured_end_s()

    @property
    def shortfall_s(self) -> float:
        """How far the latest reading is from the end that the file promises."""
        return self.end_s - self._reached_s

    def seconds(self, ticks: int) -> float:
        return ticks * self.tick_s

    def _time(self, packet: Packet) -> float | None:
        return None if (ticks := ticks_of(packet)) is None else self.seconds(ticks)

    def since(self, time_s: float) -> Iterator[Packet]:
        """From the last key frame at or before that time, or else from the first."""
        back_s, time_s = 0.0, min(time_s, self.end_s)
        while True:
            is_from_start = time_s - back_s <= self.start_s or not self._can_seek
            packets = self._read(None if is_from_start else time_s - back_s)
            held = self._up_to(time_s, packets)
            if is_from_start and not held:  # FFmpeg marks no key frame in some broken FLVs.
                return self._read(None)
            if is_from_start or (held and (self._time(held[0]) or 0) <= time_s):
                return chain(held, packets)
            back_s = 4 * back_s + 1

    def beside(self, tracks: Sequence[Stream], start_s: float, end_s: float) -> Iterator[Packet]:
        """Our own packets tell when to stop, even where the other tracks are silent for an hour."""
        is_from_start = start_s <= self.start_s or not self._can_seek
        for packet in self._demux(*self._place(None if is_from_start else start_s)):
            if packet.stream in tracks:
                yield packet
            if packet.stream_index == self._stream.index and (self._time(packet) or 0) > end_s:
                return

    def _up_to(self, time_s: float, packets: Iterator[Packet]) -> list[Packet]:
        held: list[Packet] = []
        size = 0
        for packet in packets:
            at_s = self._time(packet)
            is_past = at_s is not None and at_s > time_s
            if packet.is_keyframe and at_s is not None and not (is_past and held):
                held, size = [], 0
            elif not held:
                continue
            held.append(packet)
            size += packet.size
            if is_past or size > _HELD_BYTES:
                break
        return held

    def _read(self, time_s: float | None) -> Iterator[Packet]:
        self._reached_s, shift = -math.inf, 0
        for packet in self._demux(*self._place(time_s)):
            is_ours = packet.stream_index == self._stream.index
            if self._joins and is_ours:
                shift = shift if packet.pos is None else self._joins.shift(packet.pos)
                packet.pts = None if packet.pts is None else packet.pts + shift
                packet.dts = None if packet.dts is None else packet.dts + shift
            if (ticks := ticks_of(packet)) is not None and (is_ours or self._is_end_shared):
                end_s = (ticks + (packet.duration or 0)) * float(packet.time_base)
                self._reached_s = max(self._reached_s, end_s)
            if is_ours:
                yield packet

    def _place(self, time_s: float | None) -> tuple[int, bool]:
        """Where to seek to, and whether that is in bytes and not in ticks."""
        ticks = round((self.start_s if time_s is None else time_s) / self.tick_s)
        if self._joins:
            return 0 if time_s is None else self._joins.byte_near(ticks), True
        return ticks, False

    def _from_byte(self, byte: int) -> Iterator[Packet]:
        return (one for one in self._demux(byte, True) if one.stream_index == self._stream.index)

    def _demux(self, place: int, is_byte: bool) -> Iterator[Packet]:
        """Content that cannot be read ends the packets early."""
        with suppress(av.FFmpegError), self._source.checked():
            # Not every file can seek, but all can be read once from the start.
            if is_byte or not (self._is_unread and self.seconds(place) <= self.start_s):
                self._container.seek(place, stream=self._stream, unsupported_byte_offset=is_byte)
            self._is_unread = False
            for packet in self._container.demux():
                self._source.check()
                if packet.size:
                    yield without_stray_pts(packet) if is_byte else packet

    def _promised_end_s(self) -> float | None:
        """What the header says, unless FFmpeg merely guessed it from a bit rate."""
        stream, format = self._stream, self._container.format.name
        if self._joins:
            return self.seconds(self._joins.end_ticks)
        if self._is_end_shared:
            is_told = format == "asf" or not stream.duration
            end_s = (self._container.duration or 0) / av.time_base if is_told else 0
            return end_s if end_s > self.start_s else None
        # FFmpeg scales a truncated AVI's duration down, but not its number of frames.
        ticks = stream.frames if format == "avi" and stream.type == "video" else stream.duration
        return self.start_s + self.seconds(ticks) if ticks and format != "aac" else None

    def _measured_end_s(self) -> float:
        for _ in self._read(None):
            pass
        # Whoever reads the container next starts at its beginning.
        with suppress(av.FFmpegError), self._source.checked():
            self._container.seek(0)
        return self._reached_s


def ticks_of(packet: Packet) -> int | None:
    return packet.dts if packet.pts is None else packet.pts
