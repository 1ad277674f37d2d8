"""Files that the published tables lack, and that `forget` must reach all the same."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from stillery.clocks.tables import CORRECTIONS
from stillery.engine.history import SCRATCH, read_history
from stillery.engine.store import Snapshot
from stillery.errors import StilleryError
from stillery.frames.tables import FRAMES
from stillery.ingest.assets import PICTURE
from stillery.ingest.contents import SAMPLE_BYTES
from stillery.ingest.kinds import EXTENSION, KEY, STEM
from stillery.ingest.listing import list_objects, without_ctime
from stillery.ingest.recordings import large_recordings
from stillery.ingest.tables import ASSETS
from stillery.ingest.towns import with_towns
from stillery.privacy import files
from stillery.privacy.filtering import PrivacyFilter
from stillery.privacy.forgotten import unfinished
from stillery.privacy.rules import Rule, mark
from stillery.privacy.tables import WITHHELD
from stillery.storage.location import Location

FILE_COLUMNS = ("key", "content_id", "picture_id", "owner", "frame_id")


def departed(tables: Snapshot) -> pl.DataFrame:
    """Files, and versions of files, that only the history or an unfinished run holds."""
    rows = _former_assets(tables, FILE_COLUMNS).drop_nulls("key")
    now = tables.read(ASSETS, ["key", "content_id"])
    rows = rows.join(now, on=["key", "content_id"], how="anti")
    return rows.filter(pl.col("content_id").is_not_null() | ~KEY.is_in(now["key"].implode()))


def _former_assets(tables: Snapshot, columns: Sequence[str]) -> pl.DataFrame:
    """Recordings that shared a sampled id in format 3 get the ids that they have now."""
    wanted = list(dict.fromkeys((*columns, "token", "size", "checksum")))
    rows = read_history(tables, ASSETS, wanted, SCRATCH)
    is_sampled = pl.col("checksum").is_null() & (pl.col("size") > SAMPLE_BYTES)
    version = without_ctime(pl.col("token")).alias("version")
    twins = rows.filter(is_sampled).filter(KEY.n_unique().over("content_id") > 1)
    if twins.is_empty():
        return rows.select(columns).unique()
    now = (
        large_recordings(tables).drop_nulls("checksum").select(version, now=KEY, given="content_id")
    )
    names = ["key", "token", "content_id"]
    given = twins.select(*names, version).join(now, on="version")
    # A file that has moved is known by its size and time, unless one has kept the key as well.
    is_own = pl.col("now") == KEY
    given = given.filter(is_own | ~is_own.any().over(names)).select(*names, "given").unique()
    rows = rows.join(given, on=names, how="left")
    return rows.with_columns(content_id=pl.coalesce("given", "content_id")).select(columns).unique()


def departed_contents(tables: Snapshot, rule: Rule) -> list[str]:
    """What a rule by time, place or owner reaches among the contents that have left the tables."""
    if rule.is_by_owner_alone:
        rows = departed(tables)
    else:
        columns = [*FILE_COLUMNS, "local_time", "time_known", "lat", "lon"]
        rows = read_history(tables, FRAMES, [*columns, "place"])
        # Older rows have no region.
        rows = rows.filter(rule.is_where(with_towns(rows) if rule.places else rows))
        rows = rows.with_columns(pl.col("picture_id").str.replace("@.*", ""))
    if rule.is_by_time:
        offsets = read_history(tables, CORRECTIONS, ["frame_id", "offset_s"])
        shift = pl.duration(seconds=pl.col("offset_s").fill_null(0))
        time = pl.col("local_time") + shift
        rows = rows.join(offsets, on="frame_id", how="left").filter(
            pl.col("time_known") == "full",
            time >= rule.since if rule.since else True,
            time < rule.before if rule.before else True,
        )
    # What is still in the tables is judged by what they say of it now.
    rows = rows.filter(rule.is_whose(rows["owner"]))
    return sorted(contents_of(not_among(rows, tables.read(ASSETS, ["content_id", "picture_id"]))))


def contents_of(rows: pl.DataFrame) -> set[str]:
    return {*rows["content_id"].drop_nulls(), *rows["picture_id"].drop_nulls()}


def not_among(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    return rows.join(others, on=PICTURE, how="anti").join(others, on="content_id", how="anti")


def withheld_at(tables: Snapshot, is_named: pl.Expr, key: str) -> pl.DataFrame:
    """The records of what zones withheld under a key or folder, and of its partners.

    They hold only hashes. The source tells whose they are, and failing that a file's name does.
    """
    assert tables.run is not None
    withheld = tables.read(WITHHELD).filter("is_zone")
    if withheld.is_empty():
        return withheld
    listing = pl.DataFrame(schema={"key": pl.String, "token": pl.String})
    with suppress(StilleryError, OSError):
        listing = list_objects(Location.parse(tables.run["source"]))[0]

    def is_of(some: pl.DataFrame) -> pl.Expr:
        marks = [mark("file", name) for name in files.file_names(some)]
        return pl.col("file").is_in(marks + [mark("key", name) for name in some["key"]])

    stem, extension = pl.DataFrame({"key": [key]}).select(STEM, extension=EXTENSION).row(0)
    has_left = ~is_of(listing.filter(STEM.eq(stem), ~is_named))
    is_alike = (pl.col("name") == mark("name", stem)) & pl.col("extension").is_in([extension])
    is_log = pl.col("file") == mark("key", key)
    found = withheld.filter(is_of(listing.filter(is_named)) | is_log)
    if found.is_empty():
        found = withheld.filter(is_alike, has_left)
    return pl.concat([found, withheld.join(found, on="shot", how="semi")]).unique()


def with_departed(privacy: PrivacyFilter, tables: Snapshot) -> PrivacyFilter:
    """Record departed files as withheld before the history that tells of them is erased.

    That is how their late partners, the log rows that name them and decisions on them go too.
    """
    contents = [content for rule in privacy.rules for content in rule.contents]
    if not (contents and unfinished(tables.location)):
        return privacy
    ids = ["content_id", "picture_id", "pixel_id", "sound_id"]
    rows = _former_assets(tables, ["key", "token", "size", *ids])
    rows = rows.filter(files.has_content(contents)).drop_nulls(["key", "token"])
    rows = rows.join(tables.read(ASSETS, ["key", "content_id"]), ["key", "content_id"], "anti")
    if rows.is_empty():
        return privacy
    frames = read_history(tables, FRAMES, ["key", "owner", "local_time", "time_known"])
    rows = rows.join(files.shots(frames.join(rows, "key", "semi")), on="key", how="left")
    rows = rows.with_columns(
        file=pl.Series([mark("file", name) for name in files.file_names(rows)]),
        name=pl.Series([mark("name", name) for name in rows.select(STEM).to_series()]),
        is_zone=False,
    )
    records = pl.concat([privacy.withheld, rows.sort("file")], how="diagonal")
    records = records.select(privacy.withheld.columns).unique(maintain_order=True)
    return replace(privacy, withheld=records)
