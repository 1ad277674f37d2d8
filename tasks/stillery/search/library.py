"""A published snapshot's frames in memory, ready to be asked."""

import threading
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
import simsimd
from numpy.typing import NDArray

from stillery.classifiers.verdicts import read_verdicts
from stillery.clocks.tables import CORRECTIONS
from stillery.engine.owners import Owned, narrowed
from stillery.engine.store import Snapshot, as_frame
from stillery.errors import UsageError
from stillery.events.tables import EVENTS, SCENES, THEMES, TRIPS
from stillery.frames.tables import FRAMES
from stillery.ingest.streams import corrected
from stillery.ingest.tables import ASSETS
from stillery.ingest.timeline import IS_DATED
from stillery.ingest.towns import PLACES
from stillery.recognition.scores import KINDS
from stillery.search.codes import Coded
from stillery.search.hits import Words
from stillery.storage.files import Partition
from stillery.storage.location import Location
from stillery.support.arrays import Floats, Indices
from stillery.support.threads import ahead, usable_cores
from stillery.video.tables import KEYFRAMES, SHOTS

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
    *(*PLACES, "activity", "quality", "brightness"),
    *("interest", "looks", "kind"),
]
# A camera's name without its owner's.
DEVICE = pl.col("camera").str.replace("^[^/]*/", "")
_HAS_CLOCK = pl.col("time_known").is_in(["full", "time_of_day"])
_TIME = pl.col("local_time")
_CODED: dict[str, list[str | pl.Expr]] = {
    "date": [pl.when(IS_DATED).then(_TIME.dt.date()).alias("date")],
    "clock": [pl.when(_HAS_CLOCK).then(_TIME.dt.truncate("1m").dt.time()).alias("clock")],
    "owner": ["owner"],
    "camera": ["camera"],
    "place": [*PLACES],
    "activity": ["activity"],
    "kind": ["kind"],
}
_CODED_EVENTS = {
    "scene": ["scene_id", "scene"],
    "theme": ["theme_id", "theme"],
    "event_type": ["event_type"],
}
_GROUPS = {"scene": SCENES, "theme": THEMES}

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
        self._values: dict[str, list[str]] = {}
        self._coded: dict[str, Coded] = {}
        files = [file for day, file in tables.files(FRAMES).items() if days is None or day in days]
        held = earlier._days if earlier else {}
        loaded = ahead(lambda file: held.get(file) or self._load(file), files, threads=4)
        self._days: dict[Partition, _Day] = dict(zip(files, loaded, strict=True))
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
        """The row of the frame with this id or key, even if the key is that of a copy."""
        for column in ("key", "frame_id"):
            if (row := self.frames[column].index_of(key)) is not None:
                return row
        frame_ids = self.tables.read(ASSETS, ["key", "frame_id"]).filter(key=key)["frame_id"]
        return self.frames["frame_id"].index_of(frame_ids[0]) if len(frame_ids) else None

    def rows_of(self, frame_ids: Sequence[str]) -> Indices:
        """The rows of frames, each of which must exist."""
        wanted, index = pl.Series(frame_ids, dtype=pl.String), self._by_id
        nearest = index["frame_id"].search_sorted(wanted)
        found = index.select(pl.all().gather(nearest, null_on_oob=True))
        if len(unknown := wanted.filter(found["frame_id"].ne_missing(wanted))):
            raise UsageError(f"The store has no frame {unknown[0]!r}.")
        return found["row"].to_numpy().astype(np.intp)

    def shot_of(self, frame_id: str) -> dict[str, float]:
        """The `start_s` and `end_s` of a key frame's shot."""
        return self._shots.filter(frame_id=frame_id).drop("frame_id").row(0, named=True)

    def coded(self, name: str) -> Coded:
        """Each frame's date, clock, owner, camera, place, activity, scene, event type or labels."""
        if name not in self._coded:
            self._coded[name] = self._code(name)
        return self._coded[name]

    def values(self, column: str) -> list[str]:
        """Every value that a name has in the store, on days outside this library too."""
        if column not in self._values:
            self._values[column] = self._read_values(column)
        return self._values[column]

    @cached_property
    def in_time(self) -> Indices:
        """The rows in time order. Undated frames come last, with each folder's together."""
        folder = pl.when(~IS_DATED).then("day")
        order = pl.arg_sort_by(folder, "local_time", "key", "position_s")
        return self.frames.select(order).to_series().to_numpy().astype(np.intp)

    @cached_property
    def events(self) -> pl.DataFrame:
        """For each frame, its `event`'s number, id, type and month, and its scene and theme."""
        events = self.tables.read(
            EVENTS, ["scene_id", "theme_id", "event_id", "event_type", "month", "frame_ids"]
        ).with_row_index("event")
        for name, table in _GROUPS.items():
            labels = self.tables.read(table, [f"{name}_id", "label"]).rename({"label": name})
            events = events.join(labels, on=f"{name}_id", how="left")
        members = events.explode("frame_ids")
        return self.frames.select("frame_id").join(
            members, left_on="frame_id", right_on="frame_ids", how="left", maintain_order="left"
        )

    @cached_property
    def words(self) -> Words:
        return Words(self.tables, self.frames)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        return read_verdicts(self.tables)

    @cached_property
    def _by_id(self) -> pl.DataFrame:
        return self.frames.select("frame_id").with_row_index("row").sort("frame_id").rechunk()

    @cached_property
    def _trips(self) -> pl.DataFrame:
        return self.tables.read(TRIPS, ["trip_id", "title", "event_ids"]).rename({"title": "trip"})

    @cached_property
    def _shots(self) -> pl.DataFrame:
        keyframes = self.tables.read(KEYFRAMES, ["key", "shot", "frame_id"])
        shots = self.tables.read(SHOTS, ["key", "number", "start_s", "end_s"])
        shots = keyframes.join(shots, left_on=["key", "shot"], right_on=["key", "number"])
        return shots.select("frame_id", "start_s", "end_s")

    def _code(self, name: str) -> Coded:
        if name in _CODED_EVENTS:
            return Coded.of(self.events.select(_CODED_EVENTS[name]))
        if name == "trip":
            trips = self._trips.explode("event_ids").rename({"event_ids": "event_id"})
            own = self.events.select("event_id").join(
                trips, "event_id", "left", maintain_order="left"
            )
            return Coded.of(own.select("trip_id", "trip"))
        if name == "label":
            return Coded.of_several(self.frames["frame_id"], self.verdicts, ["classifier", "label"])
        coded = Coded.of(self.frames.select(_CODED[name]))
        if name == "camera":
            return replace(coded, values=coded.values.with_columns(device=DEVICE))
        return coded

    def _read_values(self, column: str) -> list[str]:
        if column in {"trip", "trip_id"}:
            return self._trips[column].to_list()
        if column == "kind":
            return list(KINDS)
        if column == "event_type":
            return self.tables.read(EVENTS, [column])[column].unique().to_list()
        if table := _GROUPS.get(column.removesuffix("_id")):
            return self.tables.read(table, [column if "_" in column else "label"])[:, 0].to_list()
        stored = "camera" if column == "device" else column
        rows = self.frames if self._is_whole else self.tables.read(FRAMES, [stored])
        distinct = rows.select(pl.col(stored).unique().drop_nulls())
        return distinct.select(DEVICE if column == "device" else stored).to_series().to_list()

    def _blocks_of(self, rows: Indices) -> Indices:
        return np.searchsorted(self._starts, rows, "right") - 1

    def _load(self, day: Partition) -> _Day:
        table = FRAMES.read(self.tables.location, day.paths, [*_COLUMNS, "embedding_f16"])
        halves = b"".join(chunk.buffers()[2] for chunk in table["embedding_f16"].chunks)
        frames = as_frame(table.select(_COLUMNS)).with_columns(day=pl.lit(day.name))
        block = np.frombuffer(halves, np.float16).reshape(table.num_rows, -1)
        if isinstance(self.tables, Owned):
            is_own = frames.select(self.tables.is_own(FRAMES)).to_series()
            return frames.filter(is_own), block[is_own.to_numpy()]
        return frames, block


_opening = threading.Lock()
_last: dict[tuple[Location, tuple[str, ...]], Library] = {}


def open_library(tables: Snapshot, owners: Sequence[str] = ()) -> Library:
    """The last library is kept for the next question. After a run, only changed days are read."""
    with _opening:
        last = _last.get(view := (tables.location, tuple(owners)))
        _last.clear()
        if not last or last.tables.run != tables.run:
            last = Library(narrowed(tables, owners), earlier=last)
        _last[view] = last
        return last
