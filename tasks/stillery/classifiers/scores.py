"""Keep the `scores` table up to date with the frames, the events and the trained models."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from stillery.classifiers.clips import ClipParts
from stillery.classifiers.saved import Model, read_models
from stillery.classifiers.scoring import score_days
from stillery.classifiers.tables import SCORES
from stillery.classifiers.windows import EventWindows, scored_by
from stillery.engine.build import Build, day_groups
from stillery.engine.fingerprints import fingerprints
from stillery.frames.tables import FRAMES
from stillery.storage.files import DataFile
from stillery.support.progress import progress

log = logging.getLogger(__name__)


def update_scores(build: Build) -> None:
    if not (models := list(_usable_models(build))):
        build.parts(SCORES, {}).commit([])
        return
    clips = ClipParts.of(build.tables, build.source, build.settings, build.cluster)
    events = EventWindows(build.tables, clips.with_odds(scored_by(models, clips.windows), models))
    if events.windows.filter("is_unread", ~pl.col("is_expired")).height:
        build.try_again_next_run()
    ids = [model.id for model in models]
    parts = build.parts(SCORES, {day: (ids, own) for day, own in _inputs(build, events).items()})
    parts.commit(_score(build, models, events, parts.stale))


def _usable_models(build: Build) -> Iterator[Model]:
    for model in read_models(build.store):
        if misfit := model.misfit(build.recipe):
            log.warning("%s Until then it is skipped.", misfit)
        else:
            yield model


def _inputs(build: Build, events: EventWindows) -> dict[str, str]:
    """A fingerprint of each day's windows, and of all that share an event with them."""
    facts = ("window_id", "content_id", "is_unread", "offset_s")
    windows = events.windows.with_columns(pl.col("event_id").fill_null(""))
    of_events = fingerprints(windows.select("event_id", *facts, build.marks(FRAMES)), "event_id")
    of_event = pl.col("event_id").replace_strict(of_events, return_dtype=pl.String)
    return fingerprints(windows.select("day", of_event), "day")


def _score(
    build: Build, models: Sequence[Model], events: EventWindows, outputs: Mapping[str, DataFile]
) -> list[DataFile]:
    classifiers = {model.name: model.classifier for model in models}
    sizes = events.sizes()

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for days in day_groups({day: sizes[day] for day in outputs}):
            files = [outputs[day] for day in days]
            yield partial(score_days, build.store, classifiers, *events.on(days), files)

    written: list[DataFile] = []
    with progress("classify", len(outputs), "days") as advance:
        for files in build.cluster.run(tasks()):
            written += files
            advance(len(files))
    return written
