"""Browse or search within filters, with the counts that say where to go next."""

from typing import Any

import numpy as np
import polars as pl

from stillery.config.filters import Filters
from stillery.errors import UsageError
from stillery.events.editing import edited_events
from stillery.frames.tables import FRAMES
from stillery.recognition.models import Models
from stillery.search.facets import count_facets
from stillery.search.filters import filter_masks, passing
from stillery.search.library import Library
from stillery.search.search import Query, ranked, results, sequences
from stillery.search.sounds import sounds_found
from stillery.storage.failures import storage_errors

MOST_PER_PAGE = 1000
NEIGHBOURS = 6

_STORED_DETAILS = ("width", "height", "lat", "lon")
_EVENT_DETAILS = ("event_id", "label", "event_type", "scene_id", "frame_count")


@storage_errors()
def explore(
    library: Library,
    models: Models,
    filters: Filters,
    *,
    text: str | None = None,
    like: str | None = None,
    then: str | None = None,
    within_s: float = 3600,
    offset: int = 0,
    count: int = 60,
    chosen: Filters | None = None,
) -> dict[str, Any]:
    """A page of frames. With a query, these and the counts are its good matches.

    What is good is judged against the whole archive, so a count is what choosing its value gives.
    If the filters leave no good match, the nearest frames come instead, and `is_weak` says so.
    `chosen` are the filters that were set in the facets, if a sentence has added others.
    """
    if offset < 0 or not 1 <= count <= MOST_PER_PAGE:
        raise UsageError(f"A page starts at 0 or later, and has 1 to {MOST_PER_PAGE:,} frames.")
    masks, page, is_weak = filter_masks(filters, library), slice(offset, offset + count), False
    passes = passing(masks, library)
    text, then = (words if words and words.strip() else None for words in (text, then))
    if not (text or like or then):
        matches, shown = np.arange(len(passes)), library.in_time[passes[library.in_time]]
        frames, total = results(library, shown[page], None), len(shown)
    elif (query := Query.of(library, models, text, like)) and then:
        matches, frames = sequences(library, models, query, then, within_s, passes, page)
        total = int(passes[matches].sum())
    else:
        scores, lead = query.judged(library, models)
        if query.example is not None:
            passes[query.example] = False
        sounds = sounds_found(library, library.words.hits(text), filters) if text else {}
        matches = np.flatnonzero(lead >= 0)
        matches = matches[matches != query.example] if like else matches
        rows = matches[passes[matches]]
        if is_weak := bool(not len(rows) and not sounds and passes.any()):
            rows = np.flatnonzero(passes)
        total = min(count, len(rows)) if is_weak else len(rows) + len(sounds)
        if not library.is_exact:  # The best of these may be far from the best of all.
            scores[rows] = library.similarities(query.embedding[None], rows, page.stop)[0]
        frames = ranked(library, query, rows, scores[rows], page, sounds)[: max(total - offset, 0)]
    facets = count_facets(library, chosen or filters, masks, matches)
    return {"frames": frames, "total": total, "is_weak": is_weak, "facets": facets}


@storage_errors()
def frame_details(library: Library, frame_id: str) -> dict[str, Any]:
    """A frame with its event, its shot, and the same owner's frames around it, in time order."""
    (row,) = rows = library.rows_of([frame_id])
    (frame,) = results(library, rows, None)
    owners = library.coded("owner").codes
    own = library.in_time[(owners == owners[row])[library.in_time]]
    at = int(np.argmax(own == row))
    stored = library.tables.read(FRAMES, ["frame_id", *_STORED_DETAILS], [frame["day"]])
    events = edited_events(library.tables, {library.events["month"][int(row)]})
    event = events.filter(pl.col("frame_ids").list.contains(frame_id)).select(_EVENT_DETAILS)
    return {
        **frame,
        **library.take(rows).select("camera", "region", "country").row(0, named=True),
        **stored.filter(frame_id=frame_id).row(0, named=True),
        "before": results(library, own[max(at - NEIGHBOURS, 0) : at], None),
        "after": results(library, own[at + 1 : at + 1 + NEIGHBOURS], None),
        "event": event.row(0, named=True),
        "shot": None if frame["position_s"] is None else library.shot_of(frame_id),
    }
