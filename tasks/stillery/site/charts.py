"""The time-use page, and the plot of a run's scores."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from stillery.pages.render import render
from stillery.support.metrics import CUTOFFS

_DAYS_SHOWN = 62
_LABELS_SHOWN = 9
_OTHER = "Other"


def time_use_page(minutes: pl.DataFrame) -> bytes:
    is_recent = pl.col("day").rank("dense", descending=True).over("owner") <= _DAYS_SHOWN
    minutes = minutes.filter(is_recent)
    totals = (
        minutes.group_by("label")
        .agg(pl.col("minutes").sum())
        .sort("minutes", "label", descending=True)
    )
    labels = totals["label"].head(_LABELS_SHOWN).to_list()
    slot = pl.col("label").replace_strict(
        labels, range(len(labels)), default=len(labels), return_dtype=pl.Int64
    )
    days = (
        minutes.group_by("owner", "day", "wear_minutes", slot=slot)
        .agg(pl.col("minutes").sum().round(2))
        .sort("owner", "day", "slot", descending=[False, True, False])
        .group_by("owner", "day", "wear_minutes", maintain_order=True)
        .agg(bars=pl.struct("slot", "minutes"))
    )
    return render(
        "time.html",
        root="",
        days=days.to_dicts(),
        labels=labels + [_OTHER] * (totals.height > len(labels)),
        longest=days["wear_minutes"].max(),
        most_days=_DAYS_SHOWN,
    )


def scores_plot(scores: Mapping[str, Any]) -> bytes:
    return render("scores.svg", cutoffs=CUTOFFS, **scores)
