"""Nightly feature tables and daily summaries from lifelog and photo archives."""

from stillery.api import events, run, run_stage, status
from stillery.errors import StilleryError, UsageError
from stillery.version import __version__

__all__ = ["StilleryError", "UsageError", "__version__", "events", "run", "run_stage", "status"]
