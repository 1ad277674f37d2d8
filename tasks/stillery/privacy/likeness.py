"""Know a video, or a photo of format 3, by the measures of its pixels. Neither has a `pixel_id`.

`forget` does not read the source, and the file may be tagged and moved before the next run does.
"""

import polars as pl

from stillery.engine.store import Snapshot, as_frame
from stillery.frames.tables import PICTURES
from stillery.ingest.assets import LACKS_PIXEL_ID, PICTURE
from stillery.storage.files import read_parquet
from stillery.storage.location import Location
from stillery.support.hashing import digest
from stillery.support.threads import ahead
from stillery.video.tables import KEYFRAMES

_COUNTED = ("brightness", "colour_diversity", "exposure")
# The last digits of these sums depend on the order in which they were added up.
_SUMMED, _DIGITS = ("modified_laplacian", "laplacian_variance"), 3
MEASURES = ["picture_id", *_COUNTED, *_SUMMED]


def stored_measures(tables: Snapshot, assets: pl.DataFrame, is_erasing: bool) -> pl.DataFrame:
    if not is_erasing:
        return tables.read(PICTURES, MEASURES, [])
    if assets.select(LACKS_PIXEL_ID.any()).item():
        return tables.read(PICTURES, MEASURES)
    keyframes = tables.read(KEYFRAMES, ["day", "picture_id"])
    measures = tables.read(PICTURES, MEASURES, set(keyframes["day"]))
    return measures.join(keyframes, "picture_id", "semi")


def staged_measures(store: Location, keyframes: pl.DataFrame) -> list[pl.DataFrame]:
    """Those of the key frames that this run has embedded."""
    files = keyframes["source"].drop_nulls().unique()
    return list(ahead(lambda file: as_frame(read_parquet(store, file, MEASURES)), files))


def with_likeness(
    assets: pl.DataFrame, keyframes: pl.DataFrame, measures: pl.DataFrame
) -> pl.DataFrame:
    measures = measures.drop_nulls().unique("picture_id")
    values = measures.select(*_COUNTED, pl.col(_SUMMED).cast(pl.Float64).round_sig_figs(_DIGITS))
    rows = measures.select("picture_id", likeness=_digests(values))
    videos = _of_videos(assets, keyframes, rows.with_columns(measures["colour_diversity"]))
    return (
        assets.with_columns(
            picture_id=pl.when(kind="picture").then(PICTURE).otherwise("picture_id")
        )
        .join(rows, on="picture_id", how="left", maintain_order="left")
        .update(videos, on="content_id", maintain_order="left")
    )


def _of_videos(assets: pl.DataFrame, keyframes: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
    """The length and every key frame count. Blank videos may differ in sound, and get none."""
    rows = keyframes.select("content_id", "position_s", "picture_id").unique()
    rows = rows.join(marks, on="picture_id").sort("position_s")
    rows = rows.filter(pl.col("colour_diversity").max().over("content_id") > 0)
    lengths = assets.select("content_id", "duration_s").unique("content_id")
    rows = rows.group_by("content_id").agg("position_s", "likeness").join(lengths, "content_id")
    return rows.select("content_id", likeness=_digests(rows.drop("content_id")))


def _digests(rows: pl.DataFrame) -> pl.Series:
    return pl.Series([digest(row) for row in rows.iter_rows()], dtype=pl.String)
