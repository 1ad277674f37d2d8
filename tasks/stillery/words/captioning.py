"""The feature `captions`: a sentence about a picture, and how pages get it."""

from typing import Any

import polars as pl
import pyarrow as pa

from stillery.engine.store import Snapshot
from stillery.features.built_in import CAPTIONS
from stillery.features.declaration import Compute, feature
from stillery.features.tables import stored_features, table_of


@feature(columns={"text": pa.string()}, side=384, enlarge=False)
def captions(device: Any, model: str) -> Compute:
    from stillery.models.captioner import Captioner

    captioner = Captioner(model, device)
    return lambda pictures: {"text": captioner.describe(pictures)}


def stored_captions(tables: Snapshot) -> pl.DataFrame:
    """The `picture_id` and `caption` of each picture that has one."""
    if not (record := stored_features(tables).get(CAPTIONS)):
        return pl.DataFrame(schema=dict.fromkeys(("picture_id", "caption"), pl.String))
    rows = tables.read(table_of(CAPTIONS, record), ["picture_id", "text"])
    return rows.select("picture_id", caption="text").drop_nulls()
