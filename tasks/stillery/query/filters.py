"""Narrow a question by time, owner, camera, place, activity, scene, label or words."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from stillery.analysis.relevance import Indices
from stillery.archive.timeline import IS_DATED
from stillery.errors import UsageError
from stillery.filters import Filters, parse_hours, weekday_numbers
from stillery.query.library import DEVICE, Library
from stillery.query.spoken import saying
from stillery.query.verdicts import check_labels, has_label
from stillery.settings import near_matches

PLACE_COLUMNS = ("place", "town", "country")


def passing_rows(filters: Filters, library: Library) -> Indices | None:
    """The rows that pass, or None if nothing is filtered."""
    frames = library.frames
    tests = _time_tests(filters)
    if filters.owner:
        tests.append(is_named(library, ["owner"], filters.owner, "owner"))
    if filters.camera:
        frames = frames.with_columns(device=DEVICE)
        tests.append(is_named(library, ["camera", "device"], filters.camera, "camera"))
    if filters.place:
        tests.append(is_named(library, PLACE_COLUMNS, filters.place, "place"))
    if filters.activity:
        tests.append(is_named(library, ["activity"], filters.activity, "activity"))
    if filters.scene:
        frames = frames.with_columns(*library.events.select("scene_id", "scene"))
        tests.append(is_named(library, ["scene_id", "scene"], filters.scene, "scene"))
    if filters.event_type:
        frames = frames.with_columns(library.events["event_type"])
        tests.append(is_named(library, ["event_type"], filters.event_type, "event type"))
    if names := filters.label + filters.without:
        check_labels(library.tables, names)
    if filters.label:
        labelled = library.verdicts.filter(has_label(filters.label))["frame_id"]
        tests.append(pl.col("frame_id").is_in(labelled.drop_nulls().implode()))
    if filters.without:
        # A key frame goes if any window that it stands for has the label.
        labelled = library.verdicts.filter(has_label(filters.without))["nearest"]
        tests.append(~pl.col("frame_id").is_in(labelled.drop_nulls().implode()))
    if filters.said:
        rows = pl.concat(saying(library.cues, words)["row"] for words in filters.said)
        tests.append(pl.row_index().is_in(rows.implode()))
    if not tests:
        return None
    return np.flatnonzero(frames.select(pl.all_horizontal(tests).fill_null(False)).to_series())


def _time_tests(filters: Filters) -> list[pl.Expr]:
    day = pl.when(IS_DATED).then(pl.col("local_time").dt.date())
    tests = [day >= first for first in (filters.day, filters.since) if first]
    tests += [day <= last for last in (filters.day, filters.until) if last]
    if filters.last_days:
        tests.append(day > day.max() - timedelta(filters.last_days))
    if filters.weekday:
        numbers = [number for name in filters.weekday for number in weekday_numbers(name)]
        tests.append(day.dt.weekday().is_in(numbers))
    if filters.hours:
        start, end = parse_hours(filters.hours)
        has_clock = pl.col("time_known").is_in(["full", "time_of_day"])
        clock = pl.when(has_clock).then(pl.col("local_time").dt.time())
        after, before = clock >= start, clock < end
        tests.append(after & before if start < end else after | before)
    return tests


def is_named(library: Library, columns: Sequence[str], names: Sequence[str], kind: str) -> pl.Expr:
    """Whether a column has one of the names, in any letter case. Each must occur in the store."""
    known = {value for column in columns for value in library.values(column)}
    spellings = []
    for name in names:
        if not (same := [value for value in known if value.casefold() == name.strip().casefold()]):
            some = f" It has: {', '.join(sorted(known)[:10])}." if known else " It has none."
            hint = near_matches(name, known) or some
            raise UsageError(f"The store has no {kind} {name!r}.{hint}")
        spellings += same
    return pl.any_horizontal(pl.col(column).is_in(spellings) for column in columns).fill_null(False)
