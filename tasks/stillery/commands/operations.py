"""How the runs went, for whoever looks after them."""

import json
from collections.abc import Sequence
from typing import Any

from stillery.commands.status import read_status
from stillery.engine.owners import narrowed
from stillery.engine.store import Store
from stillery.storage.failures import storage_errors

MOST_RUNS = 60
MOST_FILES = 1000


@storage_errors()
def read_operations(store: Store, owners: Sequence[str] = ()) -> dict[str, Any]:
    """The last published runs, newest first, and the first of the files that need attention."""
    runs, status = store.runs(), read_status(narrowed(store.published(), owners))
    # A run's counts and times are everyone's.
    recent = [] if owners else runs.slice(max(runs.num_rows - MOST_RUNS, 0)).to_pylist()
    return {
        "runs": [_described(run) for run in reversed(recent)],
        "counts": status["counts"],
        "failures": status["failures"][:MOST_FILES],
        "failure_count": len(status["failures"]),
        "problems": status["problems"][:MOST_FILES],
        "problem_count": len(status["problems"]),
    }


def _described(run: dict[str, Any]) -> dict[str, Any]:
    counts, seconds = json.loads(run["counts"]), json.loads(run["seconds"])
    extracted, extract_s = counts["extracted"], seconds.get("extract")
    return {
        **{name: run[name] for name in ("number", "run_id", "model", "stillery_version")},
        **{name: run[name].isoformat(timespec="seconds") for name in ("started", "finished")},
        "counts": counts,
        "skipped": json.loads(run["skipped"]),
        "seconds": seconds,
        "total_s": round(sum(seconds.values()), 2),
        "files_per_s": round(extracted / extract_s, 2) if extracted and extract_s else None,
    }
