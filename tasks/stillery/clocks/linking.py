"""Keep the anchors, which are frames with short codes, and links between alike ones."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from stillery.clocks.codes import Codes, cosines, nearest
from stillery.clocks.evidence import ALIKE
from stillery.clocks.link_tasks import count_inliers, write_anchors
from stillery.clocks.tables import ANCHORS, LINKS
from stillery.engine.build import Build, day_groups
from stillery.frames.tables import FRAMES, PICTURES
from stillery.storage.files import DataFile
from stillery.support.arrays import Indices
from stillery.support.progress import progress

# Colours this close, with looks not far off, are worth a check by SIFT.
SAME_COLOURS = 0.9
# A camera that shows a view as closely as this on another day has been there again.
SEEN_AGAIN = 0.9

_NEIGHBOURS = {"look": 32, "strips": 8}
_NOT_FAR_OFF = 0.7
_PER_CAMERA_AND_DAY, _PER_ANCHOR, _OWN_DAYS = 2, 8, 2
_ANCHORS_AT_ONCE = 20_000
_PAIRS_PER_TASK = 48
_PAIR = ["frame_id", "other_id"]


def update_anchors(build: Build, cameras: pl.DataFrame) -> pl.DataFrame:
    """The anchors with their `camera` and `day`. With one camera or none, there are none."""
    frames, pictures = build.tables.files(FRAMES), build.tables.files(PICTURES)
    days = set(cameras["day"]) if cameras["camera"].n_unique() > 1 else set()
    parts = build.parts(ANCHORS, {day: frames[day].fingerprint for day in days})

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for group in day_groups({day: frames[day].rows for day in parts.stale}):
            work = [(parts.stale[day], frames[day].paths, pictures[day].paths) for day in group]
            yield partial(write_anchors, build.store, work)

    parts.commit(file for files in build.cluster.run(tasks()) for file in files)
    anchors = build.tables.read(ANCHORS)
    return anchors.join(cameras, on="frame_id", maintain_order="left")


def found_links(build: Build, anchors: pl.DataFrame) -> pl.DataFrame:
    """The stored links that still hold, and those of the new anchors, marked `is_fresh`."""
    parts: list[str] | None = [] if build.is_outdated(LINKS) else None
    known, ids = build.published.read(ANCHORS, ["frame_id"], parts), anchors["frame_id"].implode()
    kept = build.published.read(LINKS, partitions=parts).filter(
        pl.all_horizontal(pl.col(_PAIR).is_in(ids))
    )
    kept = kept.with_columns(is_fresh=False)
    new = np.flatnonzero(~anchors["frame_id"].is_in(known["frame_id"].implode()))
    return pl.concat([kept, fresh_links(anchors, new)], how="diagonal") if len(new) else kept


def fresh_links(anchors: pl.DataFrame, new: Indices) -> pl.DataFrame:
    codes = {name: as_codes(anchors[name]) for name in _NEIGHBOURS}
    near = np.hstack([nearest(codes[name], new, count) for name, count in _NEIGHBOURS.items()])
    edges = range(_ANCHORS_AT_ONCE, len(new), _ANCHORS_AT_ONCE)
    pairs = pl.concat(
        _best_pairs(anchors, codes, *part)
        for part in zip(np.split(new, edges), np.split(near, edges), strict=True)
    )
    pairs = pairs.with_columns(
        one=pl.min_horizontal("one", "other"), other=pl.max_horizontal("one", "other")
    ).unique(["one", "other"], maintain_order=True)
    return pairs.select(
        pl.col("similarity", "strips").cast(pl.Float32),
        frame_id=anchors["frame_id"].gather(pairs["one"]),
        other_id=anchors["frame_id"].gather(pairs["other"]),
        is_fresh=True,
    )


def as_codes(column: pl.Series) -> Codes:
    return np.frombuffer(b"".join(column), np.uint8).reshape(len(column), -1 if len(column) else 0)


def _best_pairs(
    anchors: pl.DataFrame, codes: dict[str, Codes], rows: np.ndarray, near: np.ndarray
) -> pl.DataFrame:
    one, other = rows.repeat(near.shape[1]), near.ravel()
    camera, day = (anchors[name].rank("dense").to_numpy() for name in ("camera", "day"))
    is_own = camera[one] == camera[other]
    pairs = pl.DataFrame(
        {
            "one": one,
            "other": other,
            "is_own": is_own,
            "stream": camera[other].astype(np.int64) << 32 | day[other],
            "similarity": cosines(codes["look"][one], codes["look"][other]),
            "strips": cosines(codes["strips"][one], codes["strips"][other]),
        }
    ).filter(~is_own | (day[one] != day[other]))
    look, place = pl.col("similarity"), pl.int_range(pl.len())
    may_match = (look > ALIKE) | ((look > _NOT_FAR_OFF) & (pl.col("strips") > SAME_COLOURS))

    def limit(own: int, others: int) -> pl.Expr:
        return pl.when("is_own").then(own).otherwise(others)

    return (
        pairs.filter(pl.when("is_own").then(look > SEEN_AGAIN).otherwise(may_match))
        .unique(["one", "other"])
        .sort("one", -look, "other")
        .filter(place.over("one", "stream") < limit(1, _PER_CAMERA_AND_DAY))
        .filter(place.over("one", "is_own") < limit(_OWN_DAYS, _PER_ANCHOR))
    )


def with_inliers(
    build: Build, links: pl.DataFrame, rows: list[int], anchors: pl.DataFrame
) -> pl.DataFrame:
    """Check these rows of `links` by SIFT, on Dask."""
    files = build.tables.files(PICTURES)
    ends = anchors.select("frame_id", "picture_id", "day")
    pairs = links[rows].select(*_PAIR, row=pl.Series(rows)).join(ends, on="frame_id")
    pairs = pairs.join(ends, left_on="other_id", right_on="frame_id").sort(
        "day", "day_right", "row"
    )

    def tasks() -> Iterator[Callable[[], list[tuple[int, int]]]]:
        for part in pairs.iter_slices(_PAIRS_PER_TASK):
            others = part.select(day="day_right", picture_id="picture_id_right")
            by_day = (
                pl.concat([part.select(others.columns), others]).group_by("day").agg("picture_id")
            )
            wanted = {files[day].paths: pictures for day, pictures in by_day.iter_rows()}
            work = part.select("row", "picture_id", "picture_id_right").rows()
            yield partial(count_inliers, build.store, work, wanted)

    inliers: dict[int, int] = {}
    with progress("analyze", len(rows), "pairs") as advance:
        for found in build.cluster.run(tasks()):
            inliers.update(found)
            advance(len(found))
    return links.with_columns(links["inliers"].clone().scatter([*inliers], [*inliers.values()]))


def write_links(build: Build, links: pl.DataFrame, anchors: pl.DataFrame) -> None:
    months = anchors.select("frame_id", part=pl.col("day").str.slice(0, 7))
    build.put(LINKS, links.join(months, on="frame_id"))
