"""The `themes` table: each kind of event's name, typical frames and routine."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from stillery.engine.store import Snapshot
from stillery.events.routines import routines
from stillery.events.shared_names import NAME_COLUMNS, shared_names
from stillery.events.tables import EVENTS, THEMES
from stillery.events.theme_clustering import mean_of_each
from stillery.events.time_use import RECORDED_S
from stillery.ingest.timeline import IS_DATED
from stillery.storage.files import as_matrix
from stillery.support.arrays import Floats

THEME_COLUMNS = (
    *("theme_id", "event_id", "day", "start", "duration_s", "time_known", "keyframes", "cover"),
    *("frame_count", *NAME_COLUMNS),
)
_TYPICAL = 6


def described_themes(events: pl.DataFrame, embeddings: Floats) -> pl.DataFrame:
    """The rows of `themes`, from these events alone."""
    if events["theme_id"].null_count() == events.height:
        return pl.DataFrame(schema=pl.Schema(THEMES.file_schema))
    numbers = events["theme_id"].rank("dense").to_numpy().astype(np.intp) - 1
    likeness = (embeddings @ mean_of_each(embeddings, numbers).T)[np.arange(len(numbers)), numbers]
    # Rounded, so that events which are equally typical stay in one order.
    events = events.with_columns(likeness=pl.Series(likeness).round(4))
    events = events.sort(-pl.col("likeness"), "event_id")
    cover = pl.col("keyframes").list.get(pl.col("cover"))
    themes = events.group_by("theme_id").agg(
        events=pl.len(),
        days=pl.col("day").filter(IS_DATED).n_unique(),
        minutes=(RECORDED_S.sum() / 60).round(2),
        typical_events=pl.col("event_id").head(_TYPICAL),
        keyframes=cover.head(_TYPICAL),
    )
    routine = pl.col("theme_id").replace_strict(
        dict(routines(events)), default=None, return_dtype=pl.String
    )
    themes = themes.join(shared_names(events, "theme_id"), on="theme_id")
    return themes.with_columns(routine=routine).sort("theme_id")


def themes_of_owners(tables: Snapshot, columns: Sequence[str]) -> pl.DataFrame:
    """A stored theme is named, counted and shown by everyone's events."""
    if {*columns} <= {"theme_id", "label"}:  # Questions need no more, and embeddings are large.
        return shared_names(tables.read(EVENTS, ["theme_id", *NAME_COLUMNS]), "theme_id")
    events = tables.read(EVENTS, [*THEME_COLUMNS, "embedding"])
    return described_themes(events, embeddings_of(events))


def embeddings_of(rows: pl.DataFrame) -> Floats:
    return as_matrix(rows.select("embedding").to_arrow()["embedding"])
