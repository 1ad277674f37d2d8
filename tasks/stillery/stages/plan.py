"""Plan: compare the archive with the published tables, and cut what is new into shards."""

import logging
import math
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.cleaning import note_writing
from stillery.engine.table import Catalog
from stillery.engine.work import State
from stillery.errors import StilleryError, UsageError
from stillery.features.plan import plan_features
from stillery.features.tables import stored_features
from stillery.frames.changes import (
    Changes,
    is_among,
    is_settled,
    media_files,
    readable,
)
from stillery.frames.companions import update_companions
from stillery.frames.known import save_known
from stillery.frames.listed import Listed
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES
from stillery.frames.videos import are_outdated
from stillery.ingest import kinds, owners
from stillery.ingest.assets import is_redone
from stillery.ingest.backlog import newest_first, within
from stillery.ingest.removals import check_reachable, check_removals, check_source
from stillery.ingest.tables import ASSETS, CONTEXT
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
from stillery.privacy.remembered import privacy_of, zone_ids
from stillery.privacy.tables import SETTINGS
from stillery.privacy.unread import LEFT_OVER, UNLISTED, has_waited
from stillery.privacy.withholding import check_zones
from stillery.privacy.zone_checks import check_zone_owners
from stillery.stages.catalog import BY_STAGE, CATALOG, catalog_of
from stillery.stages.folders import settle_folders, warn_of_newcomers
from stillery.stages.idle import inputs_mark, is_finished
from stillery.stages.upgrading import check_exclude
from stillery.storage.location import Location
from stillery.words.speech.plan import plan_speech
from stillery.words.speech.tables import SPEECH_TABLES

log = logging.getLogger(__name__)


def plan(build: Build) -> None:
    settings, last = build.settings, build.published.run
    started = datetime.now(UTC).isoformat()
    erasures = unfinished(build.store)
    features, has_feature_work = plan_features(build, Catalog(CATALOG.tables + SPEECH_TABLES))
    has_feature_work |= plan_speech(settings, features)
    held = catalog_of(stored_features(build.published)).versioned
    # A first run that was cut short keeps its settings until this one has written its own.
    held = [table for table in held if last or table is not SETTINGS]
    listed = Listed.of(build.source, build.published, settings, partial(privacy_of, build))
    chosen = recipe.resolve(settings.model, settings.revision, build.published.recipe)
    mark, before = inputs_mark(build, chosen), last["inputs"] if last else ""
    listing = listed.mark
    if before != f"{mark}-{listing}" and settle_folders(build, listed):
        settings, mark = build.settings, inputs_mark(build, chosen)
    has_same_rules = before.startswith(f"{mark}-")
    may_be_idle = has_same_rules and is_finished(build.published, settings)
    # An empty manifest stands for the last listing only if that has nothing more to give.
    inputs = before if may_be_idle and not listing else f"{mark}-{listing}"
    has_other_work = bool(erasures) or has_feature_work
    hidden_count = last["counts"]["withheld"] if last else 0
    state = State(
        started=started,
        recipe=asdict(chosen),
        inputs=inputs,
        changed=inputs != before or has_other_work,
        has_same_rules=has_same_rules and not erasures,
        versions=dict(build.published.versions),
        revisions=catalog_of(features).revisions,
        features=features,
        counts={"removed": 0, "hidden": hidden_count, "to_read": 0, "resumed": 0},
        zones=zone_ids(settings),
        erasures=erasures,
        skipped=last["skipped"] if last else {},
    )
    build.state, unreachable = state, listed.unreachable
    if may_be_idle and not state.changed and unreachable.is_empty():
        build.restore(held)
        log.info("plan: %s files, none to read", f"{listed.files.height:,}")
        return

    build.open(held)
    check_zones(build)
    build.restore(held)
    if last and last["source"] != str(build.source) and not settings.confirm_source:
        known = build.published.read(ASSETS, ["key", "size", "state"])
        check_source(last["source"], str(build.source), known, listed.files)
    listed = listed.completed(build.source, build.published)
    if listed.origin == "inventory":
        # What it lacks may go at any time, and a later one would look the same.
        state.inputs = f"{mark}-{listed.mark}"
        state.changed = state.inputs != before or has_other_work
    everything, hidden = readable(listed.files, build.published, privacy_of(build), settings)
    scope = kinds.in_scope(settings.include, settings.exclude)
    state.counts["hidden"] = hidden.filter(scope, kinds.IS_NAMED_AS_MEDIA).height
    if listed.is_partial and listed.gone is None:  # Nothing shows that any of those has gone.
        state.counts["hidden"] = max(state.counts["hidden"], hidden_count)
    unreachable = unreachable.with_columns(in_scope=scope)
    scope, is_partial, left_over = scope & ~listed.is_passed_over, listed.is_partial, listed.gone
    del listed

    is_allowed = kinds.in_scope([], settings.exclude)
    everyone = _everyone(build, [everything, hidden], is_partial)
    check_zone_owners(build, everyone)
    counted = last["counts"]["owners"] if last and is_partial else 0
    state.counts["owners"] = max(everyone.filter(pl.col("owner") != "/").height, counted)
    companions = update_companions(build, everything, everyone["owner"].to_list(), is_partial)
    build.state.changed |= bool(companions.opened)
    if not (is_partial and last):
        state.skipped = _count_skipped(everything.filter(scope), companions.files)
    files, media = everything.height, media_files(everything, companions.files).filter(scope)
    passed_over = everything.filter(~scope & (not privacy_of(build).is_open))
    unlisted = pl.concat(
        [hidden.with_columns(is_hidden=True), passed_over.with_columns(is_hidden=False)]
    )
    del everything
    changes = Changes.of(media, build.published, settings)
    check_exclude(build, changes)
    if last:
        warn_of_newcomers(changes.media, settings)
    _check_archive(build, changes, files, unreachable)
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
        note_writing(build.store)
        build.work.save(OPENED, companions.files)
        build.work.save(NEW_SPANS, companions.spans)
        build.work.save(NEW_CUES, companions.cues)
        build.work.save(OWNERS, everyone)
        build.work.save(UNLISTED, unlisted.filter(is_allowed, kinds.IS_NAMED_AS_MEDIA))
        build.work.save(LEFT_OVER, left_over)
        build.update(BY_STAGE["plan"])


def _everyone(build: Build, listings: list[pl.DataFrame], is_partial: bool) -> pl.DataFrame:
    """Another person's log must not pass for that of the only one whom the run looks at."""
    settings, last = build.settings, build.published.run
    named = pl.concat(rows.lazy().select("key") for rows in listings)
    named = named.filter(kinds.IS_NAMED_AS_MEDIA).select(
        owner=owners.owner(settings), is_allowed=kinds.in_scope([], settings.exclude)
    )
    everyone = named.group_by("owner").max().collect(engine="streaming")
    if is_partial and last and last["counts"]["owners"] > everyone.height:
        # Of some, the store has no file. As in `forget`, a name that no owner has stands for them.
        logged = build.published.read(CONTEXT, ["owner"])["owner"].drop_nulls().unique()
        others = pl.DataFrame({"owner": ["/", *logged], "is_allowed": False})
        everyone = pl.concat([everyone, others]).unique("owner", keep="first")
    return everyone.sort("owner")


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
