"""Where in a picture the words of a question are."""

from collections.abc import Sequence

import polars as pl

from stillery.engine.store import Snapshot
from stillery.features.tables import stored_features, table_of
from stillery.words.index import Segment
from stillery.words.sources import RECOGNISED
from stillery.words.terms import Term

_BOX = pl.concat_list(pl.col("left", "top").min(), pl.col("right", "bottom").max())


def with_boxes(mentions: pl.DataFrame, tables: Snapshot, terms: Sequence[Term]) -> pl.DataFrame:
    """Of a picture's text, keep the lines that have a term, each with the `box` around those."""
    name = RECOGNISED.name
    mentions = mentions.with_columns(box=pl.lit(None, pl.List(pl.Float64)))
    if (own := mentions.filter(source=name)).is_empty():
        return mentions
    table = table_of(name, stored_features(tables)[name])
    words = tables.read(table, ["picture_id", "words"], set(own["part"]))
    words = words.join(own, "picture_id", "semi").explode("words").unnest("words")
    words = words.drop_nulls("text").rename({"text": "indexed"})
    words = words.with_columns(id=pl.int_range(pl.len()))
    segment = Segment.of([words])
    spellings = [
        word
        for term in terms
        for word in (*term.spellings, *term.doubtful, *term.misread(segment.vocabulary))
    ]
    words = words.filter(pl.col("id").is_in(segment.having(spellings)))
    lines = own.select("picture_id", line=pl.col("text").str.split("\n")).explode("line").unique()
    lines = lines.join(words, "picture_id").filter(
        pl.col("line").str.contains(pl.col("indexed"), literal=True)
    )
    # A word that is in several lines goes with the shortest.
    lines = lines.sort(pl.col("line").str.len_chars(), "line").unique("id", keep="first")
    boxes = lines.group_by("picture_id", "line").agg(found=_BOX.explode().cast(pl.Float64).round(4))
    own = own.join(boxes, "picture_id", "left")
    own = own.with_columns(text=pl.coalesce("line", "text"), box="found").select(mentions.columns)
    return pl.concat([mentions.filter(pl.col("source") != name), own])
