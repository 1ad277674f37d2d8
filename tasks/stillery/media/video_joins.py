"""Map time to bytes in MPEG streams. They have no index, and joined ones restart their clock."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from statistics import median

import numpy as np

from stillery.media.video_file import Packet

_FIRST_PROBES, _MOST_PROBES, _PROBES_PER_JOIN = 16, 1024, 8
# A stretch this short is read through.
_WINDOW_BYTES = 256 << 10
# Steps of the clock beyond these are jumps, as they are for the ffmpeg program.
_BACK_S, _FORWARD_S = 0.5, 10.0
# A jump may hide where time passes this much faster or slower for each byte than is usual.
_ODD_PACE = 3
_REORDERED_PACKETS = 16


@dataclass(frozen=True, order=True)
class _Mark:
    byte: int
    ticks: int


class Joins:
    """Found with a few probes: `read(byte)` gives the stream's packets from there on."""

    def __init__(
        self, read: Callable[[int], Iterator[Packet]], size: int, tick_s: float, is_delayed: bool
    ) -> None:
        self._read, self._tick_s, self._is_delayed = read, tick_s, is_delayed
        count, last = _FIRST_PROBES, [*_marks(self._before(size))][-1:]
        while True:
            probed = map(self._probe, range(0, size, max(size // count, _WINDOW_BYTES)))
            marks = sorted({*filter(None, probed), *last})
            paces = [abs(_pace(*pair)) for pair in pairwise(marks)]
            self._usual_pace = median(paces or [0])
            jumps = sorted({jump for pair in pairwise(marks) for jump in self._jumps(*pair)})
            if count >= min(_PROBES_PER_JOIN * len(jumps), _MOST_PROBES):
                break
            count *= 4
        self._starts = [after.byte for _, after in jumps]
        self._shifts = [0]
        for start in self._starts:
            self._shifts.append(self._shifts[-1] + self._end(start) - self._beginning(start))
        self.end_ticks = self._shifts[-1] + self._end(size)
        marks = sorted({*marks, *(mark for jump in jumps for mark in jump)}) or [_Mark(0, 0)]
        self._bytes = [mark.byte for mark in marks]
        self._ticks = np.maximum.accumulate([mark.ticks + self.shift(mark.byte) for mark in marks])

    def shift(self, byte: int) -> int:
        """What to add to timestamps at this place, so that time runs on."""
        return self._shifts[bisect_right(self._starts, byte)]

    def byte_near(self, ticks: int) -> int:
        return int(np.interp(ticks, self._ticks, self._bytes))

    def _probe(self, byte: int) -> _Mark | None:
        return next(_marks(self._read(byte)), None)

    def _is_jump(self, ticks: int) -> bool:
        return not -_BACK_S <= ticks * self._tick_s <= _FORWARD_S

    def _jumps(self, first: _Mark, last: _Mark) -> list[tuple[_Mark, _Mark]]:
        """Narrow the stretch down towards its oddest part, and go on to either side of a jump."""
        low, high = first, last
        while high.byte - low.byte > 2 * _WINDOW_BYTES:
            if self._oddness(low, high) < _ODD_PACE:
                return []
            middle = self._probe((low.byte + high.byte) // 2)
            if not (middle and low.byte < middle.byte < high.byte):
                break
            low, high = max((low, middle), (middle, high), key=lambda half: self._oddness(*half))
        for before, after in pairwise(chain([low], _marks(self._read(low.byte)))):
            if before.byte >= high.byte:
                break
            if self._is_jump(after.ticks - before.ticks):
                earlier = self._jumps(first, low) if first < low else []
                later = self._jumps(after, last) if first.byte < after.byte < last.byte else []
                return [*earlier, (before, after), *later]
        return []

    def _oddness(self, one: _Mark, other: _Mark) -> float:
        pace, usual = _pace(one, other), self._usual_pace
        return max(pace / usual, usual / pace) if pace > 0 and usual else np.inf

    def _before(self, byte: int) -> list[Packet]:
        """The last packets before this place."""
        back = _WINDOW_BYTES
        while True:
            packets = []
            for packet in self._read(max(byte - back, 0)):
                if (packet.pos or 0) >= byte:
                    break
                packets.append(packet)
            if back >= byte or sum(one.dts is not None for one in packets) > _REORDERED_PACKETS:
                return packets
            back *= 4

    def _end(self, byte: int) -> int:
        """When the last frame before this place ends."""
        ends = []
        timed = [(one.dts, one) for one in self._before(byte) if one.dts is not None]
        for dts, packet in timed[-_REORDERED_PACKETS:]:
            length = packet.duration or 1
            if not self._is_jump(timed[-1][0] - dts):
                ends += [(packet.pts or dts) + length, dts + length * (1 + self._is_delayed)]
        return max(ends, default=0)

    def _beginning(self, byte: int) -> int:
        packets = islice(self._read(byte), _REORDERED_PACKETS)
        return min((packet.pts for packet in packets if packet.pts is not None), default=0)


def without_stray_pts(packet: Packet) -> Packet:
    """FFmpeg may guess the time of the last frame before a join from the first one after it."""
    if packet.pts is not None and packet.dts is not None:
        delay_s = (packet.pts - packet.dts) * packet.time_base
        packet.pts = packet.pts if 0 <= delay_s <= _FORWARD_S else None
    return packet


def _marks(packets: Iterable[Packet]) -> Iterator[_Mark]:
    for packet in packets:
        if packet.pos is not None and packet.dts is not None:
            yield _Mark(packet.pos, packet.dts)


def _pace(one: _Mark, other: _Mark) -> float:
    return (other.ticks - one.ticks) / max(other.byte - one.byte, 1)
