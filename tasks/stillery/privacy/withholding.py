"""Keep what was forgotten, and what lies in private zones, out of a run."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from stillery.engine.decisions import Entry, erase_entries
from stillery.errors import UsageError
from stillery.ingest.tables import ASSETS
from stillery.privacy.doubts import DOUBTS
from stillery.privacy.filtering import Inventory
from stillery.privacy.kept_settings import names_owner
from stillery.privacy.remembered import remembered_zones
from stillery.privacy.rules import mark
from stillery.privacy.tables import BLACKOUTS, WITHHELD
from stillery.privacy.zone_checks import checked_filter
from stillery.stages.run import Run
from stillery.support.wording import amount

log = logging.getLogger(__name__)


def check_zones(run: Run) -> None:
    dropped = set(remembered_zones(run.published)) - set(run.privacy.zones)
    if dropped and not run.settings.confirm_fewer_zones:
        raise UsageError(
            f"This run's settings lack or change {len(dropped)} of the store's private zones, so "
            "what those keep out would be let in. Nothing was changed. Pass the usual --config, "
            "or --confirm-fewer-zones."
        )


def filtered(run: Run, held: Inventory) -> tuple[Inventory, pl.DataFrame, pl.DataFrame]:
    """What may be stored, its companions, and the doubts over logs. What may not is recorded."""
    privacy, state = run.privacy, run.state
    kept, companions, gone = held, held.companions, held.assets.clear()
    rows = {WITHHELD.name: privacy.withheld, BLACKOUTS.name: privacy.blackouts}
    state.erases = not set(state.zones) <= set(remembered_zones(run.published))
    state.counts |= {"erased": 0, "held_back": 0}
    doubts = DOUBTS.to_frame()
    if not privacy.is_open:
        known = run.published.read(ASSETS, ["key", "content_id", "kind", "owner"])
        privacy = checked_filter(run, held, known)
        if privacy.withheld["hour"].count() > held.withheld["hour"].count():
            held = replace(held, withheld=privacy.withheld)
        outcome = privacy.apply(held, known)
        doubts = outcome.doubts
        _count_held_back(run, outcome.held_back.height, doubts)
        kept, companions, gone = outcome.kept, outcome.companions, outcome.gone
        rows |= {WITHHELD.name: outcome.withheld, BLACKOUTS.name: outcome.blackouts}
        state.counts["erased"] = gone.join(known, on="key").height
        loses_log_rows = _logged_s(kept, held) < _logged_s(held, held)
        state.erases |= bool(state.counts["erased"]) or loses_log_rows
        state.erases |= _was_let_through(run, gone)
    state.counts["withheld"] = state.counts["hidden"] + gone.height
    run.save("gone", gone.select("key", "content_id"))
    for table in (WITHHELD, BLACKOUTS):
        whole = rows[table.name].with_columns(part=pl.lit("all"))
        state.versions[table.name] = run.writer.replace(table, whole)
    return kept, companions, doubts


def _count_held_back(run: Run, count: int, doubts: pl.DataFrame) -> None:
    if count:
        logs = ", ".join(map(repr, doubts.drop_nulls()["key"].unique().sort().head(3)))
        message = "%s held back: a private place may be named in %s, which cannot be used."
        log.warning(message, amount(count, "new file"), logs)
    # `forget` does not list the source, in which they still wait.
    if run.id.startswith("forget-") and run.published.run:
        count = run.published.run["counts"].get("held_back", 0)
    run.state.counts["held_back"] = count


def _was_let_through(run: Run, gone: pl.DataFrame) -> bool:
    """Whether an earlier merge of this run put any of these in versions that are not published."""
    store, marker = run.store.location, run.path("let-through")
    if gone.height and store.exists(run.path("gone.parquet")):
        if not gone.join(run.load("gone"), on="key", how="anti").is_empty():
            store.write(marker, b"")
        return store.exists(marker)
    return False


def erase_decisions(run: Run) -> None:
    """Those about erased pictures alone, and saved topics that name what was forgotten."""
    gone, rules = run.load("gone"), [rule for rule in run.privacy.rules if not rule.is_zone]
    contents = {*gone["content_id"], *run.privacy.withheld["content_id"]}
    owners = {owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners}
    places = {place for rule in rules if not rule.is_by_time for place in rule.places}
    keys = set(gone["key"])

    def is_erased(entry: Entry) -> bool:
        pictures = [one.get("picture_id") for one in entry.get("frames", [entry])]
        return all(
            picture and picture.partition("@")[0] in contents for picture in pictures
        ) or any(
            text in keys or names_owner(text, owners) or mark("place", text) in places
            for text in _texts([entry.get("topic"), entry.get("label")])
        )

    erase_entries(run.store.location, is_erased)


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
