"""Bring the days of the `pictures` and `frames` tables up to date, on Dask."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import polars as pl

from stillery.engine.build import Build, day_groups
from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import as_arrow
from stillery.frames.rebuild import Day, rebuild_days
from stillery.frames.sources import with_sources, with_whole_files
from stillery.frames.tables import FRAME_METADATA, FRAMES, PICTURES
from stillery.ingest.tables import CAMERA_SETTINGS
from stillery.recognition.prompts import prompt_tasks, stored_vocabulary
from stillery.storage.files import DataFile
from stillery.support.progress import progress


def rebuild_touched_days(
    build: Build,
    frames: pl.DataFrame,
    assets: pl.DataFrame,
    members: pl.DataFrame,
    fresh: pl.DataFrame,
    within: Collection[str] | None,
) -> None:
    """`fresh` names the staged `source` file of each key frame that this run has embedded.

    Only the days `within` go if they have no frames.
    """
    contents = members.select("day", "picture_id").unique()
    # What was extracted again has the same ids, and other features.
    redone = members.join(assets.select("key", "generation").drop_nulls(), on="key")
    generations = dict(redone.group_by("day").agg(pl.sum("generation")).iter_rows())

    def inputs(rows: pl.DataFrame) -> dict[str, object]:
        return {day: (own, generations.get(day)) for day, own in fingerprints(rows, "day").items()}

    packed = build.parts(PICTURES, inputs(contents), within=within)
    described = build.parts(FRAMES, inputs(frames), within=within)
    touched = packed.stale.keys() | described.stale.keys()
    contents = with_sources(build, contents.filter(pl.col("day").is_in(list(touched))), fresh)
    contents, whole, to_write = with_whole_files(build, contents, packed)
    facts = assets.select("key", "width", "height", *CAMERA_SETTINGS)
    frames = frames.filter(pl.col("day").is_in(list(touched))).join(facts, on="key")
    frames_of, contents_of = map(_by_day, (frames, contents))

    def day_task(day: str) -> Day:
        return Day(
            day,
            as_arrow(frames_of(day).select(FRAME_METADATA.keys())),
            as_arrow(contents_of(day).select("picture_id", "source", "is_staged", "is_loose")),
            described.stale.get(day),
            to_write.get(day),
            described.keepable[day],
        )

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for group in day_groups({day: contents_of(day).height for day in touched}):
            yield partial(
                rebuild_days, build.store, list(map(day_task, group)), build.recipe, words
            )

    words = stored_vocabulary(build)
    if touched:
        list(build.cluster.run(prompt_tasks(build.store, build.recipe, words)))
    with progress("merge", len(touched), "days") as advance:
        for files in build.cluster.run(tasks()):
            whole += files
            advance(len({file.partition for file in files}))
    packed.commit(whole)
    described.commit(whole)


def _by_day(rows: pl.DataFrame) -> Callable[[str], pl.DataFrame]:
    """Look up one day's rows at a time, without a second copy of them all."""
    positions = rows.select("day").with_row_index().partition_by("day", as_dict=True)
    return lambda day: rows[positions[day,]["index"]]
