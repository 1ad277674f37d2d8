"""Remove the table files that only old runs need."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

from stillery.errors import UsageError
from stillery.store.delta import Log
from stillery.store.lease import Lease
from stillery.store.schemas import TABLES
from stillery.store.store import Store, storage_errors
from stillery.threads import ahead

_MOST_DAYS = 36_500


@storage_errors()
def clean_store(store: Store, keep_days: float) -> dict[str, Any]:
    """A run stays readable for `keep_days` after the next one has taken its place."""
    if not 0 <= keep_days <= _MOST_DAYS:
        raise UsageError(f"The days to keep must be from 0 to {_MOST_DAYS:,}.")
    lease = Lease(store.location, f"clean-{uuid.uuid4().hex[:6]}")
    with lease.held(starts_run=True, ends_run=True):
        runs = store.runs().select(["number", "finished", "versions"]).to_pylist()
        horizon = datetime.now(UTC) - timedelta(keep_days)
        replaced = sum(run["finished"] <= horizon for run in runs[1:])
        kept = [json.loads(run["versions"]) for run in runs[replaced:]]
        sizes = []
        for table in TABLES:
            versions = {versions[table.name] for versions in kept if table.name in versions}
            sizes += _clean_table(store, table.name, versions, lease)
    oldest = runs[replaced]["number"] if runs else 1
    return {"files": len(sizes), "bytes": sum(sizes), "oldest_run": oldest}


def _clean_table(store: Store, name: str, versions: set[int], lease: Lease) -> list[int]:
    """The newest version stays too, published or not, as other Delta readers open that one."""
    logs = ahead(lambda version: Log.open(store.location, name, version), [None, *versions])
    needed = {file.name for log in logs if log for file in log.files()}
    folder = store.location / f"tables/{name}"

    def remove(file: str) -> int:
        size: int = folder.fs.size(folder.path(file))
        folder.remove(file)
        return size

    held = (file for file in folder.names() if not file.startswith("_delta_log/"))
    unneeded = [file for file in held if file.endswith(".parquet") and file not in needed]
    lease.check()
    return list(ahead(remove, unneeded))
