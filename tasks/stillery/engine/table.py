"""A table's declaration: all that the engine needs to keep it current, private and documented."""

import enum
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from stillery.runtime.task import GpuTask
from stillery.storage.files import DataFile, Partition, Paths, read_parquet
from stillery.storage.location import Location
from stillery.support.hashing import digest

# Each column's type and meaning, by its name.
Columns = Mapping[str, tuple[pa.DataType, str]]

TEXT = pa.string()
TEXTS = pa.list_(pa.string())
BYTES = pa.binary()
FLAG = pa.bool_()
COUNT = pa.int64()
SMALL = pa.int32()
REAL = pa.float32()
PRECISE = pa.float64()
VECTOR = pa.list_(pa.float32())
WALL_CLOCK = pa.timestamp("us")
INSTANT = pa.timestamp("us", "UTC")
# A partition's last file is written again with the new rows until it has this size.
SMALL_FILE_BYTES = 512 << 10


class Subject(enum.Enum):
    """What a row is about. The row goes when its subject does, and shows to that one's owner."""

    PICTURE = "pictures", "picture_id"
    CONTENT = "assets", "content_id"
    FILE = "assets", "key"
    FRAME = "frames", "frame_id"
    EVENT = "events", "event_id"
    OWNER = "assets", "owner"
    # Nobody's. No owner is shown such rows, and the table's function has to keep them erased.
    STORE = "", ""

    def __init__(self, home: str, column: str) -> None:
        # The table that lists every such subject, and the column that names one.
        self.home, self.column = home, column


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    about: str
    columns: Columns
    _: KW_ONLY
    subject: Subject
    # The columns that name the subject, where those are not the subject's own.
    subject_columns: tuple[str, ...] = ()
    # Whether a row can tell of other owners than its subject's. `--owner` then hides them all.
    mixes_owners: bool = False
    # `module:name` of what makes the rows that some owners see in place of hidden ones. It takes
    # their snapshot and the columns that are wanted.
    owners_view: str | None = None
    # Only caches and `runs` have none.
    partition: str = ""
    # The order of a partition's rows. With one, a change leaves the partition's large files alone.
    order: tuple[str, ...] = ()
    # `module:name` of what brings the table up to date, given a `Build`. Tables may share one.
    function: str | None = None
    inputs: tuple["Table", ...] = ()
    settings: tuple[str, ...] = ()
    # Raise it when the function gives other rows from the same inputs and settings.
    version: int = 1
    wants_gpu: bool = False
    # Any command may add to a cache, which is not part of a run's versions.
    is_cache: bool = False
    # Whether a new version may have any other columns. Otherwise columns are only ever added.
    may_change_columns: bool = False

    @cached_property
    def file_schema(self) -> pa.Schema:
        """As in Delta generally, the partition column is in the log and not in the files."""
        return schema_of(self.columns)

    @cached_property
    def schema(self) -> pa.Schema:
        schema = self.file_schema
        return schema.append(pa.field(self.partition, TEXT)) if self.partition else schema

    @property
    def id_columns(self) -> tuple[str, ...]:
        return self.subject_columns or tuple(filter(None, [self.subject.column]))

    @property
    def ancestors(self) -> set["Table"]:
        """This table, and all that it is made from."""
        return {self}.union(*(table.ancestors for table in self.inputs))

    @property
    def revision(self) -> str:
        """Empty until the version of this table, or of one that it is made from, is raised."""
        raised = sorted((one.name, one.version) for one in self.ancestors if one.version > 1)
        return digest(raised) if raised else ""

    @property
    def uses_model(self) -> bool:
        return any("model" in table.settings for table in self.ancestors)

    def new_file(
        self, partition: str, fingerprint: str, after: Sequence[DataFile] = ()
    ) -> DataFile:
        """Each attempt writes under a new name, which starts with the fingerprint of its inputs."""
        folder = f"{self.partition}={partition}/" if self.partition else ""
        name = f"{fingerprint}-{uuid.uuid4().hex[:12]}.parquet"
        file = DataFile(self.name, partition, folder + name.removeprefix("-"))
        return file.following(after[-1].number + 1) if after else file

    def keepable(self, held: Partition | None) -> tuple[DataFile, ...]:
        """The files that may outlast a change, if all their rows do."""
        if not (held and self.order):
            return ()
        return held.files[:-1] if held.files[-1].size < SMALL_FILE_BYTES else held.files

    def read(self, store: Location, paths: Paths, columns: Sequence[str]) -> pa.Table:
        """A partition's rows, in its order."""
        order = self.order if len(paths) > 1 else ()
        wanted = list(dict.fromkeys([*columns, *order]))
        files = [self.completed(read_parquet(store, path, wanted), wanted) for path in paths]
        rows = pa.concat_tables(file.select(wanted) for file in files)
        # Mostly, each file goes on where the last one ended.
        edges = [
            file.select(list(order)).take([0, len(file) - 1])
            for file in files
            if order and len(file)
        ]
        ascending = [(name, "ascending") for name in order]
        if edges and (ends := pa.concat_tables(edges)) != ends.sort_by(ascending):
            rows = rows.sort_by(ascending)
        return rows.select(list(columns))

    def task[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> Callable[[], Result]:
        """Work on this table's rows for Dask, which places it on a GPU if the table wants one."""
        return (GpuTask if self.wants_gpu else partial)(function, *arguments)

    def completed(self, rows: pa.Table, columns: Iterable[str]) -> pa.Table:
        """Rows that were written before a column existed have null in it."""
        for name in columns:
            if name not in rows.column_names:
                rows = rows.append_column(name, pa.nulls(rows.num_rows, self.columns[name][0]))
        return rows


@dataclass(frozen=True)
class FileCache:
    """Files in `cache/NAME/ID/`, which go when the subject with that id does."""

    name: str
    subject: Subject

    @property
    def folder(self) -> str:
        return f"cache/{self.name}"


@dataclass(frozen=True)
class Catalog:
    """All that a store holds by declaration."""

    tables: tuple[Table, ...]
    file_caches: tuple[FileCache, ...] = ()

    @property
    def versioned(self) -> list[Table]:
        return [table for table in self.tables if not table.is_cache]

    @property
    def revisions(self) -> dict[str, str]:
        return {table.name: table.revision for table in self.tables if table.revision}

    @property
    def caches(self) -> list[Table]:
        return [table for table in self.tables if table.is_cache]


def schema_of(columns: Columns) -> pa.Schema:
    return pa.schema({name: kind for name, (kind, _) in columns.items()})
