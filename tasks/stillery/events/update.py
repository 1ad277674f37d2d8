"""Find the events of the periods whose inputs changed, and then all that groups them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from stillery.clocks.evidence import DAY
from stillery.clocks.tables import CORRECTIONS
from stillery.engine.build import Build, Periods, day_groups
from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import as_arrow
from stillery.engine.work import WorkFile
from stillery.events.editing import read_edits
from stillery.events.edits import Edit
from stillery.events.event_tasks import Analysis, analyze_periods
from stillery.events.global_clustering import IDS, cluster_archive
from stillery.events.pauses import LONGEST_S
from stillery.events.scenes import RECURS
from stillery.events.sub_events import update_sub_events
from stillery.events.tables import EVENTS, SCENES, THEMES
from stillery.frames.tables import FRAMES
from stillery.frames.timeline import read_timeline
from stillery.ingest.streams import corrected, with_periods
from stillery.recognition.prompts import prompt_tasks, stored_vocabulary
from stillery.recognition.vocabulary import Vocabulary
from stillery.support.hashing import digest

# What an event takes from a frame, beyond its time and what its id stands for.
_FACTS = ("key", "time_known", "place", "town", "country", "generation")
_POSITION = ("lat", "lon")
_FOUND = WorkFile("events", pl.Schema(EVENTS.file_schema))


def update_events(build: Build) -> None:
    settings, timeline = build.settings, read_timeline(build)[0]
    analysis = Analysis(
        build.recipe,
        stored_vocabulary(build),
        settings.event_gap_minutes and settings.event_gap_minutes * 60,
        settings.event_detail,
        settings.keyframes,
    )
    timeline = _on_one_clock(timeline, build.tables.read(CORRECTIONS))
    order = with_periods(timeline, analysis.gap_s or LONGEST_S, (*_FACTS, *_POSITION))
    order = order.with_columns(number=pl.col("stream").rle_id().over("period")).drop("stream")
    timed = timeline.filter(time_known="full").select("frame_id", "key", "owner", "camera")
    del timeline
    edits = read_edits(build.tables)
    periods = build.periods(EVENTS, _inputs(build, order, edits, analysis.vocabulary))
    order = order.drop(_FACTS)
    due = order.filter(pl.col("period").is_in(list(periods.stale)))
    counts = _commit_clustered(build, periods, _find_events(build, analysis, edits, due))
    update_sub_events(build, timed.join(order.drop("number", "period", *_POSITION), on="frame_id"))
    build.state.counts |= counts


def _commit_clustered(build: Build, periods: Periods, fresh: pl.DataFrame) -> dict[str, int]:
    clustering, moved = cluster_archive(build, fresh, periods.replaced)
    ids = fresh[["event_id"]].join(clustering.members, on="event_id", maintain_order="left")
    periods.commit(fresh.with_columns(ids.select(IDS)), moved)
    build.put(SCENES, clustering.scenes)
    build.put(THEMES, clustering.themes)
    return {
        "events": clustering.members.height,
        "scenes": clustering.scenes.filter(RECURS).height,
        "themes": clustering.themes.height,
    }


def _on_one_clock(timeline: pl.DataFrame, corrections: pl.DataFrame) -> pl.DataFrame:
    """A zone that was assumed for a wrong clock, or looked up for a wrong date, no longer holds."""
    far = corrections.filter(pl.col("offset_s").abs() >= DAY)
    is_moved, is_far = (
        pl.col("frame_id").is_in(f["frame_id"].implode()) for f in (corrections, far)
    )
    source = pl.col("zone_source")
    is_outdated = (is_moved & (source == "setting")) | (is_far & (source != "file"))
    has_zone = ~is_outdated.fill_null(False)
    timeline = timeline.with_columns(pl.when(has_zone).then(pl.col("utc_time", "zone_source")))
    return corrected(timeline, corrections)


def _inputs(
    build: Build, order: pl.DataFrame, edits: Sequence[Edit], words: Vocabulary
) -> dict[str, str]:
    marks = fingerprints(order, "period")
    marks = {period: digest(own, words.has_names) for period, own in marks.items()}
    named = [frame_id for edit in edits for frame_id in edit.frame_ids]
    periods = dict(
        order.filter(pl.col("frame_id").is_in(named)).select("frame_id", "period").rows()
    )
    for edit in edits:
        for period in {periods[one] for one in edit.frame_ids if one in periods}:
            marks[period] = digest(marks[period], edit)
    return marks


def _find_events(
    build: Build, analysis: Analysis, edits: Sequence[Edit], order: pl.DataFrame
) -> pl.DataFrame:
    files = build.tables.files(FRAMES)
    order = order.with_columns(stream=pl.struct("period", "number").hash())
    frames_of = order.partition_by("period", as_dict=True)
    groups = list(day_groups({period: frames.height for (period,), frames in frames_of.items()}))

    def tasks() -> Iterator[Callable[[], int]]:
        for number, group in enumerate(groups):
            frames = pl.concat(frames_of[period,] for period in group)
            paths = [path for day in frames["day"].unique() for path in files[day].paths]
            output = build.work.path(_FOUND, number)
            table = as_arrow(frames)
            yield partial(analyze_periods, build.store, analysis, edits, table, paths, output)

    if groups:
        list(build.cluster.run(prompt_tasks(build.store, build.recipe, analysis.vocabulary)))
    build.cluster.finish(tasks(), "analyze", order.height, "frames")
    found = (build.work.load(_FOUND, number) for number in range(len(groups)))
    return pl.concat([build.published.read(EVENTS, partitions=[]), *found])
