"""The analyze task: find, illustrate and name the events of some periods."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stillery.engine.store import as_frame
from stillery.events.edits import Edit, edited, event_id
from stillery.events.keyframes import choose_keyframes, merit
from stillery.events.pauses import SHORTEST_S
from stillery.events.segmentation import event_starts
from stillery.events.tables import EVENTS
from stillery.frames.tables import FRAMES
from stillery.ingest.folder_names import album_name
from stillery.ingest.towns import in_space
from stillery.models.recipe import Recipe
from stillery.recognition.event_types import Verdict
from stillery.recognition.names import Name, built_in_names
from stillery.recognition.prompts import read_prompts
from stillery.recognition.vocabulary import Vocabulary, title
from stillery.storage.files import as_matrix, write_parquet
from stillery.storage.location import Location
from stillery.support.arrays import Floats

_WHERE = ["place", "town", "country"]
_DESCRIPTION = [
    "frame_id",
    "key",
    "picture_id",
    "position_s",
    "owner",
    "time_known",
    *_WHERE,
]
_FEATURES = ["quality", "interest", "looks", "colour", "embedding"]


@dataclass(frozen=True)
class Analysis:
    recipe: Recipe
    vocabulary: Vocabulary
    gap_s: float | None
    detail: float
    keyframes: int


def analyze_periods(
    store: Location,
    analysis: Analysis,
    edits: Sequence[Edit],
    order: pa.Table,
    frame_files: Sequence[str],
    output: str,
) -> int:
    """Write events to `output`. `order` lists the frames, each period's streams one by one."""
    prompts = read_prompts(store, analysis.recipe, analysis.vocabulary.prompts)
    frames = pa.concat_tables(
        FRAMES.read(store, (path,), _DESCRIPTION + _FEATURES) for path in frame_files
    )
    rows = pc.index_in(order["frame_id"], frames["frame_id"].combine_chunks())
    here = set(order["frame_id"].to_pylist())
    edits = [edit for edit in edits if not here.isdisjoint(edit.frame_ids)]
    streams = order["stream"].to_numpy()
    edges = [0, *(np.flatnonzero(streams[1:] != streams[:-1]) + 1).tolist(), len(streams)]
    events = [
        event
        for first, stop in pairwise(edges)
        for event in _events(
            analysis, edits, frames.take(rows[first:stop]), order[first:stop], prompts
        )
    ]
    write_parquet(store, output, pa.Table.from_pylist(events, EVENTS.file_schema))
    return len(order)


def _events(
    analysis: Analysis,
    edits: Sequence[Edit],
    frames: pa.Table,
    order: pa.Table,
    prompts: NDArray[np.float32],
) -> Iterator[dict[str, Any]]:
    embeddings, colours = as_matrix(frames["embedding"]), as_matrix(frames["colour"])
    quality, seconds = frames["quality"].to_numpy(), order["seconds"].to_numpy()
    described = frames.select(_DESCRIPTION).append_column("day", order["day"])
    described = described.append_column("time", order["time"]).to_pylist()
    points = 1000 * in_space(as_frame(order.select(["lat", "lon"])))
    found = event_starts(embeddings, colours, seconds, analysis.gap_s, analysis.detail, points)
    names = edited([frame["frame_id"] for frame in described], found, edits)
    starts = list(names)
    verdicts = _types(analysis, embeddings, seconds, described, starts, prompts)
    interest, looks = (frames[name].fill_null(1).to_numpy() for name in ("interest", "looks"))
    for (first, stop), verdict in zip(pairwise([*starts, len(seconds)]), verdicts, strict=True):
        span = slice(first, stop)
        members = described[span]
        earliest = members[0]
        chosen = choose_keyframes(
            embeddings[span], quality[span], interest[span], looks[span], analysis.keyframes
        )
        keyframes = [members[index] for index in sorted(chosen)]
        where = {name: _most_common(frame[name] for frame in members) for name in _WHERE}
        seen = analysis.vocabulary.describe(embeddings[span], quality[span], prompts)
        cover = first + chosen[0]
        centre = np.average(embeddings[span], axis=0, weights=quality[span] + 0.05)
        times = [frame["time"] for frame in members]
        is_unordered = earliest["time_known"] == "none"
        breaks = [start - first for start in found if first <= start < stop]
        yield {
            "event_id": event_id(earliest["frame_id"]),
            "owner": earliest["owner"],
            "day": f"{times[0].date()}" if earliest["time_known"] == "full" else earliest["day"],
            "start": min(times) if is_unordered else times[0],
            "end": max(times) if is_unordered else times[-1],
            "start_s": seconds[first],
            "duration_s": seconds[stop - 1] - seconds[first],
            "time_known": earliest["time_known"],
            **_named(names[first], _occasion(analysis.vocabulary, verdict, members), *seen, where),
            "event_type": verdict.name,
            "event_type_confidence": _rounded(verdict.confidence),
            **where,
            "frame_count": len(members),
            "frame_ids": [frame["frame_id"] for frame in members],
            "keys": list(dict.fromkeys(frame["key"] for frame in members)),
            "keyframes": [frame["key"] for frame in keyframes],
            "stills": keyframes,
            "cover": sorted(chosen).index(chosen[0]),
            "merit": merit(quality[cover], interest[cover], looks[cover]).item(),
            "embedding": centre / np.linalg.norm(centre),
            "is_edited": breaks != [0] or names[first] is not None,
            "breaks": breaks,
            "stream": order["number"][0].as_py(),
            "first": first,
            "period": order["period"][0].as_py(),
        }


def _named(
    given: str | None,
    occasion: str | None,
    place: Name | None,
    activity: Name | None,
    recorded: dict[str, str | None],
) -> dict[str, Any]:
    names = built_in_names()
    if place and recorded["place"] and names.is_plain(place.text):
        place = None
    # "People" or "Food" only stands in for an occasion. Carved pumpkins have faces too.
    if place and occasion and place.text in names.sights.names:
        place = None
    where = place.text if place else recorded["place"] or recorded["town"]
    doing = activity.text if activity else None
    return {
        "label": given or title(where, occasion or doing),
        "place_label": where,
        "activity_label": doing,
        "place_label_confidence": _rounded(place.confidence if place else None),
    }


def _occasion(words: Vocabulary, verdict: Verdict, frames: Sequence[dict[str, Any]]) -> str | None:
    """The album that most of the frames are in, or else the event's type if that is sure."""
    albums = Counter(album_name(one["key"].rpartition("/")[0], one["owner"]) for one in frames)
    ((album, count),) = albums.most_common(1)
    if album and count > len(frames) / 2:
        return album
    return verdict.name if words.types.is_title(verdict, len(frames)) else None


def _types(
    analysis: Analysis,
    embeddings: Floats,
    seconds: Floats,
    frames: Sequence[dict[str, Any]],
    starts: Sequence[int],
    prompts: Floats,
) -> Iterator[Verdict]:
    """Each event's type. Events inform one another, but not across a pause that ends a session."""
    types, anchors = analysis.vocabulary.types, analysis.vocabulary.type_anchors(prompts)
    session: list[Floats] = []
    gap_s = analysis.gap_s or SHORTEST_S
    for first, stop in pairwise([*starts, len(seconds)]):
        earliest = frames[first]
        day = earliest["time"].date() if earliest["time_known"] in {"full", "date"} else None
        session.append(types.votes(embeddings[first:stop], anchors, day))
        if stop == len(seconds) or seconds[stop] - seconds[stop - 1] >= gap_s:
            yield from types.judge(session)
            session = []


def _rounded(confidence: float | None) -> float | None:
    """The last digits depend on how many threads embedded the vocabulary."""
    return None if confidence is None else round(confidence, 3)


def _most_common(values: Iterable[str | None]) -> str | None:
    counts = Counter(value for value in values if value)
    return counts.most_common(1)[0][0] if counts else None
