"""Keep what was forgotten, and what lies in private zones, out of a run."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from stillery.engine.build import Build
from stillery.engine.decisions import Entry, erase_entries
from stillery.engine.work import WorkFile
from stillery.errors import UsageError
from stillery.ingest.tables import ASSETS
from stillery.privacy.doubts import DOUBTS
from stillery.privacy.filtering import Inventory, without_orphans
from stillery.privacy.kept_settings import names_owner
from stillery.privacy.rechecks import with_clocks, without_moved
from stillery.privacy.remembered import privacy_of, remembered_zones
from stillery.privacy.rules import mark
from stillery.privacy.tables import BLACKOUTS, WITHHELD
from stillery.privacy.unread import all_media, unread_files, with_waiting
from stillery.privacy.zone_checks import checked_filter
from stillery.support.wording import amount

_GONE = WorkFile("gone", {"key": pl.String, "content_id": pl.String})
_LET_THROUGH = WorkFile("let_through", {"key": pl.String})

log = logging.getLogger(__name__)


def check_zones(build: Build) -> None:
    dropped = set(remembered_zones(build.published)) - set(privacy_of(build).zones)
    if dropped and not build.settings.confirm_fewer_zones:
        raise UsageError(
            f"This run's settings lack or change {len(dropped)} of the store's private zones, so "
            "what those keep out would be let in. Nothing was changed. Pass the usual --config, "
            "or --confirm-fewer-zones."
        )


def filtered(build: Build, held: Inventory) -> tuple[Inventory, pl.DataFrame, pl.DataFrame]:
    """What may be stored, its companions, and the doubts over logs. What may not is recorded."""
    privacy, state = privacy_of(build), build.state
    kept, companions, gone = held, held.companions, held.assets.clear()
    withheld, blackouts = privacy.withheld, privacy.blackouts
    state.erases = not set(state.zones) <= set(remembered_zones(build.published))
    state.counts |= {"erased": 0, "held_back": 0}
    doubts = DOUBTS.to_frame()
    if not privacy.is_open:
        known = build.published.read(
            ASSETS, ["key", "content_id", "picture_id", "kind", "owner", "size", "state"]
        )
        media = all_media(build, held.assets)
        privacy = checked_filter(build, held, known, media)
        unread = unread_files(media, privacy.withheld, privacy.rules)
        if privacy.withheld["hour"].count() > held.withheld["hour"].count():
            held = replace(held, withheld=privacy.withheld)
        outcome = without_moved(privacy, build.published, held).apply(held, known, unread)
        doubts = outcome.doubts
        _count_held_back(build, outcome.held_back.height, doubts, unread)
        kept, companions, gone = outcome.kept, outcome.companions, outcome.gone
        withheld = with_clocks(outcome.withheld, gone, build.tables, held)
        blackouts = outcome.blackouts
        if state.has_source:
            withheld = with_waiting(withheld, outcome.held_back, unread, privacy.rules)
        state.counts["erased"] = gone.join(known, on="key").height
        loses_log_rows = _logged_s(kept, held) < _logged_s(held, held)
        state.erases |= bool(state.counts["erased"]) or loses_log_rows
        state.erases |= _was_let_through(build, gone)
    elif "exclude" in state.changed_settings:  # Then merge holds every file.
        companions = without_orphans(companions, held.assets)
    state.counts["withheld"] = state.counts["hidden"] + gone.height
    build.work.save(_GONE, gone)
    build.put(WITHHELD, withheld)
    build.put(BLACKOUTS, blackouts)
    return kept, companions, doubts


def _count_held_back(build: Build, count: int, doubts: pl.DataFrame, unread: pl.DataFrame) -> None:
    if count:
        causes = doubts.drop_nulls(), unread.filter(~pl.col("has_waited"))
        keys = pl.concat(rows["key"].unique().sort() for rows in causes).head(3)
        message = "%s held back: a private place may be in files that are unread or unusable: %s."
        log.warning(message, amount(count, "new file"), ", ".join(map(repr, keys)))
    # `forget` does not list the source, in which they still wait.
    if not build.state.has_source and build.published.run:
        count = build.published.run["counts"].get("held_back", 0)
    build.state.counts["held_back"] = count


def _was_let_through(build: Build, gone: pl.DataFrame) -> bool:
    """Whether an earlier merge of this run put any of these in versions that are not published."""
    if gone.height and build.work.has(_GONE):
        if (late := gone.join(build.work.load(_GONE), on="key", how="anti")).height:
            build.work.save(_LET_THROUGH, late)
        return build.work.has(_LET_THROUGH)
    return False


def erase_decisions(build: Build) -> None:
    """Those about erased pictures alone, and saved topics that name what was forgotten."""
    gone, rules = (
        build.work.load(_GONE),
        [rule for rule in privacy_of(build).rules if not rule.is_zone],
    )
    withheld = build.tables.read(WITHHELD, ["content_id", "picture_id"])
    contents = {*withheld["content_id"], *withheld["picture_id"]}
    owners = {owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners}
    places = {
        place for rule in rules if not rule.is_by_time for place in rule.places + rule.regions
    }
    keys = set(gone["key"])

    def is_erased(entry: Entry) -> bool:
        pictures = [one.get("picture_id") for one in entry.get("frames", [entry])]
        return all(
            picture and picture.partition("@")[0] in contents for picture in pictures
        ) or any(
            text in keys or names_owner(text, owners) or mark("place", text) in places
            for text in _texts([entry.get("topic"), entry.get("label")])
        )

    erase_entries(build.store, is_erased)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _logged_s(some: Inventory, held: Inventory) -> int:
    """How much time they have from the logs that were in the store already."""
    stored = some.spans.join(held.companions.filter(~pl.col("reread")), on="key", how="semi")
    return round(stored["duration_s"].sum())
