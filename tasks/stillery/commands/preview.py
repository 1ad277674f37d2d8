"""Turn what `forget` is told into a rule, and find what that would remove. Nothing is written."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import polars as pl

from stillery.classifiers.saved import read_models
from stillery.config.filters import parse_day
from stillery.config.settings import Settings
from stillery.config.types import PrivateZone
from stillery.config.validation import validated
from stillery.engine.history import SCRATCH, read_history
from stillery.engine.store import Snapshot
from stillery.engine.table import Table
from stillery.errors import StilleryError, UsageError
from stillery.frames.offsets import read_offsets
from stillery.frames.tables import FRAMES
from stillery.ingest.contents import recording_ids
from stillery.ingest.kinds import IS_NAMED_AS_MEDIA, KEY
from stillery.ingest.recordings import large_recordings
from stillery.ingest.regions import areas_called
from stillery.ingest.tables import ASSETS, COMPANIONS, CONTEXT
from stillery.ingest.towns import PLACES, with_towns
from stillery.ingest.versions import Version
from stillery.privacy.departed import (
    FILE_COLUMNS,
    contents_of,
    departed,
    departed_contents,
    not_among,
    withheld_at,
)
from stillery.privacy.files import has_content, named
from stillery.privacy.filtering import Inventory, PrivacyFilter
from stillery.privacy.forgotten import read_rules
from stillery.privacy.likeness import stored_measures, with_likeness
from stillery.privacy.remembered import remembered_settings
from stillery.privacy.rules import Kind, Rule, mark
from stillery.privacy.tables import BLACKOUTS, WITHHELD
from stillery.privacy.waiting import held_back, source_contents
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location
from stillery.support.wording import near_matches
from stillery.video.tables import KEYFRAMES

_OUT_OF_REACH = (
    "the originals in the source",
    "exports and copies outside the store",
    "the bucket's old object versions, snapshots and backups",
)


@storage_errors()
def rule_of(
    tables: Snapshot, key: str | Sequence[str], day: date | str | None, **conditions: Any
) -> Rule:
    """A name that the store has never had is refused, since it is most likely misspelt."""
    keys = [key] if isinstance(key, str) else key
    conditions = {name: value for name, value in conditions.items() if value not in (None, (), [])}
    if day is not None:
        if conditions.keys() & {"since", "until"}:
            raise UsageError("Give either `day`, or `since` and `until`.")
        conditions |= dict.fromkeys(("since", "until"), parse_day(day))
    scope = validated(PrivateZone, conditions, "option") if conditions else None
    if bool(keys) == bool(scope):
        raise UsageError("Say what to forget: either keys, or any of a time, a place and an owner.")
    if tables.run is None:
        raise UsageError("The store has no published run, so it has nothing to forget.")
    earlier = {
        one
        for rule in read_rules(tables.location)
        for one in rule.keys + rule.owners + rule.places + rule.regions
    }
    if scope is None:
        return _rule_of_keys(tables, keys, earlier)
    given: dict[Kind, list[str]] = {"owner": scope.owner, "place": scope.place}
    for kind, names in given.items():
        known = _names(tables, kind) if names else set()
        marks = earlier | {mark(kind, one) for one in known}
        for name in names:
            meant = {name, *(areas_called(name) if kind == "place" else ())}
            if marks.isdisjoint(mark(kind, one) for one in meant):
                raise UsageError(f"The store has no {kind} {name!r}.{near_matches(name, known)}")
    rule = Rule.of(scope, is_zone=False).with_regions(scope.place)
    return rule.model_copy(update={"contents": departed_contents(tables, rule)})


@storage_errors()
def preview(tables: Snapshot, rule: Rule, given: Settings) -> dict[str, Any]:
    assert tables.run is not None
    privacy = PrivacyFilter(
        [*read_rules(tables.location), rule], tables.read(WITHHELD), tables.read(BLACKOUTS)
    )
    assets = tables.read(ASSETS)
    keyframes = tables.read(KEYFRAMES, ["content_id", "position_s", "picture_id"]).unique()
    held = Inventory(
        with_likeness(assets, keyframes, stored_measures(tables, assets, is_erasing=True)),
        keyframes,
        tables.read(COMPANIONS),
        tables.read(CONTEXT),
        remembered_settings(tables, given),
        Location.parse(tables.run["source"]).root,
        read_offsets(tables),
        privacy.withheld,
        set(assets["owner"].unique()),
    )
    filtered = privacy.apply(held, held.assets)
    spans = held.spans.join(filtered.kept.spans, held.spans.columns, "anti", nulls_equal=True)
    contents = {*contents_of(filtered.gone), *rule.contents}
    former = _former_files(tables).join(held.companions, on="key", how="anti")
    former = former.filter(named(former, [rule]) | has_content(contents))
    is_asset = pl.col("content_id").is_not_null() | IS_NAMED_AS_MEDIA
    companions = {*held.companions["key"]} - {*filtered.companions["key"]}
    waiting = held_back(tables, rule)["key"]
    return {
        "keys": sorted({*filtered.gone["key"], *former.filter(is_asset)["key"], *waiting}),
        "companions": sorted({*companions, *former.filter(~is_asset)["key"]}),
        "frames": held.timeline.frames.join(filtered.gone, on="key", how="semi").height,
        "context_rows": spans.height,
        "classifiers": [
            model.name
            for model in read_models(tables.location)
            if not contents.isdisjoint(model.content_ids)
        ],
        "out_of_reach": list(_OUT_OF_REACH),
    }


def _rule_of_keys(tables: Snapshot, keys: Sequence[str], earlier: set[str]) -> Rule:
    parts = tables.read(ASSETS, FILE_COLUMNS), tables.read(COMPANIONS, ["key"])
    present, former = pl.concat(parts, how="diagonal"), _former_files(tables)
    everything = pl.concat([present, former])
    marks = {mark("key", name) for key in keys for name in (key, _as_folder(key))}
    waiting = held_back(tables, Rule(keys=sorted(marks)))
    contents = source_contents(tables, waiting)
    for key in keys:
        folder = _as_folder(key)
        own = {mark("key", key), mark("key", folder)}
        is_named = KEY.eq(key) | KEY.str.starts_with(folder)
        found, left = present.filter(is_named), former.filter(is_named)
        if found.is_empty():
            left = pl.concat([left, everything.join(left, on="frame_id", how="semi")])
        else:
            # What was moved away from a name that is still in use is not what the name means now.
            left = not_among(left, present)
        held = [found, left]
        if key not in found["key"]:
            held.append(withheld_at(tables, is_named, key))
        if all(rows.is_empty() for rows in (*held, waiting.filter(is_named))) and not own & earlier:
            name = key.replace("\\", "/").rpartition("/")[2].lower()
            alike = everything.filter(KEY.str.to_lowercase().str.ends_with(name))["key"]
            hint = "A key is a path within the source."
            if name and len(alike):
                hint = f"Did you mean {' or '.join(alike.unique().sort().head(3))}?"
            raise UsageError(f"The store has no file {key!r}. {hint}")
        contents.update(*map(contents_of, held))
    rule = Rule(keys=sorted(marks), contents=sorted(contents))
    _check_twins(tables, rule)
    return rule


def _check_twins(tables: Snapshot, rule: Rule) -> None:
    """Until a run has read them whole, recordings of format 3 may share an id and yet differ."""
    assert tables.run is not None
    rows = large_recordings(tables, ("owner",)).filter(pl.col("content_id").is_in(rule.contents))
    rows = rows.filter(pl.col("checksum").is_null())
    rows = rows.with_columns(is_meant=named(rows, [rule]))
    source = Location.parse(tables.run["source"])
    for alike in rows.filter(pl.col("is_meant").n_unique().over("content_id") > 1).partition_by(
        "content_id"
    ):
        checksums = {}
        for key in alike["key"]:
            # Without the source they count as copies, and the preview lists them all.
            with suppress(StilleryError, OSError):
                checksums[key] = recording_ids(Version.current(source, key)).checksum
        meant = {checksums.get(key) for key in alike.filter("is_meant")["key"]}
        if None not in meant and (
            others := [key for key in checksums if checksums[key] not in meant]
        ):
            raise UsageError(
                f"This store takes {others[0]!r} for a copy of what is to be forgotten, and it is "
                "not. Nothing was changed. `stillery run` tells them apart; then forget again."
            )


def _as_folder(key: str) -> str:
    return key.rstrip("/") + "/"


def _former_files(tables: Snapshot) -> pl.DataFrame:
    companions = read_history(tables, COMPANIONS, ["key"])
    return pl.concat([departed(tables), companions], how="diagonal")


def _names(tables: Snapshot, kind: str) -> set[str]:
    def ever(table: Table, columns: Sequence[str]) -> pl.DataFrame:
        now = tables.read(table, columns).unique()
        return pl.concat([now, read_history(tables, table, columns, SCRATCH)])

    if kind == "owner":
        parts = [ever(ASSETS, ["owner"]), ever(CONTEXT, ["owner", "user"])]
    else:
        located = (ever(table, ["place", "lat", "lon"]) for table in (FRAMES, CONTEXT))
        parts = [with_towns(rows).select(PLACES) for rows in located]
    return {name for rows in parts for column in rows for name in column.drop_nulls().unique()}
