"""The store's videos, each once, with their shots and key frames."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from stillery.engine.store import Snapshot
from stillery.frames.tables import FRAMES
from stillery.ingest.tables import ASSETS
from stillery.video.tables import KEYFRAMES, SHOTS

Row = dict[str, Any]

_FACTS = (
    *("key", "content_id", "owner", "state", "duration_s", "readable_s", "frame_rate"),
    *("codec", "sound_codec", "timecode", "width", "height"),
)


@dataclass(frozen=True)
class VideoIndex:
    """Three tables, each in order of key and time."""

    videos: pl.DataFrame
    shots: pl.DataFrame
    keyframes: pl.DataFrame

    @classmethod
    def of(cls, tables: Snapshot, frames: pl.DataFrame) -> Self:
        """The videos that have one of `frames`. Copies and Live Photos' clips have none."""
        into_video = pl.duration(microseconds=pl.col("position_s") * 1e6)
        starts = (
            frames.drop_nulls("position_s")
            .sort("key", "position_s")
            .unique("key", keep="first")
            .select("key", "time_known", "day", start=pl.col("local_time") - into_video)
        )
        months = None if starts.height else ()
        videos = tables.read(ASSETS, _FACTS, months).join(starts, on="key")
        shots, keyframes = (
            tables.read(table, None, months).join(videos, on="key", how="semi")
            for table in (SHOTS, KEYFRAMES)
        )
        return cls(
            videos.sort("key"), shots.sort("key", "number"), keyframes.sort("key", "position_s")
        )

    def with_coordinates(self, tables: Snapshot) -> Self:
        """Add each video's `lat` and `lon`: those of its first key frame that has any."""
        days = set(self.keyframes["day"].drop_nulls())
        frames = tables.read(FRAMES, ["key", "position_s", "lat", "lon"], days).drop_nulls()
        firsts = frames.sort("position_s").unique("key", keep="first").drop("position_s")
        return replace(self, videos=self.videos.join(firsts, "key", "left", maintain_order="left"))

    def __iter__(self) -> Iterator[tuple[Row, pl.DataFrame, pl.DataFrame]]:
        """Each video with its shots and its key frames."""
        shots, keyframes = (rows.partition_by("key") for rows in (self.shots, self.keyframes))
        return zip(self.videos.iter_rows(named=True), shots, keyframes, strict=True)
