"""The `scenes` table: places that were seen again, and on how many separate visits."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from stillery.engine.store import Snapshot
from stillery.events.shared_names import NAME_COLUMNS, broader_places, shared_names
from stillery.events.tables import EVENTS, SCENES
from stillery.ingest.timeline import IS_DATED

SCENE_COLUMNS = ("scene_id", "owner", "day", "start", "end", "time_known", *NAME_COLUMNS)
RECURS = pl.col("visits") > 1
# A visit is over after this long. An hour will do if the camera was somewhere else meanwhile.
_LONG_AWAY, _AWAY = timedelta(hours=4), timedelta(hours=1)
# These look the same wherever they are, so their looks prove no return.
_ALIKE_ANYWHERE = ("street", "road", "shop", "outdoors", "documents", "screenshots")


def described_scenes(events: pl.DataFrame) -> pl.DataFrame:
    """Each scene's `label`, and its numbers of `events`, `days` and `visits`."""
    counts = events.group_by("scene_id").agg(
        events=pl.len(), days=pl.col("day").filter(IS_DATED).n_unique()
    )
    scenes = shared_names(events, "scene_id").join(counts, on="scene_id")
    return scenes.join(_visits(events), on="scene_id").sort("scene_id")


def scenes_of_owners(tables: Snapshot, columns: Sequence[str]) -> pl.DataFrame:
    """A stored scene is named and counted by everyone's events."""
    return described_scenes(tables.read(EVENTS, SCENE_COLUMNS)).select(columns)


def recurring_scenes(tables: Snapshot) -> pl.DataFrame:
    scenes = tables.read(SCENES, ["scene_id", "label", "visits", "days"])
    if scenes["visits"].has_nulls():  # Format 3 did not count them.
        scenes = scenes_of_owners(tables, scenes.columns)
    return scenes.filter(RECURS)


def _visits(events: pl.DataFrame) -> pl.DataFrame:
    """The visits that the times prove. Times that cannot be compared may be of the same ones."""
    scene, known = pl.col("scene_id"), pl.col("time_known")
    # Without a date, times of day compare only within a folder.
    clock = pl.when(IS_DATED).then(known).otherwise(pl.concat_str(known, "day"))
    events = events.with_columns(clock=clock).sort("start", "end", "scene_id")
    was_elsewhere = scene != scene.shift()
    events = events.with_columns(has_moved=was_elsewhere.over("owner", "clock"))
    has_left = pl.col("has_moved") & ~pl.col("owner").is_first_distinct()
    pause = pl.col("start") - pl.col("end").cum_max().shift()
    is_return = ((pause >= _LONG_AWAY) | (pause >= _AWAY) & has_left) & (known != "none")
    family, _ = broader_places()
    kind = pl.coalesce(family, "place_label")
    is_distinct = kind.is_in(_ALIKE_ANYWHERE).fill_null(False).mean().over(scene) < 1 / 2
    events = events.filter(is_distinct | scene.is_first_distinct())
    visits = events.group_by("scene_id", "clock").agg(visits=1 + is_return.sum())
    return visits.group_by("scene_id").agg(pl.col("visits").max())
