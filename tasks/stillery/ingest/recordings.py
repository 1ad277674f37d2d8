"""What a store knows of the recordings that are too large to be read again lightly."""

from typing import NamedTuple

import polars as pl

from stillery.engine.store import Snapshot
from stillery.ingest.contents import SAMPLE_BYTES
from stillery.ingest.tables import ASSETS
from stillery.support.threads import ahead

_DECIDING = ("size", "kind")
_COLUMNS = ("key", "token", "content_id", "checksum", "readable_s", *_DECIDING)
_IS_LARGE = pl.col("kind").is_in(["video", "sound"]) & (pl.col("size") > SAMPLE_BYTES)
_MONTHS_AT_ONCE = 4


class Hashed(NamedTuple):
    """A version of a recording that a run has read whole."""

    token: str
    content_id: str
    checksum: str


def hashed_recordings(tables: Snapshot) -> dict[str, Hashed]:
    rows = large_recordings(tables).drop_nulls("checksum")
    return {key: Hashed(*rest) for key, *rest in rows.select("key", *Hashed._fields).iter_rows()}


def large_recordings(tables: Snapshot, also: tuple[str, ...] = ()) -> pl.DataFrame:
    """Their rows of `assets`. One without a `checksum` is known by format 3's sample alone."""
    columns = list(dict.fromkeys((*_COLUMNS, *also)))

    def of_month(month: str) -> pl.DataFrame:
        has_any = tables.read(ASSETS, _DECIDING, [month]).select(_IS_LARGE.any()).item()
        return tables.read(ASSETS, columns, [month] if has_any else []).filter(_IS_LARGE)

    months = ahead(of_month, tables.files(ASSETS), _MONTHS_AT_ONCE)
    return pl.concat([tables.read(ASSETS, columns, []), *months])
