"""Apply people's splits, merges and names to the events of one stream."""

import hashlib
from bisect import bisect
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple


class Edit(NamedTuple):
    """`frame_ids` are the first frames after a split, or some of the events to merge or to name."""

    action: Literal["split", "merge", "rename"]
    frame_ids: tuple[str, ...]
    label: str | None = None


def event_id(first_frame_id: str) -> str:
    return hashlib.sha256(f"event {first_frame_id}".encode()).hexdigest()[:16]


def edited(
    frame_ids: Sequence[str], starts: Iterable[int], edits: Iterable[Edit]
) -> dict[int, str | None]:
    """Where each event starts, in order, with the name that it was given, if any."""
    places = {frame_id: place for place, frame_id in enumerate(frame_ids)}
    events: dict[int, str | None] = dict.fromkeys(starts)
    for edit in edits:
        if not (spots := [places[one] for one in edit.frame_ids if one in places]):
            continue
        order = sorted(events)
        first = order[bisect(order, min(spots)) - 1]
        if edit.action == "split":
            events.setdefault(min(spots))
        elif edit.action == "rename":
            events[first] = edit.label
        else:
            for start in order[bisect(order, min(spots)) : bisect(order, max(spots))]:
                name = events.pop(start)
                events[first] = events[first] or name
    return dict(sorted(events.items()))
