"""Take out of the caches what belongs to no kept run, while others may be adding to them."""

import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial

import polars as pl

from stillery.engine.caches import Cache
from stillery.engine.pruning import Pruner, sizes_in
from stillery.engine.store import as_frame
from stillery.engine.table import Catalog, Subject
from stillery.storage.delta import Log
from stillery.storage.files import read_parquet
from stillery.storage.location import Location
from stillery.support.threads import ahead

# After this long, a file that its writer has not committed is abandoned.
_ABANDONED_S = 3600
_PROMPTS = "cache/prompts"


def loses_ids(store: Location, catalog: Catalog, oldest: Log, replaced: Collection[str]) -> bool:
    """Whether a cache's subject goes with these files. Only their partitions are read."""
    folders = {name.partition("/")[0] for name in replaced}
    successors = [file.name for file in oldest.files() if file.name.partition("/")[0] in folders]
    for subject in _subjects(catalog, oldest.name):
        before, after = (_ids(store, subject, files) for files in (replaced, successors))
        if not before.is_in(after.implode()).all():
            return True
    return False


def clean_caches(pruner: Pruner, catalog: Catalog, table: str, kept: Iterable[Log]) -> None:
    """Of what is cached about the subjects that a table lists, keep what these versions hold."""
    store, files = pruner.store, {file.name for log in kept for file in log.files()}
    for subject in _subjects(catalog, table):
        ids = lru_cache(partial(_ids, store, subject, files))
        for one in catalog.caches:
            if one.subject is subject and store.exists(f"tables/{one.name}"):
                is_kept = pl.all_horizontal(pl.col(one.id_columns).is_in(ids().implode()))
                _compact(pruner, Cache(one), is_kept)
        for folder in (one.folder for one in catalog.file_caches if one.subject is subject):
            if sizes := sizes_in(store / folder):
                pruner.remove(folder, _without(sizes, set(ids()), separator="/"))


def compact_caches(pruner: Pruner, catalog: Catalog) -> None:
    for one in catalog.caches:
        if pruner.store.exists(f"tables/{one.name}"):
            _compact(pruner, Cache(one), pl.col(one.id_columns[0]).is_not_null())


def _subjects(catalog: Catalog, table: str) -> set[Subject]:
    subjects = {one.subject for one in catalog.caches} | {
        one.subject for one in catalog.file_caches
    }
    return {subject for subject in subjects if subject.home == table}


def clean_prompts(pruner: Pruner, recipe_ids: Collection[str]) -> None:
    prompts = sizes_in(pruner.store / _PROMPTS)
    pruner.remove(_PROMPTS, _without(prompts, recipe_ids, separator="-"))


def _without(files: Mapping[str, int], ids: Collection[str], separator: str) -> dict[str, int]:
    return {name: size for name, size in files.items() if name.rpartition(separator)[0] not in ids}


def _compact(pruner: Pruner, cache: Cache, is_kept: pl.Expr) -> None:
    store, folder = pruner.store, f"tables/{cache.table.name}"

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
    stray = pruner.stray(
        cache.table.name, [log] if (log := Log.open(store, cache.table.name)) else []
    )
    if going := {name: size for name, size in stray.items() if must_go(name)}:
        pruner.remove(folder, going)
        # One that was committed meanwhile has to leave the log too.
        compact()
    if log := Log.open(store, cache.table.name):
        pruner.trim(log)


def _ids(store: Location, subject: Subject, files: Iterable[str]) -> pl.Series:
    table, column = subject.home, subject.column
    none = pl.Series(column, [], pl.String)

    def read(name: str) -> pl.Series:
        # A lost file is for `verify` to report, and must not stop an erasure.
        with suppress(FileNotFoundError):
            return as_frame(read_parquet(store, f"tables/{table}/{name}", [column]))[column]
        return none

    return pl.concat([none, *ahead(read, files)]).drop_nulls().unique()
