"""Apply trained models to windows. The nightly task and `classify` share this, so they agree."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stillery.classifiers.classifier import Classifier, Features
from stillery.classifiers.fusion import likeliest, with_collections
from stillery.classifiers.parts import CLIP_PARTS, capture_features
from stillery.classifiers.tables import SCORES
from stillery.engine.partitions import write_file
from stillery.frames.tables import FRAMES
from stillery.storage.files import DataFile, as_matrix, read_parquet
from stillery.storage.location import Location
from stillery.support.arrays import Floats, Indices

_SETTINGS = ["flash", "exposure_s", "focal_length_mm"]
_COLUMNS = ["frame_id", "key", "local_time", "time_known", *_SETTINGS, "embedding"]
_PLACE = ["window_id", "frame_id", "position_s", "start_s", "end_s", "day"]


def odds_column(model: str, part: str) -> str:
    return f"{model}/{part}"


def read_frames(store: Location, files: Sequence[DataFile], windows: pa.Table) -> pa.Table:
    """What the parts need of these windows' frames, with corrected times. No frame gives nulls."""
    wanted = windows["looks_id"].combine_chunks().cast(pa.string())
    days = (read_parquet(store, file.path, _COLUMNS) for file in files)
    found = [day.filter(pc.is_in(day["frame_id"], wanted)) for day in days]
    frames = pa.concat_tables(found or [FRAMES.schema.empty_table().select(_COLUMNS)])
    frames = frames.take(pc.index_in(wanted, frames["frame_id"].combine_chunks()))
    offsets = (windows["offset_s"].fill_null(0).to_numpy() * 1e6).round().astype("timedelta64[us]")
    shown = pc.add(frames["local_time"], pa.array(offsets))
    return frames.set_column(_COLUMNS.index("local_time"), "local_time", shown)


def features_of(frames: pa.Table) -> Features:
    def known(values: pa.ChunkedArray, partly: str) -> Floats:
        is_known = pc.is_in(frames["time_known"], pa.array(["full", partly]))
        return np.where(is_known.to_numpy(), values.to_numpy(), np.nan)

    time = frames["local_time"]
    day_of_year = known(pc.day_of_year(time), "date")
    hour = known(pc.hour(time), "time_of_day") + pc.minute(time).to_numpy() / 60
    settings = (frames[name].cast(pa.float32()).to_numpy() for name in _SETTINGS)
    return {
        "looks": _with_gaps(frames["embedding"]),
        "metadata": capture_features(day_of_year, hour, *settings),
    }


def score_events(
    store: Location, models: Mapping[str, Classifier], files: Sequence[DataFile], members: pa.Table
) -> Iterator[pa.Table]:
    """Rows of `scores` with their `window_id`, by model. `members` are those of whole events."""
    frames = read_frames(store, files, members)
    features, is_seen = features_of(frames), members["looks_id"].is_valid()
    keys = pc.coalesce(frames["key"], members["key"].cast(pa.string()))
    schema = SCORES.schema.append(pa.field("window_id", pa.string()))
    for name, classifier in models.items():
        odds = {
            part: _with_gaps(members[odds_column(name, part)], len(classifier.labels))
            for part in CLIP_PARTS
            if part in classifier.parts
        }
        own = classifier.probabilities({**features, **odds})
        final, verdicts = with_collections(own, _codes(keys), _codes(members["event_id"]))
        columns = {
            **{column: members[column] for column in _PLACE},
            "key": keys,
            "event_id": pc.if_else(is_seen, members["event_id"], None),
            "classifier": [name] * len(own),
            "labels": [classifier.labels] * len(own),
        }
        for prefix, values in (("", final), ("own_", own), ("collection_", verdicts)):
            columns[f"{prefix}label"] = pa.array(likeliest(values, classifier.labels), pa.string())
            columns[f"{prefix}probabilities"] = values.tolist()
        scores = pa.table(columns).select(schema.names).cast(schema)
        yield scores if "sound" in classifier.parts else scores.filter(is_seen)


def score_days(
    store: Location,
    models: Mapping[str, Classifier],
    files: Sequence[DataFile],
    members: pa.Table,
    outputs: Sequence[DataFile],
) -> list[DataFile]:
    scores, written = pa.concat_tables(score_events(store, models, files, members)), []
    for output in outputs:
        rows = scores.filter(pc.field("day") == output.partition).select(list(SCORES.columns))
        written.append(write_file(store, output, rows))
    return written


def _with_gaps(vectors: pa.ChunkedArray, width: int = 1) -> Floats:
    """A null is a row of NaN. `width` is for when all are null."""
    found = as_matrix(vectors.drop_null())
    matrix = np.full((len(vectors), found.shape[1] or width), np.nan, np.float32)
    if len(found):
        matrix[vectors.is_valid().to_numpy()] = found
    return matrix


def _codes(names: pa.ChunkedArray) -> Indices:
    codes: Indices = names.combine_chunks().dictionary_encode().indices.to_numpy()
    return codes
