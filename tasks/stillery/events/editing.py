"""Split, merge and rename events. Listings show an edit at once, and the next run stores it."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from typing import Any

import polars as pl

from stillery.clocks.tables import CORRECTIONS
from stillery.engine.decisions import add_entry, journal_mark, read_entries, undo_entry
from stillery.engine.owners import Owned, whole
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.events.edits import Edit, edited, event_id
from stillery.events.tables import EVENTS
from stillery.frames.tables import FRAMES
from stillery.ingest.streams import corrected
from stillery.recognition.vocabulary import title
from stillery.storage.location import Location

Row = dict[str, Any]

LONGEST_LABEL = 200

_JOURNAL = "events"
_COLUMNS = [name for name in EVENTS.columns if name != "embedding"]
_STREAM = ("period", "stream")
_FRAME = ("frame_id", "key", "picture_id", "position_s", "local_time", "day")


def split_event(tables: Snapshot, frame_id: str) -> None:
    """Start a new event at this frame."""
    events = edited_events(tables)
    holding = events.filter(pl.col("frame_ids").list.contains(frame_id))
    if holding.is_empty():
        raise UsageError(f"There is no frame {frame_id!r}.")
    members = holding["frame_ids"][0].to_list()
    if not (place := members.index(frame_id)):
        raise UsageError("An event starts at that frame already.")
    _record(tables, holding, "split", seam=place)


def merge_events(tables: Snapshot, event_id: str, other_id: str) -> None:
    place = pl.row_index().over(_STREAM).cast(int)
    events = edited_events(tables).with_columns(place=place)
    one, other = _event(events, event_id), _event(events, other_id)
    if any(one[name] != other[name] for name in _STREAM) or abs(one["place"] - other["place"]) != 1:
        raise UsageError("Only neighbouring events of one owner and one day can be merged.")
    stream = events.filter(**{name: one[name] for name in _STREAM})
    first = min(one["place"], other["place"])
    both, beside = (
        stream.filter(pl.col("place").is_in([first + step for step in steps]))
        for steps in ((0, 1), (-1, 2))
    )
    middles = [frame_ids[len(frame_ids) // 2] for frame_ids in beside["frame_ids"]]
    _record(tables, both, "merge", seam=both["frame_count"][0], beside=middles)


def rename_event(
    tables: Snapshot, event_id: str, label: str, frame_count: int | None = None
) -> None:
    """An empty label brings back the name that the event was found under."""
    if len(label := " ".join(label.split())) > LONGEST_LABEL:
        raise UsageError(f"A name may have up to {LONGEST_LABEL} characters.")
    events = edited_events(tables).filter(event_id=event_id)
    event = _event(events, event_id)
    if frame_count not in (None, event["frame_count"]):
        raise UsageError("That event has been split or merged meanwhile. Reload the page.")
    _record(tables, events, "rename", label=label or None)


def can_undo_event_edit(tables: Snapshot) -> bool:
    """Only the last edit can be taken back, and only by someone who can see its frames."""
    if not isinstance(tables, Owned):
        return bool(edit_entries(tables.location))
    last = [frame_id for edit in read_edits(tables)[-1:] for frame_id in edit.frame_ids]
    return tables.read(FRAMES, ["frame_id"]).to_series().is_in(last).any()


def undo_event_edit(tables: Snapshot) -> bool:
    return can_undo_event_edit(tables) and undo_entry(tables.location, _JOURNAL)


def edit_entries(store: Location) -> list[Row]:
    return read_entries(store, _JOURNAL)


def edits_mark(store: Location) -> str:
    return journal_mark(store, _JOURNAL)


def read_edits(tables: Snapshot) -> list[Edit]:
    """A frame that has moved to another owner is found again by its picture."""
    if not (entries := edit_entries(tables.location)):
        return []
    named = [frame for entry in entries for frame in entry["frames"]]
    days = {frame["day"] for frame in named}

    def read(days: set[str]) -> pl.DataFrame:
        # Among one owner's frames alone, another's edit would move to a copy of the same picture.
        return whole(tables).read(FRAMES, ["picture_id", "frame_id"], days)

    frames = read(days)
    pictures = set(frames["picture_id"])
    if lacking := {frame["day"] for frame in named if frame["picture_id"] not in pictures}:
        frames = pl.concat([frames, read(_days_beside(lacking) - days)])
    present, by_picture = set(frames["frame_id"]), dict(frames.sort("frame_id").iter_rows())

    def found(frame: Row) -> str:
        own: str = frame["frame_id"]
        return own if own in present else by_picture.get(frame["picture_id"], own)

    def edit(entry: Row) -> Edit:
        ids = list(map(found, entry["frames"]))
        return Edit(
            entry["action"],
            tuple(sorted(ids, key=present.__contains__)),
            entry["label"],
            is_sample="seam" not in entry,
            earlier=tuple(ids[: entry.get("seam", 0)]),
            beside=tuple(entry.get("beside", ())),
            gone=sum(one not in present for one in ids),
        )

    return list(map(edit, entries))


def edited_events(tables: Snapshot, months: set[str] | None = None) -> pl.DataFrame:
    """The published events in the order of their streams, with the edits that stand now."""
    events, edits = (
        tables.read(EVENTS, _COLUMNS, months).sort(*_STREAM, "first"),
        read_edits(tables),
    )
    named = [frame_id for edit in edits for frame_id in edit.frame_ids]
    is_named = (
        pl.col("frame_ids").list.eval(pl.element().is_in(named)).list.any() if named else False
    )
    is_touched = (pl.col("is_edited") | is_named).any().over(_STREAM)
    touched = events.filter(is_touched)
    if touched.is_empty():
        return events
    frames = _frames(tables, touched, touched["frame_ids"].explode())
    by_id = frames.rows_by_key("frame_id", named=True, unique=True)
    streams = (stream.to_dicts() for stream in touched.partition_by(_STREAM))
    rows = [event for stream in streams for event in _redrawn(stream, by_id, edits)]
    return pl.concat([events.filter(~is_touched), pl.DataFrame(rows, events.schema)])


def event_days(tables: Snapshot) -> pl.Series:
    """An edit across midnight may give a day its first event, or take its last."""
    stored = tables.read(EVENTS, ["day", "is_edited"])
    is_plain = not stored["is_edited"].any() and not edit_entries(tables.location)
    return (stored if is_plain else edited_events(tables))["day"].unique()


def _redrawn(events: Sequence[Row], frames: dict[str, Row], edits: Sequence[Edit]) -> Iterator[Row]:
    """Until a run describes them afresh, new events take after the one that they begin in."""
    ids = [frame_id for event in events for frame_id in event["frame_ids"]]
    parents = [event for event in events for _ in event["frame_ids"]]
    found = [event["first"] + at for event in events for at in event["breaks"]]
    names = edited(ids, found, edits)
    shown = {still["picture_id"] for event in events for still in event["stills"]}
    for first, stop in pairwise([*names, len(ids)]):
        parent, members = parents[first], [frames[one] for one in ids[first:stop]]
        event = parent | {
            "label": names[first] or title(parent["place_label"], parent["activity_label"])
        }
        if ids[first:stop] != parent["frame_ids"]:
            stills = [frame for frame in members if frame["picture_id"] in shown] or members[:1]
            start, end = members[0]["local_time"], members[-1]["local_time"]
            event |= {
                "event_id": event_id(ids[first]),
                "day": f"{start.date()}" if parent["time_known"] == "full" else parent["day"],
                "start": start,
                "end": end,
                "start_s": parent["start_s"] + (start - parent["start"]).total_seconds(),
                "duration_s": (end - start).total_seconds(),
                "frame_count": len(members),
                "frame_ids": ids[first:stop],
                "keys": list(dict.fromkeys(frame["key"] for frame in members)),
                "keyframes": [still["key"] for still in stills],
                "stills": stills,
                "cover": 0,
            }
        yield event


def _frames(tables: Snapshot, events: pl.DataFrame, frame_ids: pl.Series) -> pl.DataFrame:
    """Members of `events`. They are nearly always stored on the days of those events' stills."""
    is_wanted = pl.col("frame_id").is_in(frame_ids.implode())
    days = set(events["stills"].explode().struct.field("day"))
    frames = tables.read(FRAMES, _FRAME, days).filter(is_wanted)
    if frames.height < frame_ids.n_unique():
        days = set(tables.read(FRAMES, ["frame_id", "day"]).filter(is_wanted)["day"])
        frames = tables.read(FRAMES, _FRAME, days).filter(is_wanted)
    return corrected(frames, tables.read(CORRECTIONS))


def _event(events: pl.DataFrame, event_id: str) -> Row:
    if (rows := events.filter(event_id=event_id)).is_empty():
        raise UsageError(f"There is no event {event_id!r}. It may have been merged meanwhile.")
    return rows.row(0, named=True)


def _days_beside(days: set[str]) -> set[str]:
    """Where frames are stored after a change of time zone. A folder's name has no neighbours."""
    dates = pl.Series(list(days)).str.to_date("%F", strict=False).drop_nulls()
    return {str(date + timedelta(step)) for date in dates for step in (-1, 1)}


def _record(tables: Snapshot, events: pl.DataFrame, action: str, **details: Any) -> None:
    """Save all frames of the events in order. `seam` counts those before a split or a merge."""
    ids = events["frame_ids"].explode().rename("frame_id")
    frames = _frames(tables, events, ids).select("frame_id", "picture_id", "day")
    frames = ids.to_frame().join(frames, on="frame_id", maintain_order="left")
    entry = {"action": action, "label": None, "seam": 0, **details, "frames": frames.to_dicts()}
    add_entry(tables.location, _JOURNAL, entry)
