"""Order work newest first, and cut it to a budget."""

import polars as pl

from stillery.ingest.kinds import KEY
from stillery.ingest.names import times_in_names

# Reading this many bytes of video takes about as long as one picture does.
_VIDEO_BYTES_PER_PICTURE = 1_000_000
EFFORT = pl.when("is_recording").then(1 + pl.col("size") / _VIDEO_BYTES_PER_PICTURE).otherwise(1)


def newest_first(
    work: pl.DataFrame, known: pl.DataFrame, missing: pl.DataFrame, source_root: str
) -> pl.DataFrame:
    """Add `cannot_wait`, and put those files first and the ones that could not be fetched last.

    Names tell the time where they can: a bucket that was filled at once has one modification time.
    """
    named = times_in_names(work, source_root).select(
        pl.coalesce("name_time", "name_instant", pl.col("name_date").cast(pl.Datetime("us")))
    )
    time = pl.lit(named.to_series()).fill_null(pl.col("modified").dt.replace_time_zone(None))
    # If a moved file waited, its features would be lost. There may be one for each that is missing.
    gone = missing.filter(pl.col("state") != "expired").group_by("size").len()
    is_new = ~KEY.is_in(known["key"].implode())
    slots = pl.col("size").replace_strict(gone["size"], gone["len"], default=0)
    has_moved = is_new & (is_new.cum_sum().over("size") <= slots)
    is_redone = KEY.is_in(known.filter("is_redone")["key"].implode())
    is_stuck = pl.col("cold") | KEY.is_in(known.filter("retry")["key"].implode())
    work = work.with_columns(cannot_wait=has_moved | is_redone)
    return work.sort("cannot_wait", ~is_stuck, time, KEY, descending=True, nulls_last=True)


def within(work: pl.DataFrame, cost: pl.Expr, budget: float) -> pl.DataFrame:
    """The leading rows that fit. The first always does, so that every run gets further."""
    return work.filter((cost.cum_sum() <= budget) | pl.col("cannot_wait") | (pl.row_index() == 0))
