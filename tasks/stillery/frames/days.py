"""Bring the days of the `pictures` and `frames` tables up to date, on Dask."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import polars as pl
import pyarrow as pa

from stillery.engine.store import as_arrow
from stillery.engine.writer import digest, fingerprints
from stillery.frames.rebuild import Day, rebuild_days
from stillery.frames.staged import read_staged
from stillery.ingest.tables import (
    ASSETS,
    CAMERA_SETTINGS,
    FRAME_METADATA,
    FRAMES,
    KEYFRAMES,
    PICTURES,
)
from stillery.stages.run import Run, day_groups
from stillery.storage.files import DataFile
from stillery.support.progress import progress


def rebuild_touched_days(
    run: Run, frames: pl.DataFrame, assets: pl.DataFrame, members: pl.DataFrame, fresh: pl.DataFrame
) -> None:
    """`fresh` names the staged `source` file of each key frame that this run has embedded."""
    contents = members.select("day", "picture_id").unique()
    packed = fingerprints(contents, "day", salt=run.recipe.id)
    described = fingerprints(frames, "day", salt=run.recipe.id)
    redone = members.join(assets.select("key", "generation").drop_nulls(), on="key")
    for day, generation in redone.group_by("day").agg(pl.sum("generation")).iter_rows():
        packed[day], described[day] = (digest(one[day], generation) for one in (packed, described))
    repacked = _differing(packed, run.published.files(PICTURES))
    touched = repacked | _differing(described, run.published.files(FRAMES))

    contents = _with_sources(run, contents.filter(pl.col("day").is_in(list(touched))), fresh)
    facts = assets.select("key", "width", "height", *CAMERA_SETTINGS)
    frames = frames.filter(pl.col("day").is_in(list(touched))).join(facts, on="key")
    frames_of, contents_of = map(_by_day, (frames, contents))

    def day_task(day: str) -> Day:
        rows = frames_of(day).sort("local_time", "key").select(FRAME_METADATA.keys())
        return Day(
            as_arrow(rows).cast(pa.schema(FRAME_METADATA)),
            DataFile.new(FRAMES, day, described[day]),
            DataFile.new(PICTURES, day, packed[day]) if day in repacked else None,
        )

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for group in day_groups({day: contents_of(day).height for day in touched}):
            needed = pl.concat(contents_of(day) for day in group).rows()
            yield partial(rebuild_days, run.store.location, list(map(day_task, group)), needed)

    written: list[DataFile] = []
    with progress("merge", len(touched), "days") as advance:
        for files in run.cluster.run(tasks()):
            written += files
            advance(sum(file.table == FRAMES.name for file in files))
    for table in (PICTURES, FRAMES):
        added = [file for file in written if file.table == table.name]
        emptied = run.published.files(table).keys() - described.keys()
        run.state.versions[table.name] = run.writer.swap(table, added, emptied)


def _by_day(rows: pl.DataFrame) -> Callable[[str], pl.DataFrame]:
    """Look up one day's rows at a time, without a second copy of them all."""
    positions = rows.select("day").with_row_index().partition_by("day", as_dict=True)
    return lambda day: rows[positions[day,]["index"]]


def _differing(wanted: Mapping[str, str], held: Mapping[str, DataFile]) -> set[str]:
    return {day for day in wanted if day not in held or held[day].fingerprint != wanted[day]}


def _with_sources(run: Run, contents: pl.DataFrame, fresh: pl.DataFrame) -> pl.DataFrame:
    """Add the file to copy each picture's features from: its day's own, if that has them."""
    files = run.published.files(PICTURES) if run.keeps_recipe else {}
    paths = {day: file.path for day, file in files.items()}
    source = pl.col("day").replace_strict(paths, default=None, return_dtype=pl.String)
    photos = run.published.read(ASSETS, ["day", "content_id"]).rename({"content_id": "picture_id"})
    stored = pl.concat([photos, run.published.read(KEYFRAMES, photos.columns)])
    stored = stored.join(contents, "picture_id", "semi")
    stored = stored.with_columns(source=source).drop_nulls().unique()
    staged = read_staged(run, ["picture_id", "kind"]).filter(kind="picture")
    # What was extracted again replaces what is stored.
    for rows in (staged, fresh):
        stored = stored.join(rows, on="picture_id", how="anti")
    anywhere = pl.concat(rows.select("picture_id", "source") for rows in (stored, staged, fresh))
    return (
        contents.join(stored, on=["day", "picture_id"], how="left")
        .join(anywhere.unique("picture_id", keep="first"), on="picture_id", how="left")
        .select("day", "picture_id", source=pl.coalesce("source", "source_right"))
    )
