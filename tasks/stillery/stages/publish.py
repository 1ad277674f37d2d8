"""End a run: publish its tables, and remove what must not outlast it."""

import logging
from datetime import UTC, datetime

from stillery.engine.build import Build
from stillery.engine.cleaning import remove_history
from stillery.engine.history import SCRATCH
from stillery.engine.runs import RUNS
from stillery.engine.writer import Writer
from stillery.errors import StilleryError
from stillery.features.compute import STAGED
from stillery.features.tables import FAILURES, Records
from stillery.privacy import forgotten
from stillery.privacy.withholding import erase_decisions
from stillery.stages.catalog import catalog_of
from stillery.storage.location import Location
from stillery.version import __version__
from stillery.words.speech.tables import SPEECH_PIECES

log = logging.getLogger(__name__)


def publish(build: Build, writer: Writer) -> None:
    state, store, lease = build.state, build.store, writer.lease
    erasures = state.erasures + ([forgotten.begin_erasing_history(store)] if state.erases else [])
    if erasures:
        erase_decisions(build)
    writer.publish(
        vars(state)
        | state.recipe
        | {
            "run_id": build.work.run_id,
            "started": datetime.fromisoformat(state.started),
            "finished": datetime.now(UTC),
            "stillery_version": __version__,
            "source": str(build.source),
        }
    )
    lease.check()  # The scratch folders may be a successor's by now.
    clear_scratch(build.store, state.features)
    catalog = catalog_of(state.features)
    if erasures:
        remove_history(writer.store, catalog, lease, 0, sweeps=True)
        forgotten.finish(store, erasures)
        return
    try:
        remove_history(writer.store, catalog, lease, build.settings.keep_days)
    except StilleryError as error:
        log.warning("The run is published, and the next will remove old history: %s", error)


def clear_scratch(store: Location, features: Records) -> None:
    """Only its staged rows tell of a feature whose table was written and never published."""
    held = {table.name for table in (*catalog_of(features).tables, RUNS)}
    for scratch in SCRATCH:
        names = (store / scratch).names()
        paths = (f"{scratch}/{name}" for name in names)
        staged = {path.split("/")[2] for path in paths if path.startswith(f"{STAGED}/")}
        for name in staged | {FAILURES.name, SPEECH_PIECES.name} if staged else ():
            if name not in held:
                (store / f"tables/{name}").clear()
        (store / scratch).clear(names)
