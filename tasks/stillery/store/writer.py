"""Commits. They are made by one process, under the lease, and are invisible until published."""

import hashlib
import json
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.store.delta import Log, has_commit
from stillery.store.files import DataFile, write_parquet
from stillery.store.lease import Lease
from stillery.store.schemas import RUNS, Table
from stillery.store.store import JSON_RUN_COLUMNS, Snapshot, Store
from stillery.threads import ahead

# Every reader reads all of `runs`, and every run writes it.
MOST_RUNS = 1000


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:16]


def fingerprints(rows: pl.DataFrame, by: str, salt: str = "") -> dict[str, str]:
    """A hash of each group's rows, whatever their order."""
    sums = rows.select(by, hash=rows.hash_rows()).group_by(by).agg(pl.col("hash").sum())
    return {group: digest(total, salt) for group, total in sums.iter_rows()}


class Writer:
    def __init__(self, store: Store, lease: Lease) -> None:
        self._store = store
        self._lease = lease

    def restore(self, tables: Sequence[Table], published: Snapshot) -> None:
        """Undo what unpublished runs committed."""

        def restore_one(table: Table) -> None:
            version = published.versions.get(table.name)
            if version is None or has_commit(self._store.location, table.name, version + 1):
                log, wanted = self._log(table), published.files(table)
                held = {file.partition: file for file in log.files()}
                lost = [file for file in wanted.values() if file != held.get(file.partition)]
                self._commit(log, lost, held.keys() - wanted.keys())

        list(ahead(restore_one, tables))

    def swap(self, table: Table, added: Sequence[DataFile], emptied: Collection[str]) -> int:
        """Replace and drop partitions in one commit, and return the table's version."""
        return self._commit(self._log(table), added, emptied)

    def replace(
        self, table: Table, rows: pl.DataFrame, partitions: Collection[str] | None = None
    ) -> int:
        """Make the table, or some partitions of it, hold `rows`. Only what differs is written."""
        rows = rows.select(table.schema.names)
        wanted = fingerprints(rows, table.partition)
        log = self._log(table)
        held = {file.partition: file.fingerprint for file in log.files()}

        def write(partition: str) -> DataFile:
            part = rows.filter(pl.col(table.partition) == partition).drop(table.partition)
            file = DataFile.new(table, partition, wanted[partition])
            arrow = part.to_arrow().cast(table.file_schema)
            size = write_parquet(self._store.location, file.path, arrow)
            return replace(file, size=size, rows=part.height)

        changed = [partition for partition in wanted if wanted[partition] != held.get(partition)]
        in_scope = held.keys() if partitions is None else held.keys() & partitions
        return self._commit(log, list(ahead(write, changed, threads=4)), in_scope - wanted.keys())

    def publish(self, run: dict[str, Any]) -> None:
        """The one commit that makes a run's tables visible."""
        earlier = self._store.runs()[1 - MOST_RUNS :]
        row = run | {name: json.dumps(run[name]) for name in JSON_RUN_COLUMNS}
        row["number"] = earlier["number"][-1].as_py() + 1 if earlier.num_rows else 1
        runs = pa.concat_tables([earlier, pa.Table.from_pylist([row], RUNS)])
        file = DataFile("runs", "", f"{uuid.uuid4().hex}.parquet", rows=runs.num_rows)
        size = write_parquet(self._store.location, file.path, runs)
        log = Log.create(self._store.location, "runs", RUNS, None)
        self._lease.check()
        log.swap([replace(file, size=size)])

    def _commit(self, log: Log, added: Sequence[DataFile], emptied: Collection[str]) -> int:
        if added or emptied:
            self._lease.check()
            log.swap(added, emptied)
        return log.version

    def _log(self, table: Table) -> Log:
        location = self._store.location
        return Log.open(location, table.name) or Log.create(
            location, table.name, table.schema, table.partition
        )
