"""Summaries as people have corrected them: frames kept, dropped and added, the rest refilled."""

from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np

from stillery.engine.decisions import Entry, add_entry, read_entries, read_journals, undo_entry
from stillery.engine.owners import may_show
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.storage.location import Location
from stillery.summaries.feedback import Refill, learned_lead, matching_occasions, refilled
from stillery.summaries.pools import Pool, Sources, last_count, topic_pool
from stillery.summaries.summarize import Method, choose, described
from stillery.summaries.topics import Topic
from stillery.support.arrays import Indices, Mask
from stillery.support.hashing import digest

ACTIONS = ("keep", "drop", "drop_cluster", "add")
REFILLS = get_args(Refill)
DEFAULT_REFILL: Refill = "first"

_KEEPING = ("keep", "add")
_USUAL_COUNT = 10
_ROUNDS_KEPT = 64


@dataclass(frozen=True)
class _Standing:
    """What the decisions so far come to, among a pool's candidates."""

    liked: Indices
    disliked: Indices
    # The liked frames that belong in the summary, and the frames that may fill it up.
    kept: Indices
    allowed: Mask


def corrected_summary(
    ask: Sources, topic: Topic, count: int, refill: str | None = None
) -> dict[str, Any]:
    """A `refill` that is given is saved, and holds for this summary from then on."""
    store = ask.library.tables.location
    saved = _saved_refill(store, topic)
    if refill not in (None, *REFILLS):
        raise UsageError(f"There is no refill {refill!r}. There are: {', '.join(REFILLS)}.")
    if refill and refill != saved:
        add_entry(store, f"refill {topic.summary_id}", {"refill": refill})
    chosen, entries = cast(Refill, refill or saved), read_entries(store, _journal(topic))
    return {
        "summary_id": topic.summary_id,
        "frames": _frames(ask, topic, count, "occasions", entries, chosen),
        "can_undo": bool(entries),
        "refill": chosen,
    }


def summary_frames(
    ask: Sources, topic: Topic, count: int, method: Method = "occasions"
) -> list[dict[str, Any]]:
    """The summary for those who only read it."""
    store = ask.library.tables.location
    if entries := read_entries(store, _journal(topic)):
        return _frames(ask, topic, count, method, entries, _saved_refill(store, topic))
    evidence = ask.evidence(topic)
    choice = choose(evidence, topic, count, method)
    return described(ask.library, topic, evidence.rows[choice.positions], choice)


def decide(ask: Sources, topic: Topic, action: str, frame_id: str) -> None:
    frames = ask.library.frames
    if action not in ACTIONS:
        raise UsageError(f"There is no action {action!r}. There are: {', '.join(ACTIONS)}.")
    if (row := frames["frame_id"].index_of(frame_id)) is None:
        raise UsageError(f"The store has no frame {frame_id!r}.")
    entry = {"action": action, "frame_id": frame_id, "picture_id": frames["picture_id"][row]}
    if action == "drop_cluster":
        entry["picture_ids"] = _cluster_pictures(ask, topic, entry)
    entry["topic"] = topic.model_dump(mode="json", exclude_defaults=True)
    store, journal = ask.library.tables.location, _journal(topic)
    # A double click is one decision, which one undo takes back.
    last = [(one.get("action"), one.get("frame_id")) for one in read_entries(store, journal)[-1:]]
    if last != [(action, frame_id)]:
        add_entry(store, journal, entry)


def undo(ask: Sources, topic: Topic) -> bool:
    return undo_entry(ask.library.tables.location, _journal(topic))


def saved_summaries(tables: Snapshot) -> list[dict[str, Any]]:
    """Those with decisions, by title. `topic` holds the fields of a `Topic`."""
    saved = []
    for *_, last in read_journals(tables.location):
        if last.get("action") in ACTIONS and "topic" in last:
            topic = Topic.model_validate(last["topic"])
            if not may_show(tables, topic.filters.owner):
                continue
            title = topic.title or ", ".join(topic.wanted) or "Overview"
            saved.append({"summary_id": topic.summary_id, "title": title, "topic": last["topic"]})
    return sorted(saved, key=lambda summary: summary["title"].casefold())


def _journal(topic: Topic) -> str:
    return f"summary {topic.summary_id}"


def _saved_refill(store: Location, topic: Topic) -> Refill:
    entries = read_entries(store, f"refill {topic.summary_id}")
    return entries[-1]["refill"] if entries else DEFAULT_REFILL


def _frames(
    ask: Sources, topic: Topic, count: int, method: Method, entries: list[Entry], refill: Refill
) -> list[dict[str, Any]]:
    pool = topic_pool(ask, topic, count, method)
    with pool.lock:
        pool.include(ask.library, {entry["picture_id"] for entry in entries})
        shown = _replayed(ask, pool, entries, count, refill)
        if pool.is_overview:
            shown = shown[np.argsort(pool.candidates.seconds[shown], kind="stable")]
        standing = _standing(ask, pool, entries)
        clusters = _clusters(pool, standing, shown)[shown]
        choice = pool.choice.take(shown)
    found = described(ask.library, topic, choice.positions, choice)
    return [
        result | {"is_kept": bool(is_kept), "cluster": int(cluster)}
        for result, is_kept, cluster in zip(
            found, np.isin(shown, standing.kept), clusters, strict=True
        )
    ]


def _replayed(
    ask: Sources, pool: Pool, entries: list[Entry], count: int, refill: Refill
) -> Indices:
    """Each decision changes the summary before it, so every process arrives at the same one."""
    marks = [digest(refill)]
    for entry in entries:
        marks.append(
            digest(marks[-1], entry["action"], entry["frame_id"], entry.get("picture_ids"))
        )
    known = max((n for n, mark in enumerate(marks) if mark in pool.shown), default=0)
    shown = pool.shown.get(marks[known], pool.automatic)
    for number in range(known + 1, len(marks)):
        standing = _standing(ask, pool, entries[:number])
        lead = learned_lead(pool.candidates, standing.liked, standing.disliked)
        shown = refilled(
            pool.candidates, lead, shown, standing.kept, standing.allowed, count, refill
        )
        pool.shown[marks[number]] = shown
        if len(pool.shown) > _ROUNDS_KEPT:
            del pool.shown[next(iter(pool.shown))]
    return shown


def _standing(ask: Sources, pool: Pool, entries: list[Entry]) -> _Standing:
    """The last word on a picture counts."""
    last: dict[str, Entry] = {}
    added = {entry["picture_id"] for entry in entries if entry["action"] == "add"}
    allowed = np.arange(len(pool.choice.positions)) < pool.size
    members = np.zeros_like(allowed)
    for entry in entries:
        for picture in entry.get("picture_ids", ()):
            members[pool.pictures.get(picture, [])] = True
            if picture in last and last[picture]["action"] in _KEEPING:
                del last[picture]
        if pool.pictures[entry["picture_id"]]:
            last[entry["picture_id"]] = entry
    allowed &= ~pool.candidates.during(members)
    liked, disliked, kept = [], [], []
    for picture, entry in last.items():
        allowed[pool.pictures[picture]] = False
        frame = _candidate(ask, pool, entry)
        if entry["action"] not in _KEEPING:
            disliked.append(frame)
            continue
        liked.append(frame)
        if picture in added or pool.candidates.seconds[frame] >= pool.first_second:
            kept.append(frame)
    return _Standing(
        np.array(liked, np.intp), np.array(disliked, np.intp), np.array(kept, np.intp), allowed
    )


def _candidate(ask: Sources, pool: Pool, entry: Entry) -> int:
    """The frame that was decided on, or else another owner's frame of the same picture."""
    first, *others = pool.pictures[entry["picture_id"]]
    ids, rows = ask.library.frames["frame_id"], pool.choice.positions
    return next((one for one in others if ids[int(rows[one])] == entry["frame_id"]), first)


def _clusters(pool: Pool, standing: _Standing, also: Indices) -> Indices:
    lead = learned_lead(pool.candidates, standing.liked, standing.disliked)
    return matching_occasions(
        pool.candidates, lead, standing.allowed, np.concatenate([standing.kept, also])
    )


def _cluster_pictures(ask: Sources, topic: Topic, entry: Entry) -> list[str]:
    """The cluster is saved by its members, since the next clustering may be another."""
    entries = read_entries(ask.library.tables.location, _journal(topic))
    pool = topic_pool(ask, topic, last_count(ask, topic) or _USUAL_COUNT, "occasions")
    with pool.lock:
        pool.include(ask.library, {one["picture_id"] for one in (*entries, entry)})
        frame = _candidate(ask, pool, entry)
        clusters = _clusters(pool, _standing(ask, pool, entries), np.array([frame]))
        rows = pool.choice.positions[pool.candidates.during(clusters == clusters[frame])]
    return sorted(set(ask.library.frames["picture_id"].gather(rows)))
