"""Extract: one Dask task per shard of files, and then one per few pieces of video."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

import polars as pl

from stillery.frames.staged import read_staged
from stillery.frames.videos import planned_pieces
from stillery.ingest.backlog import EFFORT, within
from stillery.ingest.extract import extract_shard
from stillery.ingest.probe import probe_shard
from stillery.ingest.shards import piece_shards, with_shards
from stillery.ingest.staging import Extraction
from stillery.ingest.tables import TABLES
from stillery.stages.run import Run
from stillery.video.extract import extract_pieces

_FIRST_EFFORT: float = 32
_GROWTH = 3


def extract(run: Run) -> None:
    if not run.state.changed:
        return
    run.writer.create_missing(TABLES)
    if run.state.counts["to_read"]:
        run.cluster.expect_model_work()
        # The workers take longer to start than this, which a later stage would have to wait for.
        import_module("scipy.cluster.hierarchy")
    settings = run.settings
    job = Extraction(
        run.source,
        run.store.location,
        run.recipe,
        settings.device,
        settings.precision,
        known_contents=run.path("contents.parquet"),
    )
    # A repeated stage leaves out what its last attempt finished.
    finished = read_staged(run, ["state"]).filter(state="ok")
    work, begun = run.load("work"), 0
    run.state.counts.setdefault("effort", 0)
    for some in _rounds(work, settings.budget_minutes):
        run.save("begun", work.head(begun := begun + some.height).select("key"))
        files = some.join(finished, on=["key", "token"], how="anti", maintain_order="left")
        _read_files(run, job, with_shards(files, run.source))
        _read_videos(run, job)
        run.state.counts["effort"] += round(files.select(EFFORT.sum()).item())


def _rounds(work: pl.DataFrame, minutes: float | None) -> Iterator[pl.DataFrame]:
    """All the work at once or, against the clock, in rounds that are sized by the speed so far."""
    if not minutes:
        yield work
        return
    started, done, size = time.monotonic(), 0.0, _FIRST_EFFORT
    while True:
        yield (files := within(work, EFFORT, size))
        work, done = work[files.height :], done + files.select(EFFORT.sum()).item()
        taken_s = time.monotonic() - started
        size = min(_GROWTH * done, done * (60 * minutes - taken_s) / taken_s)
        if work.is_empty() or size < work.head(1).select(EFFORT).item():
            return


def _read_files(run: Run, job: Extraction, work: pl.DataFrame) -> None:
    def tasks() -> Iterator[Callable[[], int]]:
        shards = work.partition_by("shard", "is_recording")
        for number, shard in enumerate(shards):
            # Midway, the vocabulary neither adds to the peak of loading nor leaves cores idle.
            if number == len(shards) // 2:
                yield from run.prompt_tasks()
            read = probe_shard if shard["is_recording"][0] else extract_shard
            yield partial(read, job, shard.select("key", "size", "token").to_dicts())

    run.cluster.finish(tasks(), "extract", work.height, "files")


def _read_videos(run: Run, job: Extraction) -> None:
    work = planned_pieces(run, ["retry"]).filter(pl.col("retry").fill_null(True))
    tokens = run.load("media").select("key", "token")
    shards = piece_shards(work.join(tokens, on="key", maintain_order="left"))
    tasks = (partial(extract_pieces, job, shard.to_dicts(), len(shards)) for shard in shards)
    run.cluster.finish(tasks, "extract", int(work["seconds"].sum()), "seconds of video")
