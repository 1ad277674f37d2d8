"""Keep the sub-events in step: redo each shared period whose inputs changed."""

import json
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial

import polars as pl

from stillery.clocks.tables import ALIGNMENTS
from stillery.engine.build import Build, day_groups
from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import as_arrow
from stillery.engine.work import WorkFile
from stillery.events.grouping import REACH_S
from stillery.events.sub_event_tasks import group_periods
from stillery.events.tables import EVENTS, SUB_EVENTS
from stillery.frames.tables import FRAMES, PICTURES
from stillery.ingest.streams import ENDLESS, QUIET_HOUR
from stillery.ingest.tables import ASSETS
from stillery.support.hashing import digest

# The fingerprints of periods in which no cameras met. These have no row to remember them by.
_APART = "cache/apart.json"
_GROUPED = WorkFile("sub_events", {"frame_id": pl.String, "opens_with": pl.String})


def update_sub_events(build: Build, order: pl.DataFrame) -> None:
    """`order` has the frames whose time is known, with their corrected `time` and `seconds`."""
    shared = _shared_periods(order) if order["camera"].n_unique() > 1 else order.clear()
    wanted: dict[str, str] = {}
    if shared.height:
        members = build.tables.read(EVENTS, ["event_id", "frame_ids"]).explode("frame_ids")
        shared = shared.join(members, left_on="frame_id", right_on="frame_ids")
        shared = shared.join(_same_sounds(build), on="key", how="left")
        wanted = fingerprints(shared.with_columns(contents=build.marks(FRAMES)), "period")
    periods = build.periods(SUB_EVENTS, wanted)
    found = _find(build, shared, periods.stale) if periods.stale else ()
    periods.commit(pl.concat([periods.replaced.clear(), *found], how="diagonal_relaxed"))


def _same_sounds(build: Build) -> pl.DataFrame:
    """For the `key` of each aligned recording, the contents that it `sounds_like`."""
    pairs = build.tables.read(ALIGNMENTS).filter(pl.col("strength") > 0, by="sound")
    keys = build.tables.read(ASSETS, ["key", "content_id"], None if pairs.height else ())
    return (
        keys.join(pairs, on="content_id").group_by("key").agg(sounds_like=pl.col("other_id").sort())
    )


def _shared_periods(order: pl.DataFrame) -> pl.DataFrame:
    """The frames of stretches with several cameras, on one `clock` and with their `period`."""
    frames = _on_one_clock(order).sort("clock", "frame_id")
    pause = pl.col("clock").diff().fill_null(0)
    frames = frames.with_columns(stretch=(pause > REACH_S).cum_sum())
    is_endless = pl.col("clock").last() - pl.col("clock").first() > ENDLESS.total_seconds()
    rolling_day = (pl.col("time") - QUIET_HOUR).dt.date().cum_max()
    period = pl.when(is_endless).then(rolling_day).otherwise(pl.col("time").first().dt.date())
    return (
        frames.filter(pl.col("camera").n_unique().over("stretch") > 1)
        .with_columns(period=period.over("stretch").cast(pl.String))
        .select(*order.columns, "clock", "period")
    )


def _on_one_clock(order: pl.DataFrame) -> pl.DataFrame:
    """Frames without a zone borrow that of the day's others, so that wall clocks are compared."""
    frames = order.with_columns(date=pl.col("time").dt.date())
    ahead_s = (pl.col("time").dt.epoch("us") / 1e6 - pl.col("seconds")).round()
    zones = frames.filter("has_zone").group_by("date").agg(ahead_s=ahead_s.mode().min())
    frames = frames.sort("date").join_asof(
        zones.sort("date"), on="date", strategy="nearest", tolerance=timedelta(days=1)
    )
    borrowed = pl.when("has_zone").then(0).otherwise(pl.col("ahead_s").fill_null(0))
    return frames.with_columns(clock=pl.col("seconds") - borrowed)


def _find(build: Build, shared: pl.DataFrame, due: dict[str, str]) -> Iterator[pl.DataFrame]:
    """The sub-events of the periods in `due`, which holds their fingerprints."""
    store = build.store
    apart = set(json.loads(store.read(_APART))) if store.exists(_APART) else set()
    unknown = [period for period, mark in due.items() if mark not in apart]
    frames = shared.filter(pl.col("period").is_in(unknown)).sort("period", "clock", "frame_id")
    met: set[str] = set()
    if unknown:
        members = frames.join(_group(build, frames), on="frame_id", maintain_order="left")
        met = set(members["period"].unique())
        yield _described(members)
    if (now_apart := {mark for period, mark in due.items() if period not in met}) != apart:
        store.write(_APART, json.dumps(sorted(now_apart)).encode())


def _group(build: Build, frames: pl.DataFrame) -> pl.DataFrame:
    stored, pictures = build.tables.files(FRAMES), build.tables.files(PICTURES)
    method = build.settings.sub_events
    frames_of = frames.partition_by("period", as_dict=True)
    groups = list(day_groups({period: some.height for (period,), some in frames_of.items()}))

    def tasks() -> Iterator[Callable[[], int]]:
        for number, group in enumerate(groups):
            some = pl.concat(frames_of[period,] for period in group)
            files = {day: (stored[day].paths, pictures[day].paths) for day in some["day"].unique()}
            table = as_arrow(
                some.select("frame_id", "camera", "clock", "period", "day", "sounds_like")
            )
            output = build.work.path(_GROUPED, number)
            yield partial(group_periods, build.store, method, table, files, output)

    build.cluster.finish(tasks(), "analyze", frames.height, "shared frames")
    return pl.concat(build.work.load(_GROUPED, number) for number in range(len(groups)))


def _described(members: pl.DataFrame) -> pl.DataFrame:
    rows = members.group_by("period", "opens_with").agg(
        day=pl.col("time").first().dt.date().cast(pl.String),
        start=pl.col("time").first(),
        end=pl.col("time").last(),
        start_s=pl.col("seconds").first(),
        duration_s=pl.col("clock").last() - pl.col("clock").first(),
        cameras=pl.col("camera").unique().sort(),
        owners=pl.col("owner").unique().sort(),
        event_ids=pl.col("event_id").unique(maintain_order=True),
        frame_ids="frame_id",
        keys=pl.col("key").unique(maintain_order=True),
    )
    ids = [digest("sub-event", frame_id) for frame_id in rows["opens_with"]]
    return rows.drop("opens_with").with_columns(sub_event_id=pl.Series(ids, dtype=pl.String))
