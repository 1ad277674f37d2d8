"""Worker processes on this machine. They can start before there is a scheduler to join.

This module is light, so that a run can start them before it imports anything else.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

import psutil

from stillery.config.settings import Settings
from stillery.runtime.survey import free_memory, visible_gpus

LOOPBACK = "127.0.0.1"
# Tasks in one process share a model. Beyond this many, they wait for the interpreter's lock.
_TASKS_PER_CPU_WORKER = 4
# On a GPU each task has a process, which needs about this much of the host and of the card.
_MOST_TASKS_PER_GPU, _CORES_PER_GPU_TASK, _BYTES_PER_GPU_TASK = 8, 2, 4e9
# Dask would wake up fifty times a second, and serve pages, for a dashboard that is not there.
QUIET_DASK = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
# These pools would otherwise take every core. Each task gives torch its own share.
_POOLS = (
    *("POLARS_MAX_THREADS", "RAYON_NUM_THREADS"),
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
)
_ENVIRONMENT = dict.fromkeys(_POOLS, "1") | {
    "DASK_LOGGING__DISTRIBUTED": "error",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}

log = logging.getLogger(__name__)


class LocalWorkers:
    """A worker that dies is replaced, unless it never came as far as joining the scheduler."""

    def __init__(self, settings: Settings, *, waits_for_storage: bool = False) -> None:
        self._settings, self._waits_for_storage = settings, waits_for_storage
        self._changing = threading.RLock()
        self._keepers: list[threading.Thread] = []
        self._processes: dict[int, psutil.Popen] = {}
        self._joined: set[int] = set()
        self._invitation = b""
        self._is_closed = False

    def start(self, *, for_model: bool = False) -> None:
        """`for_model` has them import torch while they wait. A second call does nothing."""
        if self._keepers or self._settings.scheduler:
            return
        for tasks, gpu in self._layout():
            first = self._spawn(tasks, gpu, for_model)
            keeper = threading.Thread(target=self._keep, args=[first, tasks, gpu], daemon=True)
            keeper.start()
            self._keepers.append(keeper)

    def send_to(self, address: str, security: object) -> None:
        with self._changing:
            self._invitation = pickle.dumps((address, security))
            for process in self._processes.values():
                self._tell_address(process)

    def count(self) -> int:
        """The workers that are there or on their way."""
        return sum(keeper.is_alive() for keeper in self._keepers)

    def note_joined(self, pid: int) -> None:
        self._joined.add(pid)

    def kill(self, pid: int) -> None:
        """Workers hold nothing that is not in the store, so there is no need to ask them."""
        with suppress(KeyError, psutil.NoSuchProcess):
            worker = self._processes[pid]
            for process in [worker, *worker.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def close(self) -> None:
        with self._changing:
            self._is_closed = True
            for pid in self._processes:
                self.kill(pid)
        for keeper in self._keepers:
            keeper.join()

    def _layout(self) -> list[tuple[int, str]]:
        """For each worker, how many tasks it runs at once and which GPU it sees."""
        from dask.system import CPU_COUNT

        settings = self._settings
        gpus = [] if settings.device == "cpu" else visible_gpus()
        if index := settings.device.partition(":")[2]:
            gpus = gpus[int(index) : int(index) + 1]
        cores = settings.threads or CPU_COUNT
        if gpus:
            room = min(cores / _CORES_PER_GPU_TASK, _memory_limit() / _BYTES_PER_GPU_TASK)
            most = min(room / len(gpus), _MOST_TASKS_PER_GPU)
            return [
                (max(1, int(min(most, free_memory(gpu) / _BYTES_PER_GPU_TASK))), gpu)
                for gpu in gpus
            ]
        workers = -(-cores // _TASKS_PER_CPU_WORKER)
        # One task more takes the core that another leaves while it waits, if all cores are ours.
        spare = self._waits_for_storage and cores >= CPU_COUNT
        return [(len(range(worker, cores, workers)) + spare, "") for worker in range(workers)]

    def _spawn(self, tasks: int, gpu: str, for_model: bool = False) -> psutil.Popen:
        # A fresh interpreter, because multiprocessing would import the caller's script again.
        command = [sys.executable, "-P", "-m", "stillery.runtime.local_worker", str(tasks)]
        process = psutil.Popen(
            command + ["--torch"] * for_model,
            env=os.environ | _ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": gpu},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        threading.Thread(target=_log_lines, args=[process.stderr], daemon=True).start()
        self._processes[process.pid] = process
        self._tell_address(process)
        return process

    def _keep(self, process: psutil.Popen, tasks: int, gpu: str) -> None:
        while True:
            process.wait()
            with self._changing:
                del self._processes[process.pid]
                process.stdin.close()
                if self._is_closed or process.pid not in self._joined:
                    return
                self._joined.remove(process.pid)
                process = self._spawn(tasks, gpu)

    def _tell_address(self, process: psutil.Popen) -> None:
        if self._invitation:
            with suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), self._invitation)


def _memory_limit() -> int:
    from distributed.system import MEMORY_LIMIT

    return int(MEMORY_LIMIT)


def _log_lines(output: IO[bytes]) -> None:
    """What a worker prints goes through this process's log, and so takes its format."""
    with output:
        for line in output:
            log.warning("worker: %s", line.decode(errors="replace").rstrip())
