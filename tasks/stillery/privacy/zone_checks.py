"""Stop a run in which a rule would silently reach less than it was meant to."""

from collections.abc import Collection, Iterator

import polars as pl

from stillery.engine.build import Build
from stillery.errors import UsageError
from stillery.ingest.tables import ASSETS
from stillery.ingest.towns import PLACES, town_names, with_towns
from stillery.ingest.work import OWNERS
from stillery.privacy.filtering import Inventory, PrivacyFilter
from stillery.privacy.remembered import privacy_of
from stillery.privacy.renames import renamed_owners
from stillery.privacy.rules import Kind, mark
from stillery.privacy.spelling import resembling
from stillery.support.wording import near_matches

_NAMES_SHOWN = 3
_THEN = "Nothing was changed. A changed zone needs --confirm-fewer-zones once."


def check_zone_owners(build: Build, listed: Collection[str]) -> None:
    """An owner who has left the archive may stay in a zone, unless a newcomer may be them."""
    present = {mark("owner", name) for name in listed}
    present |= _forgotten(privacy_of(build), "owner")
    for zone, name in _names(build, "owner"):
        if (own := mark("owner", name)) in present:
            continue
        stored = {
            mark("owner", one) for one in build.published.read(ASSETS, ["owner"])["owner"].unique()
        }
        stored |= set(privacy_of(build).withheld["owner"])
        known = stored | set(privacy_of(build).withheld["file"])
        known |= {mark("owner", one) for one in build.settings.private_zones[zone].owner} - {own}
        newcomers = [one for one in listed if mark("owner", one) not in known]
        # Where the store has the owner's files, merge will see who has them now.
        likely = resembling(name, newcomers) or ([] if own in stored else newcomers)
        if likely or own not in known:
            hint = _hint(resembling(name, listed)) or near_matches(name, listed) or _hint(likely)
            raise UsageError(
                f"The private zone {zone!r} names the owner {name!r}, but the archive has no such "
                f"owner, so the zone would keep nothing out.{hint} {_THEN}"
            )


def checked_filter(build: Build, held: Inventory, known: pl.DataFrame) -> PrivacyFilter:
    """The run's rules, with their owners' new names and a record of the names that have matched."""
    listed = build.work.load(OWNERS)["owner"].to_list()
    renames = renamed_owners(known, privacy_of(build).withheld, held.assets, listed)
    _check_renames(build, renames)
    owners = {mark("owner", name) for _, name in _names(build, "owner")}
    return privacy_of(build).renaming(renames).remembering(owners | _matched_places(build, held))


def _check_renames(build: Build, renames: pl.DataFrame) -> None:
    privacy = privacy_of(build)
    for zone, name in _names(build, "owner"):
        covered = [mark("owner", one) for one in build.settings.private_zones[zone].owner]
        lost = renames.filter(~pl.col("owner").is_in(covered), former_owner=mark("owner", name))
        if lost.height and mark("owner", name) not in _forgotten(privacy, "owner"):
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
            "`owner` and `owner_level` back so that each person stays an owner of their own."
        )


def _matched_places(build: Build, held: Inventory) -> set[str]:
    """A place that has never matched may be in a late log, unless another is spelt much like it."""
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
    columns += [*with_towns(recordings).select("town", "country")]
    places = {name: mark("place", name) for one in columns for name in one.drop_nulls().unique()}
    matched = pending & set(places.values())
    for zone, name in _names(build, "place"):
        if mark("place", name) not in pending - matched:
            continue
        covered = {mark("place", one) for one in build.settings.private_zones[zone].place}
        likely = resembling(name, (one for one, own in places.items() if own not in covered))
        if likely and name.strip().casefold() in town_names():
            # Austria is spelt right beside Australia, and so is Dublin beside Dublin Airport.
            likely = [
                one
                for one in likely
                if one.casefold() not in town_names() and name.casefold() not in one.casefold()
            ]
        if likely:
            raise UsageError(
                f"The private zone {zone!r} names the place {name!r}, which no log or position has "
                f"matched.{_hint(likely)} Correct it, or list both places. {_THEN}"
            )
    return matched


def _names(build: Build, kind: Kind) -> Iterator[tuple[str, str]]:
    for title, zone in build.settings.private_zones.items():
        yield from ((title, name) for name in (zone.owner if kind == "owner" else zone.place))


def _forgotten(privacy: PrivacyFilter, kind: Kind) -> set[str]:
    rules = [rule for rule in privacy.rules if not rule.is_zone]
    if kind == "owner":
        return {owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners}
    return {place for rule in rules for place in rule.places}


def _hint(names: Collection[str] | pl.Series) -> str:
    return f" Did you mean {' or '.join(list(names)[:_NAMES_SHOWN])}?" if len(names) else ""
