"""Fill in `captions`, which waits for analyze to choose the events' covers."""

import math
import time
from collections.abc import Callable, Iterator

import polars as pl

from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.events.tables import EVENTS
from stillery.features.built_in import CAPTIONS
from stillery.features.compute import Features
from stillery.features.fill import fill_pictures
from stillery.features.plan import planned_features
from stillery.features.progress import picture_files, staged_results, with_parts
from stillery.features.tables import FAILURES, PART, feature_tables, table_of
from stillery.frames.tables import FRAMES, PICTURES
from stillery.video.tables import KEYFRAMES

# A CPU takes seconds over each, and the budget is looked at between tasks.
_PICTURES_PER_TASK = 8


def fill_in_captions(build: Build) -> None:
    """A run that does not name the feature only counts how far it is behind."""
    state = build.state
    if CAPTIONS not in state.features:
        return
    wanted = _wanted(build.tables, build.settings.caption_all)
    features = planned_features(build, after_analyze=True) if state.has_source else None
    if features and (due := _missing(build, wanted, build.settings.retry_failed)).height:
        # An earlier attempt at this stage may have finished some.
        staged = staged_results(build, CAPTIONS).filter(pl.col("error").is_null())
        _compute(build, features, due.join(staged, "picture_id", "anti", maintain_order="left"))
        build.update(feature_tables(state.features))
    state.features[CAPTIONS]["behind"] = _missing(build, wanted, with_failed=False).height
    state.counts["behind"] = sum(record["behind"] for record in state.features.values())


def _wanted(tables: Snapshot, wants_all: bool) -> pl.DataFrame:
    """Events' covers come first, and then shots' best frames. Of each, the newest come first."""
    cover = pl.col("stills").list.get(pl.col("cover")).struct["picture_id"]
    covers = tables.read(EVENTS, ["stills", "cover"]).select(cover)["picture_id"].implode()
    pictures = with_parts(picture_files(tables)).with_columns(
        is_cover=pl.col("picture_id").is_in(covers),
        is_best=pl.col("picture_id").is_in(_best_of_shots(tables).implode()),
    )
    pictures = pictures.filter(pl.col("is_cover") | pl.col("is_best") | wants_all)
    is_dated, is_shown = pl.col(PART).str.contains(r"^\d"), pl.col("is_cover") | pl.col("is_best")
    return pictures.sort("is_cover", is_shown, is_dated, PART, "picture_id", descending=True)


def _best_of_shots(tables: Snapshot) -> pl.Series:
    columns = ["key", "shot", "position_s", "picture_id", "frame_id", "day"]
    keyframes = tables.read(KEYFRAMES, columns).drop_nulls("frame_id")
    days = set(keyframes.filter(pl.len().over("key", "shot") > 1)["day"])
    rated = keyframes.join(tables.read(FRAMES, ["frame_id", "quality"], days), "frame_id", "left")
    best_first = rated.sort("quality", "position_s", descending=[True, False])
    return best_first.unique(["key", "shot"], keep="first")["picture_id"]


def _missing(build: Build, wanted: pl.DataFrame, with_failed: bool) -> pl.DataFrame:
    tables, table = build.tables, table_of(CAPTIONS, build.state.features[CAPTIONS])
    done = tables.read(table, ["picture_id"])["picture_id"]
    if not with_failed:
        done = pl.concat([done, tables.read(FAILURES).filter(feature=CAPTIONS)["picture_id"]])
    return wanted.filter(~pl.col("picture_id").is_in(done.implode()))


def _compute(build: Build, features: Features, work: pl.DataFrame) -> None:
    """From thumbnails, so the archive is not read. The first task runs whatever the budget."""
    left_s = 60 * (build.settings.budget_minutes or math.inf) - build.state.seconds["extract"]
    deadline, files = time.monotonic() + left_s, build.tables.files(PICTURES)

    def tasks() -> Iterator[Callable[[], int]]:
        from stillery.ingest.originals import Originals

        for some in work.select("picture_id", PART).iter_slices(_PICTURES_PER_TASK):
            rows = [
                dict.fromkeys(("picture_id", "key", "content_id"), picture_id)
                | {"position_s": None, "feature": [CAPTIONS], "thumbnails": files[day].paths}
                for picture_id, day in some.iter_rows()
            ]
            yield PICTURES.task(fill_pictures, features, Originals(build.source), rows)
            if time.monotonic() > deadline:
                return

    build.cluster.finish(tasks(), "analyze", work.height, "captions")
