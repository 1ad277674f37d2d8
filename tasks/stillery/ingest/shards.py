"""Cut work into shards of similar cost."""

import hashlib
import math
from contextlib import suppress

import polars as pl

from stillery.ingest.kinds import EXTENSION, KEY
from stillery.storage.location import Location
from stillery.support.threads import ahead

# Cost is counted in embeddings. Decoding this many bytes costs about as much as one.
_JPEG_BYTES_PER_UNIT = 8_000_000
_OTHER_BYTES_PER_UNIT = 500_000
# A recording is only hashed at first.
_HASHED_BYTES_PER_UNIT = 32_000_000
# Enough shards to keep every worker busy to the end, each long enough to fill its batches.
_WANTED_SHARDS = 48
_LEAST_COST, _MOST_COST = 8, 1024
# The last few are cut finer, so that no worker waits long for the others at the end.
_LAST_SHARDS, _FINER = 3, 4
_SAMPLE_BYTES = 64 << 10
_VIDEO_PIXELS_PER_UNIT = 40_000_000
_SECONDS_PER_KEYFRAME = 5
# A piece's length bounds a task's memory. It depends on the video alone, and so do the results.
_PIECE_S, _PIECE_FRAMES, _SHORTEST_PIECE_S = 240, 7500, 20
_USUAL_FRAME_RATE = 30


def with_shards(work: pl.DataFrame, source: Location) -> pl.DataFrame:
    """Number the shards in key order, which keeps days together. Likely copies share a shard."""
    is_jpeg = EXTENSION.is_in(["jpg", "jpeg"])
    bytes_per_unit = (
        pl.when("is_recording")
        .then(_HASHED_BYTES_PER_UNIT)
        .when(is_jpeg)
        .then(_JPEG_BYTES_PER_UNIT)
        .otherwise(_OTHER_BYTES_PER_UNIT)
    )
    cost = 1 + pl.col("size") / bytes_per_unit
    work = work.with_columns(cost=cost, likeness=_likeness(work, source))
    return (
        work.sort("is_recording", KEY.min().over("likeness"), KEY)
        .with_columns(shard=_shard(pl.col("cost")))
        .select("key", "size", "token", "is_recording", pl.col("shard").min().over("likeness"))
    )


def as_pieces(videos: pl.DataFrame) -> pl.DataFrame:
    """Cut videos by time into equal pieces. The last has no end, as a header may understate."""
    duration, piece = pl.col("duration_s"), pl.col("piece")
    rate = pl.col("frame_rate").fill_null(_USUAL_FRAME_RATE)
    longest = (_PIECE_FRAMES / rate).clip(_SHORTEST_PIECE_S, _PIECE_S)
    count = (duration / longest).ceil().clip(1).cast(pl.Int64)
    start, end = ((duration * border / count).floor() for border in (piece, piece + 1))
    decoding = pl.col("width") / _VIDEO_PIXELS_PER_UNIT * pl.col("height") * rate
    return (
        videos.with_columns(piece=pl.int_ranges(count))
        .explode("piece")
        .select(
            *("key", "content_id", "piece"),
            start_s=start,
            end_s=pl.when(piece + 1 < count).then(end).otherwise(math.inf),
            seconds=(end - start).clip(1).cast(pl.Int64),
            cost=1 + (end - start) * (decoding + 1 / _SECONDS_PER_KEYFRAME),
        )
    )


def piece_shards(pieces: pl.DataFrame) -> list[pl.DataFrame]:
    """The costliest first, so that no long piece is left to run alone at the end."""
    pieces = pieces.sort("cost", descending=True, maintain_order=True)
    return pieces.with_columns(shard=_shard(pl.col("cost"))).partition_by("shard")


def _shard(cost: pl.Expr) -> pl.Expr:
    shard_cost = (cost.sum() / _WANTED_SHARDS).clip(_LEAST_COST, _MOST_COST)
    before = cost.cum_sum() - cost
    in_tail = (before - (cost.sum() - _LAST_SHARDS * shard_cost)).clip(0)
    stretch = (shard_cost / _LEAST_COST).clip(1, _FINER)
    return ((before + in_tail * (stretch - 1)) // shard_cost).cast(pl.Int64)


def _likeness(work: pl.DataFrame, source: Location) -> pl.Series:
    """A value that copies of a picture share, and that other files rarely do."""
    # Each copy of a recording has to be hashed, so nothing is gained by keeping them together.
    own = pl.when("is_recording").then(KEY)
    if not source.is_local:
        return work.select(own.otherwise("token")).to_series()

    def sample(key: str) -> str:
        with suppress(OSError):  # The extract stage reports it.
            return hashlib.sha256(source.read(key, _SAMPLE_BYTES)).hexdigest()[:16]
        return key

    # A folder's tokens say nothing of content, so files of one size are compared by their start.
    suspects = work.filter(pl.col("size").is_duplicated(), ~pl.col("is_recording"))["key"]
    samples = pl.Series(ahead(sample, suspects), dtype=pl.String)
    start = KEY.replace_strict(suspects, samples, default="", return_dtype=pl.String)
    return work.select(own.otherwise(pl.format("{}-{}", "size", start))).to_series()
