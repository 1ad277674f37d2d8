"""A store, and the published snapshot that readers see."""

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, groupby
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa

from stillery.engine.runs import last_run, read_runs
from stillery.engine.table import TEXT, Subject, Table
from stillery.errors import StilleryError, UsageError
from stillery.models.recipe import Recipe
from stillery.storage import disk
from stillery.storage.delta import Log
from stillery.storage.failures import storage_errors
from stillery.storage.files import DataFile, Partition
from stillery.storage.location import Location
from stillery.support.threads import ahead

FORMAT = 4
_FIRST_RELEASED_FORMAT = 3
# The files of tables, by name and version, and then by partition.
Listings = dict[tuple[str, int], dict[str, Partition]]

_MARKER = "stillery.json"
_PRIVATE = 0o700
FOLDERS = (
    *("tables", "site", "staging", "work", "cache", "lease"),
    *("classifiers", "decisions", "forgotten"),
)


def as_frame(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(table)


def as_arrow(rows: pl.DataFrame) -> pa.Table:
    """A copy to send to a worker. A slice would be pickled with all of its parent's buffers."""
    return rows.to_arrow(compat_level=pl.CompatLevel.oldest()).take(np.arange(rows.height))


@dataclass(frozen=True)
class Store:
    location: Location
    format: int = FORMAT

    @staticmethod
    @storage_errors()
    def is_at(place: str | PathLike[str]) -> bool:
        return Location.parse(place).exists(_MARKER)

    @classmethod
    @storage_errors()
    def open(cls, place: str | PathLike[str]) -> Self:
        location = Location.parse(place)
        try:
            found = int(json.loads(location.read(_MARKER))["format"])
        except (FileNotFoundError, NotADirectoryError):
            raise UsageError(
                f"There is no store at {location}. `stillery run` makes one."
            ) from None
        except (ValueError, TypeError, KeyError) as error:
            raise StilleryError(f"{location / _MARKER} is damaged: it names no format.") from error
        if found > FORMAT:
            raise UsageError(f"The store has format {found}, which needs a newer Stillery.")
        if found < _FIRST_RELEASED_FORMAT:
            raise UsageError(f"The store has format {found}, of no release. Run into a new store.")
        return cls(location, found)

    @classmethod
    def open_or_create(cls, location: Location) -> Self:
        if not location.exists(_MARKER):
            taken = taken_folders(location)
            if taken and not location.exists(_MARKER):  # Another run may just have made it.
                raise UsageError(
                    f"{location} is not a store, and a store would overwrite its {taken[0]!r}. "
                    "Choose a new folder."
                )
            if location.is_local:
                _make_private(Path(location.root))
            location.create(_MARKER, json.dumps({"format": FORMAT}).encode())
        store = cls.open(str(location))
        if location.is_local:
            _make_private_parts(Path(location.root))
        return store

    def upgrade(self) -> None:
        """Shut out older releases before the first write. Old rows stay readable as they are."""
        if self.format < FORMAT:
            self.location.write(_MARKER, json.dumps({"format": FORMAT}).encode())

    def remove_abandoned_files(self) -> None:
        """In a bucket, an unfinished file is no object."""
        if self.location.is_local:
            for folder in FOLDERS:
                disk.remove_abandoned(self.location.path(folder))

    @storage_errors()
    def runs(self) -> pa.Table:
        return read_runs(self.location, Log.open(self.location, "runs"))

    def published(self) -> "Snapshot":
        run = last_run(self.runs())
        return Snapshot(self.location, run["versions"] if run else {}, run)


def by_partition(files: Iterable[DataFile]) -> dict[str, Partition]:
    ordered = sorted(files, key=attrgetter("partition", "number", "name"))
    return {name: Partition(tuple(own)) for name, own in groupby(ordered, attrgetter("partition"))}


def every_file(partitions: Mapping[str, Partition]) -> list[DataFile]:
    return [file for partition in partitions.values() for file in partition.files]


def taken_folders(location: Location) -> list[str]:
    """Some S3 servers go on showing a folder for a while after it was emptied."""

    def is_taken(name: str) -> bool:
        return location.exists(name) and (location.is_local or bool((location / name).names()))

    return list(compress(FOLDERS, ahead(is_taken, FOLDERS)))


def _make_private(root: Path) -> None:
    """A folder that holds other things, or that is someone else's, keeps its mode."""
    root.mkdir(mode=_PRIVATE, parents=True, exist_ok=True)
    if set(os.listdir(root)) <= {"lost+found"}:
        with suppress(PermissionError):
            root.chmod(_PRIVATE)


def _make_private_parts(root: Path) -> None:
    """Below a folder that others may enter, each of the store's own is as closed as `tables`."""
    if root.stat().st_mode & 0o077:
        (tables := root / "tables").mkdir(_PRIVATE, exist_ok=True)
        for name in FOLDERS:
            (root / name).mkdir(tables.stat().st_mode & 0o777, exist_ok=True)


@dataclass(frozen=True)
class Snapshot:
    """Every table at one version. A table without a version is empty."""

    location: Location
    versions: dict[str, int]
    run: dict[str, Any] | None = None
    _listings: Listings = field(default_factory=dict, repr=False)
    # What an unpublished run, which has no row in `runs` yet, is to record of users' features.
    features: dict[str, Any] = field(default_factory=dict)

    @property
    def recipe(self) -> Recipe | None:
        run = self.run
        return Recipe(run["model"], run["revision"], run["preprocessing"]) if run else None

    def files(self, table: Table) -> dict[str, Partition]:
        """The table's files by partition."""
        if table.name not in self.versions:
            return {}
        if (key := (table.name, self.versions[table.name])) not in self._listings:
            if not (log := Log.open(self.location, *key)):
                raise StilleryError(f"The table {table.name} is missing from {self.location}.")
            self._listings[key] = by_partition(log.files())
        return self._listings[key]

    def count(self, table: Table) -> int:
        return sum(file.rows for file in self.files(table).values())

    def texts(self, name: str, columns: Sequence[str], partition: str = "part") -> pl.DataFrame:
        """Columns of text from a table that is known only by its name."""
        stored = {column: (TEXT, "") for column in columns if column != partition}
        return self.read(
            Table(name, "", stored, subject=Subject.STORE, partition=partition), columns
        )

    def ids(self, subject: Subject) -> pl.Series:
        """Every picture, content, file, frame, event or owner that there is."""
        return self.texts(subject.home, [subject.column]).to_series().drop_nulls().unique()

    def read(
        self,
        table: Table,
        columns: Sequence[str] | None = None,
        partitions: Collection[str] | None = None,
    ) -> pl.DataFrame:
        columns = list(columns or table.columns)
        stored = [name for name in columns if name != table.partition]
        files = [
            file
            for partition, file in self.files(table).items()
            if partitions is None or partition in partitions
        ]

        def read_one(partition: Partition) -> pl.DataFrame:
            rows = as_frame(table.read(self.location, partition.paths, stored))
            return rows.with_columns(pl.lit(partition.name).alias(table.partition)).select(columns)

        parts = ahead(read_one, files)
        rows = pl.concat([as_frame(table.schema.empty_table().select(columns)), *parts])
        # Polars has its own copy now, and its own allocator.
        pa.default_memory_pool().release_unused()
        return rows
