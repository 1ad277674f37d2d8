"""Apply trained models to frames. The nightly task and `classify` share this, so they agree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stillery.analysis.classifier import Classifier, Features
from stillery.analysis.events import Floats
from stillery.analysis.fusion import with_collections
from stillery.analysis.parts import capture_features
from stillery.analysis.relevance import Indices
from stillery.location import Location
from stillery.store.files import DataFile, as_matrix, read_parquet, write_parquet
from stillery.store.schemas import SCORES

_SETTINGS = ["flash", "exposure_s", "focal_length_mm"]
_DESCRIPTION = ["frame_id", "key", "position_s"]
_COLUMNS = [*_DESCRIPTION, "local_time", "time_known", *_SETTINGS, "embedding"]


def read_frames(store: Location, files: Sequence[DataFile], frame_ids: pa.ChunkedArray) -> pa.Table:
    """What the parts need of these frames, in their order."""
    wanted = frame_ids.combine_chunks().cast(pa.string())
    days = (read_parquet(store, file.path, _COLUMNS) for file in files)
    frames = pa.concat_tables(day.filter(pc.is_in(day["frame_id"], wanted)) for day in days)
    return frames.take(pc.index_in(wanted, frames["frame_id"].combine_chunks()))


def features_of(frames: pa.Table) -> Features:
    def known(values: pa.ChunkedArray, partly: str) -> Floats:
        is_known = pc.is_in(frames["time_known"], pa.array(["full", partly]))
        return np.where(is_known.to_numpy(), values.to_numpy(), np.nan)

    time = frames["local_time"]
    day_of_year = known(pc.day_of_year(time), "date")
    hour = known(pc.hour(time), "time_of_day") + pc.minute(time).to_numpy() / 60
    settings = (frames[name].cast(pa.float32()).to_numpy() for name in _SETTINGS)
    return {
        "looks": as_matrix(frames["embedding"]),
        "metadata": capture_features(day_of_year, hour, *settings),
    }


def score_events(
    store: Location, models: Mapping[str, Classifier], files: Sequence[DataFile], members: pa.Table
) -> Iterator[pa.Table]:
    """Rows of `scores`, by model. `members` has the `frame_id`, `event_id` and `day` of frames."""
    frames = read_frames(store, files, members["frame_id"])
    features = features_of(frames)
    for name, classifier in models.items():
        own = classifier.probabilities(features)
        final, verdicts = with_collections(own, _codes(frames["key"]), _codes(members["event_id"]))
        columns = {
            **{column: frames[column] for column in _DESCRIPTION},
            **{column: members[column] for column in ("event_id", "day")},
            "classifier": [name] * len(own),
            "labels": [classifier.labels] * len(own),
        }
        for prefix, values in (("", final), ("own_", own), ("collection_", verdicts)):
            columns[f"{prefix}label"] = pc.take(classifier.labels, values.argmax(axis=1))
            columns[f"{prefix}probabilities"] = values.tolist()
        yield pa.table(columns).select(SCORES.schema.names).cast(SCORES.schema)


def score_days(
    store: Location,
    models: Mapping[str, Classifier],
    files: Sequence[DataFile],
    members: pa.Table,
    outputs: Sequence[DataFile],
) -> list[DataFile]:
    scores, written = pa.concat_tables(score_events(store, models, files, members)), []
    for output in outputs:
        rows = scores.filter(pc.field("day") == output.partition).drop_columns("day")
        written.append(
            replace(output, size=write_parquet(store, output.path, rows), rows=len(rows))
        )
    return written


def _codes(names: pa.ChunkedArray) -> Indices:
    codes: Indices = names.combine_chunks().dictionary_encode().indices.to_numpy()
    return codes
