"""Commits. They are made by one process, under the lease, and are invisible until published."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import chain
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.engine.fingerprints import fingerprints
from stillery.engine.heads import Heads
from stillery.engine.partitions import unchanged, write_file, write_files
from stillery.engine.runs import RUNS, last_run, read_runs, with_run
from stillery.engine.store import Snapshot, Store, every_file
from stillery.engine.table import Table
from stillery.storage.delta import Log, has_commit, log_entries
from stillery.storage.files import DataFile, Partition
from stillery.storage.lease import Lease
from stillery.support.threads import ahead

# Every reader reads all of `runs`, and every run writes it.
MOST_RUNS = 1000


class Writer:
    def __init__(self, store: Store, lease: Lease) -> None:
        self.store = store
        self.lease = lease
        self._heads = Heads(store, lease)
        # The tables that were restored and have not been written to since.
        self._restored: dict[str, Snapshot] = {}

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
        if self.published.run and not self.store.location.is_local:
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
            self._undo(table, published)
            self._restored[table.name] = published

        list(ahead(restore_one, tables, len(tables)))

    def swap(self, table: Table, added: Sequence[DataFile], emptied: Collection[str]) -> int:
        """Replace and drop partitions in one commit, and return the table's version."""
        self._files(table)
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
        held = self._files(table)

        def write(name: str) -> list[DataFile]:
            part = rows.filter(pl.col(table.partition) == name).drop(table.partition)
            file = table.new_file(name, wanted[name], keepable := table.keepable(held.get(name)))
            kept, part = unchanged(self.store.location, table, part, keepable)
            new = part.to_arrow().cast(table.file_schema)
            return kept + write_files(self.store.location, table, file, new)

        changed = [n for n in wanted if n not in held or held[n].fingerprint != wanted[n]]
        in_scope = held.keys() if partitions is None else held.keys() & partitions
        written = list(chain.from_iterable(ahead(write, changed, threads=4)))
        return self.swap(table, written, in_scope - wanted.keys())

    def publish(self, run: dict[str, Any]) -> None:
        """The one commit that makes a run's tables visible."""
        log, earlier = self._runs
        del self._runs
        runs, file = with_run(earlier[1 - MOST_RUNS :], run), RUNS.new_file("", "")
        file = write_file(self.store.location, file, runs)
        log = log or Log.create(self.store.location, RUNS.name, RUNS.schema, None)
        self.lease.check()
        if log.lacks(RUNS.schema):
            self.store.upgrade()
        log.overwrite(file, RUNS.schema)

    @cached_property
    def _runs(self) -> tuple[Log | None, pa.Table]:
        log = Log.open(self.store.location, "runs")
        return log, read_runs(self.store.location, log)

    def _files(self, table: Table) -> dict[str, Partition]:
        """A paused writer's commit may land between `restore` and the opening of the log."""
        if published := self._restored.pop(table.name, None):
            self._heads.files(table)
            self._undo(table, published)
        return self._heads.files(table)

    def _undo(self, table: Table, published: Snapshot) -> None:
        if self._is_past(table, published.versions.get(table.name)):
            held, wanted = self._heads.files(table), published.files(table)
            lost = {name: own for name, own in wanted.items() if own != held.get(name)}
            self._heads.swap(table, every_file(lost), held.keys() - wanted.keys())

    def _is_past(self, table: Table, version: int | None) -> bool:
        if version is None:
            # Delta would first set up a client of its own, only to find that there is no log.
            if table.name not in self._heads.versions and log_entries(
                self.store.location, table.name
            ):
                self._heads.open(table, creates=False)
        elif table.name not in self._heads.versions:
            return has_commit(self.store.location, table.name, version + 1)
        return self._heads.versions.get(table.name, 0) > (version or 0)
