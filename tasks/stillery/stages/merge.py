"""Merge: fold the shards into the tables, rebuilding only the days that they touch."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl
import pyarrow as pa

from stillery.archive import streams
from stillery.archive.timeline import derive_frames, month
from stillery.jobs.rebuild import Day, rebuild_days
from stillery.progress import progress
from stillery.stages.assets import count_assets, updated_assets
from stillery.stages.companions import merged_context, with_notes, write_companions
from stillery.stages.run import Run, day_groups
from stillery.stages.staged import read_staged
from stillery.store.files import DataFile
from stillery.store.schemas import (
    ASSETS,
    COMPANIONS,
    CONTEXT,
    FACTS,
    FRAME_METADATA,
    FRAMES,
    OUTCOME,
    PICTURES,
)
from stillery.store.writer import fingerprints

_HAS_PICTURE = pl.col("width").is_not_null()


def merge(run: Run) -> None:
    state = run.state
    if not state.changed:
        assert run.published.run is not None
        before = run.published.run["counts"]
        unchanged = before["extracted"] + before["unchanged"]
        state.counts = (
            before | state.counts | {"extracted": 0, "embedded": 0, "unchanged": unchanged}
        )
        return
    run.writer.restore([ASSETS, COMPANIONS, CONTEXT, PICTURES, FRAMES], run.published)
    known = run.published.read(ASSETS)
    staged = read_staged(run, [*OUTCOME, *FACTS])
    listed = run.load("pictures")
    assets = updated_assets(known, listed, staged, run.settings, run.keeps_recipe)

    companions = run.load("companions")
    everyone = {*assets["owner"].unique(), *run.load("owners")["owner"]}
    spans = merged_context(run, companions, everyone)
    frames, members = derive_frames(
        assets.filter(_HAS_PICTURE), companions, spans, run.settings, run.source.root
    )
    write_companions(run, with_notes(companions, spans, frames), spans)
    frames = frames.select(*FRAME_METADATA, "day").sort("day", "local_time", "key")
    assets = assets.join(members, on="key", how="left").sort("key")
    contents = assets.filter(_HAS_PICTURE).select("day", "content_id").unique()

    _rebuild_days(run, frames, _sources(run, known, staged, contents))
    assets = assets.with_columns(month=month(pl.col("day")))
    state.versions[ASSETS.name] = run.writer.replace(ASSETS, assets)
    run.save("timeline", frames.select(streams.COLUMNS))
    state.counts |= count_assets(assets, listed, run.load("shards"), staged)
    state.counts["frames"] = frames.height


def _sources(
    run: Run, known: pl.DataFrame, staged: pl.DataFrame, contents: pl.DataFrame
) -> pl.DataFrame:
    """For each day's contents, a file to copy the features from: the day's own if possible."""
    files = run.published.files(PICTURES) if run.keeps_recipe else {}
    paths = {day: file.path for day, file in files.items()}
    source = pl.col("day").replace_strict(paths, default=None, return_dtype=pl.String)
    stored = known.select("day", "content_id", source=source).drop_nulls().unique()
    anywhere = pl.concat(
        [stored.drop("day"), staged.filter(_HAS_PICTURE).select("content_id", "source")]
    )
    return (
        contents.join(stored, on=["day", "content_id"], how="left")
        .join(anywhere.unique("content_id", keep="first"), on="content_id", how="left")
        .select("day", "content_id", source=pl.coalesce("source", "source_right"))
    )


def _rebuild_days(run: Run, frames: pl.DataFrame, contents: pl.DataFrame) -> None:
    packed = fingerprints(contents.drop("source"), "day", salt=run.recipe.id)
    described = fingerprints(frames, "day", salt=run.recipe.id)
    held = {table.name: run.published.files(table) for table in (PICTURES, FRAMES)}

    def differing(table: str, wanted: dict[str, str]) -> set[str]:
        files = held[table]
        return {day for day in wanted if day not in files or files[day].fingerprint != wanted[day]}

    repacked = differing(PICTURES.name, packed)
    touched = repacked | differing(FRAMES.name, described)
    is_touched = pl.col("day").is_in(list(touched))
    frames_of = frames.filter(is_touched).partition_by("day", as_dict=True, include_key=False)
    contents_of = contents.filter(is_touched).partition_by("day", as_dict=True)

    def tasks() -> Iterator[Callable[[], list[DataFile]]]:
        for group in day_groups({day: contents_of[day,].height for day in touched}):
            days = [
                Day(
                    frames_of[day,].to_arrow().cast(pa.schema(FRAME_METADATA)),
                    DataFile.new(FRAMES, day, described[day]),
                    DataFile.new(PICTURES, day, packed[day]) if day in repacked else None,
                )
                for day in group
            ]
            needed = pl.concat(contents_of[day,] for day in group).rows()
            yield partial(rebuild_days, run.store.location, days, needed)

    written: list[DataFile] = []
    with progress("merge", len(touched), "days") as advance:
        for files in run.cluster.run(tasks()):
            written += files
            advance(sum(file.table == FRAMES.name for file in files))
    for table in (PICTURES, FRAMES):
        added = [file for file in written if file.table == table.name]
        emptied = held[table.name].keys() - described.keys()
        run.state.versions[table.name] = run.writer.swap(table, added, emptied)
