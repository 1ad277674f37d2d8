"""The rows of `tags`, and each file's rating, from what files and their sidecars say."""

import polars as pl

from stillery.ingest.sidecars import match_sidecars
from stillery.media.tags import FIELDS

_TAGS = pl.col("tags")
_PARSED = pl.Struct({**dict.fromkeys(FIELDS, pl.List(pl.String)), "rating": pl.Int32})


def tags_and_ratings(
    assets: pl.DataFrame, companions: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of `tags`, and the assets with their `rating`."""
    files = assets.drop_nulls("kind").select("key", "frame_id", "month", "tags")
    sidecars = companions.filter(pl.col("kind").is_in(["xmp", "takeout"]))
    # A sidecar that says nothing still keeps a namesake's from being taken for this file's.
    sidecars = sidecars if (sidecars["tags"] != "{}").any() else sidecars.clear()
    beside = match_sidecars(files, sidecars).join(sidecars, left_on="sidecar", right_on="key")
    # In the order of trust. Cameras write a rating of 0, so Takeout's has to come before that.
    is_unrated = _TAGS.str.ends_with('"rating": 0}')
    said = [beside.filter(kind="xmp"), files.filter(~is_unrated), beside.filter(kind="takeout")]
    said.append(files.filter(is_unrated))
    parsed = pl.concat(rows.select("key", "tags").filter(_TAGS != "{}") for rows in said)
    parsed = parsed.select("key", _TAGS.str.json_decode(_PARSED)).unnest("tags")

    words = pl.concat(
        parsed.select("key", field=pl.lit(field), text=field).explode("text") for field in FIELDS
    )
    is_first = pl.struct("key", "field", pl.col("text").str.to_lowercase()).is_first_distinct()
    words = words.drop_nulls().filter(is_first).join(files.drop("tags"), on="key")
    rated = parsed.select("key", "rating").drop_nulls().unique("key", keep="first")
    ratings = assets.select("key").join(rated, on="key", how="left", maintain_order="left")
    return words.sort("key", "field", "text"), assets.with_columns(ratings["rating"])
