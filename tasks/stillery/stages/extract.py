"""Extract: one Dask task per shard of files, and then one per few pieces of video."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import as_arrow
from stillery.features.fill import fill_in
from stillery.features.plan import planned_features
from stillery.frames.older_tags import read_older_tags
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES
from stillery.frames.videos import are_outdated, planned_pieces
from stillery.ingest.backlog import EFFORT, within
from stillery.ingest.extract import extract_shard
from stillery.ingest.probe import probe_shard
from stillery.ingest.shards import Pace, file_shards, piece_shards, timed
from stillery.ingest.staging import Extraction
from stillery.ingest.tables import ASSETS
from stillery.ingest.work import BEGUN, KNOWN_CONTENTS, LISTED, TO_READ
from stillery.recognition.prompts import prompt_tasks, vocabulary_of
from stillery.stages.catalog import CATALOG
from stillery.support.progress import progress
from stillery.video.extract import extract_pieces
from stillery.video.tables import SHOTS

_FIRST_EFFORT: float = 32
_GROWTH = 3


def extract(build: Build) -> None:
    if not build.state.changed:
        return
    features, started = planned_features(build), time.monotonic()
    build.create(CATALOG.versioned)
    if build.state.counts["to_read"]:
        build.cluster.expect_model_work()
        # The workers take longer to start than this, which a later stage would have to wait for.
        import_module("scipy.cluster.hierarchy")
    settings = build.settings
    job = Extraction(
        build.source,
        build.store,
        build.recipe,
        settings.device,
        settings.precision,
        known_contents=build.work.path(KNOWN_CONTENTS),
        planned=build.state.started,
        features=features,
    )
    # A repeated stage leaves out what its last attempt finished.
    finished = read_staged(build, ["state"]).filter(state="ok")
    work, begun, pace = build.work.load(TO_READ), 0, Pace()
    build.state.counts.setdefault("effort", 0)
    for some in _rounds(work, settings.budget_minutes):
        build.work.save(BEGUN, work.head(begun := begun + some.height).select("key"))
        files = some.join(finished, on=["key", "token"], how="anti", maintain_order="left")
        _read_files(build, job, files, pace)
        _read_videos(build, job)
        build.state.counts["effort"] += round(files.select(EFFORT.sum()).item())
    deadline = started + 60 * (settings.budget_minutes or math.inf)
    spent_bytes = int(work["size"].head(begun).sum())
    spent_bytes += read_older_tags(build, replace(job, features=None), spent_bytes, deadline)
    if features:
        fill_in(build, features, spent_bytes, deadline)


def _for_files(build: Build, job: Extraction) -> Callable[[pl.DataFrame], Extraction]:
    """Files that are read again for another model keep the rows of users' features."""
    if not (job.features and are_outdated(build)):
        return lambda _: job
    known = build.published.read(ASSETS, ["key", "token", "frame_id"]).drop_nulls()
    tokens, plain = dict(known.select("key", "token").iter_rows()), replace(job, features=None)
    return lambda files: (
        plain if tokens.items() >= set(files.select("key", "token").iter_rows()) else job
    )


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


def _read_files(build: Build, job: Extraction, work: pl.DataFrame, pace: Pace) -> None:
    def next_cost(left: float) -> float:
        return pace.next_cost(left, build.cluster.slots)

    def tasks() -> Iterator[Callable[[], Any]]:
        job_for, begun = _for_files(build, job), 0
        for shard in file_shards(work, build.source, next_cost):
            # Midway, the vocabulary neither adds to the peak of loading nor leaves cores idle.
            if begun <= work.height // 2 < (begun := begun + shard.height):
                yield from prompt_tasks(build.store, build.recipe, vocabulary_of(build.settings))
            files, cost = as_arrow(shard.select("key", "size", "token")), float(shard["cost"].sum())
            if shard["is_recording"][0]:
                yield partial(timed, probe_shard, replace(job, features=None), files, cost)
            else:
                yield PICTURES.task(timed, extract_shard, job_for(shard), files, cost)

    with progress("extract", work.height, "files") as advance:
        for count, cost, seconds in filter(None, build.cluster.run(tasks())):
            advance(count)
            pace.note(cost, seconds)


def _read_videos(build: Build, job: Extraction) -> None:
    work = planned_pieces(build, ["retry"]).filter(pl.col("retry").fill_null(True))
    tokens = build.work.load(LISTED).select("key", "token")
    shards = piece_shards(work.join(tokens, on="key", maintain_order="left"))
    job_for = _for_files(build, job)
    tasks = (
        SHOTS.task(extract_pieces, job_for(shard), shard.to_dicts(), len(shards))
        for shard in shards
    )
    build.cluster.finish(tasks, "extract", int(work["seconds"].sum()), "seconds of video")
