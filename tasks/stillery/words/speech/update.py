"""Transcribe what a store's recordings lack, newest first, and keep the tables of transcripts.

It comes after the merge, so nothing that is forgotten or private is ever listened to.
"""

import math
import time
from collections.abc import Callable, Iterator

import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import as_frame
from stillery.features.compute import STAGED
from stillery.ingest.backlog import within
from stillery.ingest.originals import Originals
from stillery.ingest.recordings import hashed_recordings
from stillery.ingest.tables import ASSETS
from stillery.ingest.work import LISTED, TO_READ
from stillery.storage.files import read_parquet
from stillery.storage.location import Location
from stillery.support.threads import ahead
from stillery.words.speech.hearing import HEARD, Hearing
from stillery.words.speech.plan import method_of, recipe_of
from stillery.words.speech.tables import SPEECH, SPEECH_PIECES, UTTERANCE

_PIECE_S = 300
# Short recordings are gathered into tasks of about this length.
_TASK_S = 60
# A header that claims more time than its file has room for is wrong.
_LEAST_BYTES_PER_S = 10
_ID = ["content_id", "piece"]


def update_speech(build: Build) -> None:
    """A run that does not name the feature only follows the files that move, come or go."""
    record = build.state.features[SPEECH.name]
    method = method_of(record)
    staging = build.store / f"{STAGED}/{SPEECH.name}/{method}"
    files = _recordings(build)
    held = build.published.read(SPEECH_PIECES).unique(_ID)

    def lacking(staged: pl.DataFrame, retries: bool) -> pl.DataFrame:
        done = pl.concat([held.filter(method=method), staged.drop("utterances")])
        done = done.filter(pl.col("error").is_null() | (not retries))
        return _pieces(files).join(done, _ID, "anti", maintain_order="left")

    if build.state.has_source and SPEECH.name in build.settings.features:
        _hear(build, staging, method, lacking(_staged(staging), build.settings.retry_failed))
    staged = _staged(staging)
    fresh = staged.filter(pl.col("utterances").list.len() > 0).explode("utterances")
    # Another model's words stay until this one has its own.
    stored = build.published.read(SPEECH, [*_ID, *UTTERANCE]).unique()
    stored = stored.join(staged.filter(pl.col("error").is_null()), _ID, "anti")
    words = pl.concat([stored, fresh.unnest("utterances").select(stored.columns)])
    words = files.select("key", "content_id", "month").join(words, "content_id")
    build.put(SPEECH, words.sort("key", "start_s", "text"))
    pieces = pl.concat([held.join(staged, _ID, "anti"), staged.drop("utterances")])
    pieces = pieces.join(files.group_by("content_id").agg(pl.col("month").min()), "content_id")
    build.put(SPEECH_PIECES, pieces.sort(_ID))
    record["behind"] = lacking(staged, retries=False)["content_id"].n_unique()
    record["failed"] = pieces.drop_nulls("error")["content_id"].n_unique()


def _recordings(build: Build) -> pl.DataFrame:
    """Those with sound, and which of them this run may read."""
    columns = ["key", "token", "content_id", "size", "state", "month", "day", "modified"]
    files = build.tables.read(ASSETS, [*columns, "duration_s", "sound_codec"])
    files = files.drop_nulls(["content_id", "duration_s", "sound_codec"])
    listed = build.work.load(LISTED).select("key", "token", "cold")
    return files.join(listed, ["key", "token"], "left")


def _pieces(files: pl.DataFrame) -> pl.DataFrame:
    """Of each content whose original is at hand. `cold` is null if the run does not look at it."""
    dated = pl.when(pl.col("day").str.contains(r"^\d")).then("day")
    files = (
        files.filter(pl.col("state").is_in(["ok", "partial"]), pl.col("cold").ne_missing(True))
        .sort("cold", "key", nulls_last=True)
        .unique("content_id", keep="first")
        .sort(dated.fill_null(pl.col("modified").dt.to_string("%F")), "key", descending=True)
        .with_columns(pl.col("duration_s").clip(0, pl.col("size") / _LEAST_BYTES_PER_S))
        .with_columns(count=(pl.col("duration_s") / _PIECE_S).round().clip(1).cast(pl.Int32))
    )
    piece, is_last = pl.col("piece"), pl.col("piece") == pl.col("count") - 1
    return (
        files.with_columns(piece=pl.int_ranges("count", dtype=pl.Int32))
        .explode("piece")
        .select(
            *("key", "cold", *_ID),
            size=pl.col("size") / pl.col("count"),
            start_s=piece * _PIECE_S,
            end_s=pl.when(is_last).then("duration_s").otherwise((piece + 1) * _PIECE_S),
            is_last=is_last,
        )
    )


def _hear(build: Build, staging: Location, method: str, pieces: pl.DataFrame) -> None:
    """With what extract has left of the budgets, though never without one task."""
    settings, pieces = build.settings, pieces.drop_nulls("cold")
    if pieces.is_empty():
        return
    left_s = 60 * (settings.budget_minutes or math.inf) - build.state.seconds.get("extract", 0)
    deadline = time.monotonic() + left_s
    spent = build.work.load(TO_READ)["size"].sum()
    left_bytes = 1e9 * (settings.budget_gigabytes or math.inf) - float(spent)
    pieces = within(pieces.with_columns(cannot_wait=False), pl.col("size"), left_bytes)
    seconds = pl.col("end_s") - pl.col("start_s")
    hashed, recipe = hashed_recordings(build.tables), recipe_of(build.state.features[SPEECH.name])

    def tasks() -> Iterator[Callable[[], int]]:
        numbered = pieces.with_columns(task=(seconds.cum_sum() - seconds) // _TASK_S)
        for _, some in numbered.group_by("task", maintain_order=True):
            originals = Originals(build.source, {k: hashed[k] for k in some["key"] if k in hashed})
            hearing = Hearing(originals, staging, method, recipe, settings.device)
            yield SPEECH.task(hearing.hear, some.to_dicts())
            if time.monotonic() > deadline:
                return

    total = round(pieces.select(seconds.sum()).item())
    build.cluster.finish(tasks(), "speech", total, "seconds of sound")


def _staged(staging: Location) -> pl.DataFrame:
    """The best attempt at each piece, from this run or from one that was cut short."""
    files = ahead(lambda name: as_frame(read_parquet(staging, name)), sorted(staging.names()))
    attempts = pl.concat([as_frame(HEARD.empty_table()), *files])
    return attempts.sort("error", maintain_order=True).unique(_ID, keep="first")
