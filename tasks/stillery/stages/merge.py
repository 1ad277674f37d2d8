"""Merge: fold the shards into the tables, rebuilding only the days that they touch."""

import polars as pl

from stillery.archive import streams
from stillery.archive.timeline import derive_frames, month
from stillery.errors import StilleryError
from stillery.stages.assets import HAS_PICTURE, count_assets, updated_assets
from stillery.stages.companions import merged_context, with_notes, write_companions
from stillery.stages.days import rebuild_touched_days
from stillery.stages.run import Run
from stillery.stages.staged import read_staged
from stillery.store.schemas import ASSETS, COMPANIONS, CONTEXT, FACTS, FRAMES, OUTCOME, PICTURES


def merge(run: Run) -> None:
    state = run.state
    if not state.changed:
        assert run.published.run is not None
        before = run.published.run["counts"]
        unchanged = before["extracted"] + before["unchanged"]
        idle = {"extracted": 0, "embedded": 0, "unchanged": unchanged}
        state.counts = before | state.counts | idle
        return
    run.writer.restore([ASSETS, COMPANIONS, CONTEXT, PICTURES, FRAMES], run.published)
    assets = _assets(run)
    frames, assets = _frames(run, assets)
    state.versions[ASSETS.name] = run.writer.replace(ASSETS, assets)
    run.save("timeline", frames.select(streams.COLUMNS))
    state.counts["frames"] = frames.height
    rebuild_touched_days(run, frames, assets)


def _assets(run: Run) -> pl.DataFrame:
    staged, listed = read_staged(run, [*OUTCOME, *FACTS]), run.load("pictures")
    known = run.published.read(ASSETS)
    assets = updated_assets(known, listed, staged, run.settings, run.keeps_recipe)
    if not run.keeps_recipe and not run.settings.confirm_removals:
        unread = assets.filter("retry", state="failed").join(
            known.filter(HAS_PICTURE), "key", "semi"
        )
        if not unread.is_empty():
            raise StilleryError(
                f"{unread.height:,} pictures, such as {unread['key'][0]!r}, could not be read for "
                "the new model, so the store is as it was. Running again resumes; pass "
                "--confirm-removals to go on without them."
            )
    run.state.counts |= count_assets(assets, listed, run.load("shards"), staged)
    return assets


def _frames(run: Run, assets: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The frames, and the assets with the frame and day that each belongs to."""
    companions = run.load("companions")
    everyone = {*assets["owner"].unique(), *run.load("owners")["owner"]}
    spans = merged_context(run, companions, everyone)
    frames, members = derive_frames(
        assets.filter(HAS_PICTURE), companions, spans, run.settings, run.source.root
    )
    write_companions(run, with_notes(companions, spans, frames), spans)
    members = assets.select("key").join(members, on="key", how="left", maintain_order="left")
    return frames, assets.with_columns(*members, month=month(pl.lit(members["day"])))
