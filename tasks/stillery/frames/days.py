"""Bring the days of the `pictures` and `frames` tables up to date, on Dask."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from stillery.engine.build import Build, day_groups
from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import as_arrow
from stillery.engine.table import schema_of
from stillery.frames.rebuild import Day, rebuild_days
from stillery.frames.staged import read_staged
from stillery.frames.tables import FRAME_METADATA, FRAMES, PICTURES
from stillery.ingest.assets import IS_EMBEDDED, PICTURE
from stillery.ingest.tables import ASSETS, CAMERA_SETTINGS
from stillery.storage.files import DataFile
from stillery.support.progress import progress
from stillery.video.tables import KEYFRAMES


def rebuild_touched_days(
    build: Build,
    frames: pl.DataFrame,
    assets: pl.DataFrame,
    members: pl.DataFrame,
    fresh: pl.DataFrame,
) -> None:
    """`fresh` names the staged `source` file of each key frame that this run has embedded."""
    contents = members.select("day", "picture_id").unique()
    # What was extracted again has the same ids, and other features.
    redone = members.join(assets.select("key", "generation").drop_nulls(), on="key")
    generations = dict(redone.group_by("day").agg(pl.sum("generation")).iter_rows())

    def inputs(rows: pl.DataFrame) -> dict[str, object]:
        return {day: (own, generations.get(day)) for day, own in fingerprints(rows, "day").items()}

    packed, described = build.parts(PICTURES, inputs(contents)), build.parts(FRAMES, inputs(frames))
    touched = packed.stale.keys() | described.stale.keys()
    contents = _with_sources(build, contents.filter(pl.col("day").is_in(list(touched))), fresh)
    facts = assets.select("key", "width", "height", *CAMERA_SETTINGS)
    frames = frames.filter(pl.col("day").is_in(list(touched))).join(facts, on="key")
    frames_of, contents_of = map(_by_day, (frames, contents))

    def day_task(day: str) -> Day:
        rows = frames_of(day).sort("local_time", "key").select(FRAME_METADATA.keys())
        return Day(
            day,
            as_arrow(rows).cast(schema_of(FRAME_METADATA)),
            described.stale.get(day),
            packed.stale.get(day),
        )

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for group in day_groups({day: contents_of(day).height for day in touched}):
            needed = pl.concat(contents_of(day) for day in group).rows()
            yield partial(rebuild_days, build.store, list(map(day_task, group)), needed)

    written: list[DataFile] = []
    with progress("merge", len(touched), "days") as advance:
        for files in build.cluster.run(tasks()):
            written += files
            advance(len({file.partition for file in files}))
    packed.commit(written)
    described.commit(written)


def _by_day(rows: pl.DataFrame) -> Callable[[str], pl.DataFrame]:
    """Look up one day's rows at a time, without a second copy of them all."""
    positions = rows.select("day").with_row_index().partition_by("day", as_dict=True)
    return lambda day: rows[positions[day,]["index"]]


def _with_sources(build: Build, contents: pl.DataFrame, fresh: pl.DataFrame) -> pl.DataFrame:
    """Add the file to copy each picture's features from: its day's own, if that has them."""
    files = {} if build.is_outdated(PICTURES) else build.published.files(PICTURES)
    paths = {day: file.path for day, file in files.items()}
    source = pl.col("day").replace_strict(paths, default=None, return_dtype=pl.String)
    photos = build.published.read(ASSETS, ["day", "picture_id", "content_id"]).select(
        "day", PICTURE
    )
    stored = pl.concat([photos, build.published.read(KEYFRAMES, photos.columns)])
    stored = stored.join(contents, "picture_id", "semi")
    stored = stored.with_columns(source=source).drop_nulls().unique()
    staged = read_staged(build, ["picture_id", "quality"]).filter(IS_EMBEDDED)
    # What was extracted again replaces what is stored.
    for rows in (staged, fresh):
        stored = stored.join(rows, on="picture_id", how="anti")
    anywhere = pl.concat(rows.select("picture_id", "source") for rows in (stored, staged, fresh))
    return (
        contents.join(stored, on=["day", "picture_id"], how="left")
        .join(anywhere.unique("picture_id", keep="first"), on="picture_id", how="left")
        .select("day", "picture_id", source=pl.coalesce("source", "source_right"))
    )
