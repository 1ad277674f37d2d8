"""Count frames by each thing that a filter can name."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from stillery.classifiers.verdicts import has_label
from stillery.config.filters import Filters, hour_spans
from stillery.ingest.towns import PLACES
from stillery.search.filters import date_tests
from stillery.search.library import Library
from stillery.support.arrays import Indices, Mask

MOST_VALUES = 60

_DATE, _HOUR = pl.col("date"), pl.col("clock").dt.hour()
_VALUE = pl.col("value")


@dataclass(frozen=True)
class _Facet:
    """A frame counts once for each of `values`, which are made from the library's `coded`."""

    coded: str
    values: tuple[pl.Expr, ...]
    label: pl.Expr = _VALUE
    # The most frequent values come first, unless they have an order of their own.
    order: pl.Expr | None = None


def _two_digits(number: pl.Expr) -> pl.Expr:
    return number.cast(pl.String).str.zfill(2)


_FACETS = {
    "month": _Facet("date", (_DATE.dt.strftime("%Y-%m"),), _DATE.dt.strftime("%B %Y"), _DATE),
    "day": _Facet("date", (_DATE.cast(pl.String),), _DATE.dt.strftime("%a %-d %b %Y"), _DATE),
    "weekday": _Facet("date", (_DATE.dt.strftime("%A"),), order=_DATE.dt.weekday()),
    "hours": _Facet(
        "clock",
        (pl.format("{}:00-{}:00", _two_digits(_HOUR), _two_digits(_HOUR + 1)),),
        order=_HOUR,
    ),
    "owner": _Facet("owner", (pl.col("owner"),)),
    "camera": _Facet("camera", (pl.col("camera"),)),
    "place": _Facet("place", tuple(map(pl.col, PLACES))),
    "activity": _Facet("activity", (pl.col("activity"),)),
    "scene": _Facet("scene", (pl.col("scene_id"),), pl.col("scene")),
    "theme": _Facet("theme", (pl.col("theme_id"),), pl.col("theme")),
    "event_type": _Facet("event_type", (pl.col("event_type").replace("none", None),)),
    "kind": _Facet("kind", (pl.col("kind"),)),
    "label": _Facet("label", (pl.format("{}={}", "classifier", "label"),)),
}


def count_facets(
    library: Library, filters: Filters, masks: dict[str, Mask], rows: Indices
) -> dict[str, list[dict[str, Any]]]:
    """Counts among `rows`. A facet leaves out its own mask, so its other values stay in reach."""
    failed = {name: ~mask[rows] for name, mask in masks.items()}
    failures = sum(failed.values(), np.zeros(len(rows), np.uint8))
    passing = rows[failures == 0]
    listings = []
    for name, facet in _FACETS.items():
        coded = library.coded(facet.coded)
        counts = coded.counts(rows[failures == failed[name]] if name in failed else passing)
        values = coded.values.with_columns(count=counts[coded.values["code"].to_numpy()])
        listings.append(_listing(facet, values.lazy(), _is_chosen(name, filters)))
    return {
        name: own.to_dicts() for name, own in zip(_FACETS, pl.collect_all(listings), strict=True)
    }


def _listing(facet: _Facet, values: pl.LazyFrame, is_chosen: pl.Expr) -> pl.LazyFrame:
    listing = (
        pl.concat(values.with_columns(value=value) for value in facet.values)
        .filter(_VALUE != "")
        .unique(["code", "value"])
        .with_columns(is_chosen=is_chosen.fill_null(False))
        .filter(pl.col("is_chosen") | (pl.col("count") > 0))
        .with_columns(label=facet.label, order=pl.lit(0) if facet.order is None else facet.order)
        .group_by("value")
        .agg(pl.col("label", "order").min(), pl.col("count").sum(), pl.col("is_chosen").any())
        .sort("is_chosen", "count", "value", descending=True)
        .head(MOST_VALUES)
        .sort("order", -pl.col("count"), "value")
    )
    return listing.select("value", "label", "count", "is_chosen")


def _is_chosen(name: str, filters: Filters) -> pl.Expr:
    if _FACETS[name].coded == "date":
        return date_tests(filters).get(name, pl.lit(False))
    if not (given := getattr(filters, name)):
        return pl.lit(False)
    if name == "hours":
        spans = (f"{span.start:%H:%M}-{span.end:%H:%M}" for span in hour_spans(given))
        return _VALUE.is_in([span.replace("-00:00", "-24:00") for span in spans])
    if name == "label":
        return has_label(given)
    columns = ["value", {"camera": "device", "scene": "scene", "theme": "theme"}.get(name, "value")]
    names = [one.strip().lower() for one in given]
    return pl.any_horizontal(pl.col({*columns}).str.to_lowercase().is_in(names))
