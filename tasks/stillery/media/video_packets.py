"""Read one stream's packets from any point in time, however rough the container's seeking is."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, TypeAlias

import av
from av.container import InputContainer
from av.stream import Stream

from stillery.media.video_file import Source

Packet: TypeAlias = "av.Packet[Any]"

# A longer run of packets is decoded, not held in the hope of a later key frame.
_HELD_BYTES = 32 << 20


class Packets:
    """All times are the container's, in seconds. One reading is under way at a time."""

    def __init__(self, source: Source, container: InputContainer, stream: Stream) -> None:
        self._source, self._container, self._stream = source, container, stream
        self.tick = stream.time_base or av.time_base**-1
        self.start_s = self.seconds(stream.start_time or 0)
        self._is_unread = True
        # How far the latest reading got, in this stream and in any.
        self.reached_s = self.any_reached_s = -math.inf

    def seconds(self, ticks: int) -> float:
        return float(ticks * self.tick)

    def time(self, packet: Packet) -> float | None:
        ticks = packet.dts if packet.pts is None else packet.pts
        return None if ticks is None else self.seconds(ticks)

    def since(self, time_s: float) -> Iterator[Packet]:
        """From the last key frame at or before that time, or else from the first."""
        back_s = 0.0
        while True:
            is_from_start = time_s - back_s <= self.start_s
            packets = self._read(None if is_from_start else time_s - back_s)
            held = self._up_to(time_s, packets)
            if is_from_start or (held and (self.time(held[0]) or 0) <= time_s):
                return chain(held, packets)
            back_s = 4 * back_s + 1

    def _up_to(self, time_s: float, packets: Iterator[Packet]) -> list[Packet]:
        held: list[Packet] = []
        size = 0
        for packet in packets:
            at_s = self.time(packet)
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
        self.reached_s = self.any_reached_s = -math.inf
        with suppress(av.FFmpegError), self._source.checked():
            self._seek(time_s)
            self._is_unread = False
            for packet in self._container.demux():
                if not packet.size:
                    continue
                if (ticks := packet.dts if packet.pts is None else packet.pts) is not None:
                    end_s = float((ticks + (packet.duration or 0)) * packet.time_base)
                    self.any_reached_s = max(self.any_reached_s, end_s)
                    if packet.stream_index == self._stream.index:
                        self.reached_s = max(self.reached_s, end_s)
                if packet.stream_index == self._stream.index:
                    with self._source.checked():
                        pass
                    yield packet

    def _seek(self, time_s: float | None) -> None:
        if time_s is None and self._is_unread:
            return
        if time_s is None and self._container.format.name in {"mpegts", "mpeg"}:
            self._container.seek(0, unsupported_byte_offset=True)
        else:
            time_s = self.start_s if time_s is None else time_s
            self._container.seek(round(time_s / self.tick), stream=self._stream)
