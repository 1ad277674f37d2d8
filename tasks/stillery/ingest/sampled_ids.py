"""Let the recordings of a format 3 store keep their ids, which are hashes of a sample.

A sample only suggests sameness. Once such a recording has been read whole, its `checksum` decides.
"""

from collections.abc import Collection

import polars as pl

from stillery.ingest.listing import without_ctime

_CHECKSUM, _CONTENT, _TOKEN = pl.col("checksum"), pl.col("content_id"), pl.col("token")


def to_confirm(media: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The unchanged recordings that another file may be a copy of, and that lack a checksum."""
    rows = media.join(stored.select("key", "content_id", "checksum"), on="key", how="left")
    may_have_copy = pl.col("due").any().over("size") | _CONTENT.is_duplicated()
    # In a bucket, equal tokens are proof enough.
    is_in_doubt = may_have_copy & (_TOKEN.n_unique().over("size") > 1)
    rows = rows.filter(is_in_doubt, _CHECKSUM.is_null(), ~pl.col("due"), ~pl.col("cold"))
    return stored.join(rows, on="key", how="semi")


def content_ids(
    probed: pl.DataFrame, stored: pl.DataFrame, withheld: Collection[str], has_moved: bool
) -> pl.DataFrame:
    """The `content_id` for each `checksum`. `has_moved` says that the archive is somewhere new."""
    confirmed = stored.drop_nulls("checksum").select("checksum", "content_id")
    unconfirmed = stored.join(confirmed, on="content_id", how="anti")
    known = pl.concat([confirmed, _recognised(probed, unconfirmed, has_moved)])
    is_whole_withheld, is_sample_withheld = (
        pl.col(name).is_in(pl.Series(list(withheld), dtype=pl.String).implode())
        for name in ("checksum", "sample_id")
    )
    known = known.sort("content_id").unique("checksum", keep="first")
    rows = probed.select("checksum", "sample_id").unique().join(known, on="checksum", how="left")
    # What was withheld by its sample cannot be compared with, and so all that matches stays out.
    return rows.select(
        "checksum",
        content_id=pl.coalesce(
            pl.when(is_whole_withheld).then("checksum"),
            "content_id",
            pl.when(is_sample_withheld).then("sample_id"),
            "checksum",
        ),
    )


def _recognised(probed: pl.DataFrame, stored: pl.DataFrame, has_moved: bool) -> pl.DataFrame:
    """The files that have a stored sample, and also the ETag or modification time that it had."""
    # A copy from a backup mends damage, and may well have the same modification time.
    stored = stored.with_columns(is_whole=pl.col("readable_s").is_null() | _CONTENT.is_duplicated())
    pairs = probed.select("key", "token", "checksum", content_id="sample_id").join(
        stored, on="content_id", suffix="_before"
    )
    is_own, before = pl.col("key") == pl.col("key_before"), pl.col("token_before")
    is_alike = (without_ctime(_TOKEN) == without_ctime(before)) | (is_own & has_moved)
    pairs = pairs.filter(_TOKEN.eq(before) | (is_alike & pl.col("is_whole")))
    pairs = pairs.filter(is_own | ~is_own.any().over("content_id"))
    # If files that differ shared an id, there is no telling whose features it has.
    return pairs.select("checksum", "content_id").unique().filter(_CONTENT.is_unique())
