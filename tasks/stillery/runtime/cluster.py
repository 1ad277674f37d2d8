"""Run tasks on Dask. The cluster is reached, or started, only once there is work for it."""

import operator
import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from stillery.config.settings import Settings
from stillery.errors import StilleryError
from stillery.runtime.isolation import Precautions
from stillery.runtime.local_workers import LocalWorkers
from stillery.runtime.pool import Worker, WorkerPool, scheduler_lost
from stillery.runtime.task import GpuTask, kept_dying
from stillery.runtime.worker import Host, run_task
from stillery.storage.location import Location
from stillery.support.progress import progress
from stillery.version import __version__

if TYPE_CHECKING:
    from distributed import Client

# For each future, its task and the workers that it is bound to, if it is.
_Running = dict[Any, tuple[Callable[[], Any], set[str] | None]]

_CONNECT_TIMEOUT_S = 15
_FETCH_TIMEOUT_S = 60
_LOOK_AT_WORKERS_EVERY_S = 2
_TASKS_PER_THREAD = 2


class Cluster:
    def __init__(
        self,
        settings: Settings,
        store: Location,
        local_workers: LocalWorkers | None = None,
        connect_timeout_s: float = _CONNECT_TIMEOUT_S,
    ) -> None:
        self._settings = settings
        self._store = store
        self._connect_timeout_s = connect_timeout_s
        self._resources = ExitStack()
        self._local_workers = local_workers or LocalWorkers(settings)
        self._resources.callback(self._local_workers.close)

    def expect_model_work(self) -> None:
        """Workers on this machine, if those are to be used, get ready in the background."""
        self._local_workers.start(for_model=True)

    def expect_work(self) -> None:
        self._local_workers.start()

    def close(self) -> None:
        self._resources.close()

    @property
    def pool(self) -> WorkerPool:
        return self._connection[1]

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return sum(worker.threads for worker in self.pool.workers.values())

    def finish(self, tasks: Iterable[Callable[[], int]], stage: str, total: int, unit: str) -> None:
        """Run tasks that each say how many of the `total` they did, and show the progress."""
        with progress(stage, total, unit) as advance:
            for count in self.run(tasks):
                advance(count)

    def run[Result](self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Yield results as they come. Tasks are drawn from `tasks` only as workers get free."""
        waiting = iter(tasks)
        if not (queue := deque(islice(waiting, 1))):
            return
        client, pool = self._connection
        from distributed import KilledWorker, wait
        from distributed.client import ClosedClientError
        from distributed.comm.core import CommClosedError

        running: _Running = {}
        # Dask blames a worker's death on all its tasks, so those that it gives up on run alone.
        blamed: deque[Callable[[], Result]] = deque()
        alone = None
        looked = float("-inf")
        try:
            while queue or blamed or running:
                if time.monotonic() - looked > _LOOK_AT_WORKERS_EVERY_S:
                    pool.refresh()
                    pool.wait_for()
                    queue += self._take_back_stranded(running)
                    looked = time.monotonic()
                if not running:
                    alone = blamed.popleft() if blamed else None
                    if alone:
                        self._submit(alone, running)
                while queue and not (blamed or alone) and self._submit(queue[0], running):
                    queue.popleft()
                    queue += islice(waiting, 0 if queue else 1)
                with suppress(TimeoutError), client.as_current():
                    wait(list(running), _LOOK_AT_WORKERS_EVERY_S, "FIRST_COMPLETED")
                for future in [future for future in running if future.done()]:
                    if future.status == "error":
                        pool.refresh()  # A newcomer without Stillery would explain it.
                    try:
                        result = future.result(_FETCH_TIMEOUT_S)
                    except TimeoutError:
                        if future.status == "error":
                            raise
                        continue  # Its worker left with the result, so it is computed again.
                    except KilledWorker:
                        if alone:
                            raise
                        blamed.append(running.pop(future)[0])
                        continue
                    del running[future]
                    yield result
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise scheduler_lost() from error
        except KilledWorker as error:
            raise kept_dying() from error
        finally:
            with suppress(Exception):  # The scheduler may be what failed.
                client.cancel(list(running))

    def _submit(self, task: Callable[[], Any], running: _Running) -> bool:
        """Send a task off, unless the workers that are fit for it have enough to do."""
        from dask.task_spec import Task
        from distributed.protocol.pickle import dumps

        client, pool = self._connection
        needs_gpu = self._settings.device.startswith("cuda") and isinstance(task, GpuTask)
        workers = pool.wait_for(gpu=needs_gpu)
        if len(running) >= _TASKS_PER_THREAD * sum(one.threads for one in workers.values()):
            return False
        # Sent as bytes, so that Dask neither searches nor logs the task's data, and so that a
        # worker without Stillery fails the task and does not die of it.
        call = Task(None, pickle.loads, dumps(partial(run_task, task, self._host(workers))))
        bound = set(workers) if needs_gpu else None
        key = f"stillery-{uuid.uuid4().hex}"
        running[client.submit(operator.call, call, key=key, workers=bound)] = task, bound
        return True

    def _take_back_stranded(self, running: _Running) -> list[Callable[[], Any]]:
        """Dask would keep a task for ever once all the workers that it is bound to have left."""
        client, pool = self._connection
        stranded = [
            future
            for future, (_, bound) in running.items()
            if bound and bound.isdisjoint(pool.workers)
        ]
        if stranded:
            client.cancel(stranded)
        return [running.pop(future)[0] for future in stranded]

    def _host(self, workers: dict[str, Worker]) -> Host:
        slots: Counter[str] = Counter()
        for address, worker in workers.items():
            slots[address.rpartition(":")[0]] += worker.threads
        gpus = {address: worker.gpu for address, worker in workers.items() if worker.gpu}
        gpus = {} if self._settings.device == "cpu" else gpus
        cores = self._settings.threads
        return Host(__version__, self._store, cores, dict(slots), gpus, self._precautions)

    @cached_property
    def _precautions(self) -> Precautions:
        return Precautions.of_store(self._store, self._settings.decode_deadline_s)

    @cached_property
    def _connection(self) -> "tuple[Client, WorkerPool]":
        self._local_workers.start()  # They import Dask while this process does.
        from distributed import Client

        from stillery.runtime.embedded import embedded_scheduler
        from stillery.runtime.tls import isolate_connections

        isolate_connections()
        address, supply, security = self._settings.scheduler, None, None
        if not address:
            embedded = embedded_scheduler(self._local_workers)
            address, security = self._resources.enter_context(embedded)
            supply = self._local_workers.count
        try:
            client = Client(
                address, timeout=self._connect_timeout_s, security=security, set_as_default=False
            )
        except (OSError, ValueError, TypeError) as error:  # The last: TLS without certificates.
            raise StilleryError(f"No Dask scheduler answers at {address}: {error}") from None
        self._resources.callback(client.close)
        pool = WorkerPool(client, self._settings, supply)
        pool.wait_for(at_least=max(supply(), 1) if supply else 1)
        return client, pool
