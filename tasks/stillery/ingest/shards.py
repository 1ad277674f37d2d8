"""Cut work into shards of similar cost."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import polars as pl
import pyarrow as pa

from stillery.ingest.kinds import EXTENSION, KEY
from stillery.ingest.staging import Extraction, Row
from stillery.storage.location import Location
from stillery.support.threads import ahead

# Cost is counted in embeddings. Decoding this many bytes costs about as much as one.
_JPEG_BYTES_PER_UNIT = 8_000_000
_OTHER_BYTES_PER_UNIT = 500_000
# A recording is only hashed at first.
_HASHED_BYTES_PER_UNIT = 32_000_000
_LEAST_COST, _MOST_COST = 8, 4096
# Dask's autoscaler asks for more workers only if each thread has over five seconds of work waiting.
_WANTED_S, _SHORTEST_S = 10, 0.25
# A quick shard may have been one of moved files, so the next is only so much larger.
_GROWTH = 8
# Shards shrink towards the end, so that no worker waits long for the others.
_SHARDS_LEFT_PER_SLOT = 4
_VIDEO_SHARDS, _MOST_VIDEO_COST = 48, 1024
_SAMPLE_BYTES, _AT_ONCE = 4 << 10, 64
_VIDEO_PIXELS_PER_UNIT = 40_000_000
_SECONDS_PER_KEYFRAME = 5
# A piece's length bounds a task's memory. It depends on the video alone, and so do the results.
_PIECE_S, _PIECE_FRAMES, _SHORTEST_PIECE_S = 240, 7500, 20
_USUAL_FRAME_RATE = 30


class Pace:
    """How much a task gets through in a second, by the latest that finished."""

    def __init__(self) -> None:
        self._cost, self._seconds = 0.0, 1.0

    def note(self, cost: float, seconds: float) -> None:
        self._cost, self._seconds = cost, seconds

    def next_cost(self, left: float, slots: int) -> float:
        rate = self._cost / self._seconds
        share = max(left / (_SHARDS_LEFT_PER_SLOT * slots), rate * _SHORTEST_S)
        return max(_LEAST_COST, min(share, rate * _WANTED_S, _GROWTH * self._cost, _MOST_COST))


def timed(
    read: Callable[[Extraction, list[Row]], int], job: Extraction, files: pa.Table, cost: float
) -> tuple[int, float, float]:
    """The task for a shard. It returns the number of files, their cost and the seconds taken."""
    started = time.perf_counter()
    return read(job, files.to_pylist()), cost, time.perf_counter() - started


def file_shards(
    work: pl.DataFrame, source: Location, next_cost: Callable[[float], float]
) -> Iterator[pl.DataFrame]:
    """Cut in key order, which keeps days together. Likely copies share a shard.

    Each is cut only when it is asked for, to the `next_cost` for the cost that is left.
    """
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
    work = work.sort("is_recording", KEY.min().over("likeness"), KEY)
    work = work.with_columns(before=pl.col("cost").cum_sum() - pl.col("cost"))
    work = work.with_columns(pl.col("before").min().over("likeness")).drop("likeness")
    starts, total = work["before"].to_numpy(), float(work["cost"].sum())
    pictures, first = work.height - int(work["is_recording"].sum()), 0
    while first < work.height:
        stop = int(starts.searchsorted(starts[first] + next_cost(total - starts[first])))
        stop = min(stop, pictures) if first < pictures else stop
        yield work[first:stop]
        first = stop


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
    cost = pl.col("cost")
    shard_cost = (cost.sum() / _VIDEO_SHARDS).clip(_LEAST_COST, _MOST_VIDEO_COST)
    return pieces.with_columns(shard=(cost.cum_sum() - cost) // shard_cost).partition_by("shard")


def _likeness(work: pl.DataFrame, source: Location) -> pl.Series:
    """A value that copies of a picture share, and that other files rarely do."""
    # Each copy of a recording has to be hashed, so nothing is gained by keeping them together.
    own = pl.when("is_recording").then(KEY)
    if not source.is_local:
        return work.select(own.otherwise("token")).to_series()

    def sample(key: str) -> str:
        # The extract stage reports an error.
        with suppress(OSError), open(source.path(key), "rb", buffering=0) as file:
            return hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()[:16]
        return key

    # A folder's tokens say nothing of content, so files of one size are compared by their start.
    suspects = work.filter(pl.col("size").is_duplicated(), ~pl.col("is_recording")).select("key")
    batches = ahead(lambda some: list(map(sample, some["key"])), suspects.iter_slices(_AT_ONCE))
    samples = pl.Series(list(chain.from_iterable(batches)), dtype=pl.String)
    start = KEY.replace_strict(suspects["key"], samples, default="", return_dtype=pl.String)
    return work.select(own.otherwise(pl.format("{}-{}", "size", start))).to_series()
