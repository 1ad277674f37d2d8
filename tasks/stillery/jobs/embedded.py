"""A Dask cluster on this machine, listening on loopback only."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

import psutil
from dask.system import CPU_COUNT
from distributed import LocalCluster

from stillery.jobs.survey import visible_gpus
from stillery.settings import Settings

_LOOPBACK = "127.0.0.1"
# Tasks in one process share a model. Beyond this many, they wait for the interpreter's lock.
_TASKS_PER_CPU_WORKER = 4
_TASKS_PER_GPU_WORKER = 2
_WORKER_ENVIRONMENT = {
    "DASK_LOGGING__DISTRIBUTED": "error",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    # These pools would otherwise take every core. Each task gives torch its own share.
    "POLARS_MAX_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

log = logging.getLogger(__name__)


@contextmanager
def embedded_cluster(settings: Settings) -> Iterator[tuple[str, Callable[[], int]]]:
    """Yield the scheduler's address, and a count of the workers that are there or on their way."""
    with ExitStack() as stack:
        scheduler = LocalCluster(
            n_workers=0,
            host=_LOOPBACK,
            protocol="tcp://",
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(scheduler)
        nannies = []
        for tasks, gpu in _worker_layout(settings):
            nannies.append(_start_worker(scheduler.scheduler_address, tasks, gpu))
            stack.callback(_kill, nannies[-1])
        yield scheduler.scheduler_address, lambda: sum(nanny.poll() is None for nanny in nannies)


def _worker_layout(settings: Settings) -> list[tuple[int, str]]:
    """For each worker, how many tasks it runs at once and which GPU it sees."""
    gpus = [] if settings.device == "cpu" else visible_gpus()
    if index := settings.device.partition(":")[2]:
        gpus = gpus[int(index) : int(index) + 1]
    if gpus:
        return [(_TASKS_PER_GPU_WORKER, gpu) for gpu in gpus]
    cores = settings.threads or CPU_COUNT
    workers = -(-cores // _TASKS_PER_CPU_WORKER)
    return [(len(range(worker, cores, workers)), "") for worker in range(workers)]


def _start_worker(address: str, tasks: int, gpu: str) -> psutil.Popen:
    # A fresh interpreter, because multiprocessing would import the caller's script again.
    command = [
        *(sys.executable, "-P", "-m", "distributed.cli.dask_worker", address),
        *("--host", _LOOPBACK, "--no-dashboard", "--dashboard-address", f"{_LOOPBACK}:0"),
        *("--nthreads", str(tasks), "--memory-limit", "0", "--death-timeout", "30"),
    ]
    environment = os.environ | _WORKER_ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": gpu}
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    nanny = psutil.Popen(command, env=environment, stderr=subprocess.PIPE, **quiet)
    threading.Thread(target=_log_lines, args=[nanny.stderr], daemon=True).start()
    return nanny


def _log_lines(output: IO[bytes]) -> None:
    """What a worker prints goes through this process's log, and so takes its format."""
    with output:
        for line in output:
            log.warning("worker: %s", line.decode(errors="replace").rstrip())


def _kill(nanny: psutil.Popen) -> None:
    """Workers hold nothing that is not in the store, so there is no need to wait for them."""
    with suppress(psutil.NoSuchProcess):
        for process in [nanny, *nanny.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    nanny.wait()
