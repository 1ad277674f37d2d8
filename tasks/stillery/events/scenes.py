"""Carry the `scenes` table forward by the events that came and went."""

import numpy as np
import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.events.clustering import assign_scenes
from stillery.events.tables import EVENTS, SCENES
from stillery.storage.files import as_matrix
from stillery.support.hashing import digest

_MEMBER = ("scene_id", "label", "day", "period")


def updated_scenes(
    build: Build, fresh: pl.DataFrame, replaced: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The fresh events with their `scene_id`, and the whole `scenes` table."""
    scenes = build.published.read(SCENES)
    similarity, stale = build.settings.scene_similarity, replaced["period"].implode()
    # Scenes from another model or threshold cannot be continued.
    if build.is_outdated(SCENES) or not (scenes["similarity"] == similarity).all():
        scenes, replaced = scenes.clear(), replaced.clear()

    same = replaced.select("event_id", "frame_ids", "scene_id")
    fresh = fresh.drop("scene_id").join(same, on=["event_id", "frame_ids"], how="left")
    settled = fresh.filter(pl.col("scene_id").is_not_null())
    new = fresh.filter(pl.col("scene_id").is_null()).sort("period", "start_s", "event_id")
    # The events that are being replaced still count here, so their successors inherit their scenes.
    new = new.with_columns(scene_id=_scene_ids(new, scenes, similarity))
    gone = replaced.join(settled, on="event_id", how="anti")
    fresh = pl.concat([settled, new]).select(EVENTS.columns.keys())

    kept = build.published.read(EVENTS, _MEMBER).filter(~pl.col("period").is_in(stale))
    summary = described_scenes(pl.concat([kept, fresh.select(_MEMBER)]))
    return fresh, summary.with_columns(
        embedding=_means(summary, scenes, new, gone),
        similarity=similarity,
        part=pl.col("scene_id").str.slice(0, 1),
    )


def described_scenes(events: pl.DataFrame) -> pl.DataFrame:
    """Each scene's commonest `label`, and its numbers of `events` and `days`."""
    return (
        events.group_by("scene_id")
        .agg(pl.col("label").mode().min(), events=pl.len(), days=pl.col("day").n_unique())
        .sort("scene_id")
    )


def scenes_of_owners(tables: Snapshot) -> pl.DataFrame:
    """A stored scene is named and counted by everyone's events."""
    return described_scenes(tables.read(EVENTS, ["scene_id", "label", "day"]))


def _scene_ids(events: pl.DataFrame, scenes: pl.DataFrame, similarity: float) -> pl.Series:
    if events.is_empty():
        return pl.Series(dtype=pl.String)
    embeddings = _embeddings(events)
    means = _embeddings(scenes).reshape(scenes.height, embeddings.shape[1])
    sizes = scenes["events"].to_numpy().astype(np.float32)
    ids = dict(enumerate(scenes["scene_id"]))
    numbers = assign_scenes(embeddings, means, sizes, similarity).tolist()
    for number, members in zip(numbers, events["frame_ids"], strict=True):
        if number not in ids:
            ids[number] = digest("scene", members.to_list(), number)
    return pl.Series([ids[number] for number in numbers])


def _means(
    summary: pl.DataFrame, before: pl.DataFrame, added: pl.DataFrame, removed: pl.DataFrame
) -> pl.Series:
    """Each scene's mean embedding, from its last one and the events that came and went."""
    if summary.is_empty():
        return before.clear()["embedding"]
    rows = {scene: row for row, scene in enumerate(summary["scene_id"])}
    width = len((added if before.is_empty() else before)["embedding"][0])
    sums = np.zeros((summary.height, width))
    for part, weight in ((before, pl.col("events")), (added, pl.lit(1)), (removed, pl.lit(-1))):
        part = part.with_columns(weight=weight).join(summary, on="scene_id", how="semi")
        if not part.is_empty():
            weighted = _embeddings(part) * part["weight"].to_numpy()[:, None]
            np.add.at(sums, [rows[scene] for scene in part["scene_id"]], weighted)
    means = (sums / summary["events"].to_numpy()[:, None]).astype(np.float32)
    return pl.Series(means).arr.to_list()


def _embeddings(rows: pl.DataFrame) -> np.ndarray:
    return as_matrix(rows.select("embedding").to_arrow()["embedding"])
