"""Parquet files in a store. Workers read and write these, and never touch a Delta log."""

import errno
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import IO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from fsspec.spec import AbstractBufferedFile
from numpy.typing import NDArray

from stillery.storage.location import Location
from stillery.support.threads import ahead

# In a footer: JSON with the start and end in the file of each picture's thumbnail.
_THUMBNAIL_INDEX = b"stillery.thumbnails"
# Enough for the footer of a day of about 4,000 pictures.
_TAIL_BYTES = 256 << 10
# Most of a file that is streamed is wanted.
_STREAMED_TAIL_BYTES = 2 << 20
_FOOTERS_KEPT = 256
_PICTURES_PER_ROW_GROUP = 256
# Bytes between thumbnails are read along with them if they are few. In object storage, more are
# if that brings a file down to a few requests.
_SMALL_GAP, _WIDEST_GAP, _FEW_REQUESTS = 64 << 10, 4 << 20, 4
# In a page that is not compressed, only its length comes before each value.
LENGTH_BYTES = 4
_WHOLE_COLUMN_BYTES = 1 << 30

# The files of one partition.
Paths = tuple[str, ...]
_Span = tuple[int, int, str]


@dataclass(frozen=True)
class DataFile:
    """A file of a table. Its name starts with the fingerprint that its partition had with it."""

    table: str
    partition: str
    name: str
    size: int = 0
    rows: int = 0

    @property
    def path(self) -> str:
        return f"tables/{self.table}/{self.name}"

    @property
    def fingerprint(self) -> str:
        return self.name.rpartition("/")[2].rpartition("-")[0]

    @property
    def number(self) -> int:
        """Its place among its partition's files."""
        return int(Path(self.name).with_suffix("").suffix[1:] or 0)

    def following(self, count: int) -> Self:
        """The file that comes so many places later."""
        stem = self.name.partition(".")[0]
        return replace(self, name=f"{stem}.{self.number + count}.parquet") if count else self


@dataclass(frozen=True)
class Partition:
    """Its files, oldest first. Every change adds one, which has the fingerprint of them all."""

    files: tuple[DataFile, ...]

    @property
    def name(self) -> str:
        return self.files[-1].partition

    @property
    def fingerprint(self) -> str:
        return self.files[-1].fingerprint

    @property
    def paths(self) -> Paths:
        return tuple(file.path for file in self.files)

    @property
    def rows(self) -> int:
        return sum(file.rows for file in self.files)


def read_parquet(store: Location, path: str, columns: Sequence[str] | None = None) -> pa.Table:
    with _open(store, path) as file:
        return pq.ParquetFile(file, pre_buffer=True).read(columns, use_threads=False)


def read_with_end(
    store: Location, path: str, columns: Sequence[str], other: str
) -> tuple[pa.Table, int]:
    """Some columns, and the byte at which another ends in the first row group."""
    with _open(store, path) as file:
        parquet = pq.ParquetFile(file, pre_buffer=True)
        chunk = parquet.metadata.row_group(0).column(parquet.reader.column_name_idx(other))
        end = chunk.data_page_offset + chunk.total_compressed_size
        return parquet.read(columns, use_threads=False), end


def read_ranges(store: Location, ranges: Sequence[tuple[str, int, int]]) -> NDArray[np.uint8]:
    """The bytes at each path, start and length, end to end. Those of one file come together."""
    data = np.empty(sum(map(itemgetter(2), ranges)), np.uint8)
    count, view = 0, data.data
    if store.is_local:  # Thousands of small reads would spend their time in fsspec.
        for path, own in groupby(ranges, itemgetter(0)):
            file = os.open(f"{store.root}/{path}", os.O_RDONLY)
            try:
                for _, start, length in own:
                    count += os.preadv(file, [view[count : count + length]], start)
            finally:
                os.close(file)
    else:
        for part in ahead(lambda one: store.read(one[0], one[2], one[1]), ranges):
            view[count : (count := count + len(part))] = part
    if count < len(data):
        raise OSError(errno.EIO, "A file is cut short. `stillery verify` tells which.")
    return data


def stream_parquet(store: Location, path: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    """A file in pieces, so that its size does not matter."""
    with _open(store, path, _STREAMED_TAIL_BYTES) as file:
        parquet = pq.ParquetFile(file, pre_buffer=True)
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, columns, use_threads=False)


def read_thumbnails(store: Location, wanted: Mapping[Paths, Sequence[str]]) -> dict[str, bytes]:
    """JPEGs by picture id. `wanted` has the ids by the files that hold them."""
    contents_by_file = {path: ids for paths, ids in wanted.items() for path in paths}
    found: dict[str, bytes] = {}
    requests: list[tuple[str, list[_Span]]] = []
    indexes = ahead(lambda path: thumbnail_index(store, path), contents_by_file)
    for (path, contents), index in zip(contents_by_file.items(), indexes, strict=True):
        spans = sorted((*index[name], name) for name in index.keys() & contents)
        requests += [(path, near) for near in _gathered(spans, store.is_local)]

    def read(request: tuple[str, list[_Span]]) -> dict[str, bytes]:
        path, spans = request
        first = spans[0][0]
        data = store.read(path, spans[-1][1] - first, first)
        return {name: data[start - first : end - first] for start, end, name in spans}

    for jpegs in ahead(read, requests):
        found |= jpegs
    return found


def _gathered(spans: list[_Span], is_local: bool) -> list[list[_Span]]:
    gaps = {at: spans[at][0] - spans[at - 1][1] for at in range(1, len(spans))}
    widest = set(sorted(gaps, key=gaps.__getitem__, reverse=True)[: _FEW_REQUESTS - 1])
    cuts = [
        at
        for at, gap in gaps.items()
        if gap > (_SMALL_GAP if is_local or at in widest else _WIDEST_GAP)
    ]
    return [spans[start:end] for start, end in pairwise([0, *cuts, len(spans)]) if spans]


@lru_cache(_FOOTERS_KEPT)
def thumbnail_index(store: Location, path: str) -> dict[str, tuple[int, int]]:
    """No file is ever changed, so its index stays true."""
    tail = store.fs.cat_file(store.path(path), start=-_TAIL_BYTES)
    # A Parquet file ends with its footer, the footer's length, and four letters.
    if (length := int.from_bytes(tail[-8:-4], "little") + 8) > len(tail):
        tail = store.fs.cat_file(store.path(path), start=-length)
    with _damage(path):
        footer = pq.read_metadata(pa.BufferReader(tail)).metadata or {}
    return dict(json.loads(footer.get(_THUMBNAIL_INDEX, "{}")))


class PicturesWriter:
    """Writes Parquet in which each thumbnail lies as it is, at a place that the footer names."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._file, self._pending, self._schema = file, io.BytesIO(), schema
        self._writer = parquet_writer(self._pending, schema, compression="none")
        self._index: dict[str, tuple[int, int]] = {}
        self._held: list[pa.Table] = []
        self.rows = 0

    def write(self, pictures: pa.Table) -> None:
        self.rows += pictures.num_rows
        for start in range(0, pictures.num_rows, _PICTURES_PER_ROW_GROUP):
            self._held.append(pictures.slice(start, _PICTURES_PER_ROW_GROUP))
            if sum(map(len, self._held)) >= _PICTURES_PER_ROW_GROUP:
                self._flush()

    def close(self) -> int:
        """Returns the file's size."""
        self._flush()
        index = json.dumps(self._index, separators=(",", ":"))
        self._writer.add_key_value_metadata({_THUMBNAIL_INDEX: index})
        self._writer.close()
        self._pass_on()
        return self._file.tell()

    def _flush(self) -> None:
        if not self._held:
            return
        pictures, self._held = pa.concat_tables(self._held).cast(self._schema), []
        self._writer.write_table(pictures)
        start, data, end = self._file.tell(), self._pass_on(), 0
        for name, jpeg in zip(
            *pictures.select(["picture_id", "thumbnail"]).to_pydict().values(), strict=True
        ):
            # Within a page, only its length comes between one and the next.
            at = end + 4 if data.startswith(jpeg, end + 4) else data.index(jpeg, end)
            end = at + len(jpeg)
            self._index[name] = (start + at, start + end)

    def _pass_on(self) -> bytes:
        self._file.write(data := self._pending.getvalue())
        self._pending.seek(0)
        self._pending.truncate()
        return data


def as_matrix(vectors: pa.ChunkedArray) -> NDArray[np.float32]:
    values: NDArray[np.float32] = pc.list_flatten(vectors).to_numpy()
    return values.reshape(len(vectors), -1 if len(vectors) else 0)


def as_bytes(values: pa.ChunkedArray) -> NDArray[np.uint8]:
    """A row for each of some binary values of one length."""
    whole = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    data = np.frombuffer(whole.buffers()[2], np.uint8, whole.total_values_length)
    return data.reshape(len(values), -1)


def write_parquet(store: Location, path: str, table: pa.Table, *, is_plain: bool = False) -> int:
    """Write a file, and return its size. In a plain one, a column's values lie end to end."""
    options = ("none", _WHOLE_COLUMN_BYTES) if is_plain else ()
    with store.writing(path) as file:
        with parquet_writer(file, table.schema, *options) as writer:
            writer.write_table(table)
        return file.tell()


def parquet_writer(
    file: IO[bytes], schema: pa.Schema, compression: str = "snappy", page_bytes: int | None = None
) -> pq.ParquetWriter:
    # Statistics would copy keys and positions into places where erasure does not look.
    return pq.ParquetWriter(
        file,
        schema,
        compression=compression,
        data_page_size=page_bytes,
        use_dictionary=[field.name for field in schema if field.type == pa.string()],
        write_statistics=False,
        write_page_checksum=True,
    )


@contextmanager
def _open(store: Location, path: str, tail_bytes: int = _TAIL_BYTES) -> Iterator[IO[bytes]]:
    if store.protocol == "s3":
        opening = _ObjectWithTail(store, path, tail_bytes)
    else:
        options = {} if store.is_local else {"cache_type": "none"}
        opening = store.fs.open(store.path(path), "rb", **options)
    with _damage(path), opening as file:
        yield file


class _ObjectWithTail(AbstractBufferedFile):  # type: ignore[misc]
    """One request brings the size, the footer, and all of a small file."""

    def __init__(self, store: Location, path: str, tail_bytes: int) -> None:
        self._tail, size = store.fs.end_of(store.path(path), tail_bytes)
        super().__init__(store.fs, store.path(path), cache_type="none", size=size)

    def _fetch_range(self, start: int, end: int) -> bytes:
        border = self.size - len(self._tail)
        head = (
            self.fs.cat_file(self.path, start=start, end=min(end, border))
            if start < border
            else b""
        )
        return bytes(head + self._tail[max(start - border, 0) : max(end - border, 0)])


@contextmanager
def _damage(path: str) -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid as error:
        raise OSError(errno.EIO, f"{path} is damaged: {error}") from error
