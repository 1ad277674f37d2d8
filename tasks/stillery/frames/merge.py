"""Fold the shards into the tables, rebuilding only the days that they touch."""

import polars as pl

from stillery.engine.build import Build
from stillery.errors import StilleryError
from stillery.frames.companions import merged_context, with_notes, write_companions
from stillery.frames.days import rebuild_touched_days
from stillery.frames.offsets import joins_on_time, offsets_for_merge, record_offsets
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES
from stillery.frames.videos import Videos
from stillery.ingest.assets import HAS_FACTS, as_redone, count_assets, updated_assets
from stillery.ingest.kinds import KEY
from stillery.ingest.moved_cameras import check_camera_settings
from stillery.ingest.offsets import Offsets
from stillery.ingest.tables import ASSETS, FACTS, OUTCOME
from stillery.ingest.timeline import month
from stillery.ingest.work import (
    BEGUN,
    LISTED,
    OPENED,
    OWNERS,
    RECORDINGS,
    REDONE,
    TIMELINE,
    TO_READ,
)
from stillery.privacy.filtering import Inventory
from stillery.privacy.likeness import MEASURES, staged_measures, stored_measures, with_likeness
from stillery.privacy.remembered import privacy_of
from stillery.privacy.withholding import filtered


def merge_files(build: Build) -> None:
    state = build.state
    videos = Videos.gather(build)
    assets, listed, staged = _assets(build, videos)
    held, companions, doubts = filtered(build, _inventory(build, assets, videos))
    check_camera_settings(build.published, assets, build.settings)
    state.counts |= count_assets(held.assets, listed, build.work.load(TO_READ), staged)
    state.counts["to_retry"] = sum(int(rows["retry"].sum()) for rows in (held.assets, companions))
    frames, members = _frames(build, held, companions, doubts)
    assets = _with_first_frames(held.assets, members)
    del held, listed, staged
    build.put(ASSETS, assets)
    videos.write(build, assets, members, companions)
    redone = assets.select("key", "generation").drop_nulls()
    build.work.save(TIMELINE, frames.join(redone, "key", "left", maintain_order="left"))
    state.counts["frames"] = frames.height
    fresh = videos.keyframes.select("picture_id", "source").drop_nulls()
    state.counts["embedded"] += fresh.height
    rebuild_touched_days(build, frames, assets, members, fresh)


def _assets(build: Build, videos: Videos) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The assets, with the listing and the shards that they are from."""
    staged = videos.amend(read_staged(build, [*OUTCOME, *FACTS, "picture_id", "quality"]))
    listed, known = build.work.load(LISTED), build.published.read(ASSETS)
    if build.settings.has_budget:
        is_begun = KEY.is_in(build.work.load(BEGUN)["key"].implode())
        staged = staged.filter(is_begun | pl.col("kind").ne_missing("video"))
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
    return assets, listed, staged.select("key", "token", "quality")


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


def _inventory(build: Build, assets: pl.DataFrame, videos: Videos) -> Inventory:
    companions = build.work.load(OPENED)
    everyone = {*assets["owner"].unique(), *build.work.load(OWNERS)["owner"]}
    spans = merged_context(build, companions, everyone)
    is_timed = joins_on_time(build, not spans.is_empty())
    measures = [stored_measures(build.published, assets, bool(build.state.erasures))]
    alike = privacy_of(build).withheld.drop_nulls("likeness")
    if alike["picture_id"].count():
        measures.append(read_staged(build, MEASURES).select(MEASURES))
    if alike.height:
        measures += staged_measures(build.store, videos.keyframes)
    assets = with_likeness(assets, videos.keyframes, pl.concat(measures))
    held = Inventory(
        *(assets, videos.keyframes, companions, spans, build.settings, build.source.root),
        offsets_for_merge(build, assets) if is_timed else Offsets(),
        privacy_of(build).withheld,
        everyone,
    )
    if is_timed:
        record_offsets(build, held.timeline.clocks)
    return held


def _frames(
    build: Build, held: Inventory, companions: pl.DataFrame, doubts: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    frames, members, recordings, _ = held.timeline
    write_companions(build, with_notes(companions, held.spans, frames, doubts), held.spans)
    facts = held.assets.select(
        "key",
        has_sound=pl.col("sound_codec").is_not_null(),
        is_readable=pl.col("state").is_in(["ok", "partial"]),
    )
    build.work.save(RECORDINGS, recordings.join(facts, on="key"))
    return frames, members


def _with_first_frames(assets: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    first = members.filter(KEY.is_first_distinct()).select("key", "day", frame_id="moment")
    first = assets.select("key").join(first, on="key", how="left", maintain_order="left")
    return assets.with_columns(*first, month=month(pl.lit(first["day"])))
