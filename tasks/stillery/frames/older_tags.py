"""Read the tags of the files that format 3 stored without them. Nothing is decoded."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import polars as pl

from stillery.engine.build import Build
from stillery.errors import BadFileError
from stillery.frames.staged import read_staged, read_staged_tags
from stillery.frames.tables import PICTURES
from stillery.ingest.assets import HAS_FACTS
from stillery.ingest.backlog import within
from stillery.ingest.kinds import has_extension
from stillery.ingest.probe import HEADER_BLOCK_BYTES
from stillery.ingest.staging import READ_ERRORS, STAGED_TAGS, Extraction, Row
from stillery.ingest.tables import ASSETS
from stillery.ingest.versions import Version
from stillery.ingest.work import LISTED
from stillery.runtime import worker
from stillery.runtime.heartbeat import watched
from stillery.support.threads import ahead

_FILES_PER_TASK = 256
# Some files are read whole, and this bounds a worker's memory.
_FILES_AT_ONCE = 4
_LACKS_TAGS = HAS_FACTS & pl.col("tags").is_null()
_IS_JPEG = has_extension(("jpg", "jpeg"))

log = logging.getLogger(__name__)


def read_older_tags(build: Build, job: Extraction, spent_bytes: int, deadline: float) -> int:
    """Newest first, until the budgets are spent. Returns the number of bytes that it took."""
    last, state = build.published.run, build.state
    state.counts["unread_tags"] = 0
    if not last or last["counts"].get("unread_tags") == 0 or build.is_outdated(PICTURES):
        return 0
    stored = build.published.read(ASSETS, ["key", "content_id", "kind", "tags", "month"])
    stored = stored.filter(_LACKS_TAGS)
    listed = build.work.load(LISTED).filter(~pl.col("cold"))
    # What has been moved or touched since the last run is among the staged files.
    staged = read_staged(build, ["content_id"]).drop("source").join(listed, ["key", "token"])
    unchanged = stored.select("key", "content_id").join(listed.filter(~pl.col("due")), "key")
    present = pl.concat([unchanged, staged], how="diagonal").unique("content_id")

    def lacking() -> pl.DataFrame:
        return stored.join(_found(build), "content_id", "anti")

    work = present.join(lacking().drop("key").unique("content_id"), "content_id")
    work = work.sort(pl.col("month").str.contains(r"^\d"), "month", "key", descending=True)
    has_header = _IS_JPEG | (pl.col("kind") != "picture")
    cost = pl.when(has_header).then(pl.col("size").clip(0, HEADER_BLOCK_BYTES)).otherwise("size")
    allowed = (build.settings.budget_gigabytes or math.inf) * 1e9 - spent_bytes
    paid = within(work.with_columns(cost=cost, cannot_wait=False), pl.col("cost"), allowed)

    def tasks() -> Iterator[Callable[[], int]]:
        for some in paid.select("key", "token", "content_id", "kind").iter_slices(_FILES_PER_TASK):
            yield ASSETS.task(read_headers, job, some.to_dicts())
            if time.monotonic() > deadline:
                return

    if paid.height:
        build.cluster.finish(tasks(), "extract", paid.height, "older files' tags")
    left = lacking()
    state.counts["unread_tags"] = left.height
    if left.height < stored.height:
        state.has_same_rules = False  # No listing shows merge which files those are.
    if left.join(work, "content_id", "semi").height:
        build.try_again_next_run()
    return int(paid["cost"].sum())


def with_older_tags(build: Build, assets: pl.DataFrame) -> pl.DataFrame:
    if not assets.select(_LACKS_TAGS.any()).item():
        return assets
    found = assets.select("content_id").join(
        _found(build), "content_id", "left", maintain_order="left"
    )
    return assets.with_columns(pl.col("tags").fill_null(pl.when(HAS_FACTS).then(found["tags"])))


def _found(build: Build) -> pl.DataFrame:
    read = read_staged(build, ["content_id", "tags"]), read_staged_tags(build)
    return pl.concat(rows["content_id", "tags"] for rows in read).drop_nulls().unique("content_id")


def read_headers(job: Extraction, files: list[Row]) -> int:
    with worker.decoding((file["key"], file["token"]) for file in files) as guard:

        def read(file: Row) -> Row:
            try:
                version = Version(job.source, file["key"], file["token"]).with_current_ctime()
                return file | {"tags": guard.call(_tags, version, file["kind"])}
            except BadFileError:
                return file | {"tags": "{}"}
            except READ_ERRORS as error:
                log.warning("A file's tags are left to the next run: %s", error)
                return file

        job.stage("tags", list(ahead(read, files, _FILES_AT_ONCE)), STAGED_TAGS)
    return len(files)


def _tags(version: Version, kind: str) -> str | None:
    if kind == "picture":
        from stillery.media.pictures import JPEG_START, undecoded_metadata

        head = version.read(HEADER_BLOCK_BYTES)
        # Only a JPEG surely has all its metadata first, and even that may be longer.
        with suppress(BadFileError):
            if len(head) == version.size or head.startswith(JPEG_START):
                return undecoded_metadata(head, version.key).tags
        return undecoded_metadata(version.read(), version.key).tags

    from stillery.media.container import read_facts
    from stillery.media.video import Video

    with watched(version.reading(HEADER_BLOCK_BYTES)) as file, Video(file) as video:
        return str(read_facts(video, b"")["tags"])
