"""Plan: compare the archive with the published tables, and cut what is new into shards."""

import logging
import math
from dataclasses import asdict
from datetime import UTC, date, datetime

import polars as pl

from stillery.archive import kinds, owners
from stillery.archive.backlog import newest_first, within
from stillery.archive.listing import list_objects
from stillery.archive.removals import check_reachable, check_removals, check_source
from stillery.errors import StilleryError, UsageError
from stillery.features import recipe
from stillery.filters import Filters
from stillery.location import Location
from stillery.query.event_edits import edit_entries
from stillery.settings import OPERATIONAL_SETTINGS, Settings
from stillery.stages.companions import update_companions
from stillery.stages.run import Run, State
from stillery.stages.staged import read_staged
from stillery.stages.withholding import check_zones
from stillery.store.forgotten import unfinished
from stillery.store.schemas import ASSETS, TABLES
from stillery.store.writer import digest
from stillery.version import __version__

KNOWN = ("key", "size", "token", "content_id", "state", "retry", "owner", "frame_id", "day")

log = logging.getLogger(__name__)


def plan(run: Run) -> None:
    settings = run.settings
    started = datetime.now(UTC).isoformat()
    erasures = unfinished(run.store.location)
    check_zones(run)
    run.writer.restore(TABLES, run.published)

    everything, unreachable = list_objects(run.source)
    known = run.published.read(ASSETS, KNOWN)
    everything, hidden = run.sieve.split(everything.filter(~kinds.IS_LITTER), known, settings)
    # With `include`, another person's log must not pass for that of the only one included.
    everyone = pl.concat([everything, hidden]).filter(kinds.IS_NAMED_AS_MEDIA)
    everyone = everyone.select(owner=owners.owner(settings)).unique().sort("owner")
    scope = kinds.in_scope(settings.include, settings.exclude)
    withheld = hidden.filter(scope, kinds.IS_NAMED_AS_MEDIA).height
    companions = update_companions(run, everything, everyone["owner"].to_list())
    media = media_files(everything, companions.files).filter(scope)
    if (last := run.published.run) and not settings.confirm_source:
        check_source(last["source"], str(run.source), known.filter(scope), media)
    missing = known.filter(scope).join(media, on="key", how="anti")
    if media.is_empty() and not withheld and last is None:
        raise StilleryError(_nothing_found(run, everything.height, 0))
    chosen = recipe.resolve(settings.model, settings.revision, run.published.recipe)
    before = run.published.recipe
    # Features without originals cannot be carried over to another model.
    keeps_missing = settings.keep_expired and (before is None or before.id == chosen.id)
    if not settings.confirm_removals:
        check_reachable(unreachable.with_columns(in_scope=scope), missing)
        if not keeps_missing:
            if media.is_empty() and not withheld:
                raise StilleryError(_nothing_found(run, everything.height, known.height))
            check_removals(known, missing, arrived=media.join(known, on="key", how="anti"))

    inputs = digest(
        *(
            __version__,
            chosen.id,
            str(run.source),
            settings.model_dump(exclude=OPERATIONAL_SETTINGS),
        ),
        everything.hash_rows().sum(),
        [topic.model_dump() for topic in run.topics],
        edit_entries(run.store.location),
        [rule.id for rule in run.sieve.rules],
    )
    used = companions.files.filter(pl.col("kind").ne_missing("other"))
    run.state = State(
        started=started,
        recipe=asdict(chosen),
        inputs=inputs,
        changed=inputs != (last or {}).get("inputs") or bool(companions.opened or erasures),
        versions=dict(run.published.versions),
        counts={"removed": 0 if keeps_missing else missing.height, "hidden": withheld},
        zones=run.sieve.zones,
        erasures=erasures,
        skipped=_count_by_type(
            everything.filter(scope, ~kinds.IS_NAMED_AS_MEDIA).join(used, on="key", how="anti")
        ),
    )
    if not run.keeps_recipe:
        _check_model_change(run, known, media)
        known = known.clear()
    _plan_work(run, media, known, missing)
    if run.state.changed:
        run.save("companions", companions.files)
        run.save("spans", companions.spans)
        run.save("cues", companions.cues)
        run.save("owners", everyone)
        run.save("hidden", hidden.select("key"))


def media_files(everything: pl.DataFrame, companions: pl.DataFrame) -> pl.DataFrame:
    is_picture, is_recording = (
        kinds.KEY.is_in(companions.filter(kind=kind)["key"].implode())
        for kind in ("picture", "recording")
    )
    media = everything.filter(kinds.IS_NAMED_AS_MEDIA | is_picture | is_recording)
    return media.with_columns(is_recording=kinds.IS_NAMED_AS_RECORDING | is_recording)


def due_files(media: pl.DataFrame, known: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    settled = known.filter(_is_settled(settings), ~_is_redone(settings))
    return media.join(settled, on=["key", "token"], how="anti")


def budgeted(
    work: pl.DataFrame,
    known: pl.DataFrame,
    missing: pl.DataFrame,
    source: Location,
    settings: Settings,
) -> pl.DataFrame:
    known = known.with_columns(is_redone=_is_redone(settings))
    work = newest_first(work, known, missing, source.root)
    return within(work, pl.col("size"), (settings.budget_gigabytes or math.inf) * 1e9)


def _is_settled(settings: Settings) -> pl.Expr:
    return ~pl.col("retry") & ~((pl.col("state") == "failed") & settings.retry_failed)


def _is_redone(settings: Settings) -> pl.Expr:
    """Whether a file is to be extracted again. Its original must be at hand."""
    since, until = settings.reextract_since, settings.reextract_until
    if not (since or until):
        return pl.lit(False)
    days = Filters.model_validate({"since": since or None, "until": until or None})
    day = pl.col("day").str.to_date("%Y-%m-%d", strict=False)
    is_inside = day.is_between(days.since or date.min, days.until or date.max).fill_null(False)
    return is_inside & pl.col("state").is_in(["ok", "partial"])


def _plan_work(run: Run, media: pl.DataFrame, known: pl.DataFrame, missing: pl.DataFrame) -> None:
    settings = run.settings
    due = due_files(media, known, settings)
    staged = read_staged(run, ["content_id", "state", "retry", "kind"])
    # A video's header is cheap to read again, and its frames have to wait for their turn.
    may_resume = _is_settled(settings) & ~(pl.col("kind").eq_missing("video") & settings.has_budget)
    work = due.join(staged.filter(may_resume), on=["key", "token"], how="anti")
    resumed = due.height - work.height
    if settings.has_budget:
        work = budgeted(work, known, missing, run.source, settings)
    run.state.changed |= not due.is_empty()
    run.state.counts |= {"to_read": work.height, "resumed": resumed}
    log.info("plan: %s files, %s to read", f"{media.height:,}", f"{work.height:,}")
    if not run.state.changed:
        return
    # A file can only be a moved or copied one if it has the size of a known one.
    stored = known.filter(pl.col("frame_id").is_not_null()).join(work, on="size", how="semi")
    redone = known.filter(_is_redone(settings)).select("content_id")
    stored = stored.join(redone, on="content_id", how="anti")
    run.save("redone", redone)
    finished = staged.filter(kind="picture").join(media, on=["key", "token"])
    finished = finished.join(work, on="size", how="semi")
    withheld = run.sieve.withheld.join(work, on="size", how="semi")
    run.save(
        "contents", pl.concat(one.select("content_id") for one in (stored, finished, withheld))
    )
    run.save("media", media.with_columns(due=kinds.KEY.is_in(due["key"].implode())))
    run.save("work", work)


def _check_model_change(run: Run, known: pl.DataFrame, media: pl.DataFrame) -> None:
    before = run.published.recipe
    extracted = known.filter(pl.col("frame_id").is_not_null())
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
    if not extracted.filter(~kinds.in_scope(run.settings.include, run.settings.exclude)).is_empty():
        raise UsageError(
            "A new model has to cover every file in the store. Run it without the `include` and "
            "`exclude` settings that leave some of them out."
        )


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


def _count_by_type(skipped: pl.DataFrame) -> dict[str, int]:
    # Text after a dot that is no plausible extension may be part of a private name.
    kind = pl.when(kinds.EXTENSION.str.contains(r"^[a-z0-9]{1,5}$")).then(kinds.EXTENSION)
    counts = skipped.group_by(kind.fill_null("other").alias("type")).len()
    return dict(counts.sort("len", "type", descending=[True, False]).iter_rows())
