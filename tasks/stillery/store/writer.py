"""Commits. They are made by one process, under the lease, and are invisible until published."""

import hashlib
import json
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.store.delta import Log
from stillery.store.files import DataFile, write_parquet
from stillery.store.lease import Lease
from stillery.store.schemas import RUNS, Table
from stillery.store.store import JSON_RUN_COLUMNS, Snapshot, Store
from stillery.threads import ahead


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
            log = self._log(table)
            version = published.versions.get(table.name, 0)
            if log.version != version and log.files() != list(published.files(table).values()):
                self._lease.check()
                log.restore(version)

        list(ahead(restore_one, tables))

    def swap(self, table: Table, added: Sequence[DataFile], emptied: Collection[str]) -> int:
        """Replace and drop partitions in one commit, and return the table's version."""
        log = self._log(table)
        if added or emptied:
            self._lease.check()
            log.swap(added, emptied)
        return log.version

    def replace(
        self, table: Table, rows: pl.DataFrame, partitions: Collection[str] | None = None
    ) -> int:
        """Make the table, or some partitions of it, hold `rows`. Only what differs is written."""
        rows = rows.select(table.schema.names)
        wanted = fingerprints(rows, table.partition)
        held = {file.partition: file.fingerprint for file in self._log(table).files()}

        def write(partition: str) -> DataFile:
            part = rows.filter(pl.col(table.partition) == partition).drop(table.partition)
            file = DataFile.new(table, partition, wanted[partition])
            arrow = part.to_arrow().cast(table.file_schema)
            size = write_parquet(self._store.location, file.path, arrow)
            return replace(file, size=size, rows=part.height)

        changed = [partition for partition in wanted if wanted[partition] != held.get(partition)]
        in_scope = held.keys() if partitions is None else held.keys() & partitions
        return self.swap(table, list(ahead(write, changed, threads=4)), in_scope - wanted.keys())

    def publish(self, run: dict[str, Any]) -> None:
        """The one commit that makes a run's tables visible."""
        earlier = self._store.runs()
        row = run | {name: json.dumps(run[name]) for name in JSON_RUN_COLUMNS}
        row["number"] = earlier.num_rows + 1
        runs = pa.concat_tables([earlier, pa.Table.from_pylist([row], RUNS)])
        file = DataFile("runs", "", f"{uuid.uuid4().hex}.parquet", rows=runs.num_rows)
        size = write_parquet(self._store.location, file.path, runs)
        log = Log.create(self._store.location, "runs", RUNS, None)
        self._lease.check()
        log.swap([replace(file, size=size)])

    def _log(self, table: Table) -> Log:
        location = self._store.location
        return Log.open(location, table.name) or Log.create(
            location, table.name, table.schema, table.partition
        )
