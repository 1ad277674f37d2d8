"""What the stages of one run hand on to each other. It is kept until the run ends."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import polars as pl
import pyarrow as pa

from stillery.errors import StilleryError
from stillery.storage.files import parquet_writer
from stillery.storage.location import Location
from stillery.support.hashing import digest

_STATE = "state.json"
_ROWS_AT_ONCE = 250_000


@dataclass
class State:
    started: str
    recipe: dict[str, Any]
    # A fingerprint of all that the run depends on, and whether the published run had another.
    inputs: str
    changed: bool
    # Each table's Delta version so far, and the revision of its declaration where it has one.
    versions: dict[str, int]
    revisions: dict[str, str]
    counts: dict[str, int]
    skipped: dict[str, int]
    # The ids of the private zones, and of the erasures that this run will finish.
    zones: list[str]
    erasures: list[str]
    # Whether it takes something private out of the published tables.
    erases: bool = False
    # Whether it erased stored files before it had measured any clock.
    may_erase_evidence: bool = False
    # Whether the published run differs in its listing alone: not in settings, rules or versions.
    has_same_rules: bool = False
    # `forget` works from the tables alone.
    has_source: bool = True
    changed_settings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    # What the store is to record of users' features, by name.
    features: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class WorkFile:
    name: str
    columns: Mapping[str, Any]
    is_for_workers: bool = False


@dataclass(frozen=True)
class Work:
    store: Location
    run_id: str
    # If one process runs every stage, only what workers need has to go through the store.
    is_in_one_process: bool = False
    _held: dict[str, pl.DataFrame] = field(default_factory=dict)

    def path(self, file: WorkFile, part: int | None = None) -> str:
        """Within the store. Tasks that write one file between them each write a `part`."""
        return f"{self._folder}/{file.name}{'' if part is None else f'/{part}'}.parquet"

    def has(self, file: WorkFile) -> bool:
        if self.is_in_one_process and not file.is_for_workers:
            return file.name in self._held
        return self.store.exists(self.path(file))

    def save(self, file: WorkFile, rows: pl.DataFrame | None = None) -> None:
        """In slices, since Arrow's copy of ten million keys would not fit beside them."""
        nothing = pl.DataFrame(schema=file.columns)
        rows = nothing if rows is None else rows.select(nothing.columns).cast(nothing.schema)
        if self.is_in_one_process and not file.is_for_workers:
            self._held[file.name] = rows
            return
        with (
            self.store.writing(self.path(file)) as stream,
            parquet_writer(stream, nothing.to_arrow().schema) as writer,
        ):
            for part in rows.iter_slices(_ROWS_AT_ONCE):
                writer.write_table(part.to_arrow())
        pa.default_memory_pool().release_unused()

    def load(self, file: WorkFile, part: int | None = None) -> pl.DataFrame:
        if file.name in self._held:
            return self._held[file.name]
        return pl.read_parquet(self.store.read(self.path(file, part)))

    def save_state(self, state: State) -> None:
        if not self.is_in_one_process:
            self.store.write(f"{self._folder}/{_STATE}", json.dumps(asdict(state)).encode())

    def load_state(self) -> State:
        try:
            return State(**json.loads(self.store.read(f"{self._folder}/{_STATE}")))
        except FileNotFoundError as error:
            raise StilleryError(
                f"The run {self.run_id} has no plan. Run the plan stage."
            ) from error

    @property
    def _folder(self) -> str:
        return f"work/{digest(self.run_id)}"
