"""Name a group of events by what they share."""

from functools import cache

import polars as pl

from stillery.recognition.vocabulary import title
from stillery.recognition.zero_shot import built_in_words

NAME_COLUMNS = ("label", "place_label", "activity_label")
_SHARED = 2 / 3
_PLACE = pl.col("place_label")


def broader_places() -> list[pl.Expr]:
    """The `family` and the `side` of each event's place, where it is a built-in one."""
    return [
        _PLACE.replace_strict(names, default=None, return_dtype=pl.String).alias(level)
        for level, names in _broader().items()
    ]


def shared_names(events: pl.DataFrame, by: str) -> pl.DataFrame:
    """For each group, the most exact `label` that two thirds of its named events carry."""
    events = events.select(by, *NAME_COLUMNS, *broader_places()).drop_nulls(by)
    # An album or an event type stands before the place, where an event is named by one.
    events = events.with_columns(occasion=pl.col("label").str.extract("(.*) · "))
    # An event with no name speaks against none, but most of all the events must carry the name.
    named = (pl.col("label") != title(None, None)).sum()
    # Two of three will do if the third is only "Indoors", but not if it is something else.
    is_other = _PLACE.ne_missing(pl.col("side")) | pl.col("occasion").is_not_null()
    needed = pl.max_horizontal(_SHARED * named, pl.len() // 2 + 1, 2 * is_other.sum() // 3 + 1)
    events = events.with_columns(needed=needed.over(by))
    groups = events.select(by).unique().sort(by)
    for name in (*NAME_COLUMNS, "occasion", "family", "side"):
        shared = events.filter(pl.len().over(by, name) >= pl.col("needed"))
        groups = groups.join(shared.select(by, name).unique(), by, "left", maintain_order="left")
    groups = groups.join(_either(events, by), by, "left", maintain_order="left")
    place = pl.coalesce(_PLACE, "family", "side")
    parts = groups.select("label", place, pl.coalesce("occasion", "activity_label", "either"))
    labels = [label or title(where, doing) for label, where, doing in parts.iter_rows()]
    return groups.select(by, label=pl.Series(labels, dtype=pl.String))


def _either(events: pl.DataFrame, by: str) -> pl.DataFrame:
    """Two activities that each recur, and that together are shared."""
    counts = events.drop_nulls("activity_label").group_by(by, "needed", "activity_label").len()
    counts = counts.filter(pl.col("len") > 1).sort(-pl.col("len").cast(int), "activity_label")
    pairs = counts.group_by(by, "needed").agg(
        pl.col("len").head(2).sum(), either=pl.col("activity_label").head(2).str.join(" or ")
    )
    return pairs.filter(pl.col("len") >= pl.col("needed")).select(by, "either")


@cache
def _broader() -> dict[str, dict[str, str]]:
    families, sides = {}, {"indoors": "indoors", "outdoors": "outdoors"}
    for side, lines in built_in_words("names.toml")["places"].items():
        for family, places in lines.items():
            for place in filter(None, (family, *places)):
                families[place] = family or place
                sides |= {place: side} if side in sides else {}
    return {"family": families, "side": sides}
