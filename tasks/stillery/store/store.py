"""A store, and the published snapshot that readers see."""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from botocore.exceptions import BotoCoreError

from stillery.errors import StilleryError, UsageError
from stillery.features.recipe import Recipe
from stillery.location import Location
from stillery.store.delta import DeltaError, Log
from stillery.store.files import DataFile, read_parquet
from stillery.store.schemas import RUNS, Table
from stillery.threads import ahead

FORMAT = 3
JSON_RUN_COLUMNS = ("versions", "counts", "skipped", "seconds")

_MARKER = "stillery.json"
FOLDERS = (
    *("tables", "site", "staging", "work", "cache", "lease"),
    *("classifiers", "decisions", "forgotten"),
)


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, BotoCoreError, DeltaError) as error:
        raise StilleryError(f"Storage failed: {type(error).__name__}: {error}") from error


def as_frame(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(table)


def as_arrow(rows: pl.DataFrame) -> pa.Table:
    """A copy to send to a worker. A slice would be pickled with all of its parent's buffers."""
    return rows.to_arrow(compat_level=pl.CompatLevel.oldest()).take(np.arange(rows.height))


@dataclass(frozen=True)
class Store:
    location: Location

    @staticmethod
    def is_at(place: str | PathLike[str]) -> bool:
        return Location.parse(place).exists(_MARKER)

    @classmethod
    def open(cls, place: str | PathLike[str]) -> Self:
        location = Location.parse(place)
        if not location.exists(_MARKER):
            raise UsageError(f"There is no store at {location}. `stillery run` makes one.")
        if (found := json.loads(location.read(_MARKER))["format"]) > FORMAT:
            raise UsageError(f"The store has format {found}, which needs a newer Stillery.")
        if found < FORMAT:
            raise UsageError(f"The store has format {found}, of no release. Run into a new store.")
        return cls(location)

    @classmethod
    def open_or_create(cls, location: Location) -> Self:
        if not location.exists(_MARKER):
            if taken := [name for name in FOLDERS if location.exists(name)]:
                raise UsageError(
                    f"{location} is not a store, and a store would overwrite its {taken[0]!r}. "
                    "Choose a new folder."
                )
            if location.is_local:
                Path(location.root).mkdir(mode=0o700, parents=True, exist_ok=True)
            location.create(_MARKER, json.dumps({"format": FORMAT}).encode())
        return cls.open(str(location))

    def runs(self) -> pa.Table:
        files = log.files() if (log := Log.open(self.location, "runs")) else []
        return read_parquet(self.location, files[0].path) if files else RUNS.empty_table()

    def published(self) -> "Snapshot":
        if not (runs := self.runs()).num_rows:
            return Snapshot(self.location, {})
        (run,) = runs.slice(runs.num_rows - 1).to_pylist()
        run |= {name: json.loads(run[name]) for name in JSON_RUN_COLUMNS}
        return Snapshot(self.location, run["versions"], run)


@dataclass(frozen=True)
class Snapshot:
    """Every table at one version. A table without a version is empty."""

    location: Location
    versions: dict[str, int]
    run: dict[str, Any] | None = None
    _files: dict[str, dict[str, DataFile]] = field(default_factory=dict, repr=False)

    @property
    def recipe(self) -> Recipe | None:
        run = self.run
        return Recipe(run["model"], run["revision"], run["preprocessing"]) if run else None

    def files(self, table: Table) -> dict[str, DataFile]:
        """The table's files by partition."""
        if table.name not in self.versions:
            return {}
        if table.name not in self._files:
            if not (log := Log.open(self.location, table.name, self.versions[table.name])):
                raise StilleryError(f"The table {table.name} is missing from {self.location}.")
            self._files[table.name] = {file.partition: file for file in log.files()}
        return self._files[table.name]

    def count(self, table: Table) -> int:
        return sum(file.rows for file in self.files(table).values())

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

        def read_one(file: DataFile) -> pl.DataFrame:
            rows = as_frame(read_parquet(self.location, file.path, stored))
            return rows.with_columns(pl.lit(file.partition).alias(table.partition)).select(columns)

        parts = ahead(read_one, files)
        rows = pl.concat([as_frame(table.schema.empty_table().select(columns)), *parts])
        # Polars has its own copy now, and its own allocator.
        pa.default_memory_pool().release_unused()
        return rows
