"""Tables that are caches: anyone may add to them, and no run restores them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.engine.partitions import write_file
from stillery.engine.store import as_frame
from stillery.engine.table import Table
from stillery.storage.delta import DeltaError, Log
from stillery.storage.files import DataFile, read_parquet
from stillery.storage.location import Location
from stillery.support.threads import ahead

Row = dict[str, Any]

_ROWS_PER_COMMIT = 8192
_ATTEMPTS = 5


@dataclass(frozen=True)
class Cache:
    table: Table

    def read(self, store: Location, wanted: pl.Expr) -> pl.DataFrame:
        def read_all() -> tuple[pl.DataFrame, bool]:
            log = Log.open(store, self.table.name)
            return self.rows(store, self._current(log.files()) if log else [], wanted)

        rows, is_whole = _retried(read_all)
        # A compaction has taken files away. One that is lost for good is only computed again.
        return rows if is_whole else _retried(read_all)[0]

    def rows(
        self, store: Location, files: Sequence[str], wanted: pl.Expr
    ) -> tuple[pl.DataFrame, bool]:
        """The wanted rows of some files, and whether all of those exist."""

        def read_one(file: str) -> pl.DataFrame | None:
            with suppress(FileNotFoundError):
                return as_frame(read_parquet(store, f"tables/{self.table.name}/{file}")).filter(
                    wanted
                )
            return None

        parts = [part for part in ahead(read_one, files) if part is not None]
        return pl.concat([as_frame(self.table.schema.empty_table()), *parts]), len(parts) == len(
            files
        )

    def add(self, store: Location, rows: Sequence[Row]) -> None:
        file = self._write(store, pa.Table.from_pylist(rows, self.table.schema))
        _retried(lambda: Log.create(store, self.table.name, self.table.schema, None).commit([file]))

    def add_all(
        self, store: Location, batches: Iterable[list[Row]], advance: Callable[[int], None]
    ) -> None:
        """Commit now and then, so that little is lost if the work is cut short."""
        rows: list[Row] = []
        for batch in batches:
            rows += batch
            advance(len(batch))
            if len(rows) >= _ROWS_PER_COMMIT:
                self.add(store, rows)
                rows = []
        if rows:
            self.add(store, rows)

    def compact(self, store: Location, wanted: pl.Expr) -> list[DataFile]:
        """Make one file of the wanted rows. Returns the files that the table no longer names."""

        def attempt() -> list[DataFile]:
            if not (log := Log.open(store, self.table.name)):
                return []
            files = log.files()
            rows, is_whole = self.rows(store, self._current(files), wanted)
            if is_whole and len(files) <= 1 and rows.height == sum(file.rows for file in files):
                return []
            log.commit([self._write(store, rows.to_arrow().cast(self.table.schema))], files)
            return files

        return _retried(attempt)

    def _current(self, files: Sequence[DataFile]) -> list[str]:
        """Rows of another version count for nothing, and the next compaction drops them."""
        return [file.name for file in files if file.fingerprint == self.table.revision]

    def _write(self, store: Location, rows: pa.Table) -> DataFile:
        return write_file(store, self.table.new_file("", self.table.revision), rows)


def _retried[Result](attempt: Callable[[], Result]) -> Result:
    """Others may commit to the log, or trim it, while it is open here."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(DeltaError, FileNotFoundError):
            return attempt()
    return attempt()
