"""What day pages show of the sub-events that cameras shared."""

import polars as pl

from stillery.engine.store import Snapshot
from stillery.events.tables import SUB_EVENTS

_SUB_EVENTS_PER_PAGE = 120
_LINKS_PER_SUB_EVENT = 12
_SHOWN = ("sub_event_id", "start", "end", "start_s", "duration_s", "cameras", "event_ids")
_LINK = ("event_id", "owner", "label", "page", "tile")


def sub_events_on_pages(tables: Snapshot, events: pl.DataFrame) -> pl.DataFrame:
    """A row for each sub-event and each `page` with one of its events, and its `links` to them."""
    sub_events = tables.read(SUB_EVENTS, _SHOWN)
    members = (
        sub_events.select("sub_event_id", event_id="event_ids")
        .explode("event_id")
        .join(events.select(*_LINK, "frame_count", "start_s"), on="event_id")
        .sort("frame_count", "event_id", descending=True)
    )
    # With plenty to choose from, a page shows its own events, so that others' changes leave it be.
    is_few = pl.len().over("sub_event_id") <= _LINKS_PER_SUB_EVENT
    pages = members.filter(is_few).select("sub_event_id", on_page="page").unique()
    offered = members.join(pages, on="sub_event_id", how="left", maintain_order="left")
    offered = offered.with_columns(on_page=pl.coalesce("on_page", "page"))
    # Every owner is linked once before any is linked twice.
    turn = pl.int_range(pl.len()).over("sub_event_id", "on_page", "owner")
    linked = (
        offered.sort(turn, maintain_order=True)
        .group_by("sub_event_id", "on_page")
        .head(_LINKS_PER_SUB_EVENT)
        .sort("owner", "start_s", "event_id")
        .group_by("sub_event_id", "on_page")
        .agg(links=pl.struct(_LINK))
        .rename({"on_page": "page"})
    )
    described = members.group_by("sub_event_id").agg(pl.col("label").first(), events=pl.len())
    return (
        members.group_by("page", "sub_event_id")
        .agg(event_ids="event_id")
        .join(sub_events.drop("event_ids"), on="sub_event_id")
        .sort(pl.col("cameras").list.len(), "duration_s", "sub_event_id", descending=True)
        .group_by("page")
        .head(_SUB_EVENTS_PER_PAGE)
        .join(described, on="sub_event_id")
        .join(linked, on=["sub_event_id", "page"])
        .sort("page", "start", "sub_event_id")
    )
