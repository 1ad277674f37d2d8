"""Keep the `scores` table up to date with the frames, the events and the trained models."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from stillery.classifiers.classify import EventWindows, scored_by
from stillery.classifiers.clips import ClipParts
from stillery.classifiers.saved import Model, read_models
from stillery.classifiers.scoring import score_days
from stillery.engine.writer import digest, fingerprints
from stillery.ingest.tables import SCORES
from stillery.stages.run import Run, day_groups
from stillery.storage.files import DataFile
from stillery.support.progress import progress
from stillery.version import __version__

# Marks the fingerprint of a day with an original that could not be read, so runs try it again.
_INCOMPLETE = "incomplete"

log = logging.getLogger(__name__)


def update_scores(run: Run) -> None:
    run.writer.restore([SCORES], run.published)
    held = run.published.files(SCORES)
    models = list(_usable_models(run))
    # Each file's fingerprint starts with that of the models, so a quiet night reads no table.
    of_models = digest(__version__, [model.id for model in models])
    is_applied = held and all(file.fingerprint.startswith(of_models) for file in held.values())
    added: list[DataFile] = []
    emptied = set() if models else set(held)
    if models and (run.state.changed or not is_applied):
        tables = run.unpublished()
        clips = ClipParts.of(tables, run.source, run.settings, run.cluster)
        events = EventWindows(tables, clips.with_odds(scored_by(models, clips.windows), models))
        unread = set(events.windows.filter("is_unread", ~pl.col("is_expired"))["day"])
        wanted = {
            day: (_INCOMPLETE if day in unread else "") + of_models + inputs
            for day, inputs in _inputs(run, events).items()
        }
        stale = {
            day: DataFile.new(SCORES, day, fingerprint)
            for day, fingerprint in wanted.items()
            if day not in held or held[day].fingerprint != fingerprint
        }
        added, emptied = _score(run, models, events, stale), held.keys() - wanted.keys()
    run.state.versions[SCORES.name] = run.writer.swap(SCORES, added, emptied)


def _usable_models(run: Run) -> Iterator[Model]:
    for model in read_models(run.store.location):
        if misfit := model.misfit(run.recipe):
            log.warning("%s Until then it is skipped.", misfit)
        else:
            yield model


def _inputs(run: Run, events: EventWindows) -> dict[str, str]:
    """A fingerprint of each day's windows, and of all that share an event with them."""
    facts = ("window_id", "content_id", "is_unread", "offset_s")
    of_event = pl.struct(*facts, run.day_contents()).hash().sum()
    return fingerprints(events.windows.select("day", "event_id", of_event.over("event_id")), "day")


def _score(
    run: Run, models: Sequence[Model], events: EventWindows, outputs: Mapping[str, DataFile]
) -> list[DataFile]:
    classifiers = {model.name: model.classifier for model in models}
    sizes = events.sizes()

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for days in day_groups({day: sizes[day] for day in outputs}):
            files = [outputs[day] for day in days]
            yield partial(score_days, run.store.location, classifiers, *events.on(days), files)

    written: list[DataFile] = []
    with progress("classify", len(outputs), "days") as advance:
        for files in run.cluster.run(tasks()):
            written += files
            advance(len(files))
    return written
