"""The frames whose columns or features meet a condition."""

from datetime import date, datetime
from typing import Any

import polars as pl

from stillery.config.conditions import COMPARISONS, parse_condition
from stillery.engine.store import Snapshot
from stillery.engine.table import PRECISE, REAL, SMALL, Table
from stillery.errors import UsageError
from stillery.features.tables import of_pictures, stored_features, table_of
from stillery.frames.tables import FRAMES, SCORES
from stillery.ingest.tables import ASSETS
from stillery.support.wording import near_matches
from stillery.video.tables import KEYFRAMES

_OF_FRAMES = [name for name, (kind, _) in FRAMES.columns.items() if kind in (REAL, PRECISE, SMALL)]


def rows_where(tables: Snapshot, text: str) -> pl.Series:
    """The `frame_id` or `picture_id` of what meets the condition.

    A list meets it if any item does, and `!=` if none is equal. No value meets nothing.
    """
    name, column, comparison, written = parse_condition(text)
    table = _table(tables, name, column)
    ids = "picture_id" if name else "frame_id"
    rows = _ratings(tables) if table is ASSETS else tables.read(table, list({ids, column}))
    if not name and column in SCORES:
        check_scored(rows[column])
    kind, compare = rows.schema[column], COMPARISONS[comparison]
    item = kind.inner if isinstance(kind, pl.List) else kind
    try:
        value = _value(written, item)
    except (ValueError, KeyError) as error:
        raise UsageError(
            f"{table.name}.{column} holds {item}, which {written!r} is not."
        ) from error

    def meets(held: pl.Expr) -> pl.Expr:
        # Polars takes NaN for the greatest of all numbers.
        result: pl.Expr = compare(held.fill_nan(None) if item.is_float() else held, value)
        return result

    if isinstance(kind, pl.List):
        each = pl.col(column).list.eval(meets(pl.element())).list
        return rows.filter(each.all() if comparison == "!=" else each.any())[ids]
    return rows.filter(meets(pl.col(column)))[ids]


def check_scored(scores: pl.Series) -> None:
    """Format 3 had no scores, and a filter by them would seem to find nothing."""
    if scores.has_nulls():
        raise UsageError(f"The frames have no `{scores.name}` yet. The next run works it out.")


def _ratings(tables: Snapshot) -> pl.DataFrame:
    """Each frame has the best rating of its files, and 0 if none is rated."""
    files = tables.read(ASSETS, ["key", "frame_id", "rating", "tags"]).drop_nulls("frame_id")
    if files.height and not files["tags"].count():
        raise UsageError("The frames have no `rating` yet. The next run reads it.")
    rated = files.filter(pl.col("rating") != 0).select("key", "frame_id", "rating")
    keyframes = tables.read(KEYFRAMES, ["key", "frame_id"]).drop_nulls()
    rated = pl.concat([rated, keyframes.join(rated.drop("frame_id"), on="key")])
    frames = pl.concat([files.select("frame_id"), keyframes.select("frame_id")]).unique()
    best = rated.group_by("frame_id").agg(pl.col("rating").max())
    return frames.join(best, on="frame_id", how="left").fill_null(0)


def _table(tables: Snapshot, name: str, column: str) -> Table:
    if not name:
        if column == "rating":
            return ASSETS
        if column not in _OF_FRAMES:
            hint = near_matches(column, [*_OF_FRAMES, "rating"])
            hint = hint or " For a feature, write FEATURE.COLUMN."
            raise UsageError(f"Frames have no column {column!r} to compare.{hint}")
        return FRAMES
    if name not in (stored := of_pictures(stored_features(tables))):
        hint = near_matches(name, stored) or f" It has: {', '.join(stored) or 'none'}."
        raise UsageError(f"The store has no feature {name!r}.{hint}")
    if column not in (columns := stored[name]["columns"]):
        raise UsageError(f"The feature {name} has no column {column!r}, only {', '.join(columns)}.")
    return table_of(name, stored[name])


def _value(written: str, kind: Any) -> pl.Expr:
    if kind == pl.String:
        return pl.lit(written)
    if kind == pl.Boolean:
        return pl.lit({"true": True, "false": False}[written.lower()])
    if kind == pl.Date:
        return pl.lit(date.fromisoformat(written))
    if kind == pl.Datetime:
        return pl.lit(datetime.fromisoformat(written)).cast(kind)
    if kind.is_integer() and written.lstrip("+-").isdecimal() and abs(int(written)) < 2**63:
        return pl.lit(int(written), pl.Int64)
    if kind.is_numeric():
        return pl.lit(float(written), kind if kind.is_float() else pl.Float64)
    raise ValueError(written)
