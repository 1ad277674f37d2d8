"""Put every event of the archive in a scene and a theme, under ids that last."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from zlib import crc32

import numpy as np
import polars as pl

from stillery.engine.build import Build
from stillery.events.clustering import Views, find_scenes
from stillery.events.scenes import SCENE_COLUMNS, described_scenes
from stillery.events.shared_names import broader_places
from stillery.events.tables import EVENTS, SCENES
from stillery.events.theme_clustering import find_themes, mean_of_each
from stillery.events.themes import THEME_COLUMNS, described_themes, embeddings_of
from stillery.support.arrays import Floats, Indices
from stillery.support.hashing import digest
from stillery.support.threads import ahead

IDS = ("scene_id", "theme_id")
_COLUMNS = list(dict.fromkeys([*SCENE_COLUMNS, *THEME_COLUMNS, "town", "period"]))
# If less than this share of events would change theme, none does, so that no month is rewritten.
_WORTH_MOVING = 0.02


@dataclass(frozen=True)
class Clustering:
    # Each event's `event_id`, `period`, `scene_id` and `theme_id`.
    members: pl.DataFrame
    scenes: pl.DataFrame
    themes: pl.DataFrame


def cluster_archive(
    build: Build, fresh: pl.DataFrame, replaced: pl.DataFrame
) -> tuple[Clustering, pl.DataFrame]:
    """The clustering, and those of its `members` that are stored with other ids."""
    old = replaced.select("event_id", *IDS, old_frames="frame_ids")
    old = fresh[["event_id"]].join(old, on="event_id", how="left", maintain_order="left")
    fresh = fresh.with_columns(old)
    fresh = fresh.with_columns(is_new=pl.col("frame_ids").ne_missing(pl.col("old_frames")))
    parts = [
        (rows.select(*_COLUMNS, "is_new"), embeddings_of(rows))
        for rows in _batches(build, fresh, set(replaced["period"]))
    ]
    events = pl.concat(rows for rows, _ in parts)
    similarity = build.settings.scene_similarity
    made_with = build.published.read(SCENES, ["similarity"]).to_series()
    if build.is_outdated(SCENES) or (made_with != similarity).any():
        events = events.with_columns(is_new=True)
    order = events.select(pl.arg_sort_by("start", "event_id")).to_series().to_numpy()
    embeddings = _stacked([matrix for _, matrix in parts], np.argsort(order))
    del parts
    clustering = cluster(events[order], embeddings, similarity)
    kept = events.slice(fresh.height)
    moved = clustering.members.join(kept, on="event_id", how="semi")
    return clustering, moved.join(kept, on=["event_id", *IDS], how="anti")


def cluster(events: pl.DataFrame, embeddings: Floats, similarity: float) -> Clustering:
    """`events` are in order of time, with last night's ids, and a flag `is_new`."""
    places = events.select(broader_places())
    views = Views(
        embeddings, events["frame_count"].to_numpy(), _codes(places), _codes(events[["town"]])[:, 0]
    )
    settled = events.select(pl.when(~pl.col("is_new")).then("scene_id"))
    scenes = find_scenes(views, _codes(settled)[:, 0] - 1, similarity)
    lots = np.array([crc32(one.encode()) for one in events["event_id"]], np.intp)
    themes = _lasting_ids(events, "theme_id", find_themes(embeddings, lots))
    events = events.with_columns(
        scene_id=_lasting_ids(events, "scene_id", scenes),
        theme_id=_steadied(
            themes, events.select(pl.when(~pl.col("is_new")).then("theme_id"))[:, 0]
        ),
    )
    means = np.empty((0, 1), np.float32)
    if events.height:
        means = mean_of_each(embeddings, _codes(events[["scene_id"]])[:, 0] - 1)
    return Clustering(
        events.select("event_id", "period", *IDS),
        described_scenes(events).with_columns(
            embedding=pl.Series(means).arr.to_list(),
            similarity=similarity,
            part=pl.col("scene_id").str.head(1),
        ),
        described_themes(events, embeddings),
    )


def _batches(build: Build, fresh: pl.DataFrame, stale: Collection[str]) -> Iterator[pl.DataFrame]:
    """The fresh events, and then the stored ones that stay, a month at a time."""

    def stored(month: str) -> pl.DataFrame:
        rows = build.published.read(EVENTS, [*_COLUMNS, "embedding"], [month])
        return rows.filter(~pl.col("period").is_in(stale)).with_columns(is_new=False)

    yield fresh
    yield from ahead(stored, build.published.files(EVENTS), threads=4)


def _stacked(matrices: list[Floats], places: Indices) -> Floats:
    """The rows of all, each at its place, with no second copy."""
    stacked = np.empty((len(places), max(one.shape[1] for one in matrices)), np.float32)
    for matrix in filter(len, matrices):
        stacked[places[: len(matrix)]], places = matrix, places[len(matrix) :]
    return stacked


def _codes(columns: pl.DataFrame) -> Indices:
    """Numbers from 1 on, in the order of the values, and 0 for null."""
    return columns.select(pl.all().rank("dense").fill_null(0)).to_numpy().astype(np.intp)


def _lasting_ids(events: pl.DataFrame, column: str, numbers: Indices) -> pl.Series:
    """An old id goes to the group that has most of its events. Other groups get new ones."""
    events = events.select("event_id", old=column).with_columns(number=numbers).with_row_index()
    overlaps = events.drop_nulls("old").group_by("number", "old").agg(pl.len(), pl.min("index"))
    ids: dict[int, str] = {}
    taken = set()
    for number, old, *_ in overlaps.sort("len", "index", descending=[True, False]).iter_rows():
        if number not in ids and old not in taken:
            ids[number] = old
            taken.add(old)
    for number, founder in events.select("number", "event_id").iter_rows():
        # The founder may have left the group that it gave an id to before.
        name = founder
        while number not in ids:
            if (name := digest(column, name)) not in taken:
                ids[number] = name
    return pl.Series([ids[number] for number in numbers.tolist()], dtype=pl.String)


def _steadied(found: pl.Series, previous: pl.Series) -> pl.Series:
    kept = previous.fill_null(found)
    is_minor = (kept != found).sum() < _WORTH_MOVING * len(found) and set(kept) == set(found)
    return kept if is_minor else found
