"""Find the frames nearest to a text, an example, or both."""

from datetime import timedelta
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
from stillery.query.spoken import saying
from stillery.settings import near_matches

# Cosines with a text spread about a third as widely as cosines with a picture.
_TEXT_WEIGHT = 3
# More than any two cosines differ.
_SPOKEN_BONUS = 2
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
    rows = np.arange(len(scores)) if rows is None else rows
    spoken = _spoken(library, text, rows, scores, count) if text else pl.DataFrame({"row": []})
    taken = {example, *spoken["row"]}
    best = top(scores, count + len(taken))
    best = best[[row not in taken for row in rows[best].tolist()]][: count - spoken.height]
    return (_spoken_results(library, spoken) if text else []) + results(
        library, rows[best], scores[best]
    )


def _spoken(library: Library, text: str, rows: Indices, scores: Floats, count: int) -> pl.DataFrame:
    """The first cue with the words in each of the best frames among `rows`."""
    cues = saying(library.cues, text).unique("row", keep="first", maintain_order=True)
    cues = cues.filter(np.isin(cues["row"], rows, kind="table"))
    looks = scores[np.searchsorted(rows, cues["row"])]
    cues = cues.with_columns(score=_SPOKEN_BONUS * (1 + pl.col("is_phrase")) + pl.Series(looks))
    # Half of the places at most, so that a common word hides no picture.
    return cues.sort("score", descending=True, maintain_order=True).head(-(-count // 2))


def _spoken_results(library: Library, cues: pl.DataFrame) -> list[dict[str, Any]]:
    """These name the moment of the words, and not that of their key frame."""
    found = results(library, cues["row"].to_numpy(), cues["score"].to_numpy())
    recorded = library.frames["local_time"].gather(cues["row"])
    for result, time, at_s, text in zip(
        found, recorded, cues["start_s"], cues["text"], strict=True
    ):
        time += timedelta(seconds=at_s - result["position_s"])
        result.update(position_s=at_s, subtitle=text, local_time=time.isoformat("T", "seconds"))
    return found


def results(library: Library, rows: Indices, scores: Floats) -> list[dict[str, Any]]:
    return (
        library.frames[rows]
        .select(
            "frame_id",
            "key",
            pl.col("local_time").dt.strftime("%Y-%m-%dT%H:%M:%S"),
            pl.Series("score", scores, pl.Float64).round(4),
            *("owner", "time_known", "place", "activity", "town", "content_id", "day"),
            *("picture_id", "position_s"),
            subtitle=pl.lit(None, pl.String),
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
