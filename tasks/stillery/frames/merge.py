"""Merge: fold the shards into the tables, rebuilding only the days that they touch."""

import polars as pl

from stillery.errors import StilleryError
from stillery.frames.companions import merged_context, with_notes, write_companions
from stillery.frames.days import rebuild_touched_days
from stillery.frames.offsets import joins_on_time, offsets_for_merge, record_offsets
from stillery.frames.staged import read_staged
from stillery.frames.videos import Videos
from stillery.ingest import streams
from stillery.ingest.assets import HAS_FACTS, as_redone, count_assets, updated_assets
from stillery.ingest.kinds import KEY
from stillery.ingest.offsets import Offsets
from stillery.ingest.tables import ASSETS, FACTS, MERGED_TABLES, OUTCOME
from stillery.ingest.timeline import month
from stillery.privacy.filtering import Inventory
from stillery.privacy.withholding import filtered
from stillery.stages.run import Run


def merge(run: Run) -> None:
    state = run.state
    if not state.changed:
        assert run.published.run is not None
        before = run.published.run["counts"]
        unchanged = before["extracted"] + before["unchanged"]
        idle = dict.fromkeys(
            ("extracted", "embedded", "effort", "backlog", "backlog_bytes", "erased"), 0
        )
        idle |= {"unchanged": unchanged, "withheld": state.counts["hidden"]}
        idle["held_back"] = before.get("held_back", 0)
        state.counts = before | state.counts | idle
        return
    run.writer.restore(MERGED_TABLES, run.published)
    videos = Videos.gather(run)
    assets, listed, staged = _assets(run, videos)
    held, companions, doubts = filtered(run, _inventory(run, assets, videos))
    state.counts |= count_assets(held.assets, listed, run.load("work"), staged)
    frames, members = _frames(run, held, companions, doubts)
    assets = _with_first_frames(held.assets, members)
    del held, listed, staged
    state.versions[ASSETS.name] = run.writer.replace(ASSETS, assets)
    videos.write(run, assets, members, companions)
    run.save("timeline", frames.select(streams.COLUMNS))
    state.counts["frames"] = frames.height
    fresh = videos.keyframes.select("picture_id", "source").drop_nulls()
    state.counts["embedded"] += fresh.height
    rebuild_touched_days(run, frames, assets, members, fresh)


def _assets(run: Run, videos: Videos) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The assets, with the listing and the shards that they are from."""
    staged, listed = videos.amend(read_staged(run, [*OUTCOME, *FACTS])), run.load("media")
    known = run.published.read(ASSETS)
    if run.settings.has_budget:
        is_begun = KEY.is_in(run.load("begun")["key"].implode())
        staged = staged.filter(is_begun | pl.col("kind").ne_missing("video"))
    listed = _without_backlog(run, listed, known, staged)
    staged = as_redone(staged, known, run.load("redone"))
    assets = updated_assets(known, listed, staged, run.settings, run.keeps_recipe)
    if not run.keeps_recipe and not run.settings.confirm_removals:
        unread = assets.filter("retry", state="failed").join(known.filter(HAS_FACTS), "key", "semi")
        if not unread.is_empty():
            raise StilleryError(
                f"{unread.height:,} files, such as {unread['key'][0]!r}, could not be read for "
                "the new model, so the store is as it was. Running again resumes; pass "
                "--confirm-removals to go on without them."
            )
    return assets, listed, staged.select("key", "token", "kind")


def _without_backlog(
    run: Run, listed: pl.DataFrame, known: pl.DataFrame, staged: pl.DataFrame
) -> pl.DataFrame:
    """A file that the budget left unread stays as the store knew it, or out of it."""
    backlog = listed.filter(pl.col("due") & run.settings.has_budget).join(
        staged, ["key", "token"], "anti"
    )
    run.state.counts |= {"backlog": backlog.height, "backlog_bytes": int(backlog["size"].sum())}
    if backlog.is_empty():
        return listed
    before = known.select("key", "size", "token", "modified")
    held = backlog.drop("size", "token", "modified").join(before, on="key").with_columns(due=False)
    return pl.concat([listed.join(backlog, "key", "anti"), held.select(listed.columns)])


def _inventory(run: Run, assets: pl.DataFrame, videos: Videos) -> Inventory:
    companions = run.load("companions")
    everyone = {*assets["owner"].unique(), *run.load("owners")["owner"]}
    spans = merged_context(run, companions, everyone)
    is_timed = joins_on_time(run, not spans.is_empty())
    held = Inventory(
        *(assets, videos.keyframes, companions, spans, run.settings, run.source.root),
        offsets_for_merge(run) if is_timed else Offsets(),
        run.privacy.withheld,
        everyone,
    )
    if is_timed:
        record_offsets(run, held.timeline.clocks)
    return held


def _frames(
    run: Run, held: Inventory, companions: pl.DataFrame, doubts: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    frames, members, recordings, _ = held.timeline
    write_companions(run, with_notes(companions, held.spans, frames, doubts), held.spans)
    facts = held.assets.select(
        "key",
        has_sound=pl.col("sound_codec").is_not_null(),
        is_readable=pl.col("state").is_in(["ok", "partial"]),
    )
    run.save("recordings", recordings.join(facts, on="key"))
    return frames, members


def _with_first_frames(assets: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    first = members.filter(KEY.is_first_distinct()).select("key", "day", frame_id="moment")
    first = assets.select("key").join(first, on="key", how="left", maintain_order="left")
    return assets.with_columns(*first, month=month(pl.lit(first["day"])))
