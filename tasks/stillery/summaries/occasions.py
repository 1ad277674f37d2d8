"""How often, when and for how long: the occasions on which frames match a topic."""

from typing import Any

import numpy as np
import polars as pl

from stillery.events.tables import EVENTS
from stillery.events.time_use import LONGEST_FRAME_S, RECORDED_S
from stillery.ingest.timeline import HAS_CLOCK, IS_DATED
from stillery.search.relevance import number_occasions, number_runs
from stillery.search.search import results
from stillery.summaries.evidence import Evidence
from stillery.summaries.selection import SURE, appeal, merit
from stillery.summaries.summarize import SMOOTHING_GAP_S, every_lead

# With this many frames, at most a minute apart, an event comes from a camera that keeps running.
_MANY_FRAMES = 10
# A thing that is just coming into view, or leaving it, is missed for about so many frames.
_EDGE_FRAMES = 2
_SECONDS, _LEAD, _IS_MATCH = pl.col("seconds"), pl.col("lead"), pl.col("is_match")


def list_occasions(evidence: Evidence) -> list[dict[str, Any]]:
    """In time order, each with its best frame. With nothing to look for, all frames match."""
    if evidence.frames.is_empty():
        return []
    frames = _with_events(evidence).with_columns(lead=pl.Series(every_lead(evidence)))
    # Frames without a time of day are one occasion if they are one event.
    person = pl.when(HAS_CLOCK).then("person").otherwise("event")
    frames = frames.with_columns(person=person, seconds=_SECONDS * HAS_CLOCK)
    frames = frames.sort("person", "seconds", "row").with_row_index("number")
    frames = _taking_part(frames)
    if frames.is_empty():
        return []
    scores = merit(frames["lead"].to_numpy(), appeal(frames))
    frames = frames.with_columns(occasion=_numbered(frames), merit=pl.Series(scores))
    # As in time use, the pauses inside an event count, and those between events do not.
    span_s = (_SECONDS.max() - _SECONDS.min()) * pl.col("pace").first() + pl.col("frame_s").first()
    minutes = frames.group_by("occasion", "event").agg(minutes=span_s / 60)
    found = (
        frames.group_by("occasion")
        .agg(
            pl.col("row").get(pl.col("merit").arg_max()),
            pl.col("time_known").first(),
            start=pl.col("local_time").min(),
            end=pl.col("local_time").max(),
            frame_count=pl.len(),
        )
        .join(minutes.group_by("occasion").agg(pl.col("minutes").sum().round(2)), "occasion")
        .sort(~IS_DATED, "start", "row")
    )
    best = results(evidence.library, found["row"].to_numpy().astype(np.intp), None)
    times = pl.col("start", "end").dt.strftime("%Y-%m-%dT%H:%M:%S")
    kept = ("key", "frame_id", "position_s", "owner", "time_known", "place", "town")
    return [
        occasion | {name: frame[name] for name in kept}
        for occasion, frame in zip(
            found.select(times, "minutes", "frame_count").to_dicts(), best, strict=True
        )
    ]


def _with_events(evidence: Evidence) -> pl.DataFrame:
    library = evidence.library
    events = library.tables.read(
        EVENTS, ["event_id", "start", "end", "duration_s", "frame_count", "time_known"]
    )
    frame_s = RECORDED_S - pl.col("duration_s")
    on_clock_s = (pl.col("end") - pl.col("start")).dt.total_milliseconds() / 1000
    events = events.select(
        "event_id",
        frame_s=frame_s,
        # Not 1 where the clocks changed during the event.
        pace=pl.when(on_clock_s > 0).then(pl.col("duration_s") / on_clock_s).otherwise(1),
        is_dense=(pl.col("frame_count") >= _MANY_FRAMES) & (frame_s < LONGEST_FRAME_S),
    )
    frames = evidence.frames.hstack(library.events.select("event", "event_id")[evidence.rows])
    frames = frames.join(events, "event_id", "left", maintain_order="left")
    return frames.with_columns(pl.col("frame_s") * HAS_CLOCK, pl.col("is_dense") & HAS_CLOCK)


def _taking_part(frames: pl.DataFrame) -> pl.DataFrame:
    """The matches, read together with their events where a camera keeps running.

    If most of such an event matches, it counts from its first match to its last. If not, a few weak
    matches in it are chance.
    """
    frames = frames.with_columns(is_match=_LEAD >= 0)
    is_most = (_IS_MATCH.mean() > 0.5).over("event")
    number = pl.col("number").cast(pl.Int64)
    first, last = number.filter(_IS_MATCH).min(), number.filter(_IS_MATCH).max()
    is_between = number.is_between(first - _EDGE_FRAMES, last + _EDGE_FRAMES).over("event")
    frames = frames.with_columns(is_most=is_most)
    frames = frames.filter(_IS_MATCH | (is_most & is_between & pl.col("is_dense")))
    stretch = number_runs(
        frames["person"].to_numpy(), frames["seconds"].to_numpy(), SMOOTHING_GAP_S
    )
    is_sure = (SURE * _LEAD.max() <= _LEAD) | pl.col("is_most")
    frames = frames.with_columns(stretch=pl.Series(stretch), is_sure=is_sure)
    return frames.filter(pl.col("is_sure").any().over("stretch") | ~pl.col("is_dense"))


def _numbered(frames: pl.DataFrame) -> pl.Series:
    """A pause ends an occasion, unless it lies within an event and nothing else was seen in it."""
    numbers = pl.Series(number_occasions(frames["person"].to_numpy(), frames["seconds"].to_numpy()))
    goes_on = (frames["number"].diff() == 1) & (frames["event"] == frames["event"].shift())
    return ((numbers.diff() != 0) & ~goes_on).fill_null(False).cum_sum()
