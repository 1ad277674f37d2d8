"""Keep the offsets whose evidence was erased. Or erasing would move files, and so erase more."""

import polars as pl

from stillery.clocks.evidence import Rank
from stillery.clocks.tables import CAMERAS
from stillery.engine.build import Build
from stillery.frames.offsets import published_offsets
from stillery.ingest.moved_cameras import CAMERA_FACTS
from stillery.ingest.tables import ASSETS


def with_kept(build: Build, moments: pl.DataFrame) -> pl.DataFrame:
    """Give the moments that are marked `is_kept` their published `offset_s` back."""
    state, before, now = build.state, pl.col("before"), pl.col("offset_s").fill_null(0)
    periods = build.published.read(CAMERAS, ["camera", "first", "last", "source"])
    if state.has_source and not state.may_erase_evidence and "kept" not in periods["source"]:
        return moments.with_columns(is_kept=False)
    offsets = published_offsets(build, build.tables.read(ASSETS, CAMERA_FACTS))
    periods = (periods if offsets.cameras is None else offsets.cameras).filter(source="kept")
    rows = moments.select("row", "camera", "local_time").join(periods, on="camera")
    inside = rows.filter(pl.col("local_time").is_between("first", "last"))["row"].implode()
    is_lost = (now == 0) & state.may_erase_evidence
    may_move = (pl.col("rank") < Rank.SETS_ITSELF) & ~pl.col("is_held")
    # `forget` learns nothing, so any change comes from what it erased.
    keeps = (may_move & (is_lost | pl.col("row").is_in(inside))) | (not state.has_source)
    moments = moments.with_columns(before=offsets.of(moments, build.settings)).with_columns(
        is_kept=keeps & (before != now)
    )
    return moments.with_columns(
        pl.when(~pl.col("is_kept")).then(pl.col("clock", "suggested_offset_s")),
        offset_s=pl.when("is_kept").then(before).otherwise("offset_s"),
    )
