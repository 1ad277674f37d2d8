"""What a store remembers, as `forget` and the private zones need it."""

from typing import Any

from stillery.config.settings import QUESTION_SETTINGS, Settings
from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.privacy.departed import with_departed
from stillery.privacy.filtering import PrivacyFilter
from stillery.privacy.forgotten import read_rules
from stillery.privacy.kept_settings import KeptSettings
from stillery.privacy.rules import Rule
from stillery.privacy.tables import BLACKOUTS, SETTINGS, WITHHELD

# `forget` reads no source, so it takes every file that the tables have as still there.
_WITHOUT_SOURCE = {
    "exclude": [],
    "logs": [],
    "topics": [],
    "keep_expired": True,
    "detect_all": False,
}


def remembered(tables: Snapshot) -> dict[str, Any]:
    return KeptSettings.read(tables).values


def remembered_zones(tables: Snapshot) -> list[str]:
    return KeptSettings.read(tables).zones


def zone_ids(settings: Settings) -> list[str]:
    return sorted({Rule.of(zone, is_zone=True).id for zone in settings.private_zones.values()})


def remembered_settings(tables: Snapshot, given: Settings) -> Settings:
    where = given.model_dump(include={*QUESTION_SETTINGS}, exclude_unset=True)
    return KeptSettings.read(tables).filling(
        Settings.model_construct().model_copy(update=where | _WITHOUT_SOURCE)
    )


def read_privacy_filter(tables: Snapshot, settings: Settings) -> PrivacyFilter:
    given = settings.private_zones.values()
    zones = [Rule.of(zone, is_zone=True).with_regions(zone.place) for zone in given]
    records = [tables.read(table) for table in (WITHHELD, BLACKOUTS)]
    # Which zone withheld what is not recorded, so all that zones withheld is looked at again.
    if settings.confirm_fewer_zones and {*remembered_zones(tables)} - {zone.id for zone in zones}:
        records = [rows.filter(is_zone=False) for rows in records]
    return PrivacyFilter([*read_rules(tables.location), *zones], *records)


def privacy_of(build: Build) -> PrivacyFilter:
    return build.once(_privacy_of)


def _privacy_of(build: Build) -> PrivacyFilter:
    return with_departed(read_privacy_filter(build.published, build.settings), build.published)


def keep_settings(build: Build) -> None:
    state, before = build.state, KeptSettings.read(build.published)
    kept = KeptSettings.of(build.settings, state.zones) if state.has_source else before
    kept = kept.without(privacy_of(build).rules)
    state.changed_settings = kept.differing(before)
    build.put(SETTINGS, kept.rows())
