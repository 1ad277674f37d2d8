"""Label the files of one snapshot with a trained model."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from stillery.analysis.fusion import means
from stillery.errors import UsageError
from stillery.filters import Filters
from stillery.jobs.classify import score_events
from stillery.query.filters import passing_rows
from stillery.query.library import Library
from stillery.query.models import Models
from stillery.store.classifiers import read_model
from stillery.store.files import DataFile
from stillery.store.schemas import ASSETS, EVENTS, FRAMES, KEYFRAMES
from stillery.store.store import Snapshot, as_arrow, as_frame


def frames_of_files(tables: Snapshot) -> pl.DataFrame:
    """A row for each frame of each file, copies included, with the frame's day and event."""
    columns = ["key", "content_id", "frame_id", "day"]
    listed = [tables.read(table, columns).drop_nulls() for table in (ASSETS, KEYFRAMES)]
    events = tables.read(EVENTS, ["event_id", "frame_ids"]).explode("frame_ids")
    frames = pl.concat(listed).unique(["key", "frame_id"])
    return frames.join(events, left_on="frame_id", right_on="frame_ids").sort("key", "frame_id")


class EventFrames:
    """Finds whole events by their days, since a frame's score depends on the rest of its event."""

    def __init__(self, tables: Snapshot, frames: pl.DataFrame) -> None:
        self._files = tables.files(FRAMES)
        self.frames = frames.select("frame_id", "event_id", "day").unique().sort("frame_id")
        self._of_day = self.frames.partition_by("day", as_dict=True)
        days = self.frames.select("event_id", "day").unique()
        pairs = days.join(days, on="event_id").group_by("day").agg(pl.col("day_right").unique())
        self._linked_days = dict(pairs.iter_rows())

    def sizes(self) -> dict[str, int]:
        return {day: frames.height for (day,), frames in self._of_day.items()}

    def on(self, days: Collection[str]) -> tuple[list[DataFile], pa.Table]:
        """The files to read, and the frames of every event that touches these days."""
        linked = sorted({other for day in days for other in self._linked_days[day]})
        frames = pl.concat(self._of_day[day,] for day in linked)
        frames = frames.filter(pl.col("day").is_in(list(days)).any().over("event_id"))
        return [self._files[day] for day in linked], as_arrow(frames)


def classify_files(
    library: Library, models: Models, filters: Filters, name: str
) -> list[dict[str, Any]]:
    """Filters choose the files to list, and never change a file's scores."""
    tables = library.tables
    model = read_model(tables.location, name)
    if misfit := model.misfit(models.recipe):
        raise UsageError(misfit)
    files = everything = frames_of_files(tables)
    if (rows := passing_rows(filters, library)) is not None:
        passes = pl.col("frame_id").is_in(library.frames["frame_id"].gather(rows).implode())
        files = files.filter(passes.any().over("key"))
    if files.is_empty():
        return []
    events = EventFrames(tables, everything.join(files, on="event_id", how="semi"))
    scores = pl.concat(
        as_frame(scored).filter(day=day)
        for day in events.sizes()
        for scored in score_events(tables.location, {name: model.classifier}, *events.on([day]))
    )
    scores = files.select("key", "frame_id").join(scores.drop("key"), on="frame_id")
    return list(_per_file(scores.sort("key", "position_s"), model.classifier.labels))


def _per_file(scores: pl.DataFrame, labels: list[str]) -> Iterator[dict[str, Any]]:
    """A video has the mean of its key frames, and the event of the first."""
    numbers = scores["key"].rle_id().to_numpy().astype(np.intp)
    averages = {
        prefix: means(
            scores[f"{prefix}probabilities"].list.to_array(len(labels)).to_numpy(), numbers
        )
        for prefix in ("", "own_", "collection_")
    }
    firsts = scores.filter(pl.col("key").is_first_distinct()).select("key", "event_id")
    for number, (key, event_id) in enumerate(firsts.iter_rows()):
        entry = {"key": key}
        for prefix, values in averages.items():
            entry[f"{prefix}label"] = labels[values[number].argmax()]
            entry[f"{prefix}scores"] = dict(zip(labels, values[number].tolist(), strict=True))
        yield entry | {"event_id": event_id}
