"""Measure the cameras' clocks, and keep the `cameras` and `corrections` tables."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import tomli_w

from stillery.clocks import arrays as clock_evidence
from stillery.clocks.aligning import update_alignments
from stillery.clocks.decision import synchronize
from stillery.clocks.evidence import LEAST_INLIERS, Links, Rank
from stillery.clocks.graph import Clock
from stillery.clocks.keeping import with_kept
from stillery.clocks.linking import found_links, update_anchors, with_inliers, write_links
from stillery.clocks.tables import CAMERAS, CORRECTIONS
from stillery.config.types import Pin
from stillery.engine.build import Build
from stillery.engine.store import as_frame
from stillery.errors import UsageError
from stillery.frames.offsets import merged_cameras
from stillery.frames.timeline import read_timeline
from stillery.ingest.kinds import matches
from stillery.ingest.tables import ASSETS, COMPANIONS
from stillery.privacy.remembered import remembered
from stillery.support.wording import near_matches
from stillery.video.tables import SHOTS

_PAIRS_SHOWN, _PAIRS_CHECKED = 6, 12
# Doubt halves with each so many nats of evidence.
_EVIDENCE_OF_HALF = 3


def update_clocks(build: Build) -> None:
    frames, recordings = read_timeline(build)
    frames = frames.filter(time_known="full")
    for setting in CAMERAS.settings:
        _check_camera_names(build, setting, [frames["camera"], recordings["camera"]])
    tables = build.tables
    facts = clock_evidence.file_facts(
        tables.read(ASSETS, clock_evidence.FACTS), tables.read(COMPANIONS)
    )
    table = clock_evidence.ordered_moments(frames, recordings, facts, build.settings)
    del facts
    anchors = update_anchors(build, frames.select("frame_id", "camera", "day"))
    stored = found_links(build, anchors)
    pictures = clock_evidence.picture_pairs(table, anchors, stored)
    alignments = update_alignments(build, recordings, _similar_videos(build, pictures))
    pictures = clock_evidence.without_aligned(pictures, alignments)
    aligned = clock_evidence.recording_pairs(table, alignments)
    moments = clock_evidence.as_moments(table, anchors)

    # SIFT is costly, so it checks only the links that would move a clock if they passed.
    links = clock_evidence.as_links(pictures, aligned, is_hopeful=True)
    clocks = synchronize(moments, links)
    if pictures["is_fresh"].any() and any(clock.offset_s for clock in clocks):
        stored = with_inliers(build, stored, _decisive(clocks, pictures), anchors)
        pictures = pictures.with_columns(stored["inliers"].gather(pictures["number"]))
        links = clock_evidence.as_links(pictures, aligned, is_hopeful=False)
        clocks = synchronize(moments, links)
    write_links(build, stored, anchors)

    table = with_kept(build, _with_offsets(table, clocks))
    shown = _shown(table, links, pictures, aligned)
    cameras = _cameras(build, table, clocks, shown)
    moved = table.filter(pl.col("offset_s") != 0).drop_nulls("frame_id")
    moved = moved.select("frame_id", "offset_s", month=pl.col("local_time").dt.strftime("%Y-%m"))
    build.put(CAMERAS, cameras)
    build.put(CORRECTIONS, moved)


def _check_camera_names(build: Build, setting: str, stored: list[pl.Series]) -> None:
    """Only a new name in the settings can be misspelt. An old one's camera may have left."""
    before, now = ({*remembered(one).get(setting, ())} for one in (build.published, build.tables))
    if not now - before:
        return
    cameras = pl.concat([*stored, *merged_cameras(build)]).unique()
    for pattern in sorted(now - before):
        if not pl.select(matches(pl.lit(cameras), [pattern]).any()).item():
            hint = (
                near_matches(pattern, cameras) or f" There are: {', '.join(cameras.sort()[:10])}."
            )
            if not build.published.run:
                hint += f" The store keeps this setting: correct it, or pass --reset {setting}."
            raise UsageError(f"No camera with dated frames matches {pattern!r}.{hint}")


def _similar_videos(build: Build, pictures: pl.DataFrame) -> pl.DataFrame:
    videos = build.tables.read(SHOTS, ["content_id"])["content_id"].unique().implode()
    pairs = pictures.select("content_id", other_id="content_id_right")
    return pairs.filter(pl.all_horizontal(pl.all().is_in(videos))).unique()


def _decisive(clocks: Sequence[Clock], pictures: pl.DataFrame) -> list[int]:
    """Rows of the stored links."""
    supports = (clock.fit.support for clock in clocks if clock.fit and clock.offset_s)
    rows = {row for support in supports for row in _spread(support, _PAIRS_CHECKED)}
    pairs = pictures[sorted(row for row in rows if row < pictures.height)]
    return pairs.filter(pl.col("is_fresh"))["number"].to_list()


def _spread(numbers: Sequence[int], count: int) -> list[int]:
    return list(numbers[:: -(-len(numbers) // count) or 1])


def _with_offsets(moments: pl.DataFrame, clocks: Sequence[Clock]) -> pl.DataFrame:
    """Add each moment's `offset_s` or suggestion, and its place in `clocks` unless it is pinned."""
    numbers, offsets, suggested = np.full((3, moments.height), np.nan)
    for number, clock in enumerate(clocks):
        digits = 3 if clock.fit and clock.fit.is_exact else 0
        numbers[clock.rows] = number
        (suggested if clock.is_suggested else offsets)[clock.rows] = round(clock.offset_s, digits)
    return moments.with_columns(
        clock=pl.when(pl.col("pinned").is_null()).then(pl.Series(numbers).cast(int, strict=False)),
        offset_s=pl.coalesce("pinned", pl.Series(offsets + 0.0).fill_nan(None)),
        suggested_offset_s=pl.Series(suggested).fill_nan(None),
    )


def _shown(
    moments: pl.DataFrame, links: Links, pictures: pl.DataFrame, recordings: pl.DataFrame
) -> pl.DataFrame:
    """Each link as the `cameras` table has it, with the `row` of its first end."""
    by = pl.when(pl.col("inliers") >= LEAST_INLIERS).then(pl.lit("sift")).otherwise(pl.lit("looks"))
    pairs = pl.concat(
        [
            pictures.select(id="frame_id", other_id="other_id", by=by),
            recordings.select(id="content_id", other_id="other_id", by="by"),
        ]
    )
    offsets = moments["offset_s"].fill_null(moments["suggested_offset_s"]).fill_null(0).to_numpy()
    apart_s = links.delta_s + offsets[links.other] - offsets[links.one]
    return pairs.with_columns(apart_s=np.abs(apart_s).round(3), row=links.one)


def _cameras(
    build: Build, moments: pl.DataFrame, clocks: Sequence[Clock], shown: pl.DataFrame
) -> pl.DataFrame:
    period = pl.struct("camera", "epoch", "clock", "offset_s", "is_kept").rle_id()
    periods = moments.group_by(period=period, maintain_order=True).agg(
        pl.col("camera", "owner", "offset_s", "suggested_offset_s", "clock", "rank").first(),
        is_kept=pl.col("is_kept").first(),
        first=pl.col("local_time").min(),
        last=pl.col("local_time").max(),
        frames=pl.col("frame_id").count(),
    )

    def details(period: dict[str, Any]) -> dict[str, Any]:
        if period["is_kept"]:
            return {"source": "kept"}
        if period["clock"] is None:
            return {} if period["offset_s"] is None else {"source": "pinned", "confidence": 1}
        clock = clocks[period["clock"]]
        reference = moments["camera"][int(clock.reference)]
        if clock.fit is None:
            source = "gps" if period["rank"] == Rank.SURE else "reference"
            return {"source": source, "confidence": 1, "reference": period["camera"]}
        pairs = shown[_spread(clock.fit.support, _PAIRS_SHOWN)].to_dicts()
        for pair in pairs:
            if not clock.contains(pair["row"]):
                pair.update(id=pair["other_id"], other_id=pair["id"])
        if clock.is_suggested:
            return {"reference": reference, "pairs": pairs, "pin": _pin(build, period)}
        return {
            "source": "reference" if clock.contains(clock.reference) else "links",
            "confidence": round(1 - 0.5 ** (clock.fit.evidence / _EVIDENCE_OF_HALF), 3),
            "reference": reference,
            "pairs": pairs,
        }

    rows = [{"pairs": [], **period, **details(period)} for period in periods.iter_rows(named=True)]
    return as_frame(pa.Table.from_pylist(rows, CAMERAS.file_schema))


def _pin(build: Build, period: dict[str, Any]) -> str:
    """The TOML that accepts a suggestion. It repeats the camera's pins, since it replaces them."""
    since, last = (period[end].replace(microsecond=0) for end in ("first", "last"))
    new = Pin.model_construct(
        offset_s=period["suggested_offset_s"], since=since, before=last + timedelta(seconds=1)
    )
    pins = [*build.settings.clock_offsets.get(period["camera"], []), new]
    values = [pin.model_dump(exclude_none=True) for pin in pins]
    return tomli_w.dumps({"clock_offsets": {period["camera"]: values}}).strip()
