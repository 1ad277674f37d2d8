"""Where the words of a question occur, and what that says for each frame."""

import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stillery.engine.store import Snapshot
from stillery.recognition.zero_shot import ODDS_PER_COSINE
from stillery.search.mentions import WithRows, located
from stillery.support.arrays import Floats, Indices
from stillery.words.boxes import with_boxes
from stillery.words.finding import Finder
from stillery.words.sources import CUES
from stillery.words.terms import Term, exact_terms, plain, plain_texts, telling_terms

# The say of a word that may be misread, and of a caption, which mostly repeats what the looks say.
_DOUBTFUL = 0.25
_QUESTIONS_KEPT = 8
# "A rose" asks for a thing. A sign for Rose Street, Rose herself and her folder need not show one.
_A_THING = re.compile(r"\s*[Aa]n? [a-z]")
_ONLY_NAMES = pl.col("source").is_in(["text", "person", "folder", "file"]) & ~pl.col("is_phrase")

_JUDGED = pl.Schema(
    {
        "row": pl.Int64(),
        **dict.fromkeys(("key", "picture_id", "part", "source", "text"), pl.String()),
        **dict.fromkeys(("start_s", "bonus"), pl.Float64()),
        **dict.fromkeys(("is_phrase", "is_full", "is_exact", "is_sure"), pl.Boolean()),
    }
)

IS_CUE = pl.col("start_s").is_not_null()


@dataclass(frozen=True)
class Hits:
    """Mentions of a question's words, each judged together with its frame's names, tags and text.

    A mention `is_full` if they have every word between them, `is_exact` if in no doubtful spelling,
    and `is_sure` if also without a caption. Its `bonus` is on the scale of cosines.
    """

    mentions: pl.DataFrame
    terms: Sequence[Term]
    tables: Snapshot

    @cached_property
    def frames(self) -> pl.DataFrame:
        """The best of each frame's mentions, by ascending `row`."""
        best = pl.col("bonus", "is_full", "is_exact").max()
        return self.mentions.filter(pl.col("row") >= 0).group_by("row").agg(best).sort("row")

    def matching(self, *, any_by_looks: bool) -> Indices:
        """The rows that match by words. A doubtful spelling does only if nothing else matches."""
        is_last_resort = not (any_by_looks or self.frames["is_exact"].any())
        rows = self.frames.filter("is_full" if is_last_resort else "is_exact")["row"]
        return rows.to_numpy().astype(np.intp)

    def bonuses(self, rows: Indices) -> Floats:
        own = pl.DataFrame({"row": rows}, {"row": pl.Int64})
        own = own.join(self.frames, "row", "left", maintain_order="left")
        return own["bonus"].fill_null(0).to_numpy()

    def shown(self, rows: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
        """What these rows say, in time order."""
        own = self.mentions.filter(pl.col("row").is_in(rows))
        own = own.filter(pl.col("is_full") | ~pl.col("is_full").any().over("row"))
        own = with_boxes(own, self.tables, self.terms).sort("start_s", "source", "text")
        words = own.select("row", "source", "text", "box", position_s="start_s")
        return words.rows_by_key("row", named=True)


class Words:
    """The words of a library's frames and sound files."""

    def __init__(self, tables: Snapshot, frame_count: int, with_rows: WithRows) -> None:
        self._tables, self._finder = tables, Finder(tables)
        self._frame_count, self._with_rows = frame_count, with_rows
        self._kept: dict[str, Hits] = {}
        self._lock = threading.Lock()

    def hits(self, text: str) -> Hits:
        with self._lock:
            self._kept[text] = hits = self._kept.pop(text, None) or self._find(text)
            if len(self._kept) > _QUESTIONS_KEPT:
                del self._kept[next(iter(self._kept))]
        return hits

    def saying(self, text: str) -> pl.DataFrame:
        """The cues that have every word of `text`, or in which it begins."""
        terms = exact_terms(text)
        cues = _with_phrases(self._finder.mentions(terms, CUES), text, terms)
        return located(cues.filter(exact=_every(terms)), self._tables, self._with_rows)

    def _find(self, text: str) -> Hits:
        terms = telling_terms(text)
        found = pl.concat([self._finder.files_named(text, terms), self._finder.mentions(terms)])
        if found.is_empty():
            return Hits(pl.DataFrame(schema=_JUDGED), terms, self._tables)
        found = located(_with_phrases(found, text, terms), self._tables, self._with_rows)
        # Copies repeat what is said, and so may a transcript and subtitles.
        found = found.sort("exact", "has", descending=True, maintain_order=True)
        found = found.unique(["row", "start_s", "text"], keep="first", maintain_order=True)
        if _A_THING.match(text):
            found = found.with_columns(pl.col("exact") * ~_ONLY_NAMES)
        return Hits(_judged(found, terms, self._frame_count), terms, self._tables)


def _every(terms: Sequence[Term]) -> int:
    return (1 << len(terms)) - 1


def _with_phrases(mentions: pl.DataFrame, text: str, terms: Sequence[Term]) -> pl.DataFrame:
    """A cue in which the very phrase begins has all its words, though it ends in the next."""
    (phrase,), every = plain_texts([text]), _every(terms)
    may_begin = pl.col("next_text").is_not_null() & (pl.col("exact") & 1 > 0)
    texts = mentions.filter(may_begin | (pl.col("exact") == every)).select("text", "next_text")

    def has(words: pl.Expr) -> pl.Expr:
        return plain(words).str.contains(phrase, literal=True).fill_null(False)

    own, following = pl.col("text"), pl.col("next_text")
    is_phrase = has(own) | (has(own + " " + following) & ~has(following))
    texts = texts.unique().filter(is_phrase).with_columns(is_phrase=True)
    return mentions.join(
        texts, ["text", "next_text"], "left", nulls_equal=True, maintain_order="left"
    ).with_columns(
        pl.col("is_phrase").fill_null(False),
        **{name: pl.when("is_phrase").then(every).otherwise(name) for name in ("has", "exact")},
    )


def _judged(mentions: pl.DataFrame, terms: Sequence[Term], frame_count: int) -> pl.DataFrame:
    """Each word counts by its rarity, and their sum by the share of the words that are there."""
    bits = [1 << at for at in range(len(terms))]
    counts = [mentions.filter(pl.col("has") & bit > 0)["row"].n_unique() for bit in bits]
    rarities = np.log1p(frame_count / np.maximum(counts, 1)) / ODDS_PER_COSINE

    def together(mask: pl.Expr) -> pl.Expr:
        return mask | mask.filter(~IS_CUE).bitwise_or().fill_null(0).over("row")

    def bonus(name: str) -> pl.Expr:
        mask = pl.col(name)
        each = ((mask & bit > 0) * rarity for bit, rarity in zip(bits, rarities, strict=True))
        return pl.sum_horizontal(pl.lit(0.0), *each) * mask.bitwise_count_ones() / len(terms)

    exact = pl.col("exact")
    return (
        mentions.with_columns(
            has=together(pl.col("has")),
            exact=together(exact),
            sure=together(exact * (pl.col("source") != "caption")),
        )
        .with_columns(
            is_full=pl.col("has") == _every(terms),
            is_exact=exact == _every(terms),
            is_sure=pl.col("sure") == _every(terms),
            bonus=_DOUBTFUL * bonus("has") + (1 - _DOUBTFUL) * bonus("sure"),
        )
        .select(_JUDGED.names())
    )
