"""A snapshot narrowed to some owners. Whatever reads through it cannot see anyone else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name

import polars as pl

from stillery.config.filters import Filters
from stillery.config.validation import validated
from stillery.engine.store import Snapshot
from stillery.engine.table import Subject, Table
from stillery.errors import UsageError
from stillery.storage.failures import storage_errors
from stillery.storage.files import Partition


@dataclass(frozen=True, kw_only=True)
class Owned(Snapshot):
    """Who opens one of its `files` directly must leave out the others' rows."""

    whole: Snapshot
    owners: tuple[str, ...]
    _ids: dict[Subject, pl.Series] = field(default_factory=dict, repr=False)

    def files(self, table: Table) -> dict[str, Partition]:
        files = self.whole.files(table)
        if table.partition != "day":
            return files
        return {day: file for day, file in files.items() if day in self._days}

    def count(self, table: Table) -> int:
        return self.read(table, list(table.columns)[:1]).height

    def read(
        self,
        table: Table,
        columns: Sequence[str] | None = None,
        partitions: Collection[str] | None = None,
    ) -> pl.DataFrame:
        columns = list(columns or table.columns)
        if table.owners_view:
            view: pl.DataFrame = resolve_name(table.owners_view)(self, columns)
            return view.select(columns)
        if table.subject is Subject.STORE or table.mixes_owners:
            return self.whole.read(table, columns, ())
        rows = super().read(table, list(dict.fromkeys([*columns, *table.id_columns])), partitions)
        return rows.filter(self.is_own(table)).select(columns)

    def is_own(self, table: Table) -> pl.Expr:
        """Whether all that a row of this table is about belongs to these owners."""
        return pl.all_horizontal(pl.col(table.id_columns).is_in(self.ids(table.subject).implode()))

    def ids(self, subject: Subject) -> pl.Series:
        if subject is Subject.OWNER:
            return pl.Series(self.owners)
        if subject not in self._ids:
            # Several owners may have one picture, so only their frames tell.
            home = Subject.FRAME.home if subject is Subject.PICTURE else subject.home
            rows = self.whole.texts(home, [subject.column, "owner"])
            self._ids[subject] = rows.filter(pl.col("owner").is_in(self.owners)).to_series()
        return self._ids[subject]

    @cached_property
    def _days(self) -> set[str]:
        rows = self.whole.texts(Subject.FRAME.home, ["day", "owner"], partition="day")
        return set(rows.filter(pl.col("owner").is_in(self.owners))["day"].unique())


@storage_errors()
def narrowed(tables: Snapshot, names: Sequence[str]) -> Snapshot:
    """Only what belongs to the named owners, or everything if none is named."""
    if not names:
        return tables
    known = tables.ids(Subject.OWNER).to_list()
    owners = tuple(sorted({_spelled(name, known) for name in names}))
    return Owned(tables.location, tables.versions, tables.run, whole=tables, owners=owners)


def owner_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """An empty name is refused, so that an unset shell variable does not show everyone."""
    return () if given is None else tuple(validated(Filters, {"owner": given}, "filter").owner)


def whole(tables: Snapshot) -> Snapshot:
    return tables.whole if isinstance(tables, Owned) else tables


def may_show(tables: Snapshot, names: Sequence[str]) -> bool:
    """Whether a question with this owner filter stays among the snapshot's owners."""
    if not isinstance(tables, Owned):
        return True
    return bool(names) and all(_alike(name, tables.owners) for name in names)


def _spelled(name: str, known: Sequence[str]) -> str:
    """Any letter case will do, unless two owners differ only in that."""
    if len(same := [name] if name in known else _alike(name, known)) != 1:
        raise UsageError(f"The store has no owner {name!r}.")
    return same[0]


def _alike(name: str, known: Sequence[str]) -> list[str]:
    return [owner for owner in known if owner.casefold() == name.strip().casefold()]
