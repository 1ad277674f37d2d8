"""The recordings that `speech` could not hear."""

from typing import Any

import polars as pl

from stillery.engine.store import Snapshot
from stillery.ingest.tables import ASSETS
from stillery.words.speech.tables import SPEECH_PIECES


def unheard_files(tables: Snapshot) -> list[dict[str, Any]]:
    """Its failures, in the form that `status` gives those of files."""
    if (failed := tables.read(SPEECH_PIECES).drop_nulls("error")).is_empty():
        return []
    rows = failed.join(tables.read(ASSETS, ["key", "content_id"]), "content_id").select(
        "key", state=pl.lit("failed"), error="feature speech: " + pl.col("error"), retry=False
    )
    return rows.unique().sort("key", "error").to_dicts()
