"""Give merge the clock offsets that analyze finds, which it can only do after a merge.

Merge starts from the last run's offsets. If analyze then finds others, the two are repeated.
"""

import polars as pl

from stillery.clocks.tables import CAMERAS, CORRECTIONS
from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.engine.work import WorkFile
from stillery.ingest.kinds import KEY
from stillery.ingest.moved_cameras import moved_files
from stillery.ingest.offsets import Offsets
from stillery.ingest.tables import ASSETS, CONTEXT
from stillery.privacy.remembered import privacy_of

_OFFSET = {"key": pl.String, "offset_s": pl.Float64}
_USED = WorkFile("offsets", {**_OFFSET, "camera": pl.String, "local_time": pl.Datetime("us")})
_MEASURED = WorkFile("measured", {**_OFFSET, "was_seen": pl.Boolean})


def read_offsets(tables: Snapshot) -> Offsets:
    cameras = tables.read(CAMERAS, ["camera", "first", "last", "offset_s", "source"])
    if not (cameras["offset_s"] != 0).any():
        return Offsets()
    files = tables.read(ASSETS, ["key", "frame_id"]).drop_nulls()
    files = files.join(tables.read(CORRECTIONS, ["frame_id", "offset_s"]), "frame_id", "left")
    return Offsets(files.select("key", pl.col("offset_s").fill_null(0)), cameras)


def published_offsets(build: Build, assets: pl.DataFrame) -> Offsets:
    """A camera that has a new name among these assets has its offsets under that name too."""
    offsets = read_offsets(build.published)
    if offsets.cameras is None:
        return offsets
    moved = moved_files(build.published, assets)
    return offsets.following(moved.filter("is_new", pl.col("has_most") | pl.col("is_most")))


def joins_on_time(build: Build, has_logs: bool) -> bool:
    return has_logs or any(rule.is_by_time or rule.is_by_place for rule in privacy_of(build).rules)


def offsets_for_merge(build: Build, assets: pl.DataFrame) -> Offsets:
    if build.work.has(_MEASURED):
        return Offsets(build.work.load(_MEASURED).select("key", "offset_s"))
    return published_offsets(build, assets)


def record_offsets(build: Build, *clocks: pl.LazyFrame) -> None:
    """Those that merge went by, of withheld files too."""
    build.work.save(_USED, pl.concat(rows.select(*_USED.columns) for rows in clocks).collect())


def merged_cameras(build: Build) -> list[pl.Series]:
    """With those whose files were all withheld."""
    return [build.work.load(_USED)["camera"]] if build.work.has(_USED) else []


def was_merged_again(build: Build) -> bool:
    """By an attempt at analyze that died, and so left work files that its tables do not match."""
    return _depends_on_offsets(build) and build.work.has(_MEASURED)


def has_new_offsets(build: Build) -> bool:
    """Whether analyze has found other offsets than merge went by. They are saved for merge."""
    if not _depends_on_offsets(build):
        return False
    tables, used = build.tables, build.work.load(_USED)
    now = read_offsets(tables).of(used, build.settings)
    if now.equals(used["offset_s"]):
        return False
    seen = [build.published.read(ASSETS, ["key"])]
    seen += (
        [build.work.load(_MEASURED).filter("was_seen").select("key")]
        if build.work.has(_MEASURED)
        else []
    )
    is_held = KEY.is_in(tables.read(ASSETS, ["key"])["key"].implode())
    was_seen = KEY.is_in(pl.concat(seen)["key"].implode())
    # A file that was withheld by its measured offset keeps it, though it took the evidence along.
    measured = used.select(
        "key",
        offset_s=pl.when(was_seen & ~is_held).then("offset_s").otherwise(now),
        was_seen=was_seen | is_held,
    )
    if measured["offset_s"].equals(used["offset_s"]):
        return False
    build.work.save(_MEASURED, measured)
    return True


def _depends_on_offsets(build: Build) -> bool:
    return joins_on_time(build, bool(build.tables.files(CONTEXT)))
