"""Half-open intervals of time, as arrays of starts and ends."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

EARLIEST, LATEST = -(2**62), 2**62


@dataclass(frozen=True)
class Windows:
    """Intervals in order, no two of which touch."""

    starts: Integers
    ends: Integers

    @classmethod
    def covering(cls, starts: Integers, ends: Integers) -> Self:
        order = np.flatnonzero(starts < ends)
        order = order[np.argsort(starts[order])]
        starts, reach = starts[order], np.maximum.accumulate(ends[order])
        opens = starts > np.append(EARLIEST - 1, reach)[:-1]
        return cls(starts[opens], reach[np.roll(opens, -1)])

    def __invert__(self) -> Self:
        return self.covering(np.append(EARLIEST, self.ends), np.append(self.starts, LATEST))

    def overlap(self, starts: Integers, ends: Integers) -> NDArray[np.bool_]:
        return self._met(starts, ends)[1] > 0

    def cut(self, starts: Integers, ends: Integers) -> tuple[Integers, Integers, Integers]:
        """The parts of the intervals inside these windows: whose each is, its start and its end."""
        first, count = self._met(starts, ends)
        rows = np.repeat(np.arange(len(starts)), count)
        window = np.arange(len(rows)) + (first + count - count.cumsum())[rows]
        return (
            rows,
            np.maximum(starts[rows], self.starts[window]),
            np.minimum(ends[rows], self.ends[window]),
        )

    def _met(self, starts: Integers, ends: Integers) -> tuple[Integers, Integers]:
        """The first window that each interval meets, and how many it meets."""
        first = np.searchsorted(self.ends, starts, "right")
        return first, np.searchsorted(self.starts, ends, "left") - first
