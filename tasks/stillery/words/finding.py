"""Find the mentions of some words in a snapshot."""

import re
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from stillery.engine.owners import whole
from stillery.engine.store import Snapshot
from stillery.storage.files import Partition
from stillery.support.threads import ahead
from stillery.words.index import ID_BITS, Segment, Span, spans_of
from stillery.words.saved import load_segment
from stillery.words.sources import FILE_NAME, MENTION, NAMES, RECOGNISED, SOURCES, Source
from stillery.words.terms import Term

# Bit N of `has` is set if a mention has term N in any spelling, and of `exact` if beyond doubt.
_FOUND = pl.Schema({**MENTION, "part": pl.String(), "has": pl.Int64(), "exact": pl.Int64()})


class Finder:
    """It finds every owner's mentions. Callers keep those of the files and frames that they see."""

    def __init__(self, tables: Snapshot) -> None:
        self._tables = tables = whole(tables)
        self._read: dict[tuple[str, str], pl.DataFrame] = {}
        spans = list(spans_of(tables))
        segments = ahead(lambda span: load_segment(tables, span), spans, threads=4)
        self._segments = list(zip(spans, segments, strict=True))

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

    def _within(self, span: Span, segment: Segment, terms: Sequence[Term]) -> list[pl.DataFrame]:
        def in_partition(texts: pl.DataFrame) -> pl.DataFrame:
            partition = span.partitions[texts["number"][0]]
            found = self._mentions_in(span.source, partition).join(texts, "id")
            return found.with_columns(part=pl.lit(partition.name))

        if not (found := list(_texts_with(terms, segment, span.source))):
            return []
        texts = pl.concat(found).group_by("id").agg(pl.col("has", "exact").bitwise_or())
        size = 1 << ID_BITS
        texts = texts.with_columns(number=pl.col("id") // size, id=pl.col("id") % size)
        return list(ahead(in_partition, texts.partition_by("number")))

    def _mentions_in(self, source: Source, partition: Partition) -> pl.DataFrame:
        if (name := (source.name, partition.name)) not in self._read:
            self._read[name] = source.read(self._tables, partition).drop("indexed")
        return self._read[name]


def _texts_with(terms: Sequence[Term], segment: Segment, source: Source) -> Iterator[pl.DataFrame]:
    for at, term in enumerate(terms):
        misread = term.misread(segment.vocabulary) if source is RECOGNISED else []
        for words, exact in ((term.spellings, 1 << at), ([*term.doubtful, *misread], 0)):
            if ids := segment.having(words):
                yield pl.DataFrame({"id": ids}).with_columns(
                    has=pl.lit(1 << at, pl.Int64), exact=pl.lit(exact, pl.Int64)
                )


def _together(found: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=_FOUND), *found], how="diagonal").select(_FOUND.names())
