"""Tie mentions of words to the frames of a library, or to its sound files."""

from collections.abc import Callable

import polars as pl

from stillery.engine.store import Snapshot
from stillery.ingest.tables import ASSETS
from stillery.video.tables import KEYFRAMES, SHOTS

# `Library.with_rows`
WithRows = Callable[[pl.DataFrame, str], pl.DataFrame]


def located(mentions: pl.DataFrame, tables: Snapshot, with_rows: WithRows) -> pl.DataFrame:
    """Give each mention the `row` of its frame. Each sound file has a negative row of its own.

    What is not about its frames, or about the files that `tables` shows, is left out.
    """
    of_files = mentions.drop_nulls("key")
    months = _months(of_files, tables)
    files = tables.read(ASSETS, ["key", "kind", "frame_id", "owner", "content_id"], months)
    files = files.join(of_files, "key", "semi")
    months = months if (files["kind"] == "video").any() else set()
    keyframes = tables.read(KEYFRAMES, ["key", "shot", "position_s", "frame_id"], months)
    keyframes = keyframes.join(files, "key", "semi").drop_nulls("frame_id")
    shots = tables.read(SHOTS, ["key", "start_s", "end_s", "number"], months)

    # A video's name and tags are about all of it.
    members = pl.concat([some.select("key", "frame_id") for some in (files, keyframes)]).unique()
    is_cue = pl.col("start_s").is_not_null()
    framed = pl.concat(
        [
            of_files.filter(~is_cue).join(members, "key"),
            _at_keyframes(of_files.filter(is_cue), shots, keyframes),
        ]
    )
    sounds = files.filter(kind="sound").select(
        "key", row=-pl.struct("owner", "content_id").rank("dense").cast(pl.Int64)
    )
    found = [
        with_rows(framed, "frame_id").drop("frame_id"),
        with_rows(mentions.drop_nulls("picture_id"), "picture_id"),
        of_files.join(sounds, "key"),
    ]
    return pl.concat(found)


def _months(mentions: pl.DataFrame, tables: Snapshot) -> set[str] | None:
    """Where the files are in `assets`, if the partitions of their mentions tell."""
    parts = set(mentions["part"].unique())
    return parts if parts <= tables.files(ASSETS).keys() else None


def _at_keyframes(cues: pl.DataFrame, shots: pl.DataFrame, keyframes: pl.DataFrame) -> pl.DataFrame:
    """The nearest key frame of the shot in which each cue starts."""
    shots = shots.rename({"number": "shot"}).sort("start_s")
    return (
        cues.sort("start_s")
        .join_asof(shots, on="start_s", by="key", check_sortedness=False)
        .join_asof(
            keyframes.sort("position_s"),
            left_on="start_s",
            right_on="position_s",
            by=["key", "shot"],
            strategy="nearest",
            check_sortedness=False,
        )
        .filter(pl.col("start_s") < pl.col("end_s"))
        .select(*cues.columns, "frame_id")
    )
