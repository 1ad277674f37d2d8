"""Open a store for a command."""

import logging
from os import PathLike

from stillery.config.settings import Settings, load_settings
from stillery.engine.store import Store
from stillery.privacy.forgotten import unfinished
from stillery.storage.failures import storage_errors
from stillery.storage.lease import Lease

log = logging.getLogger(__name__)


@storage_errors()
def open_store(place: str | PathLike[str], settings: Settings | None = None) -> Store:
    """An erasure that was interrupted is finished first, unless a writer is at work."""
    store = Store.open(place)
    if unfinished(store.location) and not Lease.is_held(store.location):
        from stillery.stages.forget import finish_forgetting

        log.warning("Finishing an erasure that was interrupted.")
        finish_forgetting(store, settings or load_settings(None, {}))
    return store
