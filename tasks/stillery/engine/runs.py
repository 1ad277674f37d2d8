"""The table of published runs. A run becomes visible through its row."""

import json
from typing import Any

import pyarrow as pa

from stillery.engine.table import COUNT, INSTANT, SMALL, TEXT, TEXTS, Subject, Table
from stillery.storage.delta import Log
from stillery.storage.files import read_parquet
from stillery.storage.location import Location

_JSON = {
    "versions": (TEXT, "each table's Delta version, as JSON"),
    "counts": (TEXT, "the run's [counts](running.md#a-runs-counts), as JSON"),
    "skipped": (TEXT, "the numbers of unused files by type, as JSON"),
    "seconds": (TEXT, "each stage's time, as JSON"),
    "revisions": (TEXT, "a hash for each table whose method has had a new version, as JSON"),
    "features": (TEXT, "the version, columns and counts of each feature of your own, as JSON"),
}
RUNS = Table(
    "runs",
    "One row for each of the last 1,000 published runs, those of `forget` included.",
    {
        "number": (COUNT, "from 1"),
        "run_id": (TEXT, "its name"),
        "started": (INSTANT, "when it was planned"),
        "finished": (INSTANT, "when it was published"),
        "stillery_version": (TEXT, "the release that made it"),
        "source": (TEXT, "where the archive was"),
        "model": (TEXT, "the model of its embeddings"),
        "revision": (TEXT, "that model's revision"),
        "preprocessing": (SMALL, "the version of the way that pictures are prepared for it"),
        "inputs": (TEXT, "a fingerprint of the listing and the settings"),
        **_JSON,
        "changed_settings": (TEXTS, "the settings that it changed"),
    },
    subject=Subject.STORE,
)


def read_runs(location: Location, log: Log | None) -> pa.Table:
    files = log.files() if log else []
    rows = read_parquet(location, files[0].path) if files else RUNS.schema.empty_table()
    return RUNS.completed(rows, RUNS.columns)


def last_run(runs: pa.Table) -> dict[str, Any] | None:
    if not runs.num_rows:
        return None
    (run,) = runs.slice(runs.num_rows - 1).to_pylist()
    return {**run, **{name: json.loads(run[name] or "{}") for name in _JSON}}


def with_run(runs: pa.Table, run: dict[str, Any]) -> pa.Table:
    row = run | {name: json.dumps(run.get(name, {})) for name in _JSON}
    row["number"] = runs["number"][-1].as_py() + 1 if runs.num_rows else 1
    return pa.concat_tables([runs, pa.Table.from_pylist([row], RUNS.schema)])
