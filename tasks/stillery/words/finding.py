"""Find the mentions of some words in a snapshot."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import polars as pl

from stillery.engine.owners import whole
from stillery.engine.store import Snapshot
from stillery.storage.files import Partition
from stillery.support.threads import ahead
from stillery.words.index import Segment, Span, spans_of
from stillery.words.sources import FILE_NAME, MENTION, NAMES, RECOGNISED, SOURCES, Source
from stillery.words.terms import Term

# Bit N of `has` is set if a mention has term N in any spelling, and of `exact` if beyond doubt.
_FOUND = pl.Schema({**MENTION, "part": pl.String(), "has": pl.Int64(), "exact": pl.Int64()})


class Finder:
    """It finds every owner's mentions. Callers keep those of the files and frames that they see."""

    def __init__(self, tables: Snapshot) -> None:
        self._tables = tables = whole(tables)
        self._read: dict[tuple[str, str], pl.DataFrame] = {}
        self._segments = [
            (span, Segment.of(ahead(partial(span.source.read, tables), span.partitions)))
            for span in spans_of(tables)
        ]

    def mentions(
        self, terms: Sequence[Term], sources: Collection[Source] = SOURCES
    ) -> pl.DataFrame:
        found = [
            some
            for span, segment in self._segments
            if terms and span.source in sources
            for some in self._within(span, segment, terms)
        ]
        return _together(found)

    def files_named(self, text: str, terms: Sequence[Term]) -> pl.DataFrame:
        """Numbers in file names are not indexed, so a name such as IMG_0042 is looked for whole."""
        found, every = [], pl.lit((1 << len(terms)) - 1, pl.Int64)
        if re.search(r"\d{3}", text) and len(terms) <= 3 and len(text) < 256:
            words = r"[\W_]*".join(re.findall(r"[^\W_]+", text))
            is_named = pl.col("key").str.contains(rf"(?i)(^|[\W_]){words}([^\d/][^/]*)?$")
            for name in self._tables.files(NAMES.table):
                files = self._tables.read(NAMES.table, ["key", "part"], [name]).filter(is_named)
                found.append(
                    files.with_columns(
                        source=pl.lit("file"), text=FILE_NAME, has=every, exact=every
                    )
                )
        return _together(found)

    def _within(
        self, span: Span, segment: Segment, terms: Sequence[Term]
    ) -> Iterator[pl.DataFrame]:
        def having(at: int, term: Term) -> Iterator[pl.DataFrame]:
            misread = term.misread(segment.vocabulary) if span.source is RECOGNISED else []
            for words, exact in ((term.spellings, 1 << at), ([*term.doubtful, *misread], 0)):
                yield segment.having(words).with_columns(
                    has=pl.lit(1 << at, pl.Int64), exact=pl.lit(exact, pl.Int64)
                )

        def in_partition(texts: pl.DataFrame) -> pl.DataFrame:
            partition = span.partitions[texts["number"][0]]
            found = self._mentions_in(span.source, partition).join(texts, "id")
            return found.with_columns(part=pl.lit(partition.name))

        texts = pl.concat(some for at, term in enumerate(terms) for some in having(at, term))
        texts = texts.group_by("number", "id").agg(pl.col("has", "exact").bitwise_or())
        return ahead(in_partition, texts.partition_by("number"))

    def _mentions_in(self, source: Source, partition: Partition) -> pl.DataFrame:
        if (name := (source.name, partition.name)) not in self._read:
            self._read[name] = source.read(self._tables, partition).drop("indexed")
        return self._read[name]


def _together(found: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=_FOUND), *found], how="diagonal").select(_FOUND.names())
