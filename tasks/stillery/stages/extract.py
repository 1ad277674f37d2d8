"""Extract: one Dask task per shard of files, and then one per few pieces of video."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from stillery.archive.shards import piece_shards
from stillery.jobs.extract import extract_shard
from stillery.jobs.pieces import extract_pieces
from stillery.jobs.probe import probe_shard
from stillery.jobs.staging import Extraction
from stillery.progress import progress
from stillery.stages.run import Run
from stillery.stages.staged import read_staged
from stillery.stages.videos import planned_pieces


def extract(run: Run) -> None:
    if not run.state.changed:
        return
    settings = run.settings
    job = Extraction(
        run.source,
        run.store.location,
        run.recipe,
        settings.device,
        settings.precision,
        known_contents=run.path("contents.parquet"),
    )
    if run.state.counts["to_read"]:
        _read_files(run, job)
    _read_videos(run, job)


def _read_files(run: Run, job: Extraction) -> None:
    # A repeated stage leaves out what its last attempt finished.
    finished = read_staged(run, ["state"]).filter(state="ok")
    work = run.load("shards").join(finished, on=["key", "token"], how="anti", maintain_order="left")

    def tasks() -> Iterator[Callable[[], int]]:
        shards = work.partition_by("shard", "is_recording")
        for number, shard in enumerate(shards):
            # Midway, the vocabulary neither adds to the peak of loading nor leaves cores idle.
            if number == len(shards) // 2:
                yield from run.prompt_tasks()
            read = probe_shard if shard["is_recording"][0] else extract_shard
            yield partial(read, job, shard.select("key", "size", "token").to_dicts())

    with progress("extract", work.height, "files") as advance:
        for count in run.cluster.run(tasks()):
            advance(count)


def _read_videos(run: Run, job: Extraction) -> None:
    work = planned_pieces(run, ["retry"]).filter(pl.col("retry").fill_null(True))
    shards = piece_shards(work)
    tasks = (partial(extract_pieces, job, shard.to_dicts(), len(shards)) for shard in shards)
    with progress("extract", int(work["seconds"].sum()), "seconds of video") as advance:
        for seconds in run.cluster.run(tasks):
            advance(seconds)
