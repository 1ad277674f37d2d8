"""Label the files of one snapshot with a trained model."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from stillery.classifiers.clips import ClipParts
from stillery.classifiers.fusion import likeliest, means
from stillery.classifiers.saved import read_model
from stillery.classifiers.scoring import score_events
from stillery.classifiers.windows import IS_CLIP, EventWindows, scored_by
from stillery.config.filters import Filters
from stillery.engine.store import as_frame
from stillery.errors import UsageError
from stillery.recognition.models import Models
from stillery.search.filters import passing_rows
from stillery.search.library import Library
from stillery.storage.location import Location


def classify_files(
    library: Library, models: Models, filters: Filters, name: str, source: Location
) -> list[dict[str, Any]]:
    """Filters choose the files to list, and never change a file's scores."""
    tables = library.tables
    model = read_model(tables.location, name)
    if misfit := model.misfit(models.recipe):
        raise UsageError(misfit)
    clips = ClipParts.of(tables, source, models.settings, models.cluster)
    files = everything = scored_by([model], clips.windows)
    if (rows := passing_rows(filters, library)) is not None:
        passes = pl.col("frame_id").is_in(library.frames["frame_id"].gather(rows).implode())
        files = files.filter(passes.any().over("key"))
    if files.is_empty():
        return []
    members = everything.join(files, on="event_id", how="semi")
    events, chosen = EventWindows(tables, clips.with_odds(members, [model])), model.classifier
    scores = pl.concat(
        as_frame(scored).filter(day=day)
        for day in events.sizes()
        for scored in score_events(tables.location, {model.name: chosen}, *events.on([day]))
    )
    scores = files.select("key", "window_id").join(scores.drop("key"), on="window_id")
    return list(_per_file(scores.sort("key", "position_s"), chosen.labels))


def _per_file(scores: pl.DataFrame, labels: list[str]) -> Iterator[dict[str, Any]]:
    """A recording has the mean of its windows, and the event of the first."""
    timed, segments = scores.filter(IS_CLIP), defaultdict(list)
    spans = timed.select("key", "start_s", "end_s")
    for (key, start_s, end_s), verdict in zip(
        spans.unique(maintain_order=True).iter_rows(),
        _verdicts(timed, spans.to_struct(), labels, ""),
        strict=True,
    ):
        segments[key].append({"start_s": start_s, "end_s": end_s, **verdict})
    firsts = scores.filter(pl.col("key").is_first_distinct()).select("key", "event_id")
    kinds = (_verdicts(scores, scores["key"], labels, one) for one in ("", "own_", "collection_"))
    for (key, event_id), final, own, collection in zip(firsts.iter_rows(), *kinds, strict=True):
        verdicts = final | own | collection
        yield {"key": key, **verdicts, "event_id": event_id, "segments": segments[key]}


def _verdicts(
    scores: pl.DataFrame, runs: pl.Series, labels: list[str], prefix: str
) -> Iterator[dict[str, Any]]:
    """The mean of each run of rows."""
    values = scores[f"{prefix}probabilities"].list.to_array(len(labels)).to_numpy()
    if not len(values):
        return
    values = means(values, runs.rle_id().to_numpy().astype(np.intp))
    label_field, scores_field = f"{prefix}label", f"{prefix}scores"
    for label, mean in zip(likeliest(values, labels), values.tolist(), strict=True):
        yield {label_field: label, scores_field: dict(zip(labels, mean, strict=True))}
