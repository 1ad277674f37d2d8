"""Check one file of a table, a row group at a time."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from stillery.engine.store import as_frame
from stillery.engine.table import Table
from stillery.events.tables import EVENTS
from stillery.frames.tables import FRAMES, PICTURES
from stillery.storage.delta import DeltaError
from stillery.storage.files import DataFile, as_matrix, read_thumbnails
from stillery.storage.location import Location

READ_ERRORS = (OSError, ValueError, pa.ArrowException, DeltaError)
REBUILD = (
    "Put it back from a backup. Otherwise copy stillery.json and the folders classifiers, "
    "decisions and forgotten to a new store, and run into that."
)
_LENGTH_TOLERANCE = 0.01


@dataclass(frozen=True)
class Problem:
    table: str | None
    file: str | None
    problem: str
    remedy: str


@dataclass
class Checked:
    file: DataFile
    problem: Problem | None = None
    # What is compared between files: some columns, and the widths of the embeddings.
    ids: list[pl.DataFrame] = field(default_factory=list)
    widths: set[int] = field(default_factory=set)


class _DamageError(Exception):
    """What is wrong with a file that can be read."""


def check_file(store: Location, table: Table, ids: Sequence[str], file: DataFile) -> Checked:
    try:
        return _checked(store, table, ids, file)
    except FileNotFoundError:
        problem = "is missing"
    except _DamageError as error:
        problem = str(error)
    except READ_ERRORS as error:
        problem = f"cannot be read: {error}"
    return Checked(file, Problem(table.name, file.path, problem, _remedy(table, file.partition)))


def row_groups(store: Location, path: str) -> Iterator[pa.Table]:
    with store.reading(path) as file:
        parquet = pq.ParquetFile(file, page_checksum_verification=True)
        for group in range(parquet.num_row_groups):
            rows = parquet.read_row_group(group, use_threads=False)
            rows.validate(full=True)
            yield rows


def _checked(store: Location, table: Table, ids: Sequence[str], file: DataFile) -> Checked:
    if (size := store.fs.size(store.path(file.path))) != file.size:
        raise _DamageError(f"has {size:,} bytes, and should have {file.size:,}")
    checked, count = Checked(file), 0
    for rows in row_groups(store, file.path):
        if any(field not in table.file_schema for field in rows.schema):
            raise _DamageError("has other columns than its table")
        count += rows.num_rows
        if table in (FRAMES, PICTURES, EVENTS) and rows.num_rows:
            checked.widths.add(_embedding_width(rows))
        if table == PICTURES:
            _check_thumbnails(store, file, rows)
        if ids:
            stored = as_frame(rows.select([name for name in ids if name != table.partition]))
            partition = pl.lit(file.partition).alias(table.partition)
            checked.ids.append(stored.with_columns(partition).select(ids))
    if count != file.rows:
        raise _DamageError(f"has {count:,} rows, and should have {file.rows:,}")
    return checked


def _embedding_width(rows: pa.Table) -> int:
    if rows["embedding"].null_count or len(pc.list_value_length(rows["embedding"]).unique()) > 1:
        raise _DamageError("has embeddings that are missing or of different widths")
    vectors = as_matrix(rows["embedding"])
    with np.errstate(all="ignore"):
        if not (abs(np.linalg.norm(vectors, axis=1) - 1) < _LENGTH_TOLERANCE).all():
            raise _DamageError("has embeddings that are not finite or not of unit length")
    if "embedding_f16" in rows.column_names:
        halves = [vector.tobytes() for vector in vectors.astype("<f2")]
        if rows["embedding_f16"].to_pylist() != halves:
            raise _DamageError("has embeddings that differ from their half-precision copies")
    return int(vectors.shape[1])


def _check_thumbnails(store: Location, file: DataFile, rows: pa.Table) -> None:
    jpegs = dict(zip(rows["picture_id"].to_pylist(), rows["thumbnail"].to_pylist(), strict=True))
    for jpeg in jpegs.values():
        try:
            with Image.open(io.BytesIO(jpeg or b""), formats=["JPEG"]) as image:
                image.draft("L", (1, 1))
                image.load()
        except (OSError, Image.DecompressionBombError) as error:
            raise _DamageError("has a thumbnail that is no whole JPEG") from error
    if read_thumbnails(store, {(file.path,): list(jpegs)}) != jpegs:
        raise _DamageError("has thumbnails that are not where its index says")


def _remedy(table: Table, day: str) -> str:
    if table not in (FRAMES, PICTURES) or not day[0].isdigit():
        return REBUILD
    return (
        "Put it back from a backup, or make the day again from its originals: "
        f"`stillery run` with --reextract-since {day} --reextract-until {day}."
    )
