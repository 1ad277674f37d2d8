"""Cut work into shards of similar cost."""

import hashlib
from contextlib import suppress

import polars as pl

from stillery.archive.kinds import EXTENSION, KEY
from stillery.location import Location
from stillery.threads import ahead

# Cost is counted in embeddings. Decoding this many bytes costs about as much as one.
_JPEG_BYTES_PER_UNIT = 8_000_000
_OTHER_BYTES_PER_UNIT = 500_000
# Enough shards to keep every worker busy to the end, each long enough to fill its batches.
_WANTED_SHARDS = 48
_LEAST_COST, _MOST_COST = 8, 1024
_SAMPLE_BYTES = 64 << 10


def with_shards(work: pl.DataFrame, source: Location) -> pl.DataFrame:
    """Number the shards in key order, which keeps days together. Likely copies share a shard."""
    is_jpeg = EXTENSION.is_in(["jpg", "jpeg"])
    bytes_per_unit = pl.when(is_jpeg).then(_JPEG_BYTES_PER_UNIT).otherwise(_OTHER_BYTES_PER_UNIT)
    work = work.with_columns(
        cost=1 + pl.col("size") / bytes_per_unit, likeness=_likeness(work, source)
    )
    shard_cost = min(max(work["cost"].sum() / _WANTED_SHARDS, _LEAST_COST), _MOST_COST)
    cost_before = pl.col("cost").cum_sum() - pl.col("cost")
    return (
        work.sort(KEY.min().over("likeness"), KEY)
        .with_columns(shard=(cost_before // shard_cost).cast(pl.Int64))
        .select("key", "size", "token", pl.col("shard").min().over("likeness"))
    )


def _likeness(work: pl.DataFrame, source: Location) -> pl.Series:
    """A value that copies share, and that other files rarely do."""
    if not source.is_local:
        return work["token"]

    def sample(key: str) -> str:
        with suppress(OSError):  # The extract stage reports it.
            return hashlib.sha256(source.read(key, _SAMPLE_BYTES)).hexdigest()[:16]
        return key

    # A folder's tokens say nothing of content, so files of one size are compared by their start.
    suspects = work.filter(pl.col("size").is_duplicated())["key"]
    samples = pl.Series(ahead(sample, suspects), dtype=pl.String)
    start = KEY.replace_strict(suspects, samples, default="", return_dtype=pl.String)
    return work.select(pl.format("{}-{}", "size", start)).to_series()
