"""Say when in the week a theme happens, if chance and the camera's own hours do not explain it."""

import calendar
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl

from stillery.support.arrays import Floats

# "Usually" means on this share of the theme's days.
_USUALLY = 0.75
# The chance of stating days, or hours, for a theme that keeps to none.
_CHANCE = 0.01
_WAKING_HOURS = 16
_NAMED_DAYS = {(0, 1, 2, 3, 4): "on weekdays", (5, 6): "at weekends"}

# Patterns of one sort: the words for each, and a row that marks its days or hours.
_Patterns = tuple[list[str], Floats]


def routines(events: pl.DataFrame) -> Iterator[tuple[str, str | None]]:
    """Each `theme_id` and its routine. A day counts once, however many events it has."""
    start = pl.col("start")
    events = events.select(
        "theme_id",
        "time_known",
        date=start.dt.date(),
        weekday=start.dt.weekday() - 1,
        hour=start.dt.hour(),
    ).filter(pl.col("time_known").is_in(["full", "date"]))
    days = events.unique(["theme_id", "date"]).with_columns(weight=1.0)
    hours = events.filter(time_known="full")
    hours = hours.with_columns(weight=1 / pl.len().over("theme_id", "date"))
    for theme in events["theme_id"].unique():
        parts = [
            _usual(_day_patterns(), *_counts(days, theme, "weekday", 7), 7),
            _usual(_hour_patterns(), *_counts(hours, theme, "hour", 24), _WAKING_HOURS),
        ]
        yield theme, f"Usually {', '.join(filter(None, parts))}" if any(parts) else None


def _counts(events: pl.DataFrame, theme: str, column: str, slots: int) -> tuple[Floats, Floats]:
    """The theme's days in each slot, and those of the other themes."""
    values, weights = events[column].to_numpy(), events["weight"].to_numpy()
    is_own = (events["theme_id"] == theme).to_numpy()
    own, others = (np.bincount(values, weights * which, slots) for which in (is_own, ~is_own))
    return own.astype(float), others.astype(float)


def _usual(sorts: Sequence[_Patterns], own: Floats, others: Floats, slots: int) -> str | None:
    from scipy.special import bdtrc

    days, best, found = round(own.sum()), _CHANCE, None
    for words, marks in sorts:
        hits = np.floor(marks @ own + 1e-6).astype(int)
        expected = np.maximum(marks.sum(1) / slots, marks @ others / others.sum().clip(1))
        # Every pattern that is tried is one more chance to be fooled.
        chances = bdtrc(hits - 1, days, expected.clip(0, 1)) * len(words) * len(sorts)
        chances[hits < _USUALLY * days] = np.inf
        if chances.min() < best:
            best, found = chances.min(), words[chances.argmin()]
    return found


@cache
def _day_patterns() -> list[_Patterns]:
    def named(days: tuple[int, ...]) -> str:
        *first, last = (f"{calendar.day_name[day]}s" for day in days)
        return _NAMED_DAYS.get(days, f"on {', '.join(first)}{' and ' * bool(first)}{last}")

    sorts = [list(_NAMED_DAYS), *(list(combinations(range(7), size)) for size in (1, 2, 3, 4))]
    return [_patterns({named(days): days for days in sort}, 7) for sort in sorts]


@cache
def _hour_patterns() -> list[_Patterns]:
    def spans(*lengths: int) -> dict[str, list[int]]:
        return {
            f"{first:02}:00 and {(first + length) % 24:02}:00": [
                hour % 24 for hour in range(first, first + length)
            ]
            for length in lengths
            for first in range(24)
        }

    once = {f"starting between {words}": hours for words, hours in spans(1, 2, 3, 4).items()}
    twice = {
        f"starting between {one} or between {other}": early + late
        for (one, early), (other, late) in combinations(sorted(spans(1, 2).items()), 2)
        if early[-1] + 1 < late[0] and early[0] <= early[-1] and late[0] <= late[-1]
    }
    return [_patterns(once, 24), _patterns(twice, 24)]


def _patterns(slots_by_words: Mapping[str, Sequence[int]], slots: int) -> _Patterns:
    marks = [np.bincount(some, minlength=slots) for some in slots_by_words.values()]
    return list(slots_by_words), np.array(marks, float)
