"""A snapshot narrowed to some owners. Whatever reads through it cannot see anyone else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from stillery.config.filters import Filters
from stillery.config.validation import validated
from stillery.engine.store import Snapshot, storage_errors
from stillery.engine.table import Table
from stillery.errors import UsageError
from stillery.ingest.tables import ASSETS, EVENTS, FRAMES, PICTURES, SCENES, SCORES
from stillery.storage.files import DataFile

# The column that says whose a row is. Other tables mix owners in a row, and so read as empty.
_TOLD_BY = {
    **dict.fromkeys(("assets", "frames", "events", "context", "time_use"), "owner"),
    **dict.fromkeys(("shots", "keyframes", "subtitles", "scores"), "key"),
    "corrections": "frame_id",
}
_BY_DAY = (FRAMES, PICTURES, SCORES)


@dataclass(frozen=True, kw_only=True)
class Owned(Snapshot):
    """Who opens one of its `files` directly must leave out the others' rows."""

    whole: Snapshot
    owners: tuple[str, ...]

    def files(self, table: Table) -> dict[str, DataFile]:
        files = self.whole.files(table)
        if table not in _BY_DAY:
            return files
        days = set(self._frames["day"].unique())
        return {day: file for day, file in files.items() if day in days}

    def count(self, table: Table) -> int:
        return self.read(table, list(table.columns)[:1]).height

    def read(
        self,
        table: Table,
        columns: Sequence[str] | None = None,
        partitions: Collection[str] | None = None,
    ) -> pl.DataFrame:
        columns = list(columns or table.columns)
        if table is SCENES:
            return self._scenes.select(columns)
        if (column := _TOLD_BY.get(table.name)) is None:
            return self.whole.read(table, columns, ())
        rows = super().read(table, list(dict.fromkeys([*columns, column])), partitions)
        return rows.filter(self.is_own(column)).select(columns)

    def is_own(self, column: str) -> pl.Expr:
        """Whether an `owner`, a `key` or a `frame_id` is one of these owners'."""
        if column == "owner":
            return pl.col(column).is_in(self.owners)
        own = self._keys if column == "key" else self._frames["frame_id"]
        return pl.col(column).is_in(own.implode())

    @cached_property
    def _keys(self) -> pl.Series:
        return self.read(ASSETS, ["key"]).to_series()

    @cached_property
    def _frames(self) -> pl.DataFrame:
        return self.whole.read(FRAMES, ["owner", "frame_id", "day"]).filter(self.is_own("owner"))

    @cached_property
    def _scenes(self) -> pl.DataFrame:
        """A stored scene is named and counted by everyone's events."""
        return described_scenes(self.read(EVENTS, ["scene_id", "label", "day"]))


def described_scenes(events: pl.DataFrame) -> pl.DataFrame:
    """Each scene's commonest `label`, and its numbers of `events` and `days`."""
    return (
        events.group_by("scene_id")
        .agg(pl.col("label").mode().min(), events=pl.len(), days=pl.col("day").n_unique())
        .sort("scene_id")
    )


@storage_errors()
def narrowed(tables: Snapshot, names: Sequence[str]) -> Snapshot:
    """Only what belongs to the named owners, or everything if none is named."""
    if not names:
        return tables
    known = tables.read(ASSETS, ["owner"]).to_series().drop_nulls().unique().to_list()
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
