"""Find the frames nearest to a text, an example, or both."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from stillery.config.filters import Filters
from stillery.errors import UsageError
from stillery.recognition.models import Models
from stillery.search.filters import filter_masks, passing, passing_rows
from stillery.search.library import Library
from stillery.search.matches import Fit, relative_leads
from stillery.search.relevance import top
from stillery.search.sequences import find_pairs
from stillery.search.spoken import saying
from stillery.support.arrays import Floats, Indices, Mask
from stillery.support.wording import near_matches

# Cosines with a text spread about a third as widely as cosines with a picture.
_TEXT_WEIGHT = 3
# More than any two cosines differ.
_SPOKEN_BONUS = 2
_KEYS_COMPARED = 20_000


@dataclass(frozen=True)
class Query:
    text: str | None
    embedding: Floats
    # The row of the example, which is no result.
    example: int | None
    has_example: bool

    @classmethod
    def of(
        cls,
        library: Library,
        models: Models,
        text: str | None,
        like: str | None,
        *,
        reads_files: bool = False,
    ) -> Self:
        text = text if text and text.strip() else None
        if not text and not like:
            raise UsageError("Search needs a text, an example (`--like`), or both.")
        parts, example = [], None
        if like:
            example, embedding = _example(library, models, like, reads_files)
            parts.append(embedding)
        if text:
            parts.append(_TEXT_WEIGHT * models.texts([text])[0])
        total = np.sum(parts, axis=0)
        return cls(text, total / np.linalg.norm(total), example, has_example=bool(like))

    def judged(self, library: Library, models: Models) -> tuple[Floats, Floats]:
        """Every frame's cosine and its lead."""
        if self.text and not self.has_example:
            fit = Fit.of(library, models, self.text)
            return fit.cosines, fit.leads()
        (cosines,) = library.similarities(self.embedding[None])
        if self.example is not None:
            cosines[self.example] = cosines.mean()
        return cosines, relative_leads(cosines)


def search_frames(
    library: Library,
    models: Models,
    text: str | None,
    like: str | None,
    filters: Filters,
    count: int,
    then: str | None = None,
    within_s: float = 3600,
) -> list[dict[str, Any]]:
    query, page = Query.of(library, models, text, like, reads_files=True), slice(0, count)
    if then and then.strip():
        passes = passing(filter_masks(filters, library), library)
        return sequences(library, models, query, then, within_s, passes, page)[1]
    rows = passing_rows(filters, library)
    if query.has_example or not query.text:
        (scores,) = library.similarities(query.embedding[None], rows)
        rows = np.arange(len(scores)) if rows is None else rows
        return ranked(library, query, rows, scores, page)
    fit = Fit.of(library, models, query.text, rows)
    found = ranked(library, query, fit.rows, fit.cosines, page)
    among = np.searchsorted(fit.rows, library.rows_of([one["frame_id"] for one in found]))
    return [
        one | {"is_match": bool(lead >= 0 or one["subtitle"])}
        for one, lead in zip(found, fit.leads(among), strict=True)
    ]


def ranked(
    library: Library, query: Query, rows: Indices, scores: Floats, page: slice
) -> list[dict[str, Any]]:
    """A page of the best among ascending `rows`, after those in which the text is spoken."""
    spoken, taken = [], {query.example}
    if query.text:
        cues = _spoken(library, query.text, rows, scores, page.stop - page.start)
        spoken, taken = _spoken_results(library, cues), {*taken, *cues["row"]}
    best = top(scores, page.stop + len(taken))
    best = best[[row not in taken for row in rows[best].tolist()]]
    best = best[max(page.start - len(spoken), 0) : page.stop - len(spoken)]
    return spoken[page] + results(library, rows[best], scores[best])


def sequences(
    library: Library,
    models: Models,
    query: Query,
    then: str,
    within_s: float,
    passes: Mask,
    page: slice,
) -> tuple[Indices, list[dict[str, Any]]]:
    """The first row of every pair, and a page of those that pass, each with its `then`."""
    queries = query, Query.of(library, models, then, None)
    scores, leads = np.stack([one.judged(library, models) for one in queries], axis=1)
    pairs = find_pairs(library, scores, leads, within_s)
    shown = (rows[passes[pairs[0]]][page] for rows in pairs)
    firsts, thens = (
        results(library, rows, own[rows]) for rows, own in zip(shown, scores, strict=True)
    )
    return pairs[0], [first | {"then": later} for first, later in zip(firsts, thens, strict=True)]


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


def results(library: Library, rows: Indices, scores: Floats | None) -> list[dict[str, Any]]:
    score = pl.lit(None, pl.Float64) if scores is None else pl.Series(scores, dtype=pl.Float64)
    return (
        library.frames[rows]
        .select(
            "frame_id",
            "key",
            pl.col("local_time").dt.strftime("%Y-%m-%dT%H:%M:%S"),
            score.round(4).alias("score"),
            *("owner", "time_known", "place", "activity", "town", "content_id", "day"),
            *("picture_id", "position_s"),
            subtitle=pl.lit(None, pl.String),
        )
        .to_dicts()
    )


def _example(
    library: Library, models: Models, like: str, reads_files: bool
) -> tuple[int | None, Floats]:
    if (row := library.row_of(like)) is not None:
        return row, library.embeddings(np.array([row]))[0]
    if not reads_files:
        raise UsageError(f"The store has no frame {like!r}.")
    if (path := Path(like).expanduser()).is_file():
        return None, models.picture(path)
    keys = library.frames["key"]
    same_name = keys.filter(keys.str.ends_with(path.name))
    hint = near_matches(like, (same_name if len(same_name) else keys).head(_KEYS_COMPARED))
    raise UsageError(f"{like!r} is neither the key of a frame nor a picture file.{hint}")
