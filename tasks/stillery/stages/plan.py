"""Plan: compare the archive with the published tables, and cut what is new into shards."""

import logging
import math
from dataclasses import asdict, replace
from datetime import UTC, datetime

import polars as pl

from stillery.classifiers.saved import read_models
from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.engine.work import State
from stillery.errors import StilleryError, UsageError
from stillery.events.editing import edit_entries
from stillery.features.plan import plan_features
from stillery.features.tables import stored_features
from stillery.frames.changes import (
    Changes,
    is_among,
    is_settled,
    media_files,
    readable,
)
from stillery.frames.companions import named_logs, update_companions
from stillery.frames.known import save_known
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES
from stillery.frames.videos import are_outdated
from stillery.ingest import kinds, owners
from stillery.ingest.assets import is_redone
from stillery.ingest.backlog import newest_first, within
from stillery.ingest.listing import list_objects
from stillery.ingest.removals import check_reachable, check_removals, check_source
from stillery.ingest.tables import ASSETS, COMPANIONS
from stillery.ingest.work import (
    LISTED,
    NEW_CUES,
    NEW_SPANS,
    OPENED,
    OWNERS,
    REDONE,
    TO_READ,
)
from stillery.models import recipe
from stillery.privacy.filtering import PrivacyFilter
from stillery.privacy.forgotten import unfinished
from stillery.privacy.remembered import privacy_of
from stillery.privacy.tables import SETTINGS
from stillery.privacy.unread import UNLISTED, has_waited
from stillery.privacy.withholding import check_zones
from stillery.privacy.zone_checks import check_zone_owners
from stillery.stages.catalog import BY_STAGE, CATALOG, catalog_of
from stillery.stages.upgrading import check_exclude
from stillery.storage.location import Location
from stillery.summaries.topics import read_all_topics
from stillery.support.hashing import digest

log = logging.getLogger(__name__)


def plan(build: Build) -> None:
    settings, last = build.settings, build.published.run
    started = datetime.now(UTC).isoformat()
    erasures = unfinished(build.store)
    check_zones(build)
    features, has_feature_work = plan_features(build, CATALOG)
    held = catalog_of(stored_features(build.published)).versioned
    # A first run that was cut short keeps its settings until this one has written its own.
    build.restore([table for table in held if last or table is not SETTINGS])

    everything, unreachable = list_objects(build.source)
    if last and last["source"] != str(build.source) and not settings.confirm_source:
        known = build.published.read(ASSETS, ["key", "size", "state"])
        check_source(last["source"], str(build.source), known, everything)
    everything, hidden = readable(everything, build.published, privacy_of(build), settings)
    scope = kinds.in_scope(settings.include, settings.exclude)
    withheld = hidden.filter(scope, kinds.IS_NAMED_AS_MEDIA).height
    chosen = recipe.resolve(settings.model, settings.revision, build.published.recipe)
    inputs = digest(
        *(CATALOG.revisions, chosen.id, str(build.source)),
        settings.model_dump(include={*Settings.kept(), "include"}),
        everything.hash_rows().sum(),
        hidden.hash_rows().sum(),
        named_logs(build).rows(),
        [topic.model_dump() for topic in read_all_topics(settings.topics)],
        [model.id for model in read_models(build.store)],
        edit_entries(build.store),
        [rule.id for rule in privacy_of(build).rules],
    )
    build.state = State(
        started=started,
        recipe=asdict(chosen),
        inputs=inputs,
        changed=inputs != (last or {}).get("inputs") or bool(erasures) or has_feature_work,
        versions=dict(build.published.versions),
        revisions=catalog_of(features).revisions,
        features=features,
        counts={"removed": 0, "hidden": withheld, "to_read": 0, "resumed": 0},
        zones=privacy_of(build).zones,
        erasures=erasures,
        skipped=last["skipped"] if last else {},
    )
    if (
        not build.state.changed
        and unreachable.is_empty()
        and _is_finished(build.published, settings)
    ):
        log.info("plan: %s files, none to read", f"{everything.height:,}")
        return

    # With `include`, another person's log must not pass for that of the only one included.
    named = pl.concat(rows.lazy().select("key") for rows in (everything, hidden))
    is_allowed = kinds.in_scope([], settings.exclude)
    named = named.filter(kinds.IS_NAMED_AS_MEDIA)
    named = named.select(owner=owners.owner(settings), is_allowed=is_allowed)
    everyone = named.group_by("owner").max().sort("owner").collect(engine="streaming")
    check_zone_owners(build, everyone)
    build.state.counts["owners"] = everyone.height
    companions = update_companions(build, everything, everyone["owner"].to_list())
    build.state.changed |= bool(companions.opened)
    build.state.skipped = _count_skipped(everything.filter(scope), companions.files)
    files, media = everything.height, media_files(everything, companions.files).filter(scope)
    passed_over = everything.filter(~scope & (not privacy_of(build).is_open))
    unlisted = pl.concat(
        [hidden.with_columns(is_hidden=True), passed_over.with_columns(is_hidden=False)]
    )
    del everything
    changes = Changes.of(media, build.published, settings)
    check_exclude(build, changes)
    _check_archive(build, changes, files, unreachable.with_columns(in_scope=scope))
    if build.is_outdated(PICTURES):
        _check_new_extraction(build, media)
        changes = changes.for_another_model()
    elif are_outdated(build):
        _check_new_extraction(build, media)
        changes = replace(
            changes, media=changes.media.with_columns(due=pl.any_horizontal("due", "is_recording"))
        )
    _plan_work(build, changes)
    if build.state.changed:
        build.work.save(OPENED, companions.files)
        build.work.save(NEW_SPANS, companions.spans)
        build.work.save(NEW_CUES, companions.cues)
        build.work.save(OWNERS, everyone)
        build.work.save(UNLISTED, unlisted.filter(is_allowed, kinds.IS_NAMED_AS_MEDIA))
        build.update(BY_STAGE["plan"])


def removed_of(missing: pl.DataFrame, settings: Settings, keeps_missing: bool) -> pl.DataFrame:
    """What `exclude` matches has not expired, and goes in any case."""
    return missing.filter(~(kinds.in_scope([], settings.exclude) & keeps_missing))


def budgeted(
    work: pl.DataFrame,
    changes: Changes,
    source: Location,
    settings: Settings,
    privacy: PrivacyFilter,
) -> pl.DataFrame:
    known = changes.unsettled.with_columns(is_redone=is_redone(settings))
    work = newest_first(work.sort("key"), known, changes.missing, source.root)
    # What was held back comes after the files that it waits for.
    waits = pl.lit(has_waited(work, privacy.withheld, privacy.rules)) & ~pl.col("cannot_wait")
    work = work.sort(waits, maintain_order=True)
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


def _check_archive(build: Build, changes: Changes, files: int, unreachable: pl.DataFrame) -> None:
    """Refuse what looks like the wrong archive, or only a part of the right one."""
    settings, tables, missing = build.settings, build.published, changes.missing
    last = tables.run
    is_empty = changes.media.is_empty() and not build.state.counts["hidden"]
    if is_empty and last is None:
        raise StilleryError(_nothing_found(build, files, 0))
    # Features without originals cannot be carried over to another model.
    keeps_missing = settings.keep_expired and not (last and build.is_outdated(PICTURES))
    removed = removed_of(missing, settings, keeps_missing)
    build.state.counts["removed"] = removed.height
    if settings.confirm_removals:
        return
    is_allowed = kinds.in_scope([], settings.exclude)
    check_reachable(unreachable, missing.filter(is_allowed))
    if is_empty and not keeps_missing:
        raise StilleryError(_nothing_found(build, files, tables.count(ASSETS)))
    if build.state.counts["removed"]:
        arrived = changes.due.join(changes.unsettled, on="key", how="anti")
        check_removals(
            tables.read(ASSETS, ["owner"]), removed.with_columns(is_excluded=~is_allowed), arrived
        )


def _plan_work(build: Build, changes: Changes) -> None:
    settings, media, due = build.settings, changes.media, changes.due
    staged = read_staged(build, ["content_id", "state", "retry", "kind"])
    # A video's header is cheap to read again, and its frames have to wait for their turn.
    may_resume = is_settled(settings) & ~(pl.col("kind").eq_missing("video") & settings.has_budget)
    work = due.filter(~is_among(staged.filter(may_resume)))
    resumed = due.height - work.height
    if settings.has_budget:
        work = budgeted(work, changes, build.source, settings, privacy_of(build))
    build.state.changed |= not due.is_empty()
    build.state.counts |= {"to_read": work.height, "resumed": resumed}
    log.info("plan: %s files, %s to read", f"{media.height:,}", f"{work.height:,}")
    if not build.state.changed:
        return
    redone = changes.unsettled.filter(is_redone(settings)).select("content_id")
    build.work.save(REDONE, redone)
    pictures = staged.filter(kind="picture")
    finished = pictures.join(media.filter(is_among(pictures)), on=["key", "token"])
    save_known(build, changes, work, finished)
    build.work.save(LISTED, media)
    build.work.save(TO_READ, work if settings.has_budget else work.with_columns(cannot_wait=False))


def _check_new_extraction(build: Build, media: pl.DataFrame) -> None:
    before = build.published.recipe
    extracted = build.published.read(ASSETS, ["key", "frame_id"]).drop_nulls()
    if before is None or extracted.is_empty():
        return
    if before.id != build.recipe.id and not build.settings.confirm_model_change:
        lost = extracted.join(media.filter(~pl.col("cold")), on="key", how="anti").height
        raise UsageError(
            f"This store was built with {before.model} (revision {before.revision[:8]}), and this "
            f"run asks for {build.recipe.model} (revision {build.recipe.revision[:8]}). "
            f"Embeddings of two models cannot be mixed, so all {extracted.height:,} files would "
            "be extracted again"
            + (f", and {lost:,} whose originals cannot be read would be lost" if lost else "")
            + ". Pass --confirm-model-change to do that, or set `model` back."
        )
    if build.settings.has_budget:
        raise UsageError("A new model or method has to cover every file. Run it without a budget.")
    if extracted.select(
        kinds.is_passed_over(build.settings.include, build.settings.exclude).any()
    ).item():
        raise UsageError("A new model or method has to cover every file. Run it without `include`.")


def _nothing_found(build: Build, files: int, known: int) -> str:
    is_narrowed = build.settings.include or build.settings.exclude
    message = f"Found no pictures or videos in {build.source} ({files:,} files in all)"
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
