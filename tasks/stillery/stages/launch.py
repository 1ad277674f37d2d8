"""Begin a run. This module is light, so that workers can start while the rest is imported."""

import os
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from stillery.config.settings import Settings
from stillery.runtime.local_workers import LocalWorkers
from stillery.storage.location import Location


def launch(
    stages: Sequence[str],
    run_id: str | None,
    source: str | os.PathLike[str],
    store: str | os.PathLike[str],
    settings: Settings,
) -> dict[str, Any]:
    archive, location = Location.parse(source), Location.parse(store)
    is_remote = not (archive.is_local and location.is_local)
    with closing(LocalWorkers(settings, waits_for_storage=is_remote)) as workers:
        # A new store is sure to need the model.
        if (
            "extract" in stages
            and location.is_local
            and not os.path.exists(location.path("tables"))
        ):
            workers.start(for_model=True)
        from stillery.stages.runner import run_stages

        return run_stages(stages, run_id, archive, location, settings, workers)
