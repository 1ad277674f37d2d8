"""Delta logs: create, list, commit and trim."""

import json
import os
import re
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from stillery.errors import StilleryError
from stillery.storage import disk
from stillery.storage.files import DataFile
from stillery.storage.location import Location

__all__ = ["DeltaError"]

LOG_FOLDER = "_delta_log"
_NO_PARTITION = "-"
_ENTRY = re.compile(r"(\d{20})\.")
# Published runs name old versions, so Delta must not trim the log by its own clock.
_KEEP_LOG = PostCommitHookProperties(cleanup_expired_logs=False)
_CONFIGURATION = {
    # Statistics would copy keys and positions into the log.
    "delta.dataSkippingNumIndexedCols": "0",
    # Opening a table in a bucket takes two requests for each commit since the last checkpoint.
    "delta.checkpointInterval": "5",
}


class Log:
    """One table's log, at one version."""

    def __init__(self, store: Location, name: str, table: DeltaTable) -> None:
        self._store, self.name = store, name
        self._table = table
        self._columns = _types(table.schema())

    @classmethod
    def open(cls, store: Location, name: str, version: int | None = None) -> "Log | None":
        try:
            return cls(store, name, DeltaTable(_uri(store, name), version, _storage_options(store)))
        except TableNotFoundError:
            return None

    @classmethod
    def create(cls, store: Location, name: str, schema: pa.Schema, partition: str | None) -> "Log":
        table = DeltaTable.create(
            _uri(store, name),
            schema,
            mode="ignore",
            partition_by=partition,
            configuration=_CONFIGURATION,
            storage_options=_storage_options(store),
        )
        (log := cls(store, name, table))._make_durable()
        return log

    @property
    def version(self) -> int:
        return self._table.version()

    def lacks(self, schema: pa.Schema) -> list[pa.Field]:
        return [field for field in schema if field.name not in self._columns]

    def widen(self, schema: pa.Schema) -> None:
        """Add the columns that the table lacks. Its files stay as they are."""
        fields = Schema.from_arrow(pa.schema(self.lacks(schema))).fields
        with self._committing() as properties:
            self._table.alter.add_columns(
                fields, commit_properties=properties, post_commithook_properties=_KEEP_LOG
            )
        self._columns = _types(self._table.schema())

    def differs(self, schema: pa.Schema) -> bool:
        return _types(Schema.from_arrow(schema)) != self._columns

    def redefine(self, schema: pa.Schema) -> None:
        """Give the table other columns. Its files stay, for the caller to replace."""
        nothing = [(name, "=", _NO_PARTITION) for name in self._table.metadata().partition_columns]
        self._commit([], "overwrite", nothing, schema=schema)
        self._columns = _types(self._table.schema())

    def files(self) -> list[DataFile]:
        actions = pa.table(self._table.get_add_actions(flatten=True))
        listed = actions.select(["path", "size_bytes", "num_records"]).to_pydict().values()
        return [
            DataFile(self.name, name.partition("/")[0].partition("=")[2], name, size, rows)
            for name, size, rows in sorted(zip(*listed, strict=True))
        ]

    def overwrite(self, file: DataFile, schema: pa.Schema) -> None:
        """Make a table without partitions hold just this file, and have this schema."""
        self._commit([file], "overwrite", schema=schema)

    def commit(self, added: Collection[DataFile], removed: Collection[DataFile] = ()) -> None:
        """This does not conflict with what others add meanwhile."""
        self._commit(added, "append", removed=removed, is_shared=True)

    def swap(self, added: Collection[DataFile], removed: Collection[DataFile]) -> None:
        """For a table with one writer."""
        self._commit(added, "append", removed=removed)

    def fence(self) -> None:
        """Use up the next version, so that nobody who opened the log earlier can commit."""
        self._commit([], "append", is_shared=True)

    def _commit(
        self,
        added: Collection[DataFile],
        mode: str,
        replaced: Any = None,
        removed: Collection[DataFile] = (),
        schema: pa.Schema | None = None,
        is_shared: bool = False,
    ) -> None:
        columns = self._table.metadata().partition_columns
        now_ms = time.time_ns() // 10**6
        actions = [
            AddAction(
                *(file.name, file.size, dict.fromkeys(columns, file.partition), now_ms, True),
                json.dumps({"numRecords": file.rows}),
            )
            for file in added
        ]
        removals = [
            RemoveAction(
                file.name,
                data_change=True,
                deletion_timestamp=now_ms,
                size=file.size,
                partition_values=dict.fromkeys(columns, file.partition),
            )
            for file in removed
        ]
        new = Schema.from_arrow(schema) if schema and self.differs(schema) else self._table.schema()
        with self._committing(is_shared) as properties:
            self._table.create_write_transaction(
                [*actions, *removals],
                mode,
                new,
                partition_by=columns,
                partition_filters=replaced,
                commit_properties=properties,
                post_commithook_properties=_KEEP_LOG,
            )

    @contextmanager
    def _committing(self, is_shared: bool = False) -> Iterator[CommitProperties | None]:
        """Unless the table is shared, a commit becomes the very next version or fails.

        Delta would put it after whatever came between, even from a writer that has lost the lease.
        """
        version, own = self.version + 1, uuid.uuid4().hex
        try:
            yield None if is_shared else CommitProperties({"attempt": own}, max_commit_retries=0)
        except CommitFailedError as error:
            if is_shared or not has_commit(self._store, self.name, version):
                raise
            # It is ours if only the answer was lost.
            if own.encode() not in log_folder(self._store, self.name).read(f"{version:020}.json"):
                raise self._overtaken() from error
        self._table.update_incremental()
        if not is_shared and self.version != version:
            raise self._overtaken()
        self._make_durable()

    def _overtaken(self) -> StilleryError:
        return StilleryError(
            f"Something else wrote to the table {self.name} during the run. Running again "
            "undoes that."
        )

    def _make_durable(self) -> None:
        """Delta does not, and a power cut could leave a published run without its entries."""
        folder = log_folder(self._store, self.name)
        if folder.is_local:
            names = [f"{self.version:020}.{end}" for end in ("json", "checkpoint.parquet")]
            for name in (*names, "_last_checkpoint", "", "..", "../.."):
                with suppress(OSError):
                    disk.make_durable(Path(folder.path(name)))

    def checkpoint(self) -> None:
        """Make this version and later ones readable without the entries before it."""
        self._table.create_checkpoint()
        self._make_durable()


def has_commit(store: Location, name: str, version: int) -> bool:
    """One request, where `exists` would also look for a folder of that name."""
    try:
        log_folder(store, name).read(f"{version:020}.json", 1)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def log_folder(store: Location, name: str) -> Location:
    return store / f"tables/{name}/{LOG_FOLDER}"


def log_entries(store: Location, name: str) -> dict[str, int]:
    """The version of each commit and checkpoint, oldest first."""
    found = (_ENTRY.match(entry) for entry in log_folder(store, name).names())
    return {match.string: int(match[1]) for match in found if match}


def dropped_files(store: Location, name: str, entry: str) -> dict[str, int]:
    """The names and sizes of the files that an entry took out of the table."""
    lines = log_folder(store, name).read(entry).splitlines() if entry.endswith(".json") else []
    removals = (json.loads(line).get("remove") for line in lines)
    return {removal["path"]: removal["size"] for removal in removals if removal}


def _types(schema: Schema) -> dict[str, object]:
    return {field["name"]: field["type"] for field in json.loads(schema.to_json())["fields"]}


def _uri(store: Location, name: str) -> str:
    return str(store / f"tables/{name}")


def _storage_options(store: Location) -> dict[str, str]:
    """Have Delta use the endpoint that s3fs found, wherever that was configured."""
    if store.protocol != "s3":
        return {}
    client = store.fs.s3.meta
    options = {"AWS_REGION": os.environ.get("AWS_REGION") or client.region_name or "us-east-1"}
    if not client.endpoint_url.endswith(".amazonaws.com"):
        options["AWS_ENDPOINT_URL"] = client.endpoint_url
        options["AWS_ALLOW_HTTP"] = str(client.endpoint_url.startswith("http:")).lower()
    return options
