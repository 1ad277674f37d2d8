"""Which pictures a store has, and how far each feature has got with them."""

from typing import Any

import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import Snapshot, as_frame
from stillery.features.compute import ERROR, staged_folder
from stillery.features.tables import FAILURES, PART, stored_features
from stillery.ingest.tables import ASSETS
from stillery.storage.files import read_parquet
from stillery.support.threads import ahead
from stillery.video.tables import KEYFRAMES


def picture_files(tables: Snapshot) -> pl.DataFrame:
    """Each file of each picture. These tables have a file a month, and `pictures` one a day."""
    ids = [name for name in ("picture_id", "content_id") if name in ASSETS.columns]
    photos = tables.read(ASSETS, ["key", "day", "kind", *ids]).filter(kind="picture")
    photos = photos.select("key", "content_id", "day", picture_id=pl.coalesce(ids))
    keyframes = tables.read(KEYFRAMES, [*photos.columns, "position_s"])
    return pl.concat([photos, keyframes], how="diagonal").drop_nulls("day")


def with_parts(files: pl.DataFrame) -> pl.DataFrame:
    """Each picture once, with the partition that its rows are in."""
    return files.group_by("picture_id").agg(pl.col("day").min().alias(PART))


def is_current(build: Build, name: str) -> bool:
    """Whether the published rows are of the version that this run has."""
    before = stored_features(build.published).get(name, {})
    return bool(before.get("version") == build.state.features[name]["version"])


def staged_results(build: Build, name: str) -> pl.DataFrame:
    """The best attempt at each picture: its `error` if any, and the `source` file that has it."""
    folder = staged_folder(name, build.state.features[name])

    def read(file: str) -> pl.DataFrame:
        rows = as_frame(read_parquet(build.store, f"{folder}/{file}", ["picture_id", ERROR]))
        return rows.select("picture_id", error=ERROR, source=pl.lit(f"{folder}/{file}"))

    nothing = pl.DataFrame(schema=dict.fromkeys(("picture_id", "error", "source"), pl.String))
    attempts = pl.concat([nothing, *ahead(read, (build.store / folder).names())])
    return attempts.sort("error", "source").unique("picture_id", keep="first")


def failed_files(tables: Snapshot) -> list[dict[str, Any]]:
    """The failures of features, in the form that `status` gives those of files."""
    if (failures := tables.read(FAILURES)).is_empty():
        return []
    where = pl.format(" at {} s", pl.col("position_s").round(1)).fill_null("")
    rows = failures.join(picture_files(tables), on="picture_id").select(
        "key",
        state=pl.lit("failed"),
        error=pl.format("feature {}{}: {}", "feature", where, "error"),
        retry=False,
    )
    return rows.sort("key", "error").to_dicts()
