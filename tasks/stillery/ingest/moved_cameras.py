"""Follow a camera to its new name, which it gets when its owner's folder is renamed or copied."""

import polars as pl

from stillery.config.settings import Settings
from stillery.config.types import Keeping
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.ingest import owners
from stillery.ingest.assets import PICTURE
from stillery.ingest.kinds import matches
from stillery.ingest.tables import ASSETS

CAMERA_SETTINGS = [one for one in Settings.kept() if Settings.is_marked(one, Keeping.OF_CAMERAS)]
CAMERA_FACTS = ["key", "owner", "make", "model", "serial", "content_id", "picture_id", "kind"]


def moved_files(published: Snapshot, assets: pl.DataFrame) -> pl.DataFrame:
    """The `key` and `camera` of each file that another camera has too, with that one's `_new`.

    `has_most` if that camera has most of the old one's files, and `is_most` if those are most of
    its own. Only cameras that have just come or gone count.
    """
    if {*published.read(ASSETS, ["owner"])["owner"].unique()} == {*assets["owner"].unique()}:
        assets = assets.clear()
    before, now = (
        rows.drop_nulls("kind")
        .select("key", camera=owners.camera(), picture=PICTURE)
        # A covered camera repeats a picture, and then no key stands for it.
        .with_columns(key=pl.when(pl.len().over("camera", "picture") == 1).then("key"))
        .unique()
        .with_columns(files=pl.len().over("camera"))
        for rows in (published.read(ASSETS, CAMERA_FACTS, None if assets.height else []), assets)
    )
    rows = before.join(now, on="picture", suffix="_new")
    twice = 2 * pl.len().over("camera", "camera_new")
    rows = rows.with_columns(
        has_most=twice > pl.col("files"),
        is_most=twice > pl.col("files_new"),
        is_new=~pl.col("camera_new").is_in(before["camera"].unique().implode()),
        has_gone=~pl.col("camera").is_in(now["camera"].unique().implode()),
    )
    return rows.filter(pl.col("is_new") | pl.col("has_gone"))


def check_camera_settings(published: Snapshot, assets: pl.DataFrame, settings: Settings) -> None:
    """Stop if a setting would silently cease to apply to a camera."""
    if not (given := [one for one in CAMERA_SETTINGS if getattr(settings, one)]):
        return
    moved = moved_files(published, assets).filter(
        "has_most", pl.col("has_gone") | pl.col("is_most")
    )
    for cameras in moved.select("camera", "camera_new").unique().sort(pl.all()).iter_rows():
        for setting in given:
            old, new = (_patterns(getattr(settings, setting), one) for one in cameras)
            if (lost := [one for one in old if one not in new]) and set(new) <= set(old):
                raise outdated_setting(setting, lost[0], cameras[1])


def outdated_setting(setting: str, pattern: str, name: str) -> UsageError:
    return UsageError(
        f"The setting {setting} names {pattern!r}, whose files now belong to {name!r}, so their "
        f"times would change. Nothing was changed. Give {setting} again, with the new name."
    )


def _patterns(patterns: list[str], camera: str) -> list[str]:
    return [one for one in patterns if pl.select(matches(pl.lit(camera), [one])).item()]
