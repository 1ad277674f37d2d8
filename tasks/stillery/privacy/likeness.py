"""Know a picture of format 3, which has no `pixel_id`, by the measures of its pixels.

`forget` does not read the source, and the photo may be tagged and moved before the next run does.
"""

import polars as pl

from stillery.engine.store import Snapshot
from stillery.frames.tables import PICTURES
from stillery.ingest.assets import LACKS_PIXEL_ID, PICTURE
from stillery.support.hashing import digest

_COUNTED = ("brightness", "colour_diversity", "exposure")
# The last digits of these sums depend on the order in which they were added up.
_SUMMED, _DIGITS = ("modified_laplacian", "laplacian_variance"), 3
MEASURES = ["picture_id", *_COUNTED, *_SUMMED]


def stored_measures(tables: Snapshot, assets: pl.DataFrame, is_erasing: bool) -> pl.DataFrame:
    is_needed = is_erasing and assets.select(LACKS_PIXEL_ID.any()).item()
    return tables.read(PICTURES, MEASURES, None if is_needed else [])


def with_likeness(assets: pl.DataFrame, measures: pl.DataFrame) -> pl.DataFrame:
    measures = measures.drop_nulls().unique("picture_id")
    values = measures.select(*_COUNTED, pl.col(_SUMMED).cast(pl.Float64).round_sig_figs(_DIGITS))
    marks = pl.Series([digest(row) for row in values.iter_rows()], dtype=pl.String)
    rows = measures.select("picture_id", likeness=marks)
    return assets.with_columns(
        picture_id=pl.when(kind="picture").then(PICTURE).otherwise("picture_id")
    ).join(rows, on="picture_id", how="left", maintain_order="left")
