"""A topic's candidates, kept between calls so that a correction never goes through all frames."""

import threading
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from stillery.recognition.models import Models
from stillery.search.library import Library
from stillery.summaries.evidence import PERSON, SECONDS, Evidence
from stillery.summaries.feedback import Candidates
from stillery.summaries.selection import appeal
from stillery.summaries.summarize import Choice, Method, choose_among
from stillery.summaries.topics import Topic
from stillery.support.arrays import Indices

_POOLS_KEPT = 4


@dataclass(frozen=True)
class Sources:
    """What a summary is made from."""

    library: Library
    models: Models

    def evidence(self, topic: Topic) -> Evidence:
        return Evidence.gather(self.library, self.models, topic)


@dataclass
class Pool:
    """Hold `lock` to use it. The frames of decisions join the topic's own `size` candidates."""

    # Its positions are rows of the library.
    choice: Choice
    candidates: Candidates
    size: int
    automatic: Indices
    is_overview: bool
    # Where a rolling window begins.
    first_second: float
    # Each picture's candidates: one for each owner who has it, and none if it is absent.
    pictures: dict[str, list[int]]
    # The summaries that followed the latest decisions.
    shown: dict[Any, Indices] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def include(self, library: Library, picture_ids: Collection[str]) -> None:
        if not (new := [picture for picture in picture_ids if picture not in self.pictures]):
            return
        rows = library.frames["picture_id"].is_in(new).arg_true().to_numpy().astype(np.intp)
        self.pictures |= {picture: [] for picture in new}
        self.pictures |= _by_picture(library, rows, first=len(self.choice.positions))

        def padded(values: Any) -> Any:
            return np.concatenate([values, np.zeros(len(rows))])

        old = self.choice
        parts = {name: padded(part) for name, part in old.parts.items()}
        self.choice = Choice(np.concatenate([old.positions, rows]), padded(old.scores), parts)
        more = _candidates(library, rows, np.zeros(len(rows)), self.is_overview)
        self.candidates = self.candidates.joined(more)


_lock = threading.Lock()
# A library stands for one published run, and its pools go with it.
_pools: WeakKeyDictionary[Library, dict[tuple[str, str, int], Pool]] = WeakKeyDictionary()


def topic_pool(sources: Sources, topic: Topic, count: int, method: Method) -> Pool:
    key = (topic.model_dump_json(), method, count)
    with _lock:
        pool = _pools.setdefault(sources.library, {}).get(key)
    pool = pool or _gather(sources, topic, count, method)
    with _lock:
        held = _pools[sources.library]
        held[key] = pool = held.pop(key, pool)
        if len(held) > _POOLS_KEPT:
            del held[next(iter(held))]
    return pool


def last_count(sources: Sources, topic: Topic) -> int | None:
    """The length of the topic's latest summary, if its pool is still held."""
    with _lock:
        keys = reversed(list(_pools.get(sources.library, {})))
    return next((count for asked, _, count in keys if asked == topic.model_dump_json()), None)


def _gather(sources: Sources, topic: Topic, count: int, method: Method) -> Pool:
    evidence = sources.evidence(topic)
    chosen = choose_among(evidence, topic, count, method)
    considered = chosen.considered
    rows = evidence.rows[considered.positions]
    order = np.argsort(considered.positions)
    is_overview = not evidence.parts
    first_second = -np.inf
    if topic.filters.last_days:
        first_second = evidence.frames["seconds"].to_numpy().astype(float).min(initial=np.inf)
    return Pool(
        Choice(rows, considered.scores, considered.parts),
        _candidates(sources.library, rows, chosen.lead, is_overview),
        len(rows),
        order[np.searchsorted(considered.positions[order], chosen.summary.positions)],
        is_overview,
        first_second,
        _by_picture(sources.library, rows, first=0),
    )


def _candidates(library: Library, rows: Indices, lead: Any, by_events: bool) -> Candidates:
    frames = library.frames[rows].with_columns(row=pl.Series(rows, dtype=pl.UInt32))
    # With nothing to look for, a whole day would be one occasion.
    person = library.events["event"].gather(rows) if by_events else PERSON
    columns = frames.select("quality", "brightness", person=person, seconds=SECONDS)
    embeddings = library.embeddings(rows)
    return Candidates(
        embeddings,
        embeddings.sum(0) / max(len(rows), 1),
        lead,
        appeal(frames),
        **{column.name: column.to_numpy() for column in columns},
    )


def _by_picture(library: Library, rows: Indices, first: int) -> dict[str, list[int]]:
    pictures: dict[str, list[int]] = {}
    for index, picture in enumerate(library.frames["picture_id"].gather(rows), first):
        pictures.setdefault(picture, []).append(index)
    return pictures
