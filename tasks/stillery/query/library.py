"""A published snapshot's frames in memory, ready to be asked."""

import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import polars as pl
import simsimd
from numpy.typing import NDArray

from stillery.analysis.events import Floats
from stillery.analysis.relevance import Indices
from stillery.archive.streams import corrected
from stillery.query.spoken import read_cues
from stillery.query.verdicts import read_verdicts
from stillery.store.files import DataFile, read_parquet
from stillery.store.schemas import ASSETS, CORRECTIONS, EVENTS, FRAMES, SCENES
from stillery.store.store import Snapshot, as_frame
from stillery.threads import ahead, usable_cores

_COLUMNS = [
    *(
        "frame_id",
        "key",
        "content_id",
        "picture_id",
        "position_s",
        "owner",
        "camera",
        "local_time",
        "time_known",
    ),
    *("place", "activity", "town", "country", "quality", "brightness"),
]
# A camera's name without its owner's.
DEVICE = pl.col("camera").str.replace("^[^/]*/", "")

_Day = tuple[pl.DataFrame, NDArray[np.float16]]


class Library:
    """Embeddings are held in half precision, which halves both the memory and the scan."""

    def __init__(
        self,
        tables: Snapshot,
        days: Collection[str] | None = None,
        earlier: "Library | None" = None,
    ) -> None:
        self.tables = tables
        self._is_whole = days is None
        files = [file for day, file in tables.files(FRAMES).items() if days is None or day in days]
        held = earlier._days if earlier else {}
        loaded = ahead(lambda file: held.get(file.name) or self._load(file), files, threads=4)
        self._days: dict[str, _Day] = dict(zip((file.name for file in files), loaded, strict=True))
        self._blocks = [block for _, block in self._days.values()]
        self._starts = np.cumsum([0, *map(len, self._blocks)])
        nothing = as_frame(FRAMES.schema.empty_table().select([*_COLUMNS, "day"]))
        recorded = pl.concat([nothing, *(frames for frames, _ in self._days.values())])
        self.frames = corrected(recorded, tables.read(CORRECTIONS))

    def similarities(self, queries: Floats, rows: Indices | None = None) -> Floats:
        """Cosines of each query with the frames in `rows`, or with all."""
        halves = np.ascontiguousarray(queries, np.float16)
        cosines = np.empty((len(queries), self.frames.height), np.float32)
        wanted = np.arange(len(self._blocks))
        if rows is not None:
            wanted = np.flatnonzero(np.bincount(self._blocks_of(rows)))

        def scan(numbers: Indices) -> None:
            for number in numbers:
                products = simsimd.cdist(halves, self._blocks[number], "dot", out_dtype="float32")
                cosines[:, self._starts[number] : self._starts[number + 1]] = products

        with ThreadPoolExecutor(cores := usable_cores()) as pool:
            list(pool.map(scan, np.array_split(wanted, cores)))
        return cosines if rows is None else cosines[:, rows]

    def embeddings(self, rows: Indices) -> NDArray[np.float32]:
        numbers = self._blocks_of(rows)
        found = np.empty((len(rows), self._blocks[0].shape[1] if self._blocks else 0), np.float32)
        for number in np.unique(numbers):
            inside = numbers == number
            found[inside] = self._blocks[number][rows[inside] - self._starts[number]]
        return found

    def row_of(self, key: str) -> int | None:
        """The row of the frame that a key belongs to, even if the key is that of a copy."""
        if (row := self.frames["key"].index_of(key)) is not None:
            return row
        frame_ids = self.tables.read(ASSETS, ["key", "frame_id"]).filter(key=key)["frame_id"]
        return self.frames["frame_id"].index_of(frame_ids[0]) if len(frame_ids) else None

    def values(self, column: str) -> list[str]:
        """Every value that a name has in the store, on days outside this library too."""
        if column == "event_type":
            return self.tables.read(EVENTS, [column])[column].unique().to_list()
        if column in {"scene", "scene_id"}:
            return (
                self.tables.read(SCENES, [column if "_" in column else "label"])
                .to_series()
                .to_list()
            )
        stored = "camera" if column == "device" else column
        rows = self.frames if self._is_whole else self.tables.read(FRAMES, [stored])
        distinct = rows.select(pl.col(stored).unique().drop_nulls())
        return distinct.select(DEVICE if column == "device" else stored).to_series().to_list()

    @cached_property
    def events(self) -> pl.DataFrame:
        """For each frame, the number, id and type of its `event`, and its scene's id and name."""
        events = self.tables.read(
            EVENTS, ["scene_id", "event_id", "event_type", "frame_ids"]
        ).with_row_index("event")
        scenes = self.tables.read(SCENES, ["scene_id", "label"]).rename({"label": "scene"})
        members = events.join(scenes, on="scene_id").explode("frame_ids")
        return self.frames.select("frame_id").join(
            members, left_on="frame_id", right_on="frame_ids", how="left", maintain_order="left"
        )

    @cached_property
    def cues(self) -> pl.DataFrame:
        return read_cues(self.tables, self.frames)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        return read_verdicts(self.tables)

    def _blocks_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self._starts, rows, "right") - 1

    def _load(self, file: DataFile) -> _Day:
        table = read_parquet(self.tables.location, file.path, [*_COLUMNS, "embedding_f16"])
        halves = b"".join(chunk.buffers()[2] for chunk in table["embedding_f16"].chunks)
        frames = as_frame(table.select(_COLUMNS)).with_columns(day=pl.lit(file.partition))
        return frames, np.frombuffer(halves, np.float16).reshape(table.num_rows, -1)


_opening = threading.Lock()
_last: list[Library] = []


def open_library(tables: Snapshot) -> Library:
    """The last library is kept for the next question. After a run, only changed days are read."""
    with _opening:
        last = _last.pop() if _last else None
        if last and last.tables.location != tables.location:
            last = None
        if not last or last.tables.run != tables.run:
            last = Library(tables, earlier=last)
        _last.append(last)
        return last
