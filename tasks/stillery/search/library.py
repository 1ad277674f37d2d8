"""A published snapshot's frames, ready to be asked."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stillery.classifiers.verdicts import read_verdicts
from stillery.engine.owners import narrowed
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.events.tables import EVENTS, SCENES, THEMES, TRIPS
from stillery.frames.tables import FRAMES
from stillery.ingest.tables import ASSETS
from stillery.ingest.timeline import HAS_CLOCK, IS_DATED
from stillery.ingest.towns import PLACES
from stillery.recognition.scores import KINDS
from stillery.search.codes import Coded
from stillery.search.hits import Words
from stillery.search.stored import NAMES, StoredFrames
from stillery.search.vectors import HeldVectors
from stillery.storage.location import Location
from stillery.support.arrays import Floats, Indices
from stillery.video.tables import KEYFRAMES, SHOTS

# A camera's name without its owner's.
DEVICE = pl.col("camera").str.replace("^[^/]*/", "")
_TIME = pl.col("local_time")
_CODED: dict[str, list[str | pl.Expr]] = {
    "date": [pl.when(IS_DATED).then(_TIME.dt.date()).alias("date")],
    "clock": [pl.when(HAS_CLOCK).then(_TIME.dt.truncate("1m").dt.time()).alias("clock")],
    **{
        name: [pl.col(name).cast(pl.Categorical)]
        for name in ("owner", "camera", "activity", "kind")
    },
    "place": [pl.col(name).cast(pl.Categorical) for name in PLACES],
}
_CODED_EVENTS = {
    "scene": ["scene_id", "scene"],
    "theme": ["theme_id", "theme"],
    "event_type": ["event_type"],
}
_GROUPS = {"scene": SCENES, "theme": THEMES}

# Up to so many frames, on a disk and in a bucket, all embeddings are held and compared exactly.
MOST_EXACT, MOST_EXACT_REMOTE = 200_000, 1_000_000
# Up to so many, a library that is asked again holds all its frames' columns.
MOST_HELD = 2_000_000


class Library:
    """A large one holds little but codes, until `frames` is used. `take` and `select` spare it."""

    _stored: StoredFrames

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
        self._indexes: dict[str, pl.DataFrame] = {}
        files = [file for day, file in tables.files(FRAMES).items() if days is None or day in days]
        most = MOST_EXACT if tables.location.is_local else MOST_EXACT_REMOTE
        self._stored = StoredFrames(tables, files, most, earlier._stored if earlier else None)
        self.size = int(self._stored.starts[-1])
        self.is_exact = isinstance(self._stored.vectors, HeldVectors)
        self.holds_frames = self.is_exact

    @cached_property
    def frames(self) -> pl.DataFrame:
        self.holds_frames = True
        return self._stored.whole()

    def take(self, rows: Indices) -> pl.DataFrame:
        """Some rows of `frames`."""
        return self.frames[rows] if self.holds_frames else self._stored.take(rows)

    def select(self, *columns: str | pl.Expr) -> pl.DataFrame:
        """Columns that are worked out row by row from `frames`."""
        return self.frames.select(columns) if self.holds_frames else self._stored.select(columns)

    def similarities(self, queries: Floats, rows: Indices | None = None, best: int = 100) -> Floats:
        """Cosines of each query with the frames in `rows`, or with all.

        Among very many frames, only each query's `best` are sure to be exact, and not estimates.
        """
        return self._stored.vectors.similarities(queries, rows, best)

    def embeddings(self, rows: Indices) -> NDArray[np.float32]:
        return self._stored.vectors.halves(rows).astype(np.float32)

    def row_of(self, key: str) -> int | None:
        """The row of the frame with this id or key, even if the key is that of a copy."""
        for column in ("key", "frame_id"):
            if (row := self._find(column, [key])[0]) is not None:
                return int(row)
        frame_ids = self.tables.read(ASSETS, ["key", "frame_id"]).filter(key=key)["frame_id"]
        return self._find("frame_id", frame_ids[:1])[0] if len(frame_ids) else None

    def rows_of(self, frame_ids: Sequence[str]) -> Indices:
        """The rows of frames, each of which must exist."""
        if (rows := self._find("frame_id", frame_ids)).has_nulls():
            raise UsageError(
                f"The store has no frame {frame_ids[rows.is_null().arg_max() or 0]!r}."
            )
        return rows.to_numpy().astype(np.intp)

    def with_rows(self, some: pl.DataFrame, column: str) -> pl.DataFrame:
        """Each of `some` once for every frame that has its value in `column`, with that `row`."""
        if some.is_empty():
            return some.with_columns(row=pl.lit(None, pl.Int64))
        found = some.with_columns(hash=pl.col(column).hash()).join(self._index(column), "hash")
        return found.drop("hash").cast({"row": pl.Int64})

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
    def names(self) -> pl.DataFrame:
        """The places, `owner` and `time_known` that frames have, with a `count` of those frames."""
        if self.is_exact:
            return self.frames.group_by(NAMES).len("count")
        return self._stored.names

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
        return self.select("frame_id").join(
            members, left_on="frame_id", right_on="frame_ids", how="left", maintain_order="left"
        )

    @cached_property
    def words(self) -> Words:
        return Words(self.tables, self.size, self.with_rows)

    @cached_property
    def verdicts(self) -> pl.DataFrame:
        return read_verdicts(self.tables)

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
            return Coded.of_several(
                self.select("frame_id")[:, 0], self.verdicts, ["classifier", "label"]
            )
        coded = Coded.of(self.select(*_CODED[name]))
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
        if not self._is_whole:
            rows = self.tables.read(FRAMES, [stored])
        else:
            rows = self.names if stored in NAMES else self.coded(stored).values
        distinct = rows.select(pl.col(stored).unique().drop_nulls())
        return distinct.select(DEVICE if column == "device" else stored).to_series().to_list()

    def _find(self, column: str, values: Sequence[str] | pl.Series) -> pl.Series:
        """The first row with each value, or null."""
        if not len(values):
            return pl.Series(dtype=pl.UInt32)
        wanted, index = pl.Series(values, dtype=pl.String).hash(), self._index(column)
        nearest = index["hash"].search_sorted(wanted, "left")
        found = index.select(pl.all().gather(nearest, null_on_oob=True))
        return found.select(pl.when(pl.col("hash") == wanted).then("row")).to_series()

    def _index(self, column: str) -> pl.DataFrame:
        """Rows in the order of a hash of 64 bits, which stands for their value."""
        if column not in self._indexes:
            hashes = self.select(pl.col(column).hash().alias("hash")).with_row_index("row")
            self._indexes[column] = hashes.sort("hash", maintain_order=True).rechunk()
        return self._indexes[column]


_opening = threading.Lock()
_last: dict[tuple[Location, tuple[str, ...]], Library] = {}


def open_library(tables: Snapshot, owners: Sequence[str] = ()) -> Library:
    """The last library is kept for the next question. After a run, only changed days are read."""
    with _opening:
        last = _last.get(view := (tables.location, tuple(owners)))
        _last.clear()
        is_asked_again = last is not None
        if not last or last.tables.run != tables.run:
            last = Library(narrowed(tables, owners), earlier=last)
        last.holds_frames |= is_asked_again and last.size <= MOST_HELD
        _last[view] = last
        return last
