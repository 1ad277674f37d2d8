"""One function per command. Each returns what the command prints with `--json`.

Imports are inside the functions, so that `import stillery` costs nothing in a DAG file.
"""

from datetime import date
from os import PathLike
from typing import Any

Place = str | PathLike[str]

STAGES = ("plan", "extract", "merge", "analyze", "export")


def run(
    source: Place, store: Place, config: Place | None = None, **settings: Any
) -> dict[str, Any]:
    """Bring `store` up to date with the archive at `source`, and report what was done.

    Keyword arguments are settings. They override the environment and the TOML file `config`.
    """
    from stillery.settings import load_settings
    from stillery.stages.runner import run_stages

    return run_stages(STAGES, None, source, store, load_settings(config, settings))


def run_stage(
    stage: str,
    run_id: str,
    source: Place,
    store: Place,
    config: Place | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run one of the five stages, as an orchestrator does. A stage may be repeated."""
    from stillery.settings import load_settings
    from stillery.stages.runner import run_stages

    return run_stages([stage], run_id, source, store, load_settings(config, settings))


def status(store: Place) -> dict[str, Any]:
    """The last published run, what the store holds, and the files that could not be used."""
    from stillery.query.status import read_status
    from stillery.store.store import Store

    return read_status(Store.open(store).published())


def events(store: Place, day: date | str | None = None) -> list[dict[str, Any]]:
    """Events in time order: all of them, or those that start on one local day."""
    from stillery.query.events import list_events
    from stillery.store.store import Store

    return list_events(Store.open(store).published(), day)
