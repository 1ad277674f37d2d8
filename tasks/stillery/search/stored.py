"""Read `frames` for a library: all at once, or in a large store only what a question needs."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched

import numpy as np
import polars as pl
import pyarrow as pa

from stillery.clocks.tables import CORRECTIONS
from stillery.engine.owners import Owned
from stillery.engine.store import Snapshot, as_frame
from stillery.frames.tables import FRAMES
from stillery.ingest.streams import corrected
from stillery.ingest.towns import PLACES
from stillery.search.vectors import CodedVectors, FileCodes, Halves, HeldVectors, holders
from stillery.storage.files import Partition, as_bytes, read_with_end
from stillery.support.arrays import Indices, Mask
from stillery.support.threads import IO_THREADS, ahead

_COLUMNS = [
    *(
        "frame_id",
        "key",
        "content_id",
        "picture_id",
        "position_s",
        "owner",
        "camera",
        "local_time",
        "time_known",
    ),
    *(*PLACES, "activity", "quality", "brightness"),
    *("interest", "looks", "kind"),
]
# Every sentence is read against these, so a large store counts them as it reads its codes.
NAMES = [*PLACES, "owner", "time_known"]
_FILES_AT_ONCE = 128


class _NoCodesError(Exception):
    """The store is of format 3, and has not been run since."""


class StoredFrames:
    """Parts are days, or single files if there are codes. Those of `earlier` are not read again."""

    vectors: HeldVectors | CodedVectors

    def __init__(
        self,
        tables: Snapshot,
        days: Sequence[Partition],
        most_exact: int,
        earlier: "StoredFrames | None",
    ) -> None:
        self._tables, self._threads = tables, 4 if tables.location.is_local else IO_THREADS
        self._frames: dict[Partition, pl.DataFrame] = {}
        self._halves: dict[Partition, Halves] = {}
        self._counted: list[pl.DataFrame] = []
        if (count := sum(day.rows for day in days)) <= most_exact:
            sizes = self._hold_halves(days, earlier)
        else:
            try:
                sizes = self._hold_codes(days, count, earlier)
            except _NoCodesError:
                sizes = self._hold_halves(days, earlier)
        self.starts = np.cumsum([0, *sizes])

    def whole(self) -> pl.DataFrame:
        read = ahead(lambda part: self._read(part, _COLUMNS), self._parts, self._threads)
        self._frames = dict(zip(self._parts, read, strict=True))
        return self._joined(list(self._frames.values()), _COLUMNS)

    def take(self, rows: Indices) -> pl.DataFrame:
        numbers = holders(self.starts, rows)

        def read(number: int) -> pl.DataFrame:
            own: Indices = rows[numbers == number] - self.starts[number]
            return self._read(self._parts[number], _COLUMNS)[own]

        found = self._joined(list(ahead(read, np.unique(numbers), self._threads)), _COLUMNS)
        return found.select(pl.all().gather(np.argsort(np.argsort(numbers, kind="stable"))))

    def select(self, columns: Sequence[str | pl.Expr]) -> pl.DataFrame:
        """Some files at a time, so that only the result has to fit in memory."""
        made = [pl.col(one) if isinstance(one, str) else one for one in columns]
        used = {name for one in made for name in one.meta.root_names()}
        if "local_time" in used and self._corrections.height:
            used.add("frame_id")
        stored = [name for name in _COLUMNS if name in used] or ["owner"]
        return pl.concat(some.select(made).rechunk() for some in self._batches(stored))

    @cached_property
    def names(self) -> pl.DataFrame:
        """Combinations of `NAMES`, perhaps repeated, each with a `count` of frames."""
        if (
            self._counted
            and (counted := pl.concat(self._counted))["count"].sum() == self.starts[-1]
        ):
            return counted
        batches = self._batches(NAMES)
        return pl.concat(some.group_by(NAMES).len("count") for some in batches)

    @cached_property
    def _corrections(self) -> pl.DataFrame:
        return self._tables.read(CORRECTIONS)

    def _batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        parts = ahead(lambda part: self._read(part, columns), self._parts, self._threads)
        return (self._joined(some, columns) for some in batched(parts, _FILES_AT_ONCE))

    def _joined(self, parts: Sequence[pl.DataFrame], columns: Sequence[str]) -> pl.DataFrame:
        nothing = as_frame(FRAMES.schema.empty_table().select([*columns, "day"]))
        recorded = pl.concat([nothing, *parts])
        return corrected(recorded, self._corrections) if "local_time" in columns else recorded

    def _read(self, part: Partition, columns: Sequence[str]) -> pl.DataFrame:
        if (held := self._frames.get(part)) is not None:
            return held.select(*columns, "day")
        return self._as_frames(part, self._table(part, columns), columns)

    def _table(self, part: Partition, columns: Sequence[str]) -> pa.Table:
        return FRAMES.read(self._tables.location, part.paths, self._with_owner(columns))

    def _as_frames(self, part: Partition, table: pa.Table, columns: Sequence[str]) -> pl.DataFrame:
        frames = as_frame(table.select(columns)).with_columns(day=pl.lit(part.name))
        return frames.filter(self._is_own(table)) if isinstance(self._tables, Owned) else frames

    def _with_owner(self, columns: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*columns, *["owner"] * isinstance(self._tables, Owned)]))

    def _is_own(self, table: pa.Table) -> Mask:
        if not isinstance(self._tables, Owned):
            return np.ones(len(table), bool)
        owners = as_frame(table.select(["owner"]))
        return owners.select(self._tables.is_own(FRAMES).fill_null(False)).to_series().to_numpy()

    def _hold_halves(self, days: Sequence[Partition], earlier: "StoredFrames | None") -> list[int]:
        def load(day: Partition) -> tuple[pl.DataFrame, Halves]:
            if earlier and day in earlier._halves:
                return earlier._frames[day], earlier._halves[day]
            table = self._table(day, [*_COLUMNS, "embedding_f16"])
            halves = as_bytes(table["embedding_f16"]).view("<f2")[self._is_own(table)]
            return self._as_frames(day, table, _COLUMNS), halves

        self._parts, self._frames = list(days), {}
        for day, loaded in zip(days, ahead(load, days, threads=4), strict=True):
            self._frames[day], self._halves[day] = loaded
        self.vectors = HeldVectors(list(self._halves.values()))
        return [len(block) for block in self._halves.values()]

    def _hold_codes(
        self, days: Sequence[Partition], count: int, earlier: "StoredFrames | None"
    ) -> list[int]:
        store, held = self._tables.location, {}
        self._parts = [Partition((file,)) for day in days for file in day.files if file.rows]
        if earlier and isinstance(earlier.vectors, CodedVectors):
            held = {file.path: file for file in earlier.vectors.files}
            self._frames = {
                one: earlier._frames[one] for one in {*self._parts} & {*earlier._frames}
            }

        def load(part: Partition) -> tuple[FileCodes, pa.Table | None]:
            if (path := part.paths[0]) in held:
                return held[path], None
            columns = [*NAMES, "code", "code_origin"]
            table, end = read_with_end(store, path, columns, "embedding_f16")
            if "code" not in table.column_names:
                raise _NoCodesError
            codes = FileCodes.of(path, table, end, np.flatnonzero(self._is_own(table)))
            return codes, table.select(NAMES)

        def loaded() -> Iterator[FileCodes]:
            for some in batched(ahead(load, self._parts, self._threads), _FILES_AT_ONCE):
                yield from (codes for codes, _ in some)
                if tables := [names for _, names in some if names is not None]:
                    names = as_frame(pa.concat_tables(tables)).group_by(NAMES).len("count")
                    if isinstance(self._tables, Owned):
                        names = names.filter(self._tables.is_own(FRAMES))
                    self._counted.append(names)

        self.vectors = CodedVectors(store, loaded(), count)
        return [len(file.signs) for file in self.vectors.files]
