"""The settings that a store keeps, so that a command need not repeat them.

A row holds one setting that is not at its default. It `is_partial` if some of the value may not be
stored, and then a run that does not mention the setting is refused.
"""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import polars as pl

from stillery.config.settings import Settings
from stillery.config.types import Keeping
from stillery.config.validation import validated
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.ingest.kinds import IS_OUTSIDE
from stillery.ingest.logs import reader
from stillery.ingest.tables import ASSETS, COMPANIONS
from stillery.privacy.rules import Rule, mark
from stillery.privacy.tables import SETTINGS
from stillery.storage.delta import Log, has_commit
from stillery.storage.location import Location

ZONES = "private_zones"
_NOT_STORED = "(not stored: give it on every run)"
_LOG_EXTENSION = re.compile(rf"(?i)\.(?:{'|'.join(reader.EXTENSIONS)})$")
_DEFAULTS = Settings.model_construct().model_dump(mode="json")


@dataclass(frozen=True)
class KeptSettings:
    # As JSON has them. Private zones are their ids.
    values: dict[str, Any] = field(default_factory=dict)
    partial: frozenset[str] = frozenset()
    # Format 3 did not record `exclude`, `logs`, `keep_expired` and the like.
    is_of_format_3: bool = False

    @classmethod
    def of(cls, settings: Settings, zones: Sequence[str]) -> Self:
        values = settings.model_dump(mode="json", include=set(Settings.kept()))
        values = _changed(values | {ZONES: list(zones) or {}})
        partial = {ZONES} & values.keys()
        if settings.logs != (logs := [_without_secrets(log) for log in settings.logs]):
            values["logs"] = logs
            partial.add("logs")
        return cls(values, frozenset(partial))

    @classmethod
    def read(cls, tables: Snapshot) -> "KeptSettings":
        version = (
            tables.location,
            (tables.run or {}).get("finished"),
            tables.versions.get("settings"),
        )
        return _cached(_Keyed(version, tables)) if tables.run else _read(tables)

    @classmethod
    def for_next_run(cls, tables: Snapshot) -> "KeptSettings":
        """A run that failed or was cut short has still said what to keep out, and what to keep."""
        kept, version = cls.read(tables), tables.versions.get(SETTINGS.name, 0)
        if kept.is_of_format_3:
            kept = replace(kept, values=_evident(tables) | kept.values)
        if tables.run and not has_commit(tables.location, SETTINGS.name, version + 1):
            return kept
        if not (log := Log.open(tables.location, SETTINGS.name)):
            return kept
        planned = _read(Snapshot(tables.location, {SETTINGS.name: log.version}))
        if not tables.run:
            return planned
        values = dict(kept.values)
        for name in {"exclude", "blur", ZONES} & planned.values.keys():
            values[name] = list(dict.fromkeys([*values.get(name, []), *planned.values[name]]))
        values |= {"keep_expired": True} if planned.value("keep_expired") else {}
        return replace(kept, values=values, partial=kept.partial | planned.partial)

    def rows(self) -> pl.DataFrame:
        whole = None if self.is_of_format_3 else False
        rows = [(k, json.dumps(v), k in self.partial or whole) for k, v in self.values.items()]
        return pl.DataFrame(rows, pl.Schema(SETTINGS.file_schema), orient="row")

    def value(self, name: str) -> Any:
        return self.values.get(name, _DEFAULTS[name])

    @property
    def zones(self) -> list[str]:
        return list(self.values.get(ZONES, []))

    def shown(self) -> dict[str, Any]:
        return {
            name: _NOT_STORED if name in self.partial else self.value(name)
            for name in Settings.kept()
        }

    def filling(self, given: Settings) -> Settings:
        """`given`, with the store's value for each setting that it does not mention."""
        # Whatever a store says, it names no code to import and no cluster to run on.
        barred = {ZONES, *given.mentioned} | (Settings.model_fields.keys() - Settings.kept())
        values = {k: v for k, v in self.values.items() if k not in barred}
        stored = validated(Settings, values, "stored setting")
        return given.model_copy(update={name: getattr(stored, name) for name in values})

    def for_run(self, given: Settings) -> Settings:
        lacking = self.partial - given.mentioned - ({ZONES} if given.confirm_fewer_zones else set())
        if ZONES in lacking:
            raise UsageError(
                "The store has private zones, which it may not hold, and this run does not give "
                "them. Nothing was changed. Pass the usual --config, or --confirm-fewer-zones to "
                "let in what they keep out."
            )
        if name := min(lacking, default=None):
            raise UsageError(
                f"The store may not hold its setting {name}, which has a secret or a forgotten "
                "name in it, and this run does not give it. Nothing was changed. Pass the usual "
                f"--config, or --reset {name}."
            )
        return self.filling(given)

    def without(self, rules: Sequence[Rule]) -> Self:
        """Less all that names a key or an owner that these rules keep out."""
        owners = {owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners}
        keys = {key for rule in rules for key in rule.keys}

        def is_private(text: object) -> bool:
            return names_owner(text, owners) or _names_key(text, keys)

        values, partial = dict(self.values), set(self.partial)
        for name, value in self.values.items():
            if Settings.is_marked(name, Keeping.OF_CAMERAS):
                values[name] = _without(value, lambda text: names_owner(text, owners))
            elif Settings.is_marked(name, Keeping.PRIVATE):
                values[name] = _without(value, is_private)
                partial |= {name} if values[name] != value else set()
        return replace(self, values=values, partial=frozenset(partial))

    def differing(self, other: "KeptSettings") -> list[str]:
        names = {name for name in Settings.kept() if self.value(name) != other.value(name)}
        return sorted(names | (self.partial ^ other.partial), key=Settings.kept().index)


def names_owner(text: object, owners: Collection[str]) -> bool:
    """Whether it is one of the marked owners, or a camera, path or pattern of theirs."""
    if not isinstance(text, str):
        return False
    parts = [text, *re.split(r"[/*?]", _LOG_EXTENSION.sub("", text))]
    return any(mark("owner", part) in owners for part in parts)


def _names_key(text: object, keys: Collection[str]) -> bool:
    """Whether some successive parts of a path are a marked key or folder."""
    parts = text.split("/") if keys and isinstance(text, str) else []
    runs = (parts[first:stop] for stop in range(len(parts) + 1) for first in range(stop))
    return any(mark("key", "/".join(run) + end) in keys for run in runs for end in ("", "/"))


def _without(value: Any, is_private: Callable[[object], bool]) -> Any:
    if isinstance(value, dict):
        return {k: v for k, v in value.items() if not (is_private(k) or is_private(v))}
    if isinstance(value, list):
        return [one for one in value if not is_private(one)]
    return None if is_private(value) else value


def _without_secrets(log: str) -> str:
    return str(Location.parse(log)) if re.search("://.*[@?]", log) else log


def _changed(values: dict[str, Any]) -> dict[str, Any]:
    """A store stays on its model even if the default should change."""
    return {k: v for k, v in values.items() if v != _DEFAULTS[k] or k == "model"}


@dataclass(frozen=True)
class _Keyed:
    key: object
    tables: Snapshot = field(compare=False)


@lru_cache(maxsize=1)
def _cached(run: _Keyed) -> KeptSettings:
    """The review app asks with every request."""
    return _read(run.tables)


def _read(tables: Snapshot) -> KeptSettings:
    rows = tables.read(SETTINGS)
    values = {name: json.loads(value) for name, value in rows.select("name", "value").iter_rows()}
    partial = set(rows.filter("is_partial")["name"])
    if is_of_format_3 := rows["is_partial"].has_nulls():
        values = values | {ZONES: values.get(ZONES) or {}}
        values |= {"model": tables.recipe.model} if tables.recipe else {}
        partial |= {ZONES} if values[ZONES] else set()
    values = {name: value for name, value in values.items() if name in partial} | _changed(values)
    return KeptSettings(values, frozenset(partial), is_of_format_3)


def _evident(tables: Snapshot) -> dict[str, Any]:
    """The settings that format 3 did not record, as far as its tables show them."""
    return {
        "logs": tables.read(COMPANIONS, ["key"]).filter(IS_OUTSIDE)["key"].to_list(),
        "keep_expired": "expired" in tables.read(ASSETS, ["state"])["state"],
    }
