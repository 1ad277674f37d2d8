"""Fold the shards into the tables, rebuilding only the days that they touch."""

import logging
from dataclasses import replace

import polars as pl

from stillery.engine.build import Build
from stillery.errors import StilleryError
from stillery.frames.companions import merged_context, with_notes, write_companions
from stillery.frames.days import rebuild_touched_days
from stillery.frames.offsets import joins_on_time, offsets_for_merge, record_offsets
from stillery.frames.older_tags import with_older_tags
from stillery.frames.scope import Scope
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES, TIMELINE
from stillery.frames.timeline import IS_FRAME, IS_TIMED_FILE, lent_zones, timeline_rows
from stillery.frames.videos import Videos
from stillery.ingest.assets import HAS_FACTS, as_redone, count_assets, updated_assets
from stillery.ingest.kinds import KEY
from stillery.ingest.moved_cameras import check_camera_settings
from stillery.ingest.offsets import Offsets
from stillery.ingest.tables import ASSETS, CONTEXT, FACTS, OUTCOME, TAGS
from stillery.ingest.tags import tags_and_ratings
from stillery.ingest.timeline import month
from stillery.ingest.work import (
    BEGUN,
    LISTED,
    OPENED,
    OWNERS,
    REDONE,
    TO_READ,
)
from stillery.privacy.filtering import Inventory
from stillery.privacy.likeness import MEASURES, staged_measures, stored_measures, with_likeness
from stillery.privacy.remembered import privacy_of
from stillery.privacy.withholding import filtered
from stillery.support.wording import amount
from stillery.video.tables import KEYFRAMES

_MEMBER = ("key", "picture_id", "frame_id", "day")

log = logging.getLogger(__name__)


def merge_files(build: Build) -> None:
    state = build.state
    if state.counts["resumed"]:  # Extract may have had no need of the workers.
        build.cluster.expect_work()
    videos = Videos.gather(build)
    scope, held, staged = _in_scope(build, videos)
    assets = held.assets
    held, companions, doubts = filtered(build, held)
    if scope.is_everything:
        check_camera_settings(build.published, assets, build.settings)
    _count(build, scope, held.assets, staged)
    state.counts["to_retry"] += int(companions["retry"].sum())

    frames, members = held.timeline.frames, held.timeline.members
    timeline = timeline_rows(held.timeline, held.assets)
    scope.put(TIMELINE, timeline)
    all_frames = pl.concat([scope.outside(TIMELINE), timeline.lazy()], how="diagonal")
    all_frames = all_frames.filter(IS_FRAME)
    state.counts["frames"] = all_frames.select(pl.len()).collect().item()
    noted = with_notes(companions, held.spans, all_frames, doubts)
    write_companions(build, noted, held.spans, scope.log_months)
    assets = _with_first_frames(held.assets, members)
    del held, staged, timeline, all_frames
    tags, assets = tags_and_ratings(assets, companions)
    scope.put(ASSETS, assets)
    scope.put(TAGS, tags)

    recordings = scope.outside(ASSETS).filter(pl.col("kind").ne_missing("picture"))
    videos.write(
        build,
        pl.concat([assets, recordings.collect()], how="diagonal_relaxed"),
        pl.concat([members, scope.outside(KEYFRAMES).select(_MEMBER).collect()], how="diagonal"),
        companions,
    )
    fresh = videos.keyframes.select("picture_id", "source").drop_nulls()
    state.counts["embedded"] += fresh.height
    rebuild_touched_days(build, frames, assets, members, fresh, scope.days)


def _in_scope(build: Build, videos: Videos) -> tuple[Scope, Inventory, pl.DataFrame]:
    """The files that this run can affect, with the shards that they are from."""
    staged = videos.amend(read_staged(build, [*OUTCOME, *FACTS, "picture_id", "quality"]))
    if build.settings.has_budget:
        is_begun = KEY.is_in(build.work.load(BEGUN)["key"].implode())
        staged = staged.filter(is_begun | pl.col("kind").ne_missing("video"))
    scope = Scope(build, staged)

    def files() -> pl.DataFrame:
        return _with_likeness(build, _assets(build, scope, staged), videos)

    def widened(held: Inventory) -> Inventory:
        return replace(held, assets=files(), other_zones=lent_zones(scope.outside(TIMELINE)))

    if scope.add_owners(assets := files()):
        assets = files()
    held = _inventory(build, scope, videos, assets)
    if scope.add_context(held.spans, held.offsets):
        held = widened(held)
    # Which days a file reaches shows only once its time is known.
    while not scope.is_everything and scope.add_neighbours(
        timeline_rows(held.timeline, held.assets)
    ):
        held = widened(held)
    if not scope.is_everything:
        log.info("merge: the changes reach %s", amount(held.assets.height, "file"))
    if joins_on_time(build, not held.spans.is_empty()):
        others = scope.outside(TIMELINE).filter(IS_TIMED_FILE)
        record_offsets(build, held.timeline.clocks.lazy(), others)
    return scope, held, staged.select("key", "token", "quality")


def _assets(build: Build, scope: Scope, staged: pl.DataFrame) -> pl.DataFrame:
    listed, known = build.work.load(LISTED).filter(scope.has_key), scope.inside(ASSETS)
    listed = _without_backlog(build, listed, known, staged)
    staged = as_redone(staged, known, build.work.load(REDONE))
    is_anew = build.is_outdated(PICTURES)
    assets = updated_assets(known, listed, staged, build.settings, not is_anew)
    if is_anew and not build.settings.confirm_removals:
        unread = assets.filter("retry", state="failed").join(known.filter(HAS_FACTS), "key", "semi")
        if not unread.is_empty():
            raise StilleryError(
                f"{unread.height:,} files, such as {unread['key'][0]!r}, could not be read for "
                "the new model, so the store is as it was. Running again resumes; pass "
                "--confirm-removals to go on without them."
            )
    return with_older_tags(build, assets)


def _without_backlog(
    build: Build, listed: pl.DataFrame, known: pl.DataFrame, staged: pl.DataFrame
) -> pl.DataFrame:
    """A file that the budget left unread stays as the store knew it, or out of it."""
    backlog = listed.filter(pl.col("due") & build.settings.has_budget).join(
        staged, ["key", "token"], "anti"
    )
    build.state.counts |= {"backlog": backlog.height, "backlog_bytes": int(backlog["size"].sum())}
    if backlog.is_empty():
        return listed
    before = known.select("key", "size", "token", "modified")
    held = backlog.drop("size", "token", "modified").join(before, on="key").with_columns(due=False)
    return pl.concat([listed.join(backlog, "key", "anti"), held.select(listed.columns)])


def _with_likeness(build: Build, assets: pl.DataFrame, videos: Videos) -> pl.DataFrame:
    measures = [stored_measures(build.published, assets, bool(build.state.erasures))]
    alike = privacy_of(build).withheld.drop_nulls("likeness")
    if alike["picture_id"].count():
        measures.append(read_staged(build, MEASURES).select(MEASURES))
    if alike.height:
        measures += staged_measures(build.store, videos.keyframes)
    return with_likeness(assets, videos.keyframes, pl.concat(measures))


def _inventory(build: Build, scope: Scope, videos: Videos, assets: pl.DataFrame) -> Inventory:
    companions = build.work.load(OPENED)
    everyone = {*scope.owners(assets), *build.work.load(OWNERS)["owner"]}
    spans = merged_context(build, scope.stored(CONTEXT), companions, everyone)
    # A camera is renamed only with its owner, and then the scope is everything.
    renamed = assets if scope.is_everything else assets.clear()
    is_timed = joins_on_time(build, not spans.is_empty())
    return Inventory(
        *(assets, videos.keyframes, companions, spans, build.settings, build.source.root),
        offsets_for_merge(build, renamed) if is_timed else Offsets(),
        privacy_of(build).withheld,
        everyone,
        lent_zones(scope.outside(TIMELINE)),
    )


def _count(build: Build, scope: Scope, assets: pl.DataFrame, staged: pl.DataFrame) -> None:
    others = scope.outside(ASSETS).select("key", "state", "error", "retry", is_confirmed=False)
    assets = pl.concat([assets.select(others.collect_schema().names()), others.collect()])
    listed, planned = build.work.load(LISTED), build.work.load(TO_READ)
    build.state.counts |= count_assets(assets, listed, planned, staged)
    build.state.counts["to_retry"] = int(assets["retry"].sum())


def _with_first_frames(assets: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    first = members.filter(KEY.is_first_distinct()).select("key", "day", frame_id="moment")
    first = assets.select("key").join(first, on="key", how="left", maintain_order="left")
    return assets.with_columns(*first, month=month(pl.lit(first["day"])))
