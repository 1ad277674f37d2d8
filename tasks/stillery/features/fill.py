"""Fill features in for the pictures that a store already holds, newest first."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import polars as pl

from stillery.engine.build import Build
from stillery.errors import BadFileError
from stillery.features.compute import Features, Pixels
from stillery.features.progress import is_current, picture_files, staged_results, with_parts
from stillery.features.tables import FAILURES, PART, table_of
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES
from stillery.ingest.backlog import within
from stillery.ingest.recordings import hashed_recordings
from stillery.ingest.staging import READ_ERRORS, Row
from stillery.ingest.tables import ASSETS
from stillery.ingest.work import LISTED
from stillery.privacy.pictures import decoded
from stillery.runtime import worker
from stillery.storage.files import read_thumbnails
from stillery.storage.location import Location
from stillery.support.threads import ahead

if TYPE_CHECKING:
    from stillery.ingest.originals import Originals

_PICTURES_PER_TASK = 64
_BATCH_SIZE = 16

log = logging.getLogger(__name__)


def fill_in(build: Build, features: Features, spent_bytes: int, deadline: float) -> None:
    """It stops handing out tasks at the monotonic `deadline`, though never before the first."""
    files = picture_files(build.published)
    pictures = with_parts(files)
    missing = pl.concat(_missing(build, one.name, pictures) for one in features.named)
    if missing.is_empty():
        return
    work = _with_originals(build, files, missing.group_by("picture_id", PART).agg("feature"))
    is_dated = pl.col(PART).str.contains(r"^\d")
    work = work.sort(is_dated, PART, "key", "position_s", descending=[True, True, True, False])
    allowed = (build.settings.budget_gigabytes or math.inf) * 1e9 - spent_bytes
    size = pl.col("size") * pl.col("key").is_first_distinct()
    # A file is paid for whole, so all of its key frames are taken.
    paid = within(work.with_columns(cannot_wait=False), size, allowed)
    work = work.join(paid, on="key", how="semi", maintain_order="left")
    hashed = hashed_recordings(build.published) if work["position_s"].count() else {}

    def tasks() -> Iterator[Callable[[], int]]:
        from stillery.ingest.originals import Originals

        for some in work.iter_slices(_PICTURES_PER_TASK):
            known = {key: hashed[key] for key in some["key"] if key in hashed}
            originals = Originals(build.source, known)
            yield PICTURES.task(fill_pictures, features, originals, some.to_dicts())
            if time.monotonic() > deadline:
                return

    build.cluster.finish(tasks(), "extract", work.height, "older pictures")


def _missing(build: Build, name: str, pictures: pl.DataFrame) -> pl.DataFrame:
    """Only the partitions that have too few rows are read."""
    tables, table = build.published, table_of(name, build.state.features[name])
    done = [staged_results(build, name)]
    if build.settings.retry_failed:
        done = [done[0].filter(pl.col("error").is_null())]
    if is_current(build, name):
        if not build.settings.retry_failed:
            done.append(tables.read(FAILURES).filter(feature=name))
        held = {part: file.rows for part, file in tables.files(table).items()}
        pictures = pictures.filter(
            pl.len().over(PART) > pl.col(PART).replace_strict(held, default=0)
        )
        done.append(tables.read(table, ["picture_id"], set(pictures[PART].unique())))
    for rows in done:
        pictures = pictures.join(rows, on="picture_id", how="anti")
    return pictures.with_columns(feature=pl.lit(name))


def _with_originals(build: Build, files: pl.DataFrame, missing: pl.DataFrame) -> pl.DataFrame:
    """Add the file to read, or else the `thumbnails` if none is to be had any more.

    A picture whose file has just changed or gone, or is outside `include`, is left out.
    """
    columns = ["key", "token", "content_id", "state"]
    assets = build.published.read(ASSETS, columns)
    # What was moved or tagged since the last run is among the staged files.
    staged = read_staged(build, [*columns[2:], "picture_id"]).filter(state="ok")
    files = pl.concat([files, staged.select("picture_id", "content_id")], how="diagonal")
    listed = build.work.load(LISTED).select("key", "token", "size", "cold")
    present = pl.concat([assets, staged.select(columns)]).join(listed, on=["key", "token"])
    expired = assets.filter(state="expired").with_columns(cold=True)
    copies = pl.concat([present, expired], how="diagonal").select(
        "key", "content_id", "cold", size=pl.when("cold").then(0).otherwise("size")
    )
    paths = {day: own.paths for day, own in build.published.files(PICTURES).items()}
    return (
        missing.join(files.drop("key"), on="picture_id")
        .join(copies, on="content_id")
        .sort("cold", "key")
        .unique("picture_id", keep="first")
        .with_columns(
            thumbnails=pl.when("cold").then(
                pl.col(PART).replace_strict(paths, default=None, return_dtype=pl.List(str))
            )
        )
    )


def fill_pictures(features: Features, originals: "Originals", rows: Sequence[Row]) -> int:
    """The fill-in task. Each picture is read once, for all the features that it lacks."""
    worker.start_torch(cores := worker.cores())
    names = [(row["content_id"], row["position_s"]) for row in rows]
    with worker.decoding(names) as guard, features.staging() as results:

        def read(own: Sequence[Row]) -> list[tuple[Row, Pixels]]:
            try:
                found = guard.call(_pixels, features.store, originals, own, features.side)
                return list(zip(own, found, strict=True))
            except (BadFileError, *READ_ERRORS) as error:
                if isinstance(error, READ_ERRORS) or isinstance(error.__cause__, READ_ERRORS):
                    log.warning("A file is left to the next run's features: %s", error)
                    return []
                for row in own:
                    results.fail(row["picture_id"], str(error), row["feature"])
                return []

        by_file: dict[str, list[Row]] = {}
        for row in rows:
            by_file.setdefault(row["key"], []).append(row)
        batch: list[tuple[Row, Pixels]] = []
        for number, some in enumerate(ahead(read, by_file.values(), max(cores, 4)), 1):
            batch += some
            if len(batch) >= _BATCH_SIZE or number == len(by_file):
                for one in features.named:
                    if own := {r["picture_id"]: p for r, p in batch if one.name in r["feature"]}:
                        results.add(one, list(own), list(own.values()))
                batch = []
    return len(rows)


def _pixels(
    store: Location, originals: "Originals", rows: Sequence[Row], side: int
) -> list[Pixels]:
    """The pictures of one file."""
    if rows[0]["thumbnails"]:
        wanted = [(tuple(row["thumbnails"]), row["picture_id"]) for row in rows]
        return [decoded(read_thumbnails(store, {path: [one]})[one]) for path, one in wanted]
    if rows[0]["position_s"] is None:
        return [originals.photo(rows[0], side)]
    with originals.video(rows[0]) as video:
        return [video.upright(video.frame_at(row["position_s"]), side) for row in rows]
