"""A day's events with their frames, and the edits to them."""

from collections.abc import Sequence

import polars as pl
from fastapi import APIRouter

from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.events import editing as event_edits
from stillery.events.tables import EVENTS
from stillery.recognition.event_types import stated_type
from stillery.review.reviewed import Body, Json, OneFrame, Served, Text
from stillery.search.library import Library
from stillery.search.search import results
from stillery.words.captioning import stored_captions

router = APIRouter(prefix="/api/events")

_SHOWN = (
    *("event_id", "label", "event_type", "owner", "place", "town", "start", "end"),
    *("time_known", "frame_count", "period", "stream", "event_type_confidence"),
)


class Day(Body):
    day: Text | None = None


class OneEvent(Body):
    event_id: Text


class EventOfDay(OneEvent):
    day: Text


class Merger(OneEvent):
    other_id: Text


class Renaming(OneEvent):
    label: Text
    frame_count: int | None = None


@router.post("")
def events_of_day(reviewed: Served, body: Day) -> Json:
    """The newest day, unless one is named. A folder of undated files counts as a day."""
    with reviewed.querying() as ask:
        tables = ask.library.tables
        days = sorted(set(event_edits.event_days(tables)), key=_undated_first)
        day = body.day or next(reversed(days), "")
        events = _events(tables, day)
        frames = _frames(ask.library, events["frame_ids"].explode())
        captions = stored_captions(tables).filter(
            pl.col("picture_id").is_in([frame["picture_id"] for frame in frames.values()])
        )
        can_undo = event_edits.can_undo_event_edit(tables)
    by_picture = dict(captions.iter_rows())
    shown = [
        {name: event[name] for name in _SHOWN}
        | {"stills": _stills(event, frames), "event_type": stated_type(event)}
        | {"caption": by_picture.get(event["stills"][event["cover"]]["picture_id"])}
        for event in events.iter_rows(named=True)
    ]
    return {"day": day, "days": days, "events": shown, "can_undo": can_undo}


@router.post("/frames")
def frames_of_event(reviewed: Served, body: EventOfDay) -> list[Json]:
    with reviewed.querying() as ask:
        events = _events(ask.library.tables, body.day).filter(event_id=body.event_id)
        if events.is_empty():
            raise UsageError("That event has changed meanwhile. Reload the page.")
        frames = _frames(ask.library, frame_ids := events["frame_ids"][0])
    return [frames[frame_id] for frame_id in frame_ids]


@router.post("/split")
def split(reviewed: Served, body: OneFrame) -> None:
    with reviewed.querying() as ask:
        event_edits.split_event(ask.library.tables, body.frame_id)


@router.post("/merge")
def merge(reviewed: Served, body: Merger) -> None:
    with reviewed.querying() as ask:
        event_edits.merge_events(ask.library.tables, body.event_id, body.other_id)


@router.post("/rename")
def rename(reviewed: Served, body: Renaming) -> None:
    with reviewed.querying() as ask:
        event_edits.rename_event(ask.library.tables, body.event_id, body.label, body.frame_count)


@router.post("/undo")
def undo(reviewed: Served) -> None:
    with reviewed.querying() as ask:
        event_edits.undo_event_edit(ask.library.tables)


def _undated_first(day: str) -> tuple[bool, str]:
    return day[0].isdigit(), day


def _events(tables: Snapshot, day: str) -> pl.DataFrame:
    # A split after midnight makes an event that is stored with the evening before.
    stored = tables.read(EVENTS, ["day", "month", "end"])
    months = stored.filter((pl.col("day") == day) | (pl.col("end").dt.strftime("%F") == day))
    events = event_edits.edited_events(tables, set(months["month"])).filter(day=day)
    return events.sort("owner", "start_s", "start", "event_id")


def _frames(library: Library, frame_ids: pl.Series) -> dict[str, Json]:
    found = results(library, library.rows_of(frame_ids.to_list()), None)
    return {frame["frame_id"]: frame for frame in found}


def _stills(event: Json, frames: dict[str, Json]) -> Sequence[Json]:
    members = {frames[one]["picture_id"]: frames[one] for one in event["frame_ids"]}
    return [members[still["picture_id"]] for still in event["stills"]]
