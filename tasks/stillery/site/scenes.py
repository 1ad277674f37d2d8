"""The page of recurring scenes."""

import polars as pl

from stillery.events.time_use import RECORDED_S
from stillery.pages.render import render

MOST_SCENES = 200

_EVENTS_PER_SCENE = 6
_TILE = ("page", "tile", "event_id", "label")


def scenes_page(events: pl.DataFrame, scenes: pl.DataFrame) -> bytes:
    latest = pl.struct(*_TILE, "start", "time_known").tail(_EVENTS_PER_SCENE)
    members = events.group_by("scene_id").agg(latest=latest, seconds=RECORDED_S.sum())
    shown = scenes.join(members, on="scene_id", maintain_order="left")
    return render("scenes.html", root="", scenes=shown.to_dicts(), most=MOST_SCENES)
