"""Tell from their files that an owner has a new name, as after a folder was renamed."""

from collections.abc import Collection

import polars as pl

from stillery.privacy.rules import mark
from stillery.privacy.spans import marked


def renamed_owners(
    known: pl.DataFrame, withheld: pl.DataFrame, assets: pl.DataFrame, listed: Collection[str]
) -> pl.DataFrame:
    """Owners who are no longer `listed`, and most of whose contents are now with new owners.

    A row has the marks of the `former_owner` and the new `owner`, the latter's `name`, and
    `is_shared` if the new owner has taken over someone else's files too.
    """
    before = [known.select("content_id", former_owner=marked(known))]
    before.append(withheld.select("content_id", former_owner="owner"))
    had = pl.concat(before).drop_nulls()
    now = assets.select("content_id", name="owner", owner=marked(assets))
    now = now.filter(~pl.col("owner").is_in(had["former_owner"].unique().implode()))
    had = (had if now.height else had.clear()).unique()
    had = had.with_columns(total=pl.len().over("former_owner"))
    contents = pl.col("content_id").n_unique()
    moved = now.join(had, on="content_id").with_columns(taken=contents.over("owner"))
    moved = moved.filter(
        ~pl.col("former_owner").is_in([mark("owner", name) for name in listed]),
        2 * contents.over("former_owner") > pl.col("total"),
    )
    return (
        moved.group_by("former_owner", "owner")
        .agg(pl.col("name").min(), is_shared=contents < pl.col("taken").first())
        .sort("name", "former_owner")
    )
