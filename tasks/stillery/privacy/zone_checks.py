"""Stop a run in which a rule would silently reach less than it was meant to."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from stillery.engine.build import Build
from stillery.errors import UsageError
from stillery.ingest.moved_cameras import CAMERA_SETTINGS, outdated_setting
from stillery.ingest.regions import AREAS, areas_called
from stillery.ingest.tables import ASSETS
from stillery.ingest.towns import PLACES, town_names, towns_also_called, with_towns
from stillery.privacy.doubts import HOLDS_BACK
from stillery.privacy.filtering import Inventory, PrivacyFilter
from stillery.privacy.kept_settings import names_owner
from stillery.privacy.remembered import privacy_of
from stillery.privacy.renames import Renames, find_renames
from stillery.privacy.rules import Kind, mark, marks
from stillery.privacy.spelling import resembling
from stillery.privacy.unread import hidden_records
from stillery.support.wording import near_matches

_NAMES_SHOWN = 3
_THEN = "Nothing was changed. A changed zone needs --confirm-fewer-zones once."
_DECLARE = "add `allow_unmatched = true` to the zone if the place is yet to come"

log = logging.getLogger(__name__)


def check_zone_owners(build: Build, listed: pl.DataFrame) -> None:
    """An owner who has left the archive may stay in a zone, unless a newcomer may be them."""
    names, privacy = listed["owner"].to_list(), privacy_of(build)
    present = {mark("owner", name) for name in names} | _forgotten(privacy, "owner")
    for zone, name in _names(build, "owner"):
        if (own := mark("owner", name)) in present:
            continue
        known = {*marks("owner", build.published.read(ASSETS, ["owner"])["owner"].unique())}
        known |= {*privacy.withheld["owner"], *privacy.withheld["file"]}
        known |= {mark("owner", one) for one in build.settings.private_zones[zone].owner} - {own}
        allowed = listed.filter("is_allowed")["owner"]
        newcomers = [one for one in allowed if mark("owner", one) not in known]
        if newcomers or own not in known:
            hint = _hint(resembling(name, names)) or near_matches(name, names) or _hint(newcomers)
            raise UsageError(
                f"The private zone {zone!r} names the owner {name!r}, but the archive has no such "
                f"owner, so the zone would keep nothing out.{hint} {_THEN}"
            )


def checked_filter(
    build: Build, held: Inventory, known: pl.DataFrame, media: pl.DataFrame
) -> PrivacyFilter:
    """The run's rules, with their owners' new names and a record of what they have matched."""
    privacy, has_source = privacy_of(build), build.state.has_source
    # `forget` does not list the source, so it cannot tell that a folder has gone.
    named = {owner for rule in privacy.rules for owner in rule.owners if has_source}
    renames = find_renames(known, privacy.withheld, media, named)
    _check_renames(build, renames.sure)
    _check_settings(build, renames.sure)
    watched = _checked_copies(build, renames)
    owners = {mark("owner", name) for _, name in _names(build, "owner")}
    privacy = privacy.renaming(renames.sure).remembering(owners | _matched_places(build, held))
    records = privacy.withheld.filter(pl.col("copied_owner").is_null() | (not has_source))
    hidden = hidden_records(media, records, privacy.rules)
    parts = [records, hidden, watched, renames.contents]
    return replace(privacy, withheld=pl.concat(parts, how="diagonal"))


def _checked_copies(build: Build, renames: Renames) -> pl.DataFrame:
    """The copies to go on watching: not those that the user has declared another person's."""
    watched = renames.watched
    for zone, name, copies in _uncovered(build, renames.doubtful):
        if not build.settings.confirm_fewer_zones:
            (build.store / "staging").clear()
            raise UsageError(
                f"The private zone {zone!r} names the owner {name!r}, and the newer owner "
                f"{copies['name'][0]!r} has copies of most of their files. Nothing was changed. If "
                "both are one person, list both in the zone. In either case, pass "
                "--confirm-fewer-zones once."
            )
        pairs = copies.select("owner", copied_owner="former_owner")
        watched = watched.join(pairs, pairs.columns, "anti", maintain_order="left")
    return watched


def _uncovered(build: Build, pairs: pl.DataFrame) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each zone and owner of it, with those of that owner's new names that the zone lacks."""
    for zone, name in _names(build, "owner"):
        covered = [mark("owner", one) for one in build.settings.private_zones[zone].owner]
        lost = pairs.filter(~pl.col("owner").is_in(covered), former_owner=mark("owner", name))
        if lost.height and mark("owner", name) not in _forgotten(privacy_of(build), "owner"):
            yield zone, name, lost


def _check_settings(build: Build, renames: pl.DataFrame) -> None:
    """Zones go by these settings, and may have left no stored file to know the camera by."""
    forgotten = _forgotten(privacy_of(build), "owner")
    for former, owner, name in renames.select("former_owner", "owner", "name").iter_rows():
        for setting in CAMERA_SETTINGS if former not in forgotten else ():
            patterns = list(getattr(build.settings, setting))
            old = [one for one in patterns if names_owner(one, [former])]
            if old and not any(names_owner(one, [owner]) for one in patterns):
                (build.store / "staging").clear()
                raise outdated_setting(setting, old[0], name)


def _check_renames(build: Build, renames: pl.DataFrame) -> None:
    privacy = privacy_of(build)
    for zone, name, lost in _uncovered(build, renames):
        # Withheld contents were not decoded, and the corrected zone will have to see them.
        (build.store / "staging").clear()
        raise UsageError(
            f"The private zone {zone!r} names the owner {name!r}, whose files now have another "
            f"owner, so the zone would not keep them out.{_hint(lost['name'])} {_THEN}"
        )
    named = {owner for rule in privacy.rules if not rule.is_zone for owner in rule.owners}
    named |= set(privacy.blackouts.filter(is_zone=False)["owner"])
    if (mixed := renames.filter("is_shared", pl.col("former_owner").is_in(list(named)))).height:
        raise UsageError(
            f"The owner {mixed['name'][0]!r} now has the files of several earlier owners, and a "
            "rule of `forget` holds for only some of those. Nothing was changed. Put the folders, "
            "and the settings `folders`, `owner` and `owner_level`, back so that each person stays "
            "an owner of their own."
        )


def _matched_places(build: Build, held: Inventory) -> set[str]:
    """A place that has never matched must be declared so, and be no other's name misspelt."""
    wanted = {mark("place", name) for _, name in _names(build, "place")}
    pending = wanted - {
        *privacy_of(build).withheld["file"],
        *_forgotten(privacy_of(build), "place"),
    }
    if not pending:
        return set()
    frames, _, recordings, _ = held.timeline
    spans = with_towns(held.spans.select("place", "lat", "lon"))
    columns = [*frames.select(PLACES), *spans.select(PLACES)]
    columns += [*with_towns(recordings).select("town", *AREAS)]
    places = {name: mark("place", name) for one in columns for name in one.drop_nulls().unique()}
    areas = {mark("place", name): areas_called(name) for _, name in _names(build, "place")}
    matched = {one for one in pending if one in places.values() or areas[one] & places.keys()}
    for zone, name in _names(build, "place"):
        if mark("place", name) not in pending - matched:
            continue
        covered = {mark("place", one) for one in build.settings.private_zones[zone].place}
        others = [one for one, own in places.items() if own not in covered]
        is_allowed = build.settings.private_zones[zone].allow_unmatched
        likely = resembling(name, others, or_longer=not is_allowed)
        if likely and _is_on_maps(name):
            # Austria is spelt right beside Australia.
            likely = [one for one in likely if not _is_on_maps(one)]
        likely = [*sorted(towns_also_called(name) & {*others} if others else ()), *likely]
        problem = f"The private zone {zone!r} names the place {name!r}, which nothing has matched."
        if is_allowed and not likely:
            log.warning("%s%s", problem, _hint(resembling(name, others)))
            continue
        remedy = "list both places" if is_allowed else _DECLARE
        for key in held.companions.drop_nulls("error").filter(note=HOLDS_BACK)["key"].head(1):
            problem += f" The log {key!r} cannot be read."
        raise UsageError(f"{problem}{_hint(likely)} Correct it, or {remedy}. {_THEN}")
    return matched


def _is_on_maps(name: str) -> bool:
    return name.strip().casefold() in town_names() or bool(areas_called(name))


def _names(build: Build, kind: Kind) -> Iterator[tuple[str, str]]:
    for title, zone in build.settings.private_zones.items():
        yield from ((title, name) for name in (zone.owner if kind == "owner" else zone.place))


def _forgotten(privacy: PrivacyFilter, kind: Kind) -> set[str]:
    rules = [rule for rule in privacy.rules if not rule.is_zone]
    if kind == "owner":
        return {owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners}
    return {place for rule in rules for place in rule.places + rule.regions}


def _hint(names: Collection[str] | pl.Series) -> str:
    return f" Did you mean {' or '.join(list(names)[:_NAMES_SHOWN])}?" if len(names) else ""
