"""What a store holds."""

from typing import Any

import polars as pl

from stillery.store.schemas import ASSETS
from stillery.store.store import Snapshot, storage_errors


@storage_errors()
def read_status(tables: Snapshot) -> dict[str, Any]:
    if (run := tables.run) is None:
        return {"last_run": None, "counts": {}, "skipped": {}, "failures": []}
    assets = tables.read(ASSETS, ["key", "state", "error", "retry", "owner", "day"])
    states = dict(assets["state"].value_counts().iter_rows())
    problems = assets.filter(pl.col("error").is_not_null()).sort("key")
    return {
        "last_run": {
            **{name: run[name] for name in ("number", "run_id", "model", "revision", "seconds")},
            **{name: run[name].isoformat(timespec="seconds") for name in ("started", "finished")},
            **{
                name: run["counts"][name]
                for name in ("extracted", "unchanged", "removed", "failed")
            },
        },
        "counts": {
            "assets": assets.height,
            **{state: states.get(state, 0) for state in ("ok", "failed", "archived", "expired")},
            **{name: run["counts"][name] for name in ("frames", "events", "scenes")},
            "owners": assets["owner"].n_unique(),
            "days": assets.filter(pl.col("day").str.contains(r"^\d"))["day"].n_unique(),
        },
        "skipped": run["skipped"],
        "failures": problems.select("key", "state", "error", "retry").to_dicts(),
    }
