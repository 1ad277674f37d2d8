"""Tell from their files that an owner has a new name, as after a folder was renamed."""

import polars as pl

from stillery.ingest.kinds import STEM
from stillery.privacy.rules import marks
from stillery.privacy.spans import marked

_NAME_AND_SIZE = pl.concat_str("name", "size")


def renamed_owners(
    known: pl.DataFrame, withheld: pl.DataFrame, listed: pl.DataFrame
) -> pl.DataFrame:
    """Owners most of whose files have left them, and are now `listed` with new owners.

    A file is known by its content, or by its name and size, since it may never have been read.
    A row has the marks of the `former_owner` and the new `owner`, the latter's `name`, and
    `is_shared` if the new owner has taken over someone else's files too.
    """
    known, listed = known.with_columns(mark=marked(known)), listed.with_columns(mark=marked(listed))
    earlier = pl.concat([known["mark"], withheld["owner"]]).drop_nulls().unique()
    listed = listed.with_columns(is_new=~pl.col("mark").is_in(earlier.implode()))
    if earlier.is_empty() or not listed["is_new"].any():
        known, withheld, listed = known.clear(), withheld.clear(), listed.clear()
    columns = ("content_id", "name", "size")
    stored = _with_names(known.filter(pl.col("state") != "expired"))
    had = pl.concat(
        [
            stored.select(*columns, former_owner="mark"),
            withheld.select(*columns, former_owner="owner"),
        ]
    )
    had = had.with_columns(file=pl.coalesce("content_id", _NAME_AND_SIZE))
    had = had.drop_nulls(["former_owner", "file"])
    files, keys = pl.col("file").n_unique(), pl.col("key").n_unique()
    had = had.with_columns(total=files.over("former_owner"))
    now = _with_names(listed).with_columns(owned=pl.len().over("mark"))

    found = _by_trait(now).join(_by_trait(had), on="trait")
    stayed = found.filter(pl.col("mark") == pl.col("former_owner"))
    moved = found.with_columns(left=files.over("former_owner")).filter("is_new")
    moved = moved.join(stayed, ["former_owner", "file"], "anti")
    moved = moved.with_columns(taken=keys.over("mark"), twice=2 * files.over("former_owner"))
    # Many may have been deleted over time, but one file passed on to a stranger is no new name.
    is_most_of_both = (pl.col("twice") > pl.col("left")) & (2 * pl.col("taken") > pl.col("owned"))
    moved = moved.filter((pl.col("twice") > pl.col("total")) | is_most_of_both)
    pairs = moved.group_by("former_owner", "mark").agg(
        name=pl.col("owner").min(), is_shared=keys < pl.col("taken").first()
    )
    # After a second rename, the first name has only some of the files.
    pairs = pairs.with_columns(pl.col("is_shared").all().over("mark"))
    return pairs.rename({"mark": "owner"}).sort("name", "former_owner")


def _with_names(files: pl.DataFrame) -> pl.DataFrame:
    return files.with_columns(name=marks("name", files.select(STEM).to_series()))


def _by_trait(files: pl.DataFrame) -> pl.DataFrame:
    rows = pl.concat(files.with_columns(trait=one) for one in ("content_id", _NAME_AND_SIZE))
    return rows.drop("content_id", "name", "size")
