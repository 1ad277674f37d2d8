"""Order results by looks and by words together."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from stillery.search.hits import IS_CUE, Hits
from stillery.search.relevance import top
from stillery.support.arrays import Floats, Indices, Mask

# More than any two scores differ.
_FIRST = 2
_ORDER = ("score", "is_full", "own")


def fused(
    hits: Hits,
    rows: Indices,
    cosines: Floats,
    page: slice,
    *,
    sounds: Collection[int] = (),
    looks_right: Callable[[Indices], Mask] | None = None,
    by_mention: bool = True,
) -> pl.DataFrame:
    """A page of `row`, `score` and, for a cue, its `start_s`. `rows` must ascend.

    Frames that have every word come first, the best-looking of them, in up to half of a page. So a
    rare word wins, and a common one hides no picture. The others that have every word go before the
    frames that follow the last one that `looks_right`.
    """
    if hits.mentions.is_empty():
        best = top(cosines, page.stop)[page]
        return pl.DataFrame({"row": rows[best], "score": cosines[best]}).with_columns(start_s=None)
    worded = _with_words(hits, rows, cosines, sounds, by_mention)
    unworded = cosines.copy()
    unworded[np.searchsorted(rows, worded.filter(pl.col("row") >= 0)["row"])] = -np.inf
    best = top(unworded, page.stop)
    best = best[np.isfinite(unworded[best])]
    by_looks = pl.DataFrame({"row": rows[best], "own": cosines[best]}).with_columns(
        is_full=False, is_sure=False, is_phrase=False
    )
    found = pl.concat([worded, by_looks], how="diagonal_relaxed")
    found = found.sort("own", descending=True, maintain_order=True).with_columns(score="own")

    score = pl.col("score")
    turn = pl.arg_sort_by("is_sure", "is_phrase", descending=True, maintain_order=True).arg_sort()
    is_first = pl.col("is_sure") & (turn < (page.stop - page.start + 1) // 2)
    if looks_right and found["is_full"].any():
        others = found.filter(~pl.col("is_full")).head(page.stop)
        matches = np.flatnonzero(looks_right(others["row"].to_numpy()))
        if len(after := others["own"][int(matches.max(initial=-1)) + 1 :]):
            score = pl.when("is_full").then(score.clip(after[0])).otherwise(score)
    ahead = pl.col("own") + _FIRST * (1 + pl.col("is_phrase"))
    found = found.with_columns(score=pl.when(is_first).then(ahead).otherwise(score))
    return found.sort(_ORDER, descending=True, maintain_order=True)[page]


def _with_words(
    hits: Hits, rows: Indices, cosines: Floats, sounds: Collection[int], by_mention: bool
) -> pl.DataFrame:
    """A row for each cue that has every word, and one for each other frame with any."""
    row, is_said = pl.col("row"), IS_CUE & pl.col("is_full")
    found = hits.mentions.with_columns(is_said=is_said, start_s=pl.when(is_said).then("start_s"))
    is_among = pl.Series(rows.searchsorted(found["row"]) < rows.searchsorted(found["row"], "right"))
    found = found.filter(is_among | (row.is_in(list(sounds)) & pl.col("is_full")))
    # Where a name has all the words, they need not be said.
    found = found.filter(pl.col("is_said") | ~pl.col("is_said").any().over("row"))
    best = pl.col("bonus", "is_full", "is_sure", "is_phrase").max()
    found = found.sort("row", ~pl.col("is_phrase"), "start_s")
    if by_mention:
        found = found.group_by("row", "start_s", maintain_order=True).agg(best)
    else:
        found = found.group_by("row", maintain_order=True).agg(pl.col("start_s").first(), best)
    looks, is_frame = np.zeros(found.height), (found["row"] >= 0).to_numpy()
    looks[is_frame] = cosines[np.searchsorted(rows, found["row"].filter(is_frame))]
    return found.with_columns(own=pl.col("bonus") + pl.Series(looks))
