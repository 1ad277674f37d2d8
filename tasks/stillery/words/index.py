"""The text index: SQLite's FTS5 in memory, with one segment for each source and year."""

import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import polars as pl

from stillery.engine.store import Snapshot
from stillery.storage.files import Partition
from stillery.support.hashing import digest
from stillery.support.threads import ahead
from stillery.words.sources import SOURCES, Source
from stillery.words.terms import plain

# Raise it when the same rows give other words or ids.
_VERSION = 2
# A row id is a partition's number, followed by so many bits for a text's id in that partition.
ID_BITS = 32
# Words come split and folded, and this tokenizer only parts them at spaces. It keeps no text.
_CREATE = "CREATE VIRTUAL TABLE texts USING fts5(words, content='', columnsize=0, tokenize=ascii)"


@dataclass(frozen=True)
class Span:
    """What one segment covers."""

    source: Source
    partitions: tuple[Partition, ...]

    @property
    def name(self) -> str:
        return f"{self.source.name}-{digest(_VERSION, [one.paths for one in self.partitions])}"

    @property
    def rows(self) -> int:
        return sum(one.rows for one in self.partitions)

    def indexed(self, tables: Snapshot) -> "Segment":
        return Segment.of(ahead(partial(self.source.read, tables), self.partitions, threads=4))


def spans_of(tables: Snapshot) -> Iterator[Span]:
    for source in SOURCES:
        files = sorted(tables.files(source.table).items())
        for _, some in groupby(files, lambda item: item[0][:4]):
            yield Span(source, tuple(partition for _, partition in some))


class Segment:
    def __init__(self, data: memoryview | None = None) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        # Otherwise a large sort would put words in a file.
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._db.execute("PRAGMA trusted_schema = OFF")
        if data:
            self._db.deserialize(data)

    def __del__(self) -> None:
        self._db.close()

    @classmethod
    def of(cls, mentions: Iterable[pl.DataFrame]) -> "Segment":
        """From each partition's mentions, in order."""
        parts = [
            some.unique("id").select(pl.col("id") + (number << ID_BITS), "indexed")
            for number, some in enumerate(mentions)
        ]
        texts = pl.concat(parts).sort("id").select("id", plain(pl.col("indexed")))
        db = (segment := cls())._db
        db.executescript(f"{_CREATE}; BEGIN")
        db.executemany("INSERT INTO texts(rowid, words) VALUES (?, ?)", texts.iter_rows())
        db.execute("COMMIT")
        return segment

    def as_bytes(self) -> bytes:
        self._db.executescript("INSERT INTO texts(texts) VALUES ('optimize'); VACUUM")
        return self._db.serialize()

    def having(self, phrases: Collection[str]) -> list[int]:
        """The row ids of the texts that have any of these plain phrases."""
        # Plain words hold no quotation mark, so nothing in them is syntax.
        query = " OR ".join(f'"{phrase}"' for phrase in phrases)
        return self._column("SELECT rowid FROM texts WHERE texts MATCH ?", [query]) if query else []

    @cached_property
    def vocabulary(self) -> pl.Series:
        self._column("CREATE VIRTUAL TABLE IF NOT EXISTS temp.v USING fts5vocab(main, texts, row)")
        return pl.Series(self._column("SELECT term FROM temp.v"), dtype=pl.String)

    def _column(self, sql: str, values: Sequence[str] = ()) -> list[Any]:
        with self._lock:
            return [value for (value,) in self._db.execute(sql, values)]
