"""Find the frames nearest to a text, an example, or both."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stillery.analysis.events import Floats
from stillery.analysis.relevance import Indices, top
from stillery.errors import UsageError
from stillery.filters import Filters
from stillery.query.filters import passing_rows
from stillery.query.library import Library
from stillery.query.models import Models
from stillery.settings import near_matches

# Cosines with a text spread about a third as widely as cosines with a picture.
_TEXT_WEIGHT = 3
_KEYS_COMPARED = 20_000


def search_frames(
    library: Library,
    models: Models,
    text: str | None,
    like: str | None,
    filters: Filters,
    count: int,
) -> list[dict[str, Any]]:
    if not (text and text.strip()) and not like:
        raise UsageError("Search needs a text, an example (`--like`), or both.")
    rows = passing_rows(filters, library)
    queries, example = [], None
    if like:
        example, embedding = _example(library, models, like)
        queries.append(embedding)
    if text and text.strip():
        queries.append(_TEXT_WEIGHT * models.texts([text])[0])
    query = np.sum(queries, axis=0)
    (scores,) = library.similarities(query[None] / np.linalg.norm(query), rows)
    best = top(scores, count + 1)
    found = best if rows is None else rows[best]
    is_other = found != example
    return results(library, found[is_other][:count], scores[best][is_other][:count])


def results(library: Library, rows: Indices, scores: Floats) -> list[dict[str, Any]]:
    return (
        library.frames[rows]
        .select(
            "frame_id",
            "key",
            pl.col("local_time").dt.strftime("%Y-%m-%dT%H:%M:%S"),
            pl.Series("score", scores, pl.Float64).round(4),
            *("owner", "time_known", "place", "activity", "town", "content_id", "day"),
        )
        .to_dicts()
    )


def _example(library: Library, models: Models, like: str) -> tuple[int | None, Floats]:
    if (row := library.row_of(like)) is not None:
        return row, library.embeddings(np.array([row]))[0]
    if (path := Path(like).expanduser()).is_file():
        return None, models.picture(path)
    keys = library.frames["key"]
    same_name = keys.filter(keys.str.ends_with(path.name))
    hint = near_matches(like, (same_name if len(same_name) else keys).head(_KEYS_COMPARED))
    raise UsageError(f"{like!r} is neither the key of a frame nor a picture file.{hint}")
