"""Run tasks on Dask. The cluster is reached, or started, only once there is work for it."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from stillery.errors import StilleryError
from stillery.jobs.worker import Host, run_task
from stillery.location import Location
from stillery.settings import Settings
from stillery.version import __version__

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

_CONNECT_TIMEOUT_S = 15
_LOOK_AT_WORKERS_EVERY_S = 2


class Cluster:
    def __init__(self, settings: Settings, store: Location) -> None:
        self._settings = settings
        self._store = store
        self._resources = ExitStack()
        self._client: Client | None = None

    def close(self) -> None:
        self._resources.close()

    def run(self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Yield results as they come. Tasks are drawn from `tasks` only as workers get free."""
        waiting = iter(tasks)
        running: set[Any] = set()
        if (first := next(waiting, None)) is None:
            return
        from distributed import KilledWorker, wait
        from distributed.client import ClosedClientError
        from distributed.comm.core import CommClosedError

        client = self._connect()
        host, looked = self._look_at_workers(), time.monotonic()
        queue = [first]
        try:
            while True:
                room = 2 * sum(host.slots.values()) - len(running) - len(queue)
                queue += islice(waiting, max(room, 0))
                running |= {self._submit(client, task, host) for task in queue}
                queue.clear()
                if not running:
                    return
                with suppress(TimeoutError), client.as_current():
                    wait(running, _LOOK_AT_WORKERS_EVERY_S, "FIRST_COMPLETED")
                for future in [future for future in running if future.done()]:
                    running.remove(future)
                    yield future.result()
                if time.monotonic() - looked > _LOOK_AT_WORKERS_EVERY_S:
                    host, looked = self._look_at_workers(), time.monotonic()
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise StilleryError(
                "The Dask scheduler went away. Finished shards are kept, so running again resumes."
            ) from error
        except KilledWorker as error:
            raise StilleryError(
                "Workers kept dying on one task, most likely for lack of memory. Finished shards "
                "are kept, so running again resumes."
            ) from error
        finally:
            with suppress(Exception):  # The scheduler may be what failed.
                client.cancel(list(running))

    def _submit(self, client: "Client", task: Callable[[], Any], host: Host) -> Any:
        # Wrapped, so that Dask neither searches the task's data nor prints it in its logs.
        return client.submit(run_task, _Opaque(task), host, key=f"stillery-{uuid.uuid4().hex}")

    def _connect(self) -> "Client":
        from distributed import Client

        from stillery.jobs.embedded import embedded_cluster

        if self._client is None:
            address, workers = self._settings.scheduler, 0
            if not address:
                address, workers = self._resources.enter_context(embedded_cluster(self._settings))
            try:
                self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise StilleryError(f"No Dask scheduler answers at {address}: {error}") from error
            self._resources.callback(self._client.close)
            self._look_at_workers(at_least=max(workers, 1))
        return self._client

    def _look_at_workers(self, at_least: int = 1) -> Host:
        assert self._client is not None
        deadline = time.monotonic() + self._settings.worker_wait_s
        while len(threads := self._client.nthreads()) < at_least:
            if time.monotonic() > deadline:
                raise StilleryError(
                    f"The Dask cluster has had no worker for {self._settings.worker_wait_s:g} s. "
                    "Start one with `dask worker`, or raise `worker_wait_s`."
                )
            time.sleep(0.05)
        slots: Counter[str] = Counter()
        for address, count in threads.items():
            slots[address.rpartition(":")[0]] += count
        return Host(__version__, self._store, self._settings.threads, dict(slots))


class _Opaque:
    def __init__(self, task: Callable[[], Any]) -> None:
        self._task = task

    def __call__(self) -> Any:
        return self._task()
