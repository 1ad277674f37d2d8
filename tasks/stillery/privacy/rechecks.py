"""Check again what a zone withheld by a clock that has been corrected since.

A record holds no time to correct, so the file is read again. It stays withheld unless its own
offset may have changed, because the other grounds for withholding it may be gone.
"""

from dataclasses import replace

import polars as pl

from stillery.clocks.tables import CAMERAS
from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.ingest import owners
from stillery.ingest.epochs import pinned_offset
from stillery.privacy import files
from stillery.privacy.filtering import Inventory, PrivacyFilter
from stillery.privacy.remembered import privacy_of, remembered_settings
from stillery.privacy.rules import mark
from stillery.support.hashing import digest


def without_stale(privacy: PrivacyFilter, tables: Snapshot, settings: Settings) -> PrivacyFilter:
    """For deciding which files to read."""
    return replace(privacy, withheld=privacy.withheld.filter(~_is_stale(privacy, tables, settings)))


def surely_withheld(build: Build) -> pl.DataFrame:
    """The records of what need not be embedded."""
    return without_stale(privacy_of(build), build.published, build.settings).withheld


def without_moved(privacy: PrivacyFilter, tables: Snapshot, held: Inventory) -> PrivacyFilter:
    """For deciding which of the files that were read again are inside a zone."""
    is_stale = _is_stale(privacy, tables, held.settings)
    if not is_stale.any():
        return privacy
    rows = _pins(held).join(held.assets.select("key", "content_id"), on="key")
    rows = rows.join(privacy.withheld.filter(is_stale), on="content_id", suffix="_before")
    is_measured = pl.col("pin_s").is_null() & (pl.col("offset_s") != 0)
    moved = rows.filter(is_measured | pl.col("pin_s").ne_missing(pl.col("pin_s_before")))
    keys = files.followed(moved["key"], held.assets, held.timeline.members)
    contents = held.assets.filter(pl.col("key").is_in(keys.implode()))["content_id"]
    is_moved = privacy.withheld["content_id"].is_in(contents.implode()).fill_null(False)
    return replace(privacy, withheld=privacy.withheld.filter(~(is_stale & is_moved)))


def with_clocks(
    withheld: pl.DataFrame, gone: pl.DataFrame, tables: Snapshot, held: Inventory
) -> pl.DataFrame:
    """Record by which clock zones have just withheld these assets."""
    if gone.is_empty():
        return withheld
    rows = gone.select(
        "key",
        file=pl.Series([mark("file", name) for name in files.file_names(gone)]),
        camera=owners.camera().map_elements(lambda name: mark("name", name), pl.String),
        is_zone=True,
    ).join(_pins(held), on="key", how="left")
    rows = rows.with_columns(clock=_clocks(tables, held.settings))
    rows = rows.select("file", "is_zone", "camera", "clock", "pin_s")
    withheld = withheld.update(rows, on=["file", "is_zone"], include_nulls=True)
    return withheld.unique(maintain_order=True)


def _pins(held: Inventory) -> pl.DataFrame:
    clocks = held.timeline.clocks
    return clocks.select("key", "offset_s", pin_s=pinned_offset(held.settings).cast(pl.Float64))


def _is_stale(privacy: PrivacyFilter, tables: Snapshot, settings: Settings) -> pl.Series:
    is_zoned = pl.col("is_zone") & pl.col("content_id").is_not_null()
    if not privacy.withheld.select(is_zoned.any()).item():
        return privacy.withheld.select(is_zoned).to_series()
    # Format 3 did not record it.
    then = pl.col("clock").fill_null(_clocks(tables, remembered_settings(tables, settings)))
    return privacy.withheld.select(is_zoned & (then != _clocks(tables, settings))).to_series()


def _clocks(tables: Snapshot, settings: Settings) -> pl.Expr:
    """A fingerprint of the settings about clocks, and of what is measured of each `camera`."""
    told = settings.model_dump(mode="json", include={*CAMERAS.settings})
    moved = tables.read(CAMERAS, ["camera", "offset_s", "source"])
    moved = moved.filter(pl.col("offset_s") != 0, pl.col("source") != "pinned")
    minutes = moved.group_by("camera").agg((pl.col("offset_s") / 60).round().unique().sort())
    marks = {mark("name", camera): digest(told, own) for camera, own in minutes.iter_rows()}
    return pl.col("camera").replace_strict(marks, default=digest(told), return_dtype=pl.String)
