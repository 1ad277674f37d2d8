"""What a store remembers of its settings, so that `forget` needs none and no zone is lost."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from stillery.archive.logs import reader
from stillery.archive.privacy.rules import Rule, mark
from stillery.archive.privacy.sifting import Sieve
from stillery.settings import OPERATIONAL_SETTINGS, QUESTION_SETTINGS, Settings
from stillery.store.forgotten import read_rules
from stillery.store.privacy_tables import BLACKOUTS, WITHHELD
from stillery.store.schemas import SETTINGS
from stillery.store.store import Snapshot
from stillery.store.writer import Writer
from stillery.validation import validated

# These say what to read, and name files. What was read is in the tables.
_OF_THE_SOURCE = {"include": [], "exclude": [], "logs": [], "topics": [], "keep_expired": True}
_OF_A_RUN: dict[str, Any] = {
    **dict.fromkeys(("detect_all", "confirm_fewer_zones"), False),
    **dict.fromkeys(("budget_gigabytes", "budget_minutes")),
}
_LOG_EXTENSION = re.compile(rf"(?i)\.(?:{'|'.join(reader.EXTENSIONS)})$")
_ZONES = "private_zones"
_NAMING_OWNERS = (
    *("owner", "log_owners", "camera_timezones", "video_clocks"),
    *("reference_camera", "clock_offsets"),
)


def as_rows(settings: Settings, zones: Sequence[str], rules: Sequence[Rule]) -> pl.DataFrame:
    """Private zones are kept as their ids, and what names a withheld owner is left out."""
    left_out = {*OPERATIONAL_SETTINGS, *_OF_THE_SOURCE, *_OF_A_RUN}
    values = settings.model_dump(mode="json", exclude=left_out) | {_ZONES: zones}
    gone = {owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners}
    values |= {name: _without_owners(values[name], gone) for name in _NAMING_OWNERS}
    texts = list(map(json.dumps, values.values()))
    return pl.DataFrame({"name": list(values), "value": texts, "is_partial": False, "part": "all"})


def keep_settings(
    writer: Writer, settings: Settings, zones: Sequence[str], rules: Sequence[Rule]
) -> dict[str, int]:
    return {SETTINGS.name: writer.replace(SETTINGS, as_rows(settings, zones, rules))}


def remembered(tables: Snapshot) -> dict[str, Any]:
    return {
        name: json.loads(value)
        for name, value in tables.read(SETTINGS, ["name", "value"]).iter_rows()
    }


def remembered_zones(tables: Snapshot) -> list[str]:
    zones: list[str] = remembered(tables).get(_ZONES, [])
    return zones


def remembered_settings(tables: Snapshot, given: Settings) -> Settings:
    where = given.model_dump(include={*QUESTION_SETTINGS}, exclude_defaults=True)
    values = remembered(tables) | where | _OF_THE_SOURCE | _OF_A_RUN | {_ZONES: {}}
    return validated(Settings, values, "setting")


def read_sieve(tables: Snapshot, settings: Settings) -> Sieve:
    zones = [Rule.of(zone, is_zone=True) for zone in settings.private_zones.values()]
    records = [tables.read(table) for table in (WITHHELD, BLACKOUTS)]
    # Which zone withheld what is not recorded, so all that zones withheld is looked at again.
    if settings.confirm_fewer_zones and {*remembered_zones(tables)} - {zone.id for zone in zones}:
        records = [rows.filter(is_zone=False) for rows in records]
    return Sieve([*read_rules(tables.location), *zones], *records)


def names_owner(text: object, owners: Collection[str]) -> bool:
    """Whether it is one of the marked owners, or a camera or path of theirs."""
    if not isinstance(text, str):
        return False
    parts = [text, *_LOG_EXTENSION.sub("", text).split("/")]
    return any(mark("owner", part) in owners for part in parts)


def _without_owners(value: Any, owners: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {k: v for k, v in value.items() if not any(names_owner(x, owners) for x in (k, v))}
    if isinstance(value, list):
        return [one for one in value if not names_owner(one, owners)]
    return None if names_owner(value, owners) else value
