"""Remove what only old runs need.

An ordinary night touches only the tables that the runs which just expired had changed, and finds
their files in the log. Now and then a sweep lists everything, for what killed writers left.
If no table was written since the last, it keeps to `runs` and the caches.
"""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa

from stillery.engine.cache_cleaning import clean_caches, clean_prompts, compact_caches, loses_ids
from stillery.engine.pruning import Pruner
from stillery.engine.store import Store
from stillery.engine.table import Catalog
from stillery.engine.writer import Writer
from stillery.errors import StilleryError, UsageError
from stillery.models.recipe import Recipe
from stillery.storage.delta import Log
from stillery.storage.failures import storage_errors
from stillery.storage.lease import Lease
from stillery.storage.location import Location
from stillery.support.threads import ahead

_MOST_DAYS = 36_500
# The most that may pass between two sweeps.
_SWEEP_DAYS, _SWEEP_RUNS = 7, 50
_PROGRESS = "cache/cleaned.json"
_TABLES_AT_ONCE = 4

RunRow = dict[str, Any]


@dataclass(frozen=True)
class _Progress:
    """How far cleaning has got."""

    swept_at: float
    swept_run: int = 1
    oldest_run: int = 1
    oldest_versions: dict[str, int] = field(default_factory=dict)
    # No run has written to a table since the last sweep.
    is_tidy: bool = False

    def write(self, store: Location) -> None:
        store.write(_PROGRESS, json.dumps(asdict(self)).encode())


def note_writing(store: Location) -> None:
    """To be called before a run writes to any table's folder, since it may be killed."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        if (progress := _Progress(**json.loads(store.read(_PROGRESS)))).is_tidy:
            replace(progress, is_tidy=False).write(store)


@storage_errors()
def clean_store(store: Store, catalog: Catalog, keep_days: float) -> dict[str, Any]:
    if not 0 <= keep_days <= _MOST_DAYS:
        raise UsageError(f"The days to keep must be from 0 to {_MOST_DAYS:,}.")
    lease = Lease(store.location, f"clean-{uuid.uuid4().hex[:6]}")
    with lease.held(starts_run=True, ends_run=True):
        return remove_history(store, catalog, lease, keep_days, sweeps=True)


@storage_errors()
def remove_history(
    store: Store, catalog: Catalog, lease: Lease, keep_days: float, *, sweeps: bool = False
) -> dict[str, Any]:
    """A run stays readable for `keep_days` after the next one has taken its place.

    The caller holds the lease, and has nothing left to publish.
    """
    now, runs = datetime.now(UTC), store.runs()
    progress, pruner = _read_progress(store.location, runs), Pruner(store.location, lease)
    expired = sum(end <= now - timedelta(keep_days) for end in runs["finished"][1:].to_pylist())
    kept = [run for run in runs[expired:].to_pylist() if run["number"] >= progress.oldest_run]
    oldest_run, newest_run = (kept[0]["number"], kept[-1]["number"]) if kept else (1, 1)
    versions = _versions(catalog, kept)
    oldest = {name: some[0] for name, some in versions.items() if some}
    # Version 1 replaces nothing.
    due = [name for name in oldest if oldest[name] > progress.oldest_versions.get(name, 1)]
    # What a killed run wrote must not outlast the history either.
    interval_s = timedelta(min(keep_days, _SWEEP_DAYS)).total_seconds()
    is_time = abs(now.timestamp() - progress.swept_at) >= interval_s
    is_time |= newest_run - progress.swept_run >= _SWEEP_RUNS
    sweeps |= is_time and not progress.is_tidy

    # Where `runs` has been lost, the tables are all that is left.
    if (sweeps or is_time or due) and (kept or not keep_days):
        # If this is killed, the next one gives up the same runs, and sweeps.
        _Progress(0, oldest_run=oldest_run).write(store.location)
        if sweeps:
            _sweep(store, catalog, pruner, kept)
        else:
            list(
                ahead(
                    lambda name: _expire(pruner, catalog, name, versions[name]),
                    due,
                    _TABLES_AT_ONCE,
                )
            )
        if sweeps or is_time:
            _sweep_the_rest(store, catalog, pruner, kept, compacts=not sweeps)
            progress = _Progress(now.timestamp(), newest_run, is_tidy=True)
        replace(progress, oldest_run=oldest_run, oldest_versions=oldest).write(store.location)
    return {
        "files": len(pruner.sizes),
        "bytes": sum(pruner.sizes),
        "log_entries": len(pruner.entries),
        "oldest_run": oldest_run,
    }


def _read_progress(store: Location, runs: pa.Table) -> _Progress:
    if not runs.num_rows:
        return _Progress(0)
    with suppress(FileNotFoundError, ValueError, TypeError):
        progress = _Progress(**json.loads(store.read(_PROGRESS)))
        # It is of no use beside tables that came back from a backup.
        if progress.oldest_run <= runs["number"][-1].as_py():
            return progress
    return _Progress(runs["finished"][0].as_py().timestamp())


def _versions(catalog: Catalog, runs: Sequence[RunRow]) -> dict[str, list[int]]:
    """Each table's versions in these runs, oldest first."""
    named = [json.loads(run["versions"]) for run in runs]
    return {
        t.name: sorted({one[t.name] for one in named if t.name in one}) for t in catalog.versioned
    }


def _open(store: Location, table: str, versions: Sequence[int]) -> list[Log]:
    """Without those that an earlier cleaning has removed."""
    return [log for log in ahead(lambda version: Log.open(store, table, version), versions) if log]


def _expire(pruner: Pruner, catalog: Catalog, table: str, versions: Sequence[int]) -> None:
    if not (oldest := Log.open(pruner.store, table, versions[0])):
        return
    replaced = pruner.replaced(oldest)
    if loses_ids(pruner.store, catalog, oldest, replaced):
        clean_caches(pruner, catalog, table, _open(pruner.store, table, versions))
    pruner.remove(f"tables/{table}", replaced)
    pruner.trim(oldest)


def _sweep(store: Store, catalog: Catalog, pruner: Pruner, kept: Sequence[RunRow]) -> None:
    # Other Delta readers open a table's newest version, so that must need no other files.
    Writer(store, pruner.lease).restore(catalog.versioned, store.published())
    store.remove_abandoned_files()
    versions = _versions(catalog, kept)
    list(
        ahead(
            lambda name: _sweep_table(pruner, catalog, name, versions[name]),
            versions,
            _TABLES_AT_ONCE,
        )
    )


def _sweep_the_rest(
    store: Store, catalog: Catalog, pruner: Pruner, kept: Sequence[RunRow], compacts: bool
) -> None:
    """What idle nights and questions add to."""
    if runs := Log.open(store.location, "runs"):
        # Each run is a commit. A reader may have opened the log before the last of them.
        versions = [runs.version - back for back in reversed(range(len(kept)))]
        _sweep_table(pruner, catalog, "runs", versions)
    if compacts:
        compact_caches(pruner, catalog)
    recipes = (Recipe(run["model"], run["revision"], run["preprocessing"]) for run in kept)
    clean_prompts(pruner, {recipe.id for recipe in recipes})


def _sweep_table(pruner: Pruner, catalog: Catalog, table: str, versions: Sequence[int]) -> None:
    logs = _open(pruner.store, table, versions)
    if versions and (not logs or logs[-1].version != versions[-1]):
        raise StilleryError(f"The log of the table {table} is damaged. Run `stillery verify`.")
    clean_caches(pruner, catalog, table, logs)
    pruner.remove(f"tables/{table}", pruner.stray(table, logs))
    if oldest := logs[0] if logs else Log.open(pruner.store, table):
        pruner.trim(oldest)
    pruner.tidy(table)
