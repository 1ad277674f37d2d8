"""What surrounds every task on a worker: checks, its share of the cores, and the loaded model."""

import os
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from stillery.errors import UsageError
from stillery.models.recipe import Recipe
from stillery.runtime.feeder import in_feeder
from stillery.runtime.isolation import DecodeGuard, Precautions, guarded
from stillery.runtime.task import GpuTask
from stillery.storage.location import Location
from stillery.version import __version__

if TYPE_CHECKING:
    from stillery.models.extractor import Extractor

_task = threading.local()
# Importing torch from two threads at once can deadlock.
_importing = threading.Lock()
# Loading is when a worker needs most memory, so one model loads at a time.
loading = threading.Lock()
_wanting_extractor = threading.Lock()


@dataclass(frozen=True)
class Host:
    """What the driver knows and a worker does not."""

    version: str
    store: Location
    cores: int | None
    slots: dict[str, int]
    # The card that each GPU worker is to use, by its address.
    gpus: dict[str, str]
    precautions: Precautions


def run_task(task: Callable[[], Any], host: Host) -> Any:
    from dask.system import CPU_COUNT
    from distributed import get_worker

    if host.version != __version__:
        raise UsageError(
            f"The worker on {socket.gethostname()} has Stillery {__version__}, and this run has "
            f"{host.version}. Install the same version on both."
        )
    _check_store(host.store)
    worker = get_worker()
    # CUDA reads this when it is first used, so that every library stays on the one card.
    if (gpu := host.gpus.get(worker.address)) and os.environ.get("CUDA_VISIBLE_DEVICES") != gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    slots = host.slots.get(worker.address.rpartition(":")[0], worker.state.nthreads)
    run = partial(_run, task, slots, host.cores or CPU_COUNT, host.precautions)
    is_fed = gpu and isinstance(task, GpuTask) and worker.state.nthreads > 1
    return in_feeder(run) if is_fed else run()


def _run(task: Callable[[], Any], slots: int, host_cores: int, precautions: Precautions) -> Any:
    _task.slots, _task.host_cores, _task.precautions = slots, host_cores, precautions
    pa.set_cpu_count(cores())
    return task()


def cores(tasks: int | None = None) -> int:
    """The calling task's share of its host's cores, which is larger if there are few `tasks`."""
    share: int = _task.host_cores // min(_task.slots, tasks or _task.slots)
    return max(1, share)


def decoding(files: Iterable[object]) -> AbstractContextManager[DecodeGuard]:
    """The guard through which the calling task is to decode these files."""
    return guarded(getattr(_task, "precautions", None), files)


def import_torch() -> None:
    with _importing:
        import cv2  # noqa: F401

        from stillery.models import extractor, text  # noqa: F401


def start_torch(threads: int) -> None:
    import_torch()
    import cv2
    import torch

    from stillery.models import hardware

    torch.set_num_threads(threads)
    cv2.setNumThreads(1)
    hardware.keep_freed_memory()


def load_extractor(recipe: Recipe, device: str, precision: str) -> "Extractor":
    """The model stays loaded from one task to the next."""
    with _wanting_extractor:
        return _extractor(recipe, device, precision)


@lru_cache(maxsize=1)
def _extractor(recipe: Recipe, device: str, precision: str) -> "Extractor":
    from stillery.models.extractor import Extractor
    from stillery.models.hardware import choose_device

    chosen = choose_device(device)
    with loading:
        return Extractor(recipe.folder(), chosen, precision)


@cache
def _check_store(store: Location) -> None:
    if not store.exists("lease"):
        raise UsageError(
            f"The worker on {socket.gethostname()} cannot see the store {store}. On a cluster, "
            "keep the source and the store in object storage or on a shared mount."
        )
