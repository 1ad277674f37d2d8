"""A Dask scheduler in this process, for the workers on this machine. It listens on loopback.

Whoever reaches a scheduler can run code as this user, so it asks for a key that is new each time.
"""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import dask
from distributed import LocalCluster, Scheduler, SchedulerPlugin, Security

from stillery.runtime.local_workers import LOOPBACK, QUIET_DASK, LocalWorkers


@contextmanager
def embedded_scheduler(workers: LocalWorkers) -> Iterator[tuple[str, Security]]:
    """Yield the scheduler's address and its key."""
    security = Security.temporary()
    with dask.config.set(QUIET_DASK):
        scheduler = LocalCluster(
            n_workers=0,
            host=LOOPBACK,
            protocol="tls://",
            security=security,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False, "plugins": [_Attendance(workers)]},
            silence_logs=logging.CRITICAL,
        )
    with scheduler, closing(workers):
        workers.send_to(scheduler.scheduler_address, security)
        yield scheduler.scheduler_address, security


class _Attendance(SchedulerPlugin):
    def __init__(self, workers: LocalWorkers) -> None:
        self._workers = workers
        self._pids: dict[str, int] = {}

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._pids[worker] = scheduler.workers[worker].pid
        self._workers.note_joined(self._pids[worker])

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        """One that was given up for its silence is frozen, and cannot exit by itself."""
        self._workers.kill(self._pids.pop(worker, 0))
