"""Analyze: set the clocks, redo the events whose inputs changed, and update what follows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from stillery.clocks.evidence import DAY
from stillery.clocks.offsets import check_camera_names, update_clocks
from stillery.engine.store import as_arrow
from stillery.engine.writer import digest, fingerprints
from stillery.errors import StilleryError
from stillery.events.editing import read_edits
from stillery.events.edits import Edit
from stillery.events.event_tasks import Analysis, analyze_periods
from stillery.events.scenes import updated_scenes
from stillery.events.sub_events import update_sub_events
from stillery.events.time_use import time_use
from stillery.frames.merge import merge
from stillery.frames.offsets import has_new_offsets, was_merged_again
from stillery.ingest.streams import corrected, with_periods
from stillery.ingest.tables import ANALYZED_TABLES, EVENTS, FRAMES, SCENES, TIME_USE
from stillery.ingest.timeline import month
from stillery.stages.run import Run, day_groups, stale_periods
from stillery.version import __version__

# A merge is repeated for new offsets, and again only if it withheld or freed their evidence.
_MOST_MERGES = 8


def analyze(run: Run) -> None:
    if not run.state.changed:
        return
    if was_merged_again(run):
        merge(run)
    check_camera_names(run)
    for _ in range(_MOST_MERGES):
        _analyze(run)
        if not has_new_offsets(run):
            return
        merge(run)
    raise StilleryError(
        "The cameras' offsets change with each file that they put in a private time or place, so "
        "nothing was published. Pin them with `clock_offsets`."
    )


def _analyze(run: Run) -> None:
    state, settings = run.state, run.settings
    run.writer.restore(ANALYZED_TABLES, run.published)
    analysis = Analysis(
        run.recipe,
        run.vocabulary,
        settings.event_gap_minutes * 60,
        settings.event_detail,
        settings.keyframes,
    )
    timeline = run.load("timeline")
    order = with_periods(_on_one_clock(timeline, update_clocks(run, timeline)), analysis.gap_s)
    timed = timeline.filter(time_known="full").select("frame_id", "key", "owner", "camera")
    del timeline
    edits = read_edits(run.unpublished())
    wanted = _fingerprints(run, order, analysis, edits)
    stale, months = stale_periods(wanted, run.published.read(EVENTS, ["period", "inputs"]))
    is_stale = pl.col("period").is_in(list(stale))

    fresh = _find_events(run, analysis, edits, order.filter(is_stale)).with_columns(
        inputs=pl.col("period").replace_strict(wanted, return_dtype=pl.String)
    )
    before = run.published.read(EVENTS, partitions=months)
    fresh, scenes = updated_scenes(run, fresh, replaced=before.filter(is_stale), stale=stale)
    events = pl.concat([before.filter(~is_stale), fresh]).sort("period", "start_s", "event_id")
    events = events.with_columns(month=month(pl.col("period")))
    state.versions[EVENTS.name] = run.writer.replace(EVENTS, events, months)
    state.versions[SCENES.name] = run.writer.replace(SCENES, scenes)
    update_sub_events(run, timed.join(order.drop("stream", "period"), on="frame_id"))
    minutes = time_use(run.unpublished()).with_columns(month=month(pl.col("day")))
    state.versions[TIME_USE.name] = run.writer.replace(TIME_USE, minutes)
    state.counts |= {
        "events": run.unpublished().count(EVENTS),
        "scenes": scenes.filter(pl.col("events") > 1).height,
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


def _fingerprints(
    run: Run, order: pl.DataFrame, analysis: Analysis, edits: Sequence[Edit]
) -> dict[str, str]:
    options = {**vars(analysis), "recipe": analysis.recipe.id}
    salt = digest(__version__, options, run.settings.scene_similarity)
    marks = fingerprints(order.with_columns(contents=run.day_contents()), "period", salt)
    named = [frame_id for edit in edits for frame_id in edit.frame_ids]
    periods = dict(
        order.filter(pl.col("frame_id").is_in(named)).select("frame_id", "period").rows()
    )
    for edit in edits:
        for period in {periods[one] for one in edit.frame_ids if one in periods}:
            marks[period] = digest(marks[period], edit)
    return marks


def _find_events(
    run: Run, analysis: Analysis, edits: Sequence[Edit], order: pl.DataFrame
) -> pl.DataFrame:
    files = run.unpublished().files(FRAMES)
    order = order.with_columns(
        stream=pl.struct("period", "stream").hash(), number=pl.col("stream").rle_id().over("period")
    )
    frames_of = order.partition_by("period", as_dict=True)
    groups = list(day_groups({period: frames.height for (period,), frames in frames_of.items()}))

    def tasks() -> Iterator[Callable[[], int]]:
        for number, group in enumerate(groups):
            frames = pl.concat(frames_of[period,] for period in group)
            paths = [files[day].path for day in frames["day"].unique()]
            output = run.path(f"events/{number}.parquet")
            table = as_arrow(frames)
            yield partial(
                analyze_periods, run.store.location, analysis, edits, table, paths, output
            )

    if groups:
        list(run.cluster.run(run.prompt_tasks()))
    run.cluster.finish(tasks(), "analyze", order.height, "frames")
    found = (run.load(f"events/{number}") for number in range(len(groups)))
    return pl.concat([run.published.read(EVENTS, partitions=[]), *found])
