"""Tell from their files that an owner has a new name, as after a folder was renamed.

A folder may also be copied one night and deleted on a later one, so a new owner who looks like a
copy is watched for as long as both hold the files.
"""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from stillery.ingest.kinds import STEM
from stillery.privacy.rules import marks
from stillery.privacy.spans import marked

_NAME_AND_SIZE = pl.concat_str("name", "size")
_PAIR = ["former_owner", "mark"]
_FILES, _KEYS = pl.col("file").n_unique(), pl.col("key").n_unique()
_TO_COPY = pl.col("files_to_copy")


@dataclass(frozen=True)
class Renames:
    """Each pair of owners has the marks `former_owner` and `owner`, and the latter's `name`."""

    # Most of their files have moved. One `is_shared` if someone else's files moved there too.
    sure: pl.DataFrame
    # The new owner has most of the other's files, and may be them or a friend.
    doubtful: pl.DataFrame
    # Rows of `withheld`: the copies to go on watching, and their files that are to stay out.
    watched: pl.DataFrame
    contents: pl.DataFrame


def find_renames(
    known: pl.DataFrame, withheld: pl.DataFrame, listed: pl.DataFrame, named: Collection[str]
) -> Renames:
    """A file is known by its content, or by its name and size, since it may never have been read.

    Copies are watched only of the owners whom rules have `named`.
    """
    known, listed = known.with_columns(mark=marked(known)), listed.with_columns(mark=marked(listed))
    watched = withheld.select("files_to_copy", former_owner="copied_owner", mark="owner")
    watched = watched.filter(pl.col("former_owner").is_in(list(named))).drop_nulls()
    earlier = pl.concat([known["mark"], withheld["owner"]]).drop_nulls().unique()
    listed = listed.with_columns(is_new=~pl.col("mark").is_in(earlier.implode()))
    if earlier.is_empty() or (watched.is_empty() and not listed["is_new"].any()):
        known, withheld, listed = known.clear(), withheld.clear(), listed.clear()
    found = _found(known, withheld, listed).join(watched, _PAIR, "left")
    found = found.filter(pl.col("is_new") | _TO_COPY.is_not_null())

    copies = _copies(found.filter(pl.col("former_owner").is_in(list(named))))
    whole = copies.filter(_TO_COPY == 0).select(*_PAIR, is_whole=True)
    found = found.join(whole, _PAIR, "left")
    # A rule of `forget` erases for good, so it follows no copy that was ever only partial.
    moved = _most(found.filter(pl.col("is_new") | pl.col("is_whole"), ~pl.col("has_stayed")))
    sure = moved.group_by(_PAIR).agg(
        name=pl.col("owner").min(), is_shared=pl.col("taken").first() > _KEYS
    )
    # After a second rename, the first name has only some of the files.
    sure = sure.with_columns(pl.col("is_shared").all().over("mark"))
    copies = copies.join(sure, _PAIR, "anti")
    doubtful = copies.filter("has_most", pl.col("has_more") | ~pl.col("stays"))
    unread = found.filter("is_whole", "is_forgotten_unread").drop_nulls("content_id")
    return Renames(
        sure.rename({"mark": "owner"}).sort("name", "former_owner"),
        doubtful.rename({"mark": "owner"}).sort("name", "former_owner"),
        copies.filter(
            "stays", pl.col("has_most") | pl.col("is_mostly_copies") | pl.col("was_watched")
        )
        .select("files_to_copy", copied_owner="former_owner", owner="mark", is_zone=False)
        .sort("owner", "copied_owner"),
        unread.select("content_id", pixel_id="content_id", is_zone=False).sort("content_id"),
    )


def _found(known: pl.DataFrame, withheld: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """Each `file` of a `former_owner`, with each `key` that it is now listed under."""
    columns = ("content_id", "name", "size")
    stored = _with_names(known.filter(pl.col("state") != "expired"))
    is_unread = pl.col("content_id").is_null()
    had = pl.concat(
        [
            stored.select(*columns, former_owner="mark", is_forgotten_unread=False),
            withheld.select(
                *columns, former_owner="owner", is_forgotten_unread=is_unread & ~pl.col("is_zone")
            ),
        ]
    )
    had = had.with_columns(file=pl.coalesce("content_id", _NAME_AND_SIZE), was_read=~is_unread)
    had = had.drop_nulls(["former_owner", "file"]).with_columns(total=_FILES.over("former_owner"))
    # A withheld file is not read again, and its record has its content.
    ids = withheld.select("name", "size", mark="owner", recorded="content_id").drop_nulls()
    now = _with_names(listed).join(
        ids.unique(["name", "size", "mark"]), ["name", "size", "mark"], "left"
    )
    now = now.with_columns(
        content_id=pl.coalesce("content_id", pl.when("is_hidden").then("recorded")),
        owned=pl.len().over("mark"),
        shown=(~pl.col("is_hidden")).sum().over("mark"),
    )
    found = _by_trait(now).join(_by_trait(had).drop("content_id"), on="trait")
    return found.with_columns(
        left=_FILES.over("former_owner"),
        has_stayed=(pl.col("mark") == pl.col("former_owner")).any().over("former_owner", "file"),
    )


def _most(found: pl.DataFrame) -> pl.DataFrame:
    """The rows of the new owners who have most of a former owner's files."""
    found = found.with_columns(taken=_KEYS.over("mark"), twice=2 * _FILES.over("former_owner"))
    # Many may have been deleted over time, but one file passed on to a stranger is no new name.
    is_most_of_both = (pl.col("twice") > pl.col("left")) & (2 * pl.col("taken") > pl.col("owned"))
    return found.filter((pl.col("twice") > pl.col("total")) | is_most_of_both)


def _copies(found: pl.DataFrame) -> pl.DataFrame:
    """A copy is whole once it has as many files as the original had, and those are most of its."""
    most = _most(found).select(*_PAIR, has_most=True).unique()
    # Only the copy of a file that was read is sure to share its fate.
    covered = pl.col("key").filter("was_read", ~pl.col("is_hidden")).n_unique()
    copies = found.group_by(_PAIR).agg(
        name=pl.col("owner").min(),
        files=_FILES,
        files_to_copy=pl.coalesce(_TO_COPY, "left").first(),
        was_watched=_TO_COPY.is_not_null().any(),
        is_mostly_copies=pl.col("owned").first() < 2 * _KEYS,
        has_more=covered < pl.col("shown").first(),
        stays=pl.col("has_stayed").any(),
    )
    is_whole = (pl.col("files") >= _TO_COPY) & pl.col("is_mostly_copies")
    return copies.join(most, _PAIR, "left").with_columns(
        files_to_copy=pl.when(is_whole).then(0).otherwise(_TO_COPY).cast(pl.Int64)
    )


def _with_names(files: pl.DataFrame) -> pl.DataFrame:
    return files.with_columns(name=marks("name", files.select(STEM).to_series()))


def _by_trait(files: pl.DataFrame) -> pl.DataFrame:
    rows = pl.concat(files.with_columns(trait=one) for one in ("content_id", _NAME_AND_SIZE))
    return rows.drop("name", "size")
