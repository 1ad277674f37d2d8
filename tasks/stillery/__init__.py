"""Nightly feature tables and daily summaries from lifelog, photo and video archives."""

from stillery.api import evaluate, events, export, run, run_stage, search, status, summarize, tune
from stillery.errors import StilleryError, UsageError
from stillery.version import __version__

__all__ = [
    "StilleryError",
    "UsageError",
    "__version__",
    "evaluate",
    "events",
    "export",
    "run",
    "run_stage",
    "search",
    "status",
    "summarize",
    "tune",
]
