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
from stillery.search.hits import Hits
from stillery.search.library import Library
from stillery.search.matches import Fit, relative_leads
from stillery.search.ranking import fused
from stillery.search.relevance import top
from stillery.search.sequences import find_pairs
from stillery.search.sounds import Sounds, sounds_found
from stillery.support.arrays import Floats, Indices, Mask
from stillery.support.wording import near_matches

# Cosines with a text spread about a third as widely as cosines with a picture.
_TEXT_WEIGHT = 3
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
            raise UsageError("Search needs a text, an example (`--like`) or a filter.")
        parts, example = [], None
        if like:
            example, embedding = _example(library, models, like, reads_files)
            parts.append(embedding)
        if text:
            parts.append(_TEXT_WEIGHT * models.texts([text])[0])
        total = np.sum(parts, axis=0)
        return cls(text, total / np.linalg.norm(total), example, has_example=bool(like))

    def judged(self, library: Library, models: Models) -> tuple[Floats, Floats]:
        """Every frame's cosine and its lead. A frame that has the words is a match too."""
        cosines, leads = self._by_looks(library, models)
        if self.text:
            worded = library.words.hits(self.text).matching(any_by_looks=bool((leads >= 0).any()))
            leads[worded] = np.maximum(leads[worded], 0)
        return cosines, leads

    def _by_looks(self, library: Library, models: Models) -> tuple[Floats, Floats]:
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
    is_browsing = not any(words and words.strip() for words in (text, like, then))
    if is_browsing and (masks := filter_masks(filters, library)):
        first = library.in_time[passing(masks, library)[library.in_time]][:count]
        found = results(library, first, np.zeros(len(first)))
        if said := _said_in_sounds(library, filters):
            found = sorted([*found, *said], key=_time_order)[:count]
        return [one | {"is_match": True} for one in found]
    if then and then.strip() and not (text or like):
        raise UsageError("`--then` needs something to follow: a thing to look for, or an example.")
    query, page = Query.of(library, models, text, like, reads_files=True), slice(0, count)
    if then and then.strip():
        passes = passing(filter_masks(filters, library), library)
        return sequences(library, models, query, then, within_s, passes, page)[1]
    rows = passing_rows(filters, library)
    if query.has_example or not query.text:
        (scores,) = library.similarities(query.embedding[None], rows, count + 1)
        rows = np.arange(len(scores)) if rows is None else rows
        return ranked(library, query, rows, scores, page)
    fit = Fit.of(library, models, query.text, rows, count)
    hits = library.words.hits(query.text)
    sounds = sounds_found(library, hits, filters)
    # The best of these may be far from the best of all.
    if not library.is_exact and hits.frames.height:
        own = np.flatnonzero(np.isin(fit.rows, hits.frames["row"]))
        (fit.cosines[own],) = library.similarities(query.embedding[None], fit.rows[own], count)

    def looks_right(some: Indices) -> Mask:
        return fit.leads(np.searchsorted(fit.rows, some)) >= 0

    chosen = fused(hits, fit.rows, fit.cosines, page, sounds=sounds, looks_right=looks_right)
    found, rows = _with_words(library, hits, chosen, sounds), chosen["row"].to_numpy()
    is_match = np.isin(rows, hits.matching(any_by_looks=fit.shown >= 0)) | (rows < 0)
    is_match[rows >= 0] |= looks_right(rows[rows >= 0])
    return [one | {"is_match": own} for one, own in zip(found, is_match.tolist(), strict=True)]


def _said_in_sounds(library: Library, filters: Filters) -> list[dict[str, Any]]:
    """The cues of sound files that `said` asks for. No frame stands for those."""
    found = {}
    for text in filters.said:
        if (cues := library.words.saying(text).filter(pl.col("row") < 0)).is_empty():
            continue
        hits = library.words.hits(text)
        sounds = sounds_found(library, hits, filters)
        chosen = hits.mentions.filter(pl.col("row").is_in(list(sounds)))
        chosen = chosen.join(cues, ["key", "start_s"], "semi").with_columns(score=0.0)
        for one in _with_words(library, hits, chosen, sounds):
            found[one["key"], one["position_s"]] = one
    return list(found.values())


def _time_order(result: dict[str, Any]) -> tuple[bool, str]:
    return result["time_known"] not in {"full", "date"}, result["local_time"]


def ranked(
    library: Library,
    query: Query,
    rows: Indices,
    scores: Floats,
    page: slice,
    sounds: Sounds | None = None,
) -> list[dict[str, Any]]:
    """A page of the best among ascending `rows` and some `sounds`, each of them once."""
    if not query.text:
        best = top(scores, page.stop + 1)
        best = best[rows[best] != query.example][page]
        return results(library, rows[best], scores[best])
    if query.example is not None:
        rows, scores = rows[is_other := rows != query.example], scores[is_other]
    hits, sounds = library.words.hits(query.text), sounds or {}
    chosen = fused(hits, rows, scores, page, sounds=sounds, by_mention=False)
    return _with_words(library, hits, chosen, sounds)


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


def _with_words(
    library: Library, hits: Hits, chosen: pl.DataFrame, sounds: Sounds
) -> list[dict[str, Any]]:
    """A cue's result names the moment of the words, and not that of their key frame."""
    rows, shown = chosen["row"].to_numpy(), hits.shown(chosen["row"].to_list())
    taken = library.take(rows[rows >= 0])
    frames, times = iter(_as_results(taken, None)), iter(taken["local_time"])
    blank: dict[str, Any] = dict.fromkeys(
        ("frame_id", "activity", "picture_id", "position_s", "subtitle")
    )
    found = []
    for row, score, at_s in chosen.select("row", "score", "start_s").iter_rows():
        result = next(frames) if row >= 0 else blank | sounds[row]
        time, words = next(times) if row >= 0 else result["local_time"], shown.get(row, [])
        if at_s is not None:
            time += timedelta(seconds=at_s - (result["position_s"] or 0))
            said = next(one["text"] for one in words if one["position_s"] == at_s)
            result |= {"position_s": at_s, "subtitle": said}
        local_time = time.isoformat("T", "seconds")
        found.append(result | {"score": round(score, 4), "local_time": local_time, "words": words})
    return found


def results(library: Library, rows: Indices, scores: Floats | None) -> list[dict[str, Any]]:
    return _as_results(library.take(rows), scores)


def _as_results(frames: pl.DataFrame, scores: Floats | None) -> list[dict[str, Any]]:
    score = pl.lit(None, pl.Float64) if scores is None else pl.Series(scores, dtype=pl.Float64)
    return frames.select(
        "frame_id",
        "key",
        pl.col("local_time").dt.strftime("%Y-%m-%dT%H:%M:%S"),
        score.round(4).alias("score"),
        *("owner", "time_known", "place", "activity", "town", "content_id", "day"),
        *("picture_id", "position_s"),
        subtitle=pl.lit(None, pl.String),
        words=pl.lit([], pl.List(pl.String)),
    ).to_dicts()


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
