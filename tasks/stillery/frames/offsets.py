"""Give merge the clock offsets that analyze finds, which it can only do after a merge.

Merge starts from the last run's offsets. If analyze then finds others, the two are repeated.
"""

import polars as pl

from stillery.clocks.tables import CAMERAS, CORRECTIONS
from stillery.engine.store import Snapshot
from stillery.ingest.kinds import KEY
from stillery.ingest.offsets import Offsets
from stillery.ingest.tables import ASSETS, CONTEXT
from stillery.stages.run import Run


def read_offsets(tables: Snapshot) -> Offsets:
    cameras = tables.read(CAMERAS, ["camera", "first", "last", "offset_s", "source"])
    if not (cameras["offset_s"] != 0).any():
        return Offsets()
    files = tables.read(ASSETS, ["key", "frame_id"]).drop_nulls()
    files = files.join(tables.read(CORRECTIONS, ["frame_id", "offset_s"]), "frame_id", "left")
    return Offsets(files.select("key", pl.col("offset_s").fill_null(0)), cameras)


def joins_on_time(run: Run, has_logs: bool) -> bool:
    return has_logs or any(rule.is_by_time or rule.is_by_place for rule in run.privacy.rules)


def offsets_for_merge(run: Run) -> Offsets:
    if _was_measured(run):
        return Offsets(run.load("measured").select("key", "offset_s"))
    return read_offsets(run.published)


def record_offsets(run: Run, clocks: pl.DataFrame) -> None:
    """Those that merge went by, of withheld files too."""
    run.save("offsets", clocks.select("key", "camera", "local_time", "offset_s"))


def was_merged_again(run: Run) -> bool:
    """By an attempt at analyze that died, and so left work files that its tables do not match."""
    return _depends_on_offsets(run) and _was_measured(run)


def has_new_offsets(run: Run) -> bool:
    """Whether analyze has found other offsets than merge went by. They are saved for merge."""
    if not _depends_on_offsets(run):
        return False
    tables, used = run.unpublished(), run.load("offsets")
    now = read_offsets(tables).of(used, run.settings)
    if now.equals(used["offset_s"]):
        return False
    seen = [run.published.read(ASSETS, ["key"])]
    seen += [run.load("measured").filter("was_seen").select("key")] if _was_measured(run) else []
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
    run.save("measured", measured)
    return True


def _depends_on_offsets(run: Run) -> bool:
    return joins_on_time(run, bool(run.unpublished().files(CONTEXT)))


def _was_measured(run: Run) -> bool:
    return run.store.location.exists(run.path("measured.parquet"))
