"""Tell the workers what the store has, and what it keeps out."""

import polars as pl

from stillery.engine.build import Build
from stillery.frames.changes import Changes
from stillery.frames.tables import PICTURES
from stillery.ingest.assets import PICTURE
from stillery.ingest.kinds import KEY, STEM
from stillery.ingest.known import as_numbers
from stillery.ingest.tables import ASSETS
from stillery.ingest.work import KNOWN_CONTENTS, REDONE
from stillery.privacy.rechecks import surely_withheld

# Sending the workers more ids than this for each file to read costs more than it can save.
_IDS_WORTH_AN_EMBEDDING = 100_000
_IDS = ["content_id", "pixel_id", "picture_id"]
_COLUMNS = ["key", "size", "kind", "day", "width", "height", "exif_time", *_IDS]


def save_known(build: Build, changes: Changes, work: pl.DataFrame, finished: pl.DataFrame) -> None:
    """`work` is to be read, and `finished` is staged already."""
    is_anew, withheld = build.is_outdated(PICTURES), surely_withheld(build)
    photos = build.published.read(ASSETS, _COLUMNS, [] if work.is_empty() else None)
    photos = photos.filter(pl.col("kind").eq("picture") | pl.col("picture_id").is_not_null())
    photos = photos.with_columns(PICTURE)
    redone = photos.join(build.work.load(REDONE), on="content_id", how="semi")
    stored = photos.drop_nulls("day").join(redone, on="picture_id", how="anti")
    stored = stored.clear() if is_anew else stored

    # A file can only be a moved or copied one if it has the size of a known one.
    fits = pl.col("size").is_in(work["size"].unique().implode())
    settled = (finished, withheld.drop_nulls("pixel_id"), stored)
    if stored.height > _IDS_WORTH_AN_EMBEDDING * work.height:
        # A tagged copy of a file that stays is then embedded again, which does no harm.
        stored = stored.join(changes.unsettled, on="key", how="semi")
    held = [stored["picture_id"], stored["pixel_id"], withheld["content_id"], withheld["pixel_id"]]

    is_namesake = STEM.is_in(work.select(STEM)[:, 0].implode()) & pl.col("exif_time").is_not_null()
    old = photos.filter(pl.col("picture_id").ne_missing(pl.col("pixel_id")))
    old = old.filter(KEY.is_in(changes.unsettled["key"].implode()) | is_namesake | is_anew)
    paths = {day: own.paths for day, own in build.published.files(PICTURES).items()}
    old = old.rename({"content_id": "old_content_id"}).with_columns(
        source=pl.col("day").replace_strict(paths, default=None, return_dtype=pl.List(str)),
        is_missing=KEY.is_in(changes.missing["key"].implode()),
    )
    parts = [rows.filter(fits).select("content_id") for rows in settled]
    parts += [as_numbers(pl.concat(held)).to_frame("held"), old]
    build.work.save(KNOWN_CONTENTS, pl.concat(parts, how="diagonal"))
