"""The Clocks pages: each camera's offset, and the matching pairs behind it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from stillery.clocks.tables import CAMERAS
from stillery.engine.store import Snapshot
from stillery.frames.tables import FRAMES, PICTURES
from stillery.ingest.tables import ASSETS
from stillery.pages.render import page_name, render
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import as_base64, outgoing_thumbnails
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location
from stillery.support.hashing import digest
from stillery.video.index import Row

_CAMERAS_PER_PAGE = 16


@dataclass(frozen=True)
class ClockPages:
    tables: Snapshot
    cameras: pl.DataFrame

    @classmethod
    def of(cls, tables: Snapshot) -> Self:
        """References come first, then suggestions and moved clocks, and those unknown last."""
        is_right, is_decided = pl.col("offset_s") == 0, pl.col("pin").is_null()
        order = (pl.col("source").ne_missing("reference"), is_decided, is_right, "camera", "first")
        return cls(tables, tables.read(CAMERAS).sort(order, nulls_last=True))

    @property
    def has_several(self) -> bool:
        return self.cameras["camera"].n_unique() > 1

    def fingerprints(self) -> dict[str, str]:
        return {name: digest(page) for name, page in self._pages()}

    def write(self, stale: set[str], cluster: Cluster, blur: Blur) -> None:
        pages = {name: page for name, page in self._pages() if name in stale}
        ids = {name: _paired(page["cameras"]) for name, page in pages.items()}
        shown = self._shown(set[str]().union(*ids.values()))
        tasks = (
            partial(
                _write_page,
                self.tables.location,
                name,
                page,
                {one: shown[one] for one in ids[name] & shown.keys()},
                blur,
            )
            for name, page in pages.items()
        )
        if shown:
            list(cluster.run(tasks))
        else:  # Without thumbnails there is too little to do to wake a cluster.
            for task in tasks:
                task()

    def _pages(self) -> Iterator[tuple[str, Row]]:
        cameras = self.cameras if self.has_several else self.cameras.clear()
        parts = list(cameras.iter_slices(_CAMERAS_PER_PAGE)) or [cameras]
        names = [page_name("index", part) for part in range(len(parts))]
        shared = {
            "pages": names,
            "total": cameras["camera"].n_unique(),
            "moved": cameras.filter(pl.col("offset_s") != 0)["camera"].n_unique(),
            "suggested": cameras.drop_nulls("pin")["camera"].n_unique(),
            "unknown": cameras.filter(pl.coalesce("offset_s", "suggested_offset_s").is_null())[
                "camera"
            ].n_unique(),
        }
        for part, some in enumerate(parts):
            yield f"clocks/{names[part]}", shared | {"cameras": some.to_dicts(), "part": part}

    def _shown(self, ids: set[str]) -> dict[str, Row]:
        """The `key` of each frame or recording, and its thumbnail unless it is only sound."""
        if not ids:
            return {}
        wanted, files = list(ids), self.tables.files(PICTURES)
        assets = self.tables.read(ASSETS, ["content_id", "key"])
        assets = assets.filter(pl.col("content_id").is_in(wanted)).sort("key", descending=True)
        shown: dict[str, Row] = {own: {"key": key} for own, key in assets.iter_rows()}
        columns = ["frame_id", "content_id", "key", "position_s", "picture_id", "day"]
        frames = self.tables.read(FRAMES, columns)
        for column in ("content_id", "frame_id"):
            matching = frames.filter(pl.col(column).is_in(wanted)).sort("key", "position_s")
            # The first frame of a video is often a title or black.
            middle = pl.col("key", "picture_id", "day").get(pl.len() // 2)
            for own, key, picture_id, day in matching.group_by(column).agg(middle).iter_rows():
                shown[own] = {"key": key, "picture_id": picture_id, "file": files[day].paths}
        return shown


def _paired(cameras: Sequence[Row]) -> set[str]:
    pairs = (pair for camera in cameras for pair in camera["pairs"] or ())
    return {pair[side] for pair in pairs for side in ("id", "other_id")}


def _write_page(store: Location, name: str, page: Row, shown: Mapping[str, Row], blur: Blur) -> int:
    wanted = defaultdict(list)
    for item in shown.values():
        if "file" in item:
            wanted[item["file"]].append(item["picture_id"])
    data = as_base64(outgoing_thumbnails(store, wanted, blur))
    store.write(f"site/{name}", render("clocks.html", shown=shown, data=data, **page))
    return 1
