"""Bring declared tables up to date. Their functions say what the rows are, and this commits them.

A function has three ways to do so, from the cheapest to write to the cheapest to run: `put` all
rows, have workers write the stale `parts`, or redo the stale `periods` within partitions.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.store import Snapshot
from stillery.engine.table import Table
from stillery.engine.work import State, Work
from stillery.engine.writer import Writer
from stillery.models.recipe import Recipe
from stillery.runtime.cluster import Cluster
from stillery.storage.files import DataFile
from stillery.storage.location import Location
from stillery.support.hashing import digest

_MONTH = len("2015-04")
_ROWS_PER_TASK = 4096
_DAYS_PER_TASK = 32


@dataclass(frozen=True)
class Parts:
    """For each partition whose inputs differ, the file that a worker is to write."""

    stale: dict[str, DataFile]
    # The files of those partitions that may stay, if all their rows are still right.
    keepable: dict[str, tuple[DataFile, ...]]
    # Takes the files that were written or stay. Partitions that are no longer wanted are dropped.
    commit: Callable[[Iterable[DataFile]], None]


@dataclass(frozen=True)
class Periods:
    """For each period whose inputs differ, its fingerprint, and the rows that it had."""

    stale: dict[str, str]
    replaced: pl.DataFrame
    # Takes the new rows of those periods. It may also be given some columns' new values for rows
    # of other periods, with each one's id and `period`.
    commit: Callable[..., None]


class Build:
    """What a table's function may use."""

    def __init__(
        self, source: Location, settings: Settings, cluster: Cluster, work: Work, writer: Writer
    ) -> None:
        self.source, self.store = source, work.store
        self.settings, self.cluster, self.work = settings, cluster, work
        self.published = writer.published
        self._writer = writer
        self._results: dict[Callable[[Build], Any], Any] = {}
        self._rows: dict[tuple[str, int | None], pl.DataFrame] = {}

    @cached_property
    def state(self) -> State:
        return self.work.load_state()

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.state.recipe)

    @property
    def tables(self) -> Snapshot:
        """The tables as this run has left them so far."""
        return replace(self._writer.snapshot(self.state.versions), features=self.state.features)

    def once[Result](self, function: Callable[["Build"], Result]) -> Result:
        """For what several functions need, and takes requests to work out."""
        if function not in self._results:
            self._results[function] = function(self)
        result: Result = self._results[function]
        return result

    def read_once(self, table: Table) -> pl.DataFrame:
        """A large table as it is now, for the functions that need all of it one after the other."""
        wanted = table.name, self.state.versions.get(table.name)
        if wanted not in self._rows:
            self._rows = {wanted: self.tables.read(table)}
        return self._rows[wanted]

    def update(self, tables: Sequence[Table]) -> None:
        """Call each table's function, once and in order. An earlier attempt is undone first."""
        self.restore(tables)
        self._rows = {}
        for function in dict.fromkeys(table.function for table in tables if table.function):
            resolve_name(function)(self)

    def restore(self, tables: Sequence[Table]) -> None:
        self._writer.restore([table for table in tables if not table.is_cache], self.published)

    def open(self, tables: Sequence[Table]) -> None:
        self._writer.open_all(tables)

    def create(self, tables: Sequence[Table]) -> None:
        self._writer.create_missing(tables)

    def is_outdated(self, table: Table) -> bool:
        """Whether its rows are from another model or version, so that none can be carried on."""
        last, recipe = self.published.run, self.published.recipe
        if last is None or recipe is None:
            return True
        is_revised = self.state.revisions.get(table.name) != last["revisions"].get(table.name)
        return is_revised or (table.uses_model and recipe.id != self.recipe.id)

    def previous(
        self,
        table: Table,
        columns: Sequence[str] | None = None,
        partitions: Collection[str] | None = None,
    ) -> pl.DataFrame:
        """The published rows, unless they are outdated."""
        return self.published.read(table, columns, () if self.is_outdated(table) else partitions)

    def marks(self, table: Table) -> pl.Expr:
        """For each row's partition of that table, a fingerprint of what this run has put there."""
        marks = {name: file.fingerprint for name, file in self.tables.files(table).items()}
        return pl.col(table.partition).replace_strict(marks, default=None, return_dtype=pl.String)

    def put(
        self, table: Table, rows: pl.DataFrame, partitions: Collection[str] | None = None
    ) -> None:
        """Make the table, or some partitions of it, hold `rows`. Only what differs is written."""
        if table.partition not in rows:
            rows = rows.with_columns(pl.lit("all").alias(table.partition))
        revision = self.state.revisions.get(table.name, "")
        self.state.versions[table.name] = self._writer.replace(table, rows, partitions, revision)

    def parts(
        self,
        table: Table,
        inputs: Mapping[str, object],
        redone: Collection[str] = (),
        within: Collection[str] | None = None,
    ) -> Parts:
        """`inputs` has, for each partition that there should be, what it is made from.

        Those that are `redone` are stale in any case. With `within`, no other partition is dropped.
        """
        wanted, held = self._wanted(table, inputs), self.published.files(table)
        usable = {} if self.is_outdated(table) else held
        keepable = {name: table.keepable(usable.get(name)) for name in wanted}
        stale = {
            name: table.new_file(name, mark, keepable[name])
            for name, mark in wanted.items()
            if name not in held or name in redone or held[name].fingerprint != mark
        }

        def commit(files: Iterable[DataFile]) -> None:
            own = [file for file in files if file.table == table.name]
            dropped = (held.keys() if within is None else held.keys() & within) - wanted.keys()
            self.state.versions[table.name] = self._writer.swap(table, own, dropped)

        return Parts(stale, keepable, commit)

    def periods(self, table: Table, inputs: Mapping[str, object]) -> Periods:
        """For a table by `month`, whose rows have a `period` and that one's `inputs`."""
        wanted, period = self._wanted(table, inputs), pl.col("period")
        held = dict(self.published.read(table, ["period", "inputs"]).unique().iter_rows())
        changed = [name for name in {*wanted, *held} if wanted.get(name) != held.get(name)]
        months = {name[:_MONTH] for name in changed}
        before = self.published.read(table, partitions=months)

        def commit(rows: pl.DataFrame, amended: pl.DataFrame | None = None) -> None:
            kept, key = before.filter(~period.is_in(changed)), next(iter(table.columns))
            further: set[str] = set()
            if amended is not None and amended.height:
                further = set(amended["period"].str.head(_MONTH)) - months
                kept = pl.concat([kept, self.published.read(table, partitions=further)])
                kept = kept.update(amended, on=key)
            rows = rows.with_columns(inputs=period.replace_strict(wanted, return_dtype=pl.String))
            rows = pl.concat([kept, rows], how="diagonal_relaxed")
            rows = rows.sort("period", "start_s", key)
            self.put(table, rows.with_columns(month=period.str.head(_MONTH)), months | further)

        stale = {name: wanted[name] for name in sorted(changed) if name in wanted}
        return Periods(stale, before.filter(period.is_in(changed)), commit)

    def try_again_next_run(self) -> None:
        """Something could not be done now, so the next night must not pass for a quiet one."""
        self.state.inputs = digest(self.work.run_id)

    def _wanted(self, table: Table, inputs: Mapping[str, object]) -> dict[str, str]:
        settings = self.settings.model_dump(include={*table.settings} - {"model"})
        model = self.recipe.id if table.uses_model else None
        declared = digest(self.state.revisions.get(table.name), model, settings)
        return {name: digest(declared, value) for name, value in inputs.items()}


def day_groups(rows_per_day: Mapping[str, int]) -> Iterator[list[str]]:
    """Neighbouring days, gathered into tasks that are neither tiny nor large."""
    group: list[str] = []
    rows = 0
    for day, count in sorted(rows_per_day.items()):
        if group and (rows + count > _ROWS_PER_TASK or len(group) == _DAYS_PER_TASK):
            yield group
            group, rows = [], 0
        group.append(day)
        rows += count
    if group:
        yield group
