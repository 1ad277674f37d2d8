"""Narrow a question by time, owner, camera, place, activity, scene, label, words or feature."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl

from stillery.classifiers.verdicts import check_labels, has_label
from stillery.config.filters import Filters, Hours, hour_spans, parse_dates, weekday_numbers
from stillery.errors import UsageError
from stillery.features.where import check_scored, rows_where
from stillery.ingest.tables import ASSETS
from stillery.ingest.towns import PLACES, places_meant
from stillery.search.library import Library
from stillery.support.arrays import Indices, Mask
from stillery.support.wording import near_matches

_DATE, _CLOCK = pl.col("date"), pl.col("clock")
_NAMED = {
    "owner": ("owner",),
    "camera": ("camera", "device"),
    "place": PLACES,
    "activity": ("activity",),
    "scene": ("scene_id", "scene"),
    "trip": ("trip_id", "trip"),
    "theme": ("theme_id", "theme"),
    "event_type": ("event_type",),
    "kind": ("kind",),
}


def passing_rows(filters: Filters, library: Library) -> Indices | None:
    """The rows that pass, or None if nothing is filtered."""
    masks = filter_masks(filters, library)
    return np.flatnonzero(passing(masks, library)) if masks else None


def passing(masks: dict[str, Mask], library: Library) -> Mask:
    passes = np.ones(library.size, bool)
    for mask in masks.values():
        passes &= mask
    return passes


def filter_masks(filters: Filters, library: Library) -> dict[str, Mask]:
    """The frames that pass each given filter. Those that bound a period count as `month`."""
    masks = _time_masks(filters, library)
    if filters.path:
        masks["path"] = library.select(has_in_path(filters.path)).to_series().to_numpy()
    for name, columns in _NAMED.items():
        if names := getattr(filters, name):
            test = is_named(library, columns, names, name.replace("_", " "))
            masks[name] = library.coded(name).where(test)
    if names := filters.label + filters.without:
        check_labels(library.tables, names)
    if filters.label:
        masks["label"] = library.coded("label").where(has_label(filters.label))
    if filters.without:
        # A key frame goes if any window that it stands for has the label.
        labelled = library.verdicts.filter(has_label(filters.without))["nearest"].drop_nulls()
        masks["without"] = ~_has_one_of(library, "frame_id", labelled)
    if filters.said:
        masks["said"] = np.zeros(library.size, bool)
        for words in filters.said:
            rows = library.words.saying(words)["row"].to_numpy()
            masks["said"][rows[rows >= 0]] = True
    if filters.kind:
        check_scored(library.coded("kind").values["kind"])
    for condition in filters.where:
        meeting = rows_where(library.tables, condition)
        masks["where"] = masks.get("where", True) & _has_one_of(library, meeting.name, meeting)
    return masks


def _time_masks(filters: Filters, library: Library) -> dict[str, Mask]:
    tests = date_tests(filters)
    masks = {name: library.coded("date").where(test) for name, test in tests.items()}
    if (early := overnight_test(filters)) is not None:
        dates, is_early = library.coded("date"), library.coded("clock").where(early)
        eves = replace(dates, values=dates.values.with_columns(_DATE - timedelta(1)))
        masks = {name: np.where(is_early, eves.where(tests[name]), masks[name]) for name in masks}
    if filters.hours:
        masks["hours"] = library.coded("clock").where(hours_test(filters.hours))
    return masks


def _is_during(hours: Hours) -> pl.Expr:
    after, before = _CLOCK.ge(hours.start), _CLOCK.lt(hours.end)
    return after & before if hours.start < hours.end else after | before


def _is_among(text: str) -> pl.Expr:
    dates = parse_dates(text)
    number = _DATE.dt.strftime("%m%d" if dates.is_yearly else "%Y%m%d").cast(pl.Int32)
    after, before = number >= dates.first, number <= dates.last
    return after & before if dates.first <= dates.last else after | before


def has_in_path(names: Sequence[str]) -> pl.Expr:
    """Whether a frame's key has one of the names as whole words, in any letter case."""
    words = (map(pl.escape_regex, re.findall(r"[^\W_]+", name) or [name]) for name in names)
    either = "|".join(r"[\W_]*".join(one) for one in words)
    return pl.col("key").str.contains(rf"(?i)(?:^|\PL)(?:{either})(?:$|\PL)")


def _has_one_of(library: Library, column: str, values: pl.Series) -> Mask:
    return library.select(pl.col(column).is_in(values.implode())).to_series().to_numpy()


def date_tests(filters: Filters) -> dict[str, pl.Expr]:
    tests, period = {}, []
    if filters.day:
        tests["day"] = _DATE.eq(filters.day)
    if filters.weekday:
        numbers = [number for name in filters.weekday for number in weekday_numbers(name)]
        tests["weekday"] = _DATE.dt.weekday().is_in(numbers)
    if filters.dates:
        tests["dates"] = pl.any_horizontal(map(_is_among, filters.dates))
    if filters.since:
        period.append(_DATE.ge(filters.since))
    if filters.until:
        period.append(_DATE.le(filters.until))
    if filters.last_days:
        period.append(_DATE.gt(_DATE.max() - timedelta(filters.last_days)))
    return tests | ({"month": pl.all_horizontal(period)} if period else {})


def hours_test(hours: str) -> pl.Expr:
    return pl.any_horizontal(map(_is_during, hour_spans(hours)))


def overnight_test(filters: Filters) -> pl.Expr | None:
    """The hours that count for the day before, if any do."""
    spans = hour_spans(filters.hours) if filters.hours else []
    ends = [span.end for span in spans if span.is_overnight]
    return _CLOCK.lt(max(ends)) if ends else None


def is_named(library: Library, columns: Sequence[str], names: Sequence[str], kind: str) -> pl.Expr:
    """Whether a column has one of the names, in any letter case. Each must occur in the store."""
    known = {value for column in columns for value in library.values(column)}
    if kind == "owner" and not known.issuperset(names):  # Some have only sound, and no frame.
        known.update(library.tables.read(ASSETS, ["owner", "kind"]).filter(kind="sound")["owner"])
    spellings = []
    for name in names:
        same = [value for value in known if value.casefold() == name.strip().casefold()]
        if kind == "place":
            same = places_meant(name, same, known)
        elif kind == "trip":  # A title without its dates means every trip there.
            same += [one for one in known if one.casefold().startswith(f"{name.casefold()}, ")]
        if not same:
            some = f" It has: {', '.join(sorted(known)[:10])}." if known else " It has none."
            hint = near_matches(name, known) or some
            raise UsageError(f"The store has no {kind} {name!r}.{hint}")
        spellings += same
    return pl.any_horizontal(pl.col(column).is_in(spellings) for column in columns).fill_null(False)
