"""The pages that lead to days: month calendars and recurring scenes."""

import calendar
from collections.abc import Iterator
from datetime import date

import polars as pl

from stillery.pages.render import render

MOST_SCENES = 200

_EVENTS_PER_SCENE = 6
_TILE = ("page", "tile", "event_id", "label")


def overview_pages(events: pl.DataFrame, scenes: pl.DataFrame) -> Iterator[tuple[str, bytes]]:
    # A day is shown by its longest event, and by receipts or screenshots only if it has no other.
    is_photo = ~pl.col("place_label").fill_null("").is_in(["documents", "screens"])
    main = pl.struct(_TILE).sort_by(is_photo, "frame_count", "event_id").last()
    days = (
        events.filter("is_dated")
        .group_by("day")
        .agg(
            cover=main,
            events=pl.len(),
            frames=pl.col("frame_count").sum(),
            has_video=pl.col("has_video").any(),
        )
        .with_columns(month=pl.col("day").str.slice(0, 7))
        .sort("day")
    )
    by_month = {month: rows for (month,), rows in days.partition_by("month", as_dict=True).items()}
    months = [date.fromisoformat(f"{month}-01") for month in by_month]
    undated = events.filter(~pl.col("is_dated"))
    shared = {
        "months": months,
        "undated_frames": undated["frame_count"].sum(),
        "undated_has_video": undated["has_video"].any(),
        "undated": undated.head(_EVENTS_PER_SCENE).select(_TILE).to_dicts(),
    }

    def month_page(month: date | None, root: str) -> bytes:
        rows = by_month[f"{month:%Y-%m}"].to_dicts() if month else []
        weeks = calendar.monthcalendar(month.year, month.month) if month else []
        cells = {int(row["day"][-2:]): row for row in rows}
        return render("month.html", root=root, month=month, weeks=weeks, cells=cells, **shared)

    yield "index.html", month_page(months[-1] if months else None, "")
    for month in months:
        yield f"months/{month:%Y-%m}.html", month_page(month, "../")

    latest = pl.struct(*_TILE, "start", "time_known").tail(_EVENTS_PER_SCENE)
    members = events.group_by("scene_id").agg(latest=latest, seconds=pl.col("duration_s").sum())
    shown = scenes.join(members, on="scene_id", maintain_order="left")
    yield "scenes.html", render("scenes.html", root="", scenes=shown.to_dicts(), most=MOST_SCENES)
