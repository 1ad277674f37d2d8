"""Work out where somebody lived, from the places in which they were on each day."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import pairwise

import numpy as np

# A home is seen in this many months of a year, which a summer holiday is not.
_MONTHS, _YEAR = 3, 365
# A day stands for the days since the one before it, up to this many.
_MOST_DAYS = 14
# What it takes to believe in a move. A stay between two moves must be twice as long.
_MOVE_DAYS = 45

Days = Mapping[date, set[int]]


def find_homes(days: Days) -> dict[date, int]:
    """The home on each day, where it is known. `days` are in order, and places are numbers."""
    seen = _days_by_place(days)
    homes = [place for place, own in seen.items() if _is_lived_in(own)]
    if not homes:
        return {}
    # Viterbi: the most days spent at home, less a price for each move.
    scores, came_from = np.zeros(len(homes)), []
    for before, day in pairwise([min(days), *days]):
        moved = scores.max() - _MOVE_DAYS
        came_from.append(np.where(scores >= moved, np.arange(len(homes)), scores.argmax()))
        weight = min(max((day - before).days, 1), _MOST_DAYS)
        scores = np.maximum(scores, moved) + [weight * (home in days[day]) for home in homes]
    found, state = {}, int(scores.argmax())
    for day, step in zip(reversed([*days]), reversed(came_from), strict=True):
        own = seen[homes[state]]
        after = bisect_left(own, day)
        if any(abs((one - day).days) <= _YEAR for one in own[max(after - 1, 0) : after + 1]):
            found[day] = homes[state]
        state = int(step[state])
    return found


def find_base(days: Days) -> int | None:
    """Where no home is known: the place of most days, if it was come back to or long stayed in."""
    place, own = max(_days_by_place(days).items(), key=lambda item: len(item[1]))
    has_returned = any(own[0] < day < own[-1] and places != {place} for day, places in days.items())
    is_long = (own[-1] - own[0]).days > _MOST_DAYS
    return place if 2 * len(own) > len(days) and (has_returned or is_long) else None


def _days_by_place(days: Days) -> dict[int, list[date]]:
    seen = defaultdict(list)
    for day, places in days.items():
        for place in sorted(places):
            seen[place].append(day)
    return seen


def _is_lived_in(days: Sequence[date]) -> bool:
    months = sorted({12 * day.year + day.month for day in days})
    return any(
        last - first < 12 for first, last in zip(months, months[_MONTHS - 1 :], strict=False)
    )
