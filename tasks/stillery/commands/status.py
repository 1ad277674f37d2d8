"""What a store holds."""

from typing import Any

import polars as pl

from stillery.classifiers.saved import model_path, read_models
from stillery.engine.store import Snapshot
from stillery.events.scenes import recurring_scenes
from stillery.events.tables import EVENTS
from stillery.features.progress import failed_files
from stillery.frames.tables import FRAMES
from stillery.ingest.tables import ASSETS, COMPANIONS, PROBLEM
from stillery.storage.failures import storage_errors
from stillery.words.speech.failures import unheard_files

_STATES = ("ok", "partial", "failed", "archived", "expired")


@storage_errors()
def read_status(tables: Snapshot) -> dict[str, Any]:
    if (run := tables.run) is None or (recipe := tables.recipe) is None:
        lists: dict[str, list[Any]] = {"failures": [], "problems": [], "classifiers": []}
        return {"last_run": None, "counts": {}, "skipped": {}, "features": {}, **lists}
    assets = tables.read(
        ASSETS, ["key", "state", "error", "retry", "owner", "day", "kind", "readable_s"]
    )
    states = dict(assets["state"].value_counts().iter_rows())
    damage = pl.format(
        "damaged video: the last readable frame ends at {} s", pl.col("readable_s").round(1)
    )
    failures = (
        assets.with_columns(error=pl.coalesce("error", damage)).drop_nulls("error").sort("key")
    )
    companions = tables.read(COMPANIONS, ["key", "kind", "error", "note"])
    problems = companions.select("key", error=PROBLEM)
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
            **{state: states.get(state, 0) for state in _STATES},
            **{
                f"{kind}s": (assets["kind"] == kind).sum() for kind in ("picture", "video", "sound")
            },
            **{table.name: tables.count(table) for table in (FRAMES, EVENTS)},
            "scenes": recurring_scenes(tables).height,
            "sidecars": companions["kind"].is_in(["xmp", "takeout", "subtitles"]).sum(),
            "logs": (companions["kind"] == "log").sum(),
            "held_back": run["counts"].get("held_back", 0),
            "owners": assets["owner"].n_unique(),
            "days": assets.filter(pl.col("day").str.contains(r"^\d"))["day"].n_unique(),
        },
        "skipped": run["skipped"],
        "failures": failures.select("key", "state", "error", "retry").to_dicts()
        + failed_files(tables)
        + unheard_files(tables),
        "features": run["features"],
        "problems": problems.drop_nulls().to_dicts(),
        "classifiers": [
            {
                **{name: model.report[name] for name in ("name", "labels", "examples", "accuracy")},
                "parts": list(model.classifier.parts),
                "file": str(tables.location / model_path(model.name)),
                "problem": model.misfit(recipe),
            }
            for model in read_models(tables.location)
        ],
    }
