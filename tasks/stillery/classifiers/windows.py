"""What classifiers score: photos, and windows of a few seconds of video or sound."""

from collections.abc import Collection

import polars as pl
import pyarrow as pa

from stillery.classifiers.saved import Model
from stillery.clocks.tables import CORRECTIONS
from stillery.engine.store import Snapshot, as_arrow
from stillery.events.tables import EVENTS
from stillery.frames.tables import FRAMES
from stillery.ingest.assets import PICTURE
from stillery.ingest.tables import ASSETS
from stillery.storage.files import DataFile
from stillery.video.tables import KEYFRAMES, SHOTS

WINDOW_S = 4.0
# Sound files have no day, so their scores have a partition of their own.
SOUND_DAY = "sound"
IS_CLIP = pl.col("start_s").is_not_null()

_WINDOWS_PER_PIECE = 15
_DIGITS = 6
_FILE = ["key", "content_id"]


def windows_of_files(tables: Snapshot) -> pl.DataFrame:
    """A row for each frame of each file, copies included, and for each window without a frame.

    `looks_id` is the frame that shows it, and `window_id` is shared by copies that share frames.
    A sound file is its own event. `piece` numbers the runs of windows that are decoded together.
    `offset_s` corrects the time of the frame that shows it.
    """
    facts = ["kind", "state", "duration_s", "sound_codec"]
    assets = tables.read(ASSETS, [*_FILE, "picture_id", "frame_id", "day", *facts])
    keyframes = tables.read(KEYFRAMES, ["key", "shot", "position_s", "frame_id", "day"])
    keyframes = keyframes.drop_nulls().with_columns(
        pl.col("position_s").round(_DIGITS), looks_id="frame_id"
    )
    stills = assets.select(*_FILE, "frame_id", "day", looks_id="frame_id").drop_nulls()
    shots = tables.read(SHOTS, [*_FILE, "number", "start_s", "end_s"]).rename({"number": "shot"})
    shown = [stills.join(keyframes, on="key", how="anti"), _with_frames(_cut(shots), keyframes)]
    events = tables.read(EVENTS, ["event_id", "frame_ids"]).explode("frame_ids")
    seen = pl.concat(shown, how="diagonal").join(events, left_on="looks_id", right_on="frame_ids")
    sounds = assets.filter(pl.col("duration_s") > 0, kind="sound")
    heard = _cut(sounds.select(*_FILE, start_s=0.0, end_s="duration_s"))
    heard = heard.with_columns(day=pl.lit(SOUND_DAY), event_id="key", position_s="middle_s")
    files = assets.select(
        "key",
        PICTURE,
        has_track=pl.col("sound_codec").is_not_null() | (pl.col("kind") == "sound"),
        is_expired=pl.col("state") == "expired",
    )
    offsets = tables.read(CORRECTIONS, ["frame_id", "offset_s"])
    window_id = pl.coalesce(
        "frame_id", pl.format("{}@{}", pl.coalesce("looks_id", "key"), "start_s")
    )
    return (
        pl.concat([seen, heard], how="diagonal")
        .join(files, on="key")
        .join(offsets, left_on="looks_id", right_on="frame_id", how="left")
        .with_columns(window_id=window_id)
        .drop("shot", "middle_s")
        .sort("key", "position_s", "window_id")
    )


def _cut(spans: pl.DataFrame) -> pl.DataFrame:
    """Each span in equal windows, as near to the usual length as they can be."""
    length_s = pl.col("end_s") - pl.col("start_s")
    count = (length_s / WINDOW_S).round().clip(1).cast(pl.Int64)
    windows = spans.with_columns(step_s=length_s / count, number=pl.int_ranges(count))
    start_s, end_s, middle_s = (
        (pl.col("start_s") + (pl.col("number") + share) * pl.col("step_s")).round(_DIGITS)
        for share in (0, 1, 0.5)
    )
    return (
        windows.explode("number")
        .with_columns(start_s=start_s, end_s=end_s, middle_s=middle_s)
        .sort("key", "start_s")
        .with_columns(piece=pl.row_index().over("key") // _WINDOWS_PER_PIECE)
        .drop("step_s", "number")
    )


def _with_frames(windows: pl.DataFrame, keyframes: pl.DataFrame) -> pl.DataFrame:
    """A window has a row for each key frame in it, or else borrows the nearest of its shot."""
    keyframes, shot = keyframes.sort("key", "position_s"), ["key", "shot"]
    own = keyframes.join_asof(
        windows, left_on="position_s", right_on="start_s", by="key", check_sortedness=False
    )
    others = windows.join(own, on=["key", "start_s"], how="anti", maintain_order="left").join_asof(
        keyframes.drop("frame_id"),
        left_on="middle_s",
        right_on="position_s",
        by=shot,
        strategy="nearest",
        check_sortedness=False,
    )
    borrowing = others.drop_nulls("looks_id").with_columns(position_s="middle_s")
    return pl.concat([own.drop("shot_right"), borrowing], how="diagonal")


class EventWindows:
    """Finds whole events by their days, since a window's score depends on the rest of its event."""

    def __init__(self, tables: Snapshot, windows: pl.DataFrame) -> None:
        self._files = tables.files(FRAMES)
        self.windows = windows.sort("window_id", "key").unique(
            "window_id", keep="first", maintain_order=True
        )
        self._of_day = self.windows.partition_by("day", as_dict=True)
        days = self.windows.select("event_id", "day").unique()
        pairs = days.join(days, on="event_id").group_by("day").agg(pl.col("day_right").unique())
        self._linked_days = dict(pairs.iter_rows())

    def sizes(self) -> dict[str, int]:
        return {day: windows.height for (day,), windows in self._of_day.items()}

    def on(self, days: Collection[str]) -> tuple[list[DataFile], pa.Table]:
        """The files to read, and the windows of every event that touches these days."""
        linked = sorted({other for day in days for other in self._linked_days[day]})
        windows = pl.concat(self._of_day[day,] for day in linked)
        windows = windows.filter(pl.col("day").is_in(list(days)).any().over("event_id"))
        files = [file for day in linked if day != SOUND_DAY for file in self._files[day].files]
        return files, as_arrow(windows)


def scored_by(models: Collection[Model], windows: pl.DataFrame) -> pl.DataFrame:
    """Sound files are only for models that listen."""
    listens = any("sound" in model.classifier.parts for model in models)
    return windows if listens else windows.drop_nulls("looks_id")
