"""Plan: compare the archive with the published tables, and cut what is new into shards."""

import logging
import math
from dataclasses import asdict
from datetime import UTC, datetime

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.store import Snapshot
from stillery.engine.writer import digest
from stillery.errors import StilleryError, UsageError
from stillery.events.editing import edit_entries
from stillery.frames.changes import (
    Changes,
    contents_sized_like,
    is_among,
    is_redone,
    is_settled,
    media_files,
    readable,
)
from stillery.frames.companions import named_logs, update_companions
from stillery.frames.staged import read_staged
from stillery.ingest import kinds, owners
from stillery.ingest.backlog import newest_first, within
from stillery.ingest.listing import list_objects
from stillery.ingest.removals import check_reachable, check_removals, check_source
from stillery.ingest.tables import ASSETS, COMPANIONS, SETTINGS, TABLES
from stillery.models import recipe
from stillery.privacy.forgotten import unfinished
from stillery.privacy.kept_settings import KeptSettings
from stillery.privacy.withholding import check_zones
from stillery.stages.run import Run, State
from stillery.stages.upgrading import check_exclude
from stillery.storage.location import Location
from stillery.version import __version__

log = logging.getLogger(__name__)


def plan(run: Run) -> None:
    settings, last = run.settings, run.published.run
    started = datetime.now(UTC).isoformat()
    erasures = unfinished(run.store.location)
    check_zones(run)
    # A first run that was cut short keeps its settings until this one has written its own.
    run.writer.restore([one for one in TABLES if last or one != SETTINGS], run.published)

    everything, unreachable = list_objects(run.source)
    if last and last["source"] != str(run.source) and not settings.confirm_source:
        known = run.published.read(ASSETS, ["key", "size", "state"])
        check_source(last["source"], str(run.source), known, everything)
    everything, hidden = readable(everything, run.published, run.privacy, settings)
    scope = kinds.in_scope(settings.include, settings.exclude)
    withheld = hidden.filter(scope, kinds.IS_NAMED_AS_MEDIA).height
    chosen = recipe.resolve(settings.model, settings.revision, run.published.recipe)
    inputs = digest(
        *(__version__, chosen.id, str(run.source)),
        settings.model_dump(include={*Settings.kept(), "include"}),
        everything.hash_rows().sum(),
        named_logs(run).rows(),
        [topic.model_dump() for topic in run.topics],
        edit_entries(run.store.location),
        [rule.id for rule in run.privacy.rules],
    )
    run.state = State(
        started=started,
        recipe=asdict(chosen),
        inputs=inputs,
        changed=inputs != (last or {}).get("inputs") or bool(erasures),
        versions=dict(run.published.versions),
        counts={"removed": 0, "hidden": withheld, "to_read": 0, "resumed": 0},
        zones=run.privacy.zones,
        erasures=erasures,
        skipped=last["skipped"] if last else {},
    )
    if not run.state.changed and unreachable.is_empty() and _is_finished(run.published, settings):
        log.info("plan: %s files, none to read", f"{everything.height:,}")
        return

    # With `include`, another person's log must not pass for that of the only one included.
    named = pl.concat(rows.lazy().select("key") for rows in (everything, hidden))
    named = named.filter(kinds.IS_NAMED_AS_MEDIA).select(owner=owners.owner(settings))
    everyone = named.unique().sort("owner").collect(engine="streaming")
    run.state.counts["owners"] = everyone.height
    companions = update_companions(run, everything, everyone["owner"].to_list())
    run.state.changed |= bool(companions.opened)
    run.state.skipped = _count_skipped(everything.filter(scope), companions.files)
    files, media = everything.height, media_files(everything, companions.files).filter(scope)
    del everything
    changes = Changes.of(media, run.published, settings)
    check_exclude(run, changes)
    _check_archive(run, changes, files, unreachable.with_columns(in_scope=scope))
    if not run.keeps_recipe:
        _check_model_change(run, media)
        changes = changes.for_another_model()
    _plan_work(run, changes)
    if run.state.changed:
        run.save("companions", companions.files)
        run.save("spans", companions.spans)
        run.save("cues", companions.cues)
        run.save("owners", everyone)
        kept = KeptSettings.of(settings, run.state.zones).without(run.privacy.rules)
        run.state.changed_settings = kept.differing(KeptSettings.read(run.published))
        run.state.versions |= kept.write(run.writer)


def removed_of(missing: pl.DataFrame, settings: Settings, keeps_missing: bool) -> pl.DataFrame:
    """What `exclude` matches has not expired, and goes in any case."""
    return missing.filter(~(kinds.in_scope([], settings.exclude) & keeps_missing))


def budgeted(
    work: pl.DataFrame, changes: Changes, source: Location, settings: Settings
) -> pl.DataFrame:
    known = changes.unsettled.with_columns(is_redone=is_redone(settings))
    work = newest_first(work.sort("key"), known, changes.missing, source.root)
    return within(work, pl.col("size"), (settings.budget_gigabytes or math.inf) * 1e9)


def _is_finished(tables: Snapshot, settings: Settings) -> bool:
    """Whether the last run found files and left none to be read, and none is asked for again."""
    assert tables.run is not None
    counts = tables.run["counts"]
    if counts["backlog"] or not counts["extracted"] + counts["unchanged"]:
        return False
    if settings.retry_failed or settings.reextract_since or settings.reextract_until:
        return False
    return not any(tables.read(table, ["retry"])["retry"].any() for table in (ASSETS, COMPANIONS))


def _check_archive(run: Run, changes: Changes, files: int, unreachable: pl.DataFrame) -> None:
    """Refuse what looks like the wrong archive, or only a part of the right one."""
    settings, tables, missing = run.settings, run.published, changes.missing
    last = tables.run
    is_empty = changes.media.is_empty() and not run.state.counts["hidden"]
    if is_empty and last is None:
        raise StilleryError(_nothing_found(run, files, 0))
    # Features without originals cannot be carried over to another model.
    keeps_missing = settings.keep_expired and (last is None or run.keeps_recipe)
    removed = removed_of(missing, settings, keeps_missing)
    run.state.counts["removed"] = removed.height
    if settings.confirm_removals:
        return
    is_allowed = kinds.in_scope([], settings.exclude)
    check_reachable(unreachable, missing.filter(is_allowed))
    if is_empty and not keeps_missing:
        raise StilleryError(_nothing_found(run, files, tables.count(ASSETS)))
    if run.state.counts["removed"]:
        arrived = changes.due.join(changes.unsettled, on="key", how="anti")
        check_removals(
            tables.read(ASSETS, ["owner"]), removed.with_columns(is_excluded=~is_allowed), arrived
        )


def _plan_work(run: Run, changes: Changes) -> None:
    settings, media, due = run.settings, changes.media, changes.due
    staged = read_staged(run, ["content_id", "state", "retry", "kind"])
    # A video's header is cheap to read again, and its frames have to wait for their turn.
    may_resume = is_settled(settings) & ~(pl.col("kind").eq_missing("video") & settings.has_budget)
    work = due.filter(~is_among(staged.filter(may_resume)))
    resumed = due.height - work.height
    if settings.has_budget:
        work = budgeted(work, changes, run.source, settings)
    run.state.changed |= not due.is_empty()
    run.state.counts |= {"to_read": work.height, "resumed": resumed}
    log.info("plan: %s files, %s to read", f"{media.height:,}", f"{work.height:,}")
    if not run.state.changed:
        return
    redone = changes.unsettled.filter(is_redone(settings)).select("content_id")
    run.save("redone", redone)
    pictures = staged.filter(kind="picture")
    finished = pictures.join(media.filter(is_among(pictures)), on=["key", "token"])
    contents = [
        rows.filter(pl.col("size").is_in(work["size"].unique().implode())).select("content_id")
        for rows in (finished, run.privacy.withheld)
    ]
    if run.keeps_recipe and not work.is_empty():
        stored = contents_sized_like(work, run.published)
        contents.append(stored.join(redone, on="content_id", how="anti"))
    run.save("contents", pl.concat(contents))
    run.save("media", media)
    run.save("work", work)


def _check_model_change(run: Run, media: pl.DataFrame) -> None:
    before = run.published.recipe
    extracted = run.published.read(ASSETS, ["key", "frame_id"]).drop_nulls()
    if before is None or extracted.is_empty():
        return
    if not run.settings.confirm_model_change:
        lost = extracted.join(media.filter(~pl.col("cold")), on="key", how="anti").height
        raise UsageError(
            f"This store was built with {before.model} (revision {before.revision[:8]}), and this "
            f"run asks for {run.recipe.model} (revision {run.recipe.revision[:8]}). Embeddings of "
            f"two models cannot be mixed, so all {extracted.height:,} files would be extracted "
            "again"
            + (f", and {lost:,} whose originals cannot be read would be lost" if lost else "")
            + ". Pass --confirm-model-change to do that, or set `model` back."
        )
    if run.settings.has_budget:
        raise UsageError("A new model has to cover every file at once. Run it without a budget.")
    if extracted.select(
        kinds.is_passed_over(run.settings.include, run.settings.exclude).any()
    ).item():
        raise UsageError("A new model has to cover every file at once. Run it without `include`.")


def _nothing_found(run: Run, files: int, known: int) -> str:
    is_narrowed = run.settings.include or run.settings.exclude
    message = f"Found no pictures or videos in {run.source} ({files:,} files in all)"
    if is_narrowed:
        return f"{message} that `include` and `exclude` let through. Nothing was changed."
    if known:
        return (
            f"{message}, but the store holds {known:,}. Nothing was changed. Check that the "
            "archive is mounted, or pass --confirm-removals if it is meant to be empty."
        )
    return f"{message}. Check the path."


def _count_skipped(listing: pl.DataFrame, companions: pl.DataFrame) -> dict[str, int]:
    used = companions.filter(pl.col("kind").ne_missing("other"))
    skipped = listing.filter(~kinds.IS_NAMED_AS_MEDIA).join(used, on="key", how="anti")
    # Text after a dot that is no plausible extension may be part of a private name.
    kind = pl.when(kinds.EXTENSION.str.contains(r"^[a-z0-9]{1,5}$")).then(kinds.EXTENSION)
    counts = skipped.group_by(kind.fill_null("other").alias("type")).len()
    return dict(counts.sort("len", "type", descending=[True, False]).iter_rows())
