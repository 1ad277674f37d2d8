"""Parquet files in a store. Workers read and write these, and never touch a Delta log."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from stillery.location import Location
from stillery.store.schemas import Table


@dataclass(frozen=True)
class DataFile:
    """The one file that holds a partition. Its name starts with the fingerprint of its inputs."""

    table: str
    partition: str
    name: str
    size: int = 0
    rows: int = 0

    @classmethod
    def new(cls, table: Table, partition: str, fingerprint: str) -> "DataFile":
        name = f"{table.partition}={partition}/{fingerprint}-{uuid.uuid4().hex[:12]}.parquet"
        return cls(table.name, partition, name)

    @property
    def path(self) -> str:
        return f"tables/{self.table}/{self.name}"

    @property
    def fingerprint(self) -> str:
        return self.name.rpartition("/")[2].rpartition("-")[0]


def read_parquet(store: Location, path: str, columns: Sequence[str] | None = None) -> pa.Table:
    with _open(store, path) as file:
        return pq.ParquetFile(file, pre_buffer=True).read(columns, use_threads=False)


def stream_parquet(store: Location, path: str, columns: Sequence[str]) -> Iterator[pa.Table]:
    """A file in pieces, so that its size does not matter."""
    with _open(store, path) as file:
        parquet = pq.ParquetFile(file, pre_buffer=True)
        for group in range(parquet.num_row_groups):
            yield parquet.read_row_group(group, columns, use_threads=False)


def read_thumbnails(
    store: Location, contents_by_file: Mapping[str, Sequence[str]]
) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    for path, contents in contents_by_file.items():
        with _open(store, path) as file:
            parquet = pq.ParquetFile(file, pre_buffer=True)
            for group in range(parquet.num_row_groups):
                ids = parquet.read_row_group(group, ["picture_id"], use_threads=False)[0]
                if pc.any(is_wanted := pc.is_in(ids, pa.array(contents))).as_py():
                    jpegs = parquet.read_row_group(group, ["thumbnail"], use_threads=False)[0]
                    pairs = (column.filter(is_wanted).to_pylist() for column in (ids, jpegs))
                    found.update(zip(*pairs, strict=True))
    return found


def as_matrix(vectors: pa.ChunkedArray) -> NDArray[np.float32]:
    values: NDArray[np.float32] = pc.list_flatten(vectors).to_numpy()
    return values.reshape(len(vectors), -1 if len(vectors) else 0)


def write_parquet(store: Location, path: str, table: pa.Table) -> int:
    """Write a file, and return its size."""
    with store.writing(path) as file:
        with parquet_writer(file, table.schema) as writer:
            writer.write_table(table)
        return file.tell()


def parquet_writer(file: IO[bytes], schema: pa.Schema) -> pq.ParquetWriter:
    # Statistics would copy keys and positions into places where erasure does not look.
    return pq.ParquetWriter(
        file,
        schema,
        compression="snappy",
        use_dictionary=[field.name for field in schema if field.type == pa.string()],
        write_statistics=False,
    )


@contextmanager
def _open(store: Location, path: str) -> Iterator[IO[bytes]]:
    options = {} if store.is_local else {"cache_type": "none"}
    with store.fs.open(store.path(path), "rb", **options) as file:
        yield file
