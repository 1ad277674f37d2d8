"""The merge task: write whole days of the `pictures` and `frames` tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from stillery.errors import StilleryError
from stillery.frames.tables import FEATURES, FRAMES, PICTURES
from stillery.storage.files import (
    DataFile,
    PicturesWriter,
    as_matrix,
    stream_parquet,
    write_parquet,
)
from stillery.storage.location import Location
from stillery.support.threads import ahead

# A day, a content that it needs, and the file to copy that from.
Contents = Sequence[tuple[str, str, str]]

_PICTURES_PER_ROW_GROUP = 256
_FILES_AHEAD = 6


@dataclass(frozen=True)
class Day:
    name: str
    frames: pa.Table
    # None where that file is the same as before.
    frames_file: DataFile | None
    pictures_file: DataFile | None


def rebuild_days(store: Location, days: Sequence[Day], contents: Contents) -> list[DataFile]:
    features = defaultdict(list)
    with ExitStack() as stack:
        packers = {
            day.name: _Packer(store, day.pictures_file, stack) for day in days if day.pictures_file
        }
        for day, pictures in _pictures_by_day(store, contents, with_thumbnails=bool(packers)):
            features[day].append(pictures.select(["picture_id", *FEATURES]))
            if day in packers:
                packers[day].add(pictures)
        written = [packer.finish() for packer in packers.values()]
    for one in days:
        if file := one.frames_file:
            written.append(_write_frames(store, one, file, features.pop(one.name, [])))
    return written


def _pictures_by_day(
    store: Location, contents: Contents, with_thumbnails: bool
) -> Iterator[tuple[str, pa.Table]]:
    """Read each source once, a piece at a time."""
    columns = list(PICTURES.columns) if with_thumbnails else ["picture_id", *FEATURES]
    wanted: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for day, content, source in contents:
        wanted[source][content].append(day)

    def opened(source: str) -> Iterator[pa.Table]:
        pieces = stream_parquet(store, source, columns)
        return chain(list(islice(pieces, 1)), pieces)

    sources = sorted(wanted)
    streams = ahead(opened, sources, _FILES_AHEAD, window=_FILES_AHEAD)
    for source, pieces in zip(sources, streams, strict=True):
        days_of = wanted[source]
        for piece in pieces:
            piece = piece.filter(piece["embedding"].is_valid())
            rows_by_day = defaultdict(list)
            for row, content in enumerate(piece["picture_id"].to_pylist()):
                for day in days_of.pop(content, []):
                    rows_by_day[day].append(row)
            for day, rows in rows_by_day.items():
                yield day, piece.take(rows)


class _Packer:
    """Writes one day's pictures in row groups of a bounded size."""

    def __init__(self, store: Location, file: DataFile, stack: ExitStack) -> None:
        self._file = file
        self._stream = stack.enter_context(store.writing(file.path))
        self._writer = PicturesWriter(self._stream, PICTURES.file_schema)
        self._held: list[pa.Table] = []
        self._rows = 0

    def add(self, pictures: pa.Table) -> None:
        self._held.append(pictures)
        self._rows += pictures.num_rows
        if sum(map(len, self._held)) >= _PICTURES_PER_ROW_GROUP:
            self._flush()

    def finish(self) -> DataFile:
        self._flush()
        self._writer.close()
        return replace(self._file, size=self._stream.tell(), rows=self._rows)

    def _flush(self) -> None:
        if self._held:
            self._writer.write(pa.concat_tables(self._held).cast(PICTURES.file_schema))
            self._held.clear()


def _write_frames(store: Location, day: Day, file: DataFile, pieces: list[pa.Table]) -> DataFile:
    features = pa.concat_tables(pieces or [PICTURES.file_schema.empty_table()])
    rows = pc.index_in(day.frames["picture_id"], features["picture_id"].combine_chunks())
    if rows.null_count:
        raise StilleryError(f"Features of {day.name} are missing from the store.")
    features = features.select(list(FEATURES)).take(rows)
    # Questions scan this copy. Delta has no half-precision type, so it is stored as bytes.
    halves = [row.tobytes() for row in as_matrix(features["embedding"]).astype("<f2")]
    columns = [*day.frames.columns, *features.columns, pa.array(halves, pa.binary())]
    frames = pa.table(columns, schema=FRAMES.file_schema)
    size = write_parquet(store, file.path, frames)
    return replace(file, size=size, rows=frames.num_rows)
