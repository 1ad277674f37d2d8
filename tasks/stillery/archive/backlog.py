"""Order work newest first, and cut it to a budget."""

import polars as pl

from stillery.archive.names import times_in_names

# Reading this many bytes of video takes about as long as one picture does.
_VIDEO_BYTES_PER_PICTURE = 1_000_000
EFFORT = pl.when("is_recording").then(1 + pl.col("size") / _VIDEO_BYTES_PER_PICTURE).otherwise(1)


def newest_first(work: pl.DataFrame, missing: pl.DataFrame, source_root: str) -> pl.DataFrame:
    """Files that may have moved come before all, or they would be gone for a while.

    Names are asked first, because a bucket that was filled at once has one modification time.
    """
    named = times_in_names(work, source_root).select(
        pl.coalesce("name_time", "name_instant", pl.col("name_date").cast(pl.Datetime("us")))
    )
    time = pl.lit(named.to_series()).fill_null(pl.col("modified").dt.replace_time_zone(None))
    has_moved = pl.col("size").is_in(missing["size"].implode())
    return work.sort(has_moved, time, "key", descending=True, nulls_last=True)


def within(work: pl.DataFrame, cost: pl.Expr, budget: float) -> pl.DataFrame:
    """The leading rows that fit. The first always does, so that every run gets further."""
    return work.filter((cost.cum_sum() <= budget) | (pl.row_index() == 0))
