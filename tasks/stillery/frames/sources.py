"""Find the file that holds each picture, and the files that a day can take as they are."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from stillery.engine.build import Build, Parts
from stillery.engine.store import every_file
from stillery.frames.staged import read_staged
from stillery.frames.tables import PICTURES
from stillery.ingest.assets import IS_EMBEDDED, PICTURE
from stillery.ingest.tables import ASSETS
from stillery.storage.files import DataFile, thumbnail_index
from stillery.support.threads import ahead
from stillery.video.tables import KEYFRAMES


def with_sources(build: Build, contents: pl.DataFrame, fresh: pl.DataFrame) -> pl.DataFrame:
    """Add each picture's `source`, and if that is a file of `pictures`' form, its `rows`.

    What was extracted again replaces what is stored. Otherwise a day's own file comes first.
    """
    staged = read_staged(build, ["picture_id", "quality", "pictures_file"]).filter(IS_EMBEDDED)
    staged = staged.select(
        "picture_id",
        source=pl.coalesce("pictures_file", "source"),
        rows=pl.when(pl.col("pictures_file").is_not_null()).then(pl.len().over("pictures_file")),
    )
    staged = pl.concat([staged, fresh], how="diagonal").unique("picture_id", keep="first")
    found = [contents.join(staged, on="picture_id").with_columns(is_staged=True)]
    contents = contents.join(staged, on="picture_id", how="anti")
    own = _stored(build, set(contents["day"].unique()))
    found.append(contents.join(own, on=["day", "picture_id"]))
    if (moved := contents.join(own, on=["day", "picture_id"], how="anti")).height:
        photos = build.published.read(ASSETS, ["day", "picture_id", "content_id"])
        before = pl.concat(
            [photos.select("day", PICTURE), build.published.read(KEYFRAMES, ["day", "picture_id"])]
        ).join(moved, on="picture_id", how="semi")
        elsewhere = _stored(build, set(before["day"].unique())).drop("day").unique("picture_id")
        found.append(moved.join(elsewhere, on="picture_id", how="left"))
    return pl.concat(found, how="diagonal_relaxed").with_columns(
        pl.col("is_staged").fill_null(False)
    )


def with_whole_files(
    build: Build, contents: pl.DataFrame, parts: Parts
) -> tuple[pl.DataFrame, list[DataFile], dict[str, DataFile]]:
    """Let each stale day keep or take over the files of which it wants every row.

    Returns the contents with `is_loose` for the others, those files, and each day's file to write.
    """
    is_stale = pl.col("day").is_in(list(parts.stale))
    keepable = {file.path: file for day in parts.stale for file in parts.keepable[day]}
    homes = {path: file.partition for path, file in keepable.items()}
    home = pl.col("source").replace_strict(homes, default=None, return_dtype=pl.String)
    is_whole = (pl.len().over("day", "source") == pl.col("rows")) & (
        pl.col("is_staged") | (home == pl.col("day"))
    )
    contents = contents.with_columns(is_loose=is_stale & ~is_whole.fill_null(False))
    whole = contents.filter(is_stale, ~pl.col("is_loose")).select("day", "source", "rows").unique()

    kept, taken, next_files = [], [], dict(parts.stale)
    for day, source, rows in whole.sort("day", "source").iter_rows():
        if source in keepable:
            kept.append(keepable[source])
        else:
            taken.append((source, replace(next_files[day], rows=rows)))
            next_files[day] = next_files[day].following(1)

    def take(move: tuple[str, DataFile]) -> DataFile:
        source, file = move
        build.store.copy(source, file.path)
        return replace(file, size=build.store.fs.size(build.store.path(source)))

    # A day's last file has to be new, since its name is what says that the day is up to date.
    settled = {file.partition for _, file in taken} - set(contents.filter("is_loose")["day"])
    to_write = {day: file for day, file in next_files.items() if day not in settled}
    return contents, kept + list(ahead(take, taken)), to_write


def _stored(build: Build, days: Collection[str]) -> pl.DataFrame:
    held = {} if build.is_outdated(PICTURES) else build.published.files(PICTURES)

    def listed(file: DataFile) -> pl.DataFrame:
        ids = pl.Series("picture_id", list(thumbnail_index(build.store, file.path)), pl.String)
        return ids.to_frame().with_columns(
            day=pl.lit(file.partition), source=pl.lit(file.path), rows=pl.lit(file.rows, pl.Int64)
        )

    files = every_file({day: own for day, own in held.items() if day in days})
    columns = dict.fromkeys(("picture_id", "day", "source"), pl.String) | {"rows": pl.Int64}
    return pl.concat([pl.DataFrame(schema=columns), *ahead(listed, files)])
