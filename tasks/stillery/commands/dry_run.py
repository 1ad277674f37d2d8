"""A dry run: what a run would read, and how long that may take. It writes nothing."""

from os import PathLike
from typing import Any

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.store import Snapshot, Store
from stillery.frames.changes import Changes, media_files, readable
from stillery.frames.listed import Listed
from stillery.ingest import kinds
from stillery.ingest.backlog import EFFORT, within
from stillery.ingest.tables import COMPANIONS
from stillery.models import recipe
from stillery.privacy.kept_settings import KeptSettings
from stillery.privacy.remembered import read_privacy_filter
from stillery.stages.plan import budgeted, removed_of
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location
from stillery.support.threads import usable_cores

_PICTURES_PER_CORE_S = 10
# A run that read less than this spent most of its time loading the model.
_TELLING_EFFORT = 200


@storage_errors()
def estimate(
    source: str | PathLike[str], store: str | PathLike[str], settings: Settings
) -> dict[str, Any]:
    archive, location = Location.parse(source), Location.parse(store)
    opened = Store.open(store) if Store.is_at(store) else None
    tables = opened.published() if opened else Snapshot(location, {})
    settings = KeptSettings.for_next_run(tables).for_run(settings)
    scope = kinds.in_scope(settings.include, settings.exclude)
    privacy = read_privacy_filter(tables, settings)
    listed = Listed.of(archive, tables, settings, lambda: privacy).completed(archive, tables)
    listing = listed.files.filter(scope, ~listed.is_passed_over)
    listing, _ = readable(listing, tables, privacy, settings)
    media = media_files(listing, tables.read(COMPANIONS, ["key", "kind"]))
    changes, held = Changes.of(media, tables, settings), tables.recipe
    if held and recipe.resolve(settings.model, settings.revision, held).id != held.id:
        changes = changes.for_another_model()
    due = changes.due
    work = budgeted(due, changes, archive, settings, privacy)
    rate, basis = _rate(opened, settings)
    if settings.budget_minutes:
        work = within(work, EFFORT, settings.budget_minutes * 60 * rate)
    return {
        "listed": media.height,
        "to_read": work.height,
        "bytes": work["size"].sum(),
        "backlog": due.height - work.height,
        "unchanged": media.height - due.height,
        "removed": removed_of(changes.missing, settings, settings.keep_expired).height,
        "estimate_s": round(work.select(EFFORT.sum()).item() / rate),
        "basis": basis,
    }


def _rate(store: Store | None, settings: Settings) -> tuple[float, str]:
    """Effort per second, and where that figure is from."""
    if store:
        runs = pl.DataFrame(store.runs()).select(
            effort=pl.col("counts").str.json_path_match("$.effort").cast(pl.Float64),
            seconds=pl.col("seconds").str.json_path_match("$.extract").cast(pl.Float64),
        )
        if not (runs := runs.filter(pl.col("effort") >= _TELLING_EFFORT).tail(7)).is_empty():
            return runs.select(
                pl.sum("effort") / pl.sum("seconds")
            ).item(), "this store's recent runs"
    cores = settings.threads or usable_cores()
    return _PICTURES_PER_CORE_S * cores, f"a usual speed for {cores} CPU cores"
