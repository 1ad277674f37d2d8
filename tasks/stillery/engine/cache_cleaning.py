"""Take out of the caches what belongs to no kept run, while others may be adding to them."""

import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

import polars as pl

from stillery.engine.caches import CLIP_SCORES_CACHE, DETECTIONS_CACHE, Cache
from stillery.engine.pruning import Pruner, sizes_in
from stillery.engine.store import as_frame
from stillery.ingest.tables import ASSETS, PICTURES
from stillery.storage.delta import Log
from stillery.storage.files import read_parquet
from stillery.storage.location import Location
from stillery.support.threads import ahead

# After this long, a file that its writer has not committed is abandoned.
_ABANDONED_S = 3600
_CLIPS, _PROMPTS = "cache/clips", "cache/prompts"
# The tables that say what the caches may be about, each with its column of ids.
_ID_COLUMNS = {PICTURES.name: "picture_id", ASSETS.name: "content_id"}
CACHES = {PICTURES.name: DETECTIONS_CACHE, ASSETS.name: CLIP_SCORES_CACHE}


def loses_ids(store: Location, oldest: Log, replaced: Collection[str]) -> bool:
    """Whether a picture or content goes with these files. Only their partitions are read."""
    if oldest.name not in CACHES:
        return False
    folders = {name.partition("/")[0] for name in replaced}
    successors = [file.name for file in oldest.files() if file.name.partition("/")[0] in folders]
    before, after = (_ids(store, oldest.name, files) for files in (replaced, successors))
    return not before.is_in(after.implode()).all()


def clean_caches(pruner: Pruner, table: str, kept: Iterable[Log]) -> None:
    """Of what is cached about a table's pictures or contents, keep what these versions hold."""
    store, cache = pruner.store, CACHES[table]
    clips = sizes_in(store / _CLIPS) if table == ASSETS.name else {}
    if not (clips or store.exists(f"tables/{cache.name}")):
        return
    ids = _ids(store, table, {file.name for log in kept for file in log.files()})
    _compact(pruner, cache, pl.col(_ID_COLUMNS[table]).is_in(ids.implode()))
    pruner.remove(_CLIPS, _without(clips, set(ids) if clips else (), separator="/"))


def clean_prompts(pruner: Pruner, recipe_ids: Collection[str]) -> None:
    prompts = sizes_in(pruner.store / _PROMPTS)
    pruner.remove(_PROMPTS, _without(prompts, recipe_ids, separator="-"))


def _without(files: Mapping[str, int], ids: Collection[str], separator: str) -> dict[str, int]:
    return {name: size for name, size in files.items() if name.rpartition(separator)[0] not in ids}


def _compact(pruner: Pruner, cache: Cache, is_kept: pl.Expr) -> None:
    store, folder = pruner.store, f"tables/{cache.name}"

    def compact() -> None:
        pruner.remove(folder, {file.name: file.size for file in cache.compact(store, is_kept)})

    def must_go(name: str) -> bool:
        """A young file that the log does not name may be about to be committed."""
        with suppress(FileNotFoundError):
            written = store.fs.modified(store.path(f"{folder}/{name}"))
            is_old = time.time() - written.timestamp() > _ABANDONED_S
            return is_old or not cache.rows(store, [name], ~is_kept)[0].is_empty()
        return False

    compact()
    stray = pruner.stray(cache.name, [log] if (log := Log.open(store, cache.name)) else [])
    if going := {name: size for name, size in stray.items() if must_go(name)}:
        pruner.remove(folder, going)
        # One that was committed meanwhile has to leave the log too.
        compact()
    if log := Log.open(store, cache.name):
        pruner.trim(log)


def _ids(store: Location, table: str, files: Iterable[str]) -> pl.Series:
    column = _ID_COLUMNS[table]
    none = pl.Series(column, [], pl.String)

    def read(name: str) -> pl.Series:
        # A lost file is for `verify` to report, and must not stop an erasure.
        with suppress(FileNotFoundError):
            return as_frame(read_parquet(store, f"tables/{table}/{name}", [column]))[column]
        return none

    return pl.concat([none, *ahead(read, files)]).drop_nulls().unique()
