"""The merge task: write what is new in some days of the `pictures` and `frames` tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from stillery.engine.partitions import cut_into_files, unchanged
from stillery.engine.store import as_arrow, as_frame
from stillery.engine.table import schema_of
from stillery.errors import StilleryError
from stillery.frames.hashing import encode
from stillery.frames.tables import FEATURES, FRAME_METADATA, FRAMES, PICTURES, SCORES
from stillery.models.recipe import Recipe
from stillery.recognition.prompts import read_prompts
from stillery.recognition.scores import score_frames, score_prompts
from stillery.recognition.vocabulary import Vocabulary
from stillery.storage.files import (
    DataFile,
    PicturesWriter,
    as_matrix,
    stream_parquet,
    write_parquet,
)
from stillery.storage.location import Location
from stillery.support.arrays import Floats
from stillery.support.threads import ahead

_FILES_AHEAD = 6
_FEATURES = ["picture_id", *FEATURES]


@dataclass(frozen=True)
class Day:
    name: str
    frames: pa.Table
    # Each `picture_id` with its `source` file, whether that `is_staged`, and whether the day's
    # new file has to have a copy of it, `is_loose`.
    pictures: pa.Table
    # None where nothing is to be written.
    frames_file: DataFile | None
    pictures_file: DataFile | None
    keepable_frames: Sequence[DataFile] = ()


def rebuild_days(
    store: Location, days: Sequence[Day], recipe: Recipe, words: Vocabulary
) -> list[DataFile]:
    """Returns the files that it wrote, and those of `frames` that stay."""
    prompts = read_prompts(store, recipe, words.prompts)
    anchors = words.embeddings_of(score_prompts(), prompts) if words.has_names else None
    text_axis = prompts.mean(0) / np.linalg.norm(prompts.mean(0))
    files, frames, needed = list[DataFile](), {}, []
    for day in days:
        pictures, new = as_frame(day.pictures), as_frame(day.frames)
        if day.frames_file:
            is_fresh = pl.col("picture_id").is_in(pictures.filter("is_staged")[:, 0].implode())
            kept, rest = unchanged(store, FRAMES, new.filter(~is_fresh), day.keepable_frames)
            new = frames[day.name] = pl.concat([rest, new.filter(is_fresh)]).sort(FRAMES.order)
            files += kept
        is_framed = pl.col("picture_id").is_in(new["picture_id"].implode()) & bool(day.frames_file)
        needed.append(
            pictures.filter(is_framed | pl.col("is_loose")).with_columns(day=pl.lit(day.name))
        )

    features = defaultdict(list)
    with ExitStack() as stack:
        writers = {
            file: PicturesWriter(
                stack.enter_context(store.writing(file.path)), PICTURES.file_schema
            )
            for day in days
            if (file := day.pictures_file)
        }
        of_day = {file.partition: writer for file, writer in writers.items()}
        for (name, is_loose), rows in _pictures_by_day(store, pl.concat(needed)):
            features[name].append(rows.select(_FEATURES))
            if is_loose:
                of_day[name].write(rows)
        files += [replace(file, size=one.close(), rows=one.rows) for file, one in writers.items()]
    for day in days:
        if day.frames_file:
            whole = _with_features(day.name, frames[day.name], features.pop(day.name, []), anchors)
            for file, rows in cut_into_files(FRAMES, day.frames_file, whole):
                files.append(_write_with_codes(store, file, rows, text_axis))
    return files


def _write_with_codes(
    store: Location, file: DataFile, rows: pa.Table, text_axis: Floats
) -> DataFile:
    """A file's codes depend on no other file. Searches read its embeddings by byte range."""
    coded = [pa.array(one, pa.binary()) for one in encode(as_matrix(rows["embedding"]), text_axis)]
    whole = pa.table([*rows.columns, *coded], schema=FRAMES.file_schema)
    return replace(file, size=write_parquet(store, file.path, whole, is_plain=True), rows=len(rows))


def _pictures_by_day(
    store: Location, needed: pl.DataFrame
) -> Iterator[tuple[tuple[str, bool], pa.Table]]:
    """By day, and by whether they are loose. Each source is read once, a piece at a time."""
    wanted: dict[str, dict[str, list[tuple[str, bool]]]] = defaultdict(lambda: defaultdict(list))
    for source, name, day, is_loose in needed["source", "picture_id", "day", "is_loose"].rows():
        wanted[source][name].append((day, is_loose))
    with_thumbnails = set(needed.filter("is_loose")["source"])

    def opened(source: str) -> Iterator[pa.Table]:
        columns = list(PICTURES.columns) if source in with_thumbnails else _FEATURES
        pieces = stream_parquet(store, source, columns)
        return chain(list(islice(pieces, 1)), pieces)

    sources = sorted(wanted)
    streams = ahead(opened, sources, _FILES_AHEAD, window=_FILES_AHEAD)
    for source, pieces in zip(sources, streams, strict=True):
        uses_of = wanted[source]
        for piece in pieces:
            piece = piece.filter(piece["embedding"].is_valid())
            rows_by_use = defaultdict(list)
            for row, name in enumerate(piece["picture_id"].to_pylist()):
                for use in uses_of.pop(name, []):
                    rows_by_use[use].append(row)
            for use, rows in rows_by_use.items():
                yield use, piece.take(rows)


def _with_features(
    day: str, metadata: pl.DataFrame, pieces: list[pa.Table], anchors: Floats | None
) -> pa.Table:
    frames = as_arrow(metadata).cast(schema_of(FRAME_METADATA))
    features = pa.concat_tables(pieces or [PICTURES.file_schema.empty_table()])
    rows = pc.index_in(frames["picture_id"], features["picture_id"].combine_chunks())
    if rows.null_count:
        raise StilleryError(f"Features of {day} are missing from the store.")
    features = features.select(list(FEATURES)).take(rows)
    embeddings = as_matrix(features["embedding"])
    scores = FRAMES.completed(features.select([]), SCORES)
    if anchors is not None and len(embeddings):
        scores = score_frames(embeddings, anchors)
    # Questions scan this copy. Delta has no half-precision type, so it is stored as bytes.
    halves = [row.tobytes() for row in embeddings.astype("<f2")]
    columns = [*frames.columns, *features.columns, pa.array(halves, pa.binary()), *scores.columns]
    return pa.table(columns, FRAMES.file_schema.names[: len(columns)])
