"""Nightly feature tables and daily summaries from lifelog, photo and video archives."""

from stillery.api import (
    classify,
    clean,
    doctor,
    evaluate,
    events,
    export,
    forget,
    review,
    run,
    run_stage,
    search,
    settings,
    status,
    summarize,
    table,
    train,
    trips,
    tune,
    verify,
)
from stillery.errors import StilleryError, UsageError
from stillery.features.declaration import feature
from stillery.version import __version__

__all__ = [
    "StilleryError",
    "UsageError",
    "__version__",
    "classify",
    "clean",
    "doctor",
    "evaluate",
    "events",
    "export",
    "feature",
    "forget",
    "review",
    "run",
    "run_stage",
    "search",
    "settings",
    "status",
    "summarize",
    "table",
    "train",
    "trips",
    "tune",
    "verify",
]
