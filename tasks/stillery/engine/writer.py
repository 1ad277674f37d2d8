"""Commits. They are made by one process, under the lease, and are invisible until published."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.engine.fingerprints import fingerprints
from stillery.engine.heads import Heads
from stillery.engine.runs import RUNS, last_run, read_runs, with_run
from stillery.engine.store import Snapshot, Store
from stillery.engine.table import Table
from stillery.storage.delta import Log, has_commit
from stillery.storage.files import DataFile, write_parquet
from stillery.storage.lease import Lease
from stillery.support.threads import ahead

# Every reader reads all of `runs`, and every run writes it.
MOST_RUNS = 1000


class Writer:
    def __init__(self, store: Store, lease: Lease) -> None:
        self.store = store
        self.lease = lease
        self._heads = Heads(store, lease)

    @cached_property
    def published(self) -> Snapshot:
        """As this writer found it."""
        run = last_run(self._runs[1])
        return self.snapshot(run["versions"] if run else {}, run)

    def snapshot(self, versions: Mapping[str, int], run: dict[str, Any] | None = None) -> Snapshot:
        """It knows all that this writer has opened and committed, so it opens fewer logs."""
        return Snapshot(self.store.location, dict(versions), run, self._heads.listings)

    def open_all(self, tables: Sequence[Table]) -> None:
        """Opening logs side by side takes no longer than opening one, if the wait is storage's."""
        list(ahead(partial(self._heads.open, creates=False), tables, len(tables)))

    def create_missing(self, tables: Sequence[Table]) -> None:
        """Ahead of their first use, which would otherwise have to wait for it."""
        for table in tables:
            if table.name not in self.published.versions:
                self._heads.create(table)

    def overlapping(self) -> AbstractContextManager[None]:
        """In here, commits are made in the background. Only `snapshot` sees them at once."""
        return self._heads.overlapping()

    def restore(self, tables: Sequence[Table], published: Snapshot) -> None:
        """Undo what unpublished runs committed."""

        def restore_one(table: Table) -> None:
            version = published.versions.get(table.name)
            if self._is_past(table, version):
                held, wanted = self._heads.files(table), published.files(table)
                lost = [file for file in wanted.values() if file != held.get(file.partition)]
                self.swap(table, lost, held.keys() - wanted.keys())

        list(ahead(restore_one, tables, len(tables)))

    def swap(self, table: Table, added: Sequence[DataFile], emptied: Collection[str]) -> int:
        """Replace and drop partitions in one commit, and return the table's version."""
        return self._heads.swap(table, added, emptied)

    def replace(
        self,
        table: Table,
        rows: pl.DataFrame,
        partitions: Collection[str] | None = None,
        revision: str = "",
    ) -> int:
        """Make the table, or some partitions of it, hold `rows`. Only what differs is written."""
        rows = rows.select(table.schema.names)
        wanted = {name: revision + own for name, own in fingerprints(rows, table.partition).items()}
        held = {name: file.fingerprint for name, file in self._heads.files(table).items()}

        def write(partition: str) -> DataFile:
            part = rows.filter(pl.col(table.partition) == partition).drop(table.partition)
            file = table.new_file(partition, wanted[partition])
            arrow = part.to_arrow().cast(table.file_schema)
            size = write_parquet(self.store.location, file.path, arrow)
            return replace(file, size=size, rows=part.height)

        changed = [partition for partition in wanted if wanted[partition] != held.get(partition)]
        in_scope = held.keys() if partitions is None else held.keys() & partitions
        return self.swap(table, list(ahead(write, changed, threads=4)), in_scope - wanted.keys())

    def publish(self, run: dict[str, Any]) -> None:
        """The one commit that makes a run's tables visible."""
        log, earlier = self._runs
        del self._runs
        runs, file = with_run(earlier[1 - MOST_RUNS :], run), RUNS.new_file("", "")
        file = replace(file, size=write_parquet(self.store.location, file.path, runs))
        log = log or Log.create(self.store.location, RUNS.name, RUNS.schema, None)
        self.lease.check()
        if log.lacks(RUNS.schema):
            self.store.upgrade()
        log.swap([replace(file, rows=runs.num_rows)], schema=RUNS.schema)

    @cached_property
    def _runs(self) -> tuple[Log | None, pa.Table]:
        log = Log.open(self.store.location, "runs")
        return log, read_runs(self.store.location, log)

    def _is_past(self, table: Table, version: int | None) -> bool:
        if version is None:
            self._heads.open(table, creates=False)
        elif table.name not in self._heads.versions:
            return has_commit(self.store.location, table.name, version + 1)
        return self._heads.versions.get(table.name, 0) > (version or 0)
