"""The workers of a cluster as they come and go, and which GPU each is to use."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stillery.config.settings import Settings
from stillery.errors import StilleryError, UsageError
from stillery.runtime.survey import describe_worker
from stillery.version import __version__

if TYPE_CHECKING:
    from distributed import Client

_ANSWER_TIMEOUT_S = 20
_SCHEDULER_TIMEOUT_S = 60
_PAUSE_S = 0.02


def scheduler_lost() -> StilleryError:
    return StilleryError(
        "The Dask scheduler went away. Finished shards are kept, so running again resumes."
    )


@dataclass(frozen=True)
class Worker:
    host: str
    threads: int
    gpu: str | None


class WorkerPool:
    def __init__(
        self, client: "Client", settings: Settings, supply: Callable[[], int] | None = None
    ) -> None:
        """`supply` says how many workers there can still be, where that is known."""
        self._supply = supply
        self._client = client
        self._settings = settings
        # GPU workers that an autoscaler starts come late, which `worker_wait_s` allows for.
        self._expects_gpu = bool(
            settings.scheduler and "worker_wait_s" in settings.model_fields_set
        )
        self.workers: dict[str, Worker] = {}

    def refresh(self) -> None:
        """Forget the workers that left, and check those that came. Each is asked only once."""
        if self._client.status != "running":
            raise scheduler_lost()
        try:
            threads = self._client.nthreads(callback_timeout=_SCHEDULER_TIMEOUT_S)
        except OSError as error:
            raise scheduler_lost() from error
        self.workers = {address: one for address, one in self.workers.items() if address in threads}
        answers = self.ask(describe_worker, sorted(threads.keys() - self.workers.keys()))
        # A worker that cannot be reached is leaving, or is asked again next time.
        reports = {
            address: _checked(address, answer)
            for address, answer in answers.items()
            if not isinstance(answer, OSError)
        }
        # Those with least choice choose first.
        for address in sorted(reports, key=lambda address: len(reports[address]["gpus"])):
            host, gpus = reports[address]["host"], reports[address]["gpus"]
            self.workers[address] = Worker(host, threads[address], self._idlest(host, gpus))
            self._expects_gpu |= bool(gpus)

    def ask(self, question: Callable[[], Any], addresses: list[str]) -> dict[str, Any]:
        """Each worker's answer, or its exception."""
        with suppress(TimeoutError):
            if addresses:
                options: dict[str, Any] = {"callback_timeout": _ANSWER_TIMEOUT_S}
                return dict(
                    self._client.run(question, workers=addresses, on_error="return", **options)
                )
        return dict.fromkeys(addresses, TimeoutError(f"no answer in {_ANSWER_TIMEOUT_S} s"))

    def wait_for(self, *, gpu: bool = False, at_least: int = 1) -> dict[str, Worker]:
        """The workers that are fit for a task, as soon as there are any."""
        wait_s = self._settings.worker_wait_s
        deadline = time.monotonic() + wait_s
        while len(fit := self._fit(gpu)) < at_least:
            if self._supply and self._supply() < at_least:
                raise StilleryError(
                    "The workers on this machine were killed, or could not start. Finished shards "
                    "are kept, so running again resumes."
                )
            is_late = time.monotonic() > deadline
            if gpu and self.workers and (is_late or not self._expects_gpu):
                raise (StilleryError if self._expects_gpu else UsageError)(
                    f"The device is set to {self._settings.device}, but the cluster has no usable "
                    "GPU. Use `--device auto`, check the driver with `nvidia-smi`, or set "
                    "`worker_wait_s` to wait for a GPU worker that is on its way."
                )
            if is_late:
                raise StilleryError(
                    f"The Dask cluster has had no worker for {wait_s:g} s. "
                    "Start one with `dask worker`, or raise `worker_wait_s`."
                )
            time.sleep(_PAUSE_S)
            self.refresh()
        return fit

    def _fit(self, gpu: bool) -> dict[str, Worker]:
        return {address: one for address, one in self.workers.items() if one.gpu or not gpu}

    def _idlest(self, host: str, gpus: list[str]) -> str | None:
        users = Counter(_card(one.host, one.gpu) for one in self.workers.values() if one.gpu)
        return min(gpus, key=lambda gpu: users[_card(host, gpu)], default=None)


def _card(host: str, gpu: str) -> str:
    """A number names a card on one host. A UUID does so across containers too."""
    return f"{host}/{gpu}" if gpu.isdigit() else gpu


def _checked(address: str, answer: Any) -> dict[str, Any]:
    if isinstance(answer, Exception):
        raise UsageError(
            f"The worker at {address} cannot load Stillery {__version__} ({answer}). "
            "Install the same version on every worker."
        )
    if answer["version"] != __version__:
        raise UsageError(
            f"The worker at {address} on {answer['host']} has Stillery {answer['version']}, and "
            f"this run has {__version__}. Install the same version on both."
        )
    return dict(answer)
