"""Narrow a question by time, owner, camera, place, activity or scene."""

import calendar
import re
from collections.abc import Iterable, Sequence
from datetime import time, timedelta
from typing import Any

import numpy as np
import polars as pl

from stillery.analysis.relevance import Indices
from stillery.archive.timeline import IS_DATED
from stillery.errors import UsageError
from stillery.filters import Filters
from stillery.query.library import Library
from stillery.settings import near_matches

PLACE_COLUMNS = ("place", "town", "country")

_HOURS = re.compile(r"\s*(\d\d?)(?:[:.](\d\d))?\s*[-\u2013]\s*(\d\d?)(?:[:.](\d\d))?\s*")
_WEEKDAYS = {name.lower(): [number] for number, name in enumerate(calendar.day_name, 1)}
_WEEKDAYS |= {name[:3]: days for name, days in _WEEKDAYS.items()}
_WEEKDAYS |= {"weekend": [6, 7], "weekdays": [1, 2, 3, 4, 5]}


def passing_rows(filters: Filters, library: Library) -> Indices | None:
    """The rows that pass, or None if nothing is filtered."""
    frames = library.frames
    tests = _time_tests(filters)
    if filters.owner:
        tests.append(is_named(frames, ["owner"], filters.owner, "owner", library.is_whole))
    if filters.camera:
        frames = frames.with_columns(device=pl.col("camera").str.replace("^[^/]*/", ""))
        tests.append(
            is_named(frames, ["camera", "device"], filters.camera, "camera", library.is_whole)
        )
    if filters.place:
        tests.append(is_named(frames, PLACE_COLUMNS, filters.place, "place", library.is_whole))
    if filters.activity:
        tests.append(is_named(frames, ["activity"], filters.activity, "activity", library.is_whole))
    if filters.scene:
        frames = frames.with_columns(*library.events.select("scene_id", "scene"))
        tests.append(
            is_named(frames, ["scene_id", "scene"], filters.scene, "scene", library.is_whole)
        )
    if not tests:
        return None
    return np.flatnonzero(frames.select(pl.all_horizontal(tests).fill_null(False)).to_series())


def _time_tests(filters: Filters) -> list[pl.Expr]:
    day = pl.when(IS_DATED).then(pl.col("local_time").dt.date())
    if filters.since and filters.until and filters.since > filters.until:
        raise UsageError(f"`since` ({filters.since}) is after `until` ({filters.until}).")
    tests = [day >= first for first in (filters.day, filters.since) if first]
    tests += [day <= last for last in (filters.day, filters.until) if last]
    if filters.last_days:
        tests.append(day > day.max() - timedelta(filters.last_days))
    if filters.weekday:
        numbers = [number for name in filters.weekday for number in _weekday(name)]
        tests.append(day.dt.weekday().is_in(numbers))
    if filters.hours:
        start, end = _hours(filters.hours)
        has_clock = pl.col("time_known").is_in(["full", "time_of_day"])
        clock = pl.when(has_clock).then(pl.col("local_time").dt.time())
        after, before = clock >= start, clock < end
        tests.append(after & before if start < end else after | before)
    return tests


def is_named(
    frames: pl.DataFrame, columns: Iterable[str], names: Sequence[str], kind: str, must_occur: bool
) -> pl.Expr:
    """Whether a column has one of the names, in any letter case."""
    known = {value for column in columns for value in frames[column].unique().drop_nulls()}
    spellings = []
    for name in names:
        same = [value for value in known if value.casefold() == name.strip().casefold()]
        if must_occur and not same:
            some = f" It has: {', '.join(sorted(known)[:10])}." if known else " It has none."
            raise UsageError(
                f"The store has no {kind} {name!r}.{near_matches(name, known) or some}"
            )
        spellings += same
    return pl.any_horizontal(pl.col(column).is_in(spellings) for column in columns).fill_null(False)


def _weekday(name: str) -> list[int]:
    if (days := _WEEKDAYS.get(name.strip().lower())) is None:
        raise UsageError(f"{name!r} is not a day of the week.{near_matches(name, _WEEKDAYS)}")
    return days


def _hours(text: str) -> tuple[time, time]:
    match = _HOURS.fullmatch(text)
    parts: list[Any] = [int(part or 0) for part in match.groups()] if match else [99] * 4
    if max(parts[::2]) > 24 or max(parts[1::2]) > 59:
        raise UsageError(f"Cannot read the hours {text!r}. Write them as 08:00-12:30.")
    return time(parts[0] % 24, parts[1]), time(parts[2] % 24, parts[3])
