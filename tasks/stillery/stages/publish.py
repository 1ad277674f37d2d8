"""End a run: publish its tables, and remove what must not outlast it."""

import logging
from datetime import UTC, datetime

from stillery.engine.cleaning import remove_history
from stillery.errors import StilleryError
from stillery.privacy import forgotten
from stillery.privacy.withholding import erase_decisions
from stillery.stages.run import Run
from stillery.storage.lease import Lease
from stillery.version import __version__

log = logging.getLogger(__name__)


def publish(run: Run, lease: Lease) -> None:
    state, store = run.state, run.store.location
    erasures = state.erasures + ([forgotten.begin_erasing_history(store)] if state.erases else [])
    if erasures:
        erase_decisions(run)
    run.writer.publish(
        vars(state)
        | state.recipe
        | {
            "run_id": run.id,
            "started": datetime.fromisoformat(state.started),
            "finished": datetime.now(UTC),
            "stillery_version": __version__,
            "source": str(run.source),
        }
    )
    lease.check()  # The scratch folders may be a successor's by now.
    clear_scratch(run)
    if erasures:
        remove_history(run.store, lease, 0)
        forgotten.finish(store, erasures)
        return
    try:
        remove_history(run.store, lease, run.settings.keep_days)
    except StilleryError as error:
        log.warning("The run is published, and the next will remove old history: %s", error)


def clear_scratch(run: Run) -> None:
    for scratch in ("work", "staging"):
        (run.store.location / scratch).clear()
