"""Check all that a run needs, and say how to mend what is wrong. Nothing is left behind."""

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from stillery.config.settings import Settings
from stillery.engine.store import Store, taken_folders
from stillery.errors import StilleryError, without_secrets
from stillery.ingest.listing import list_entries
from stillery.models import recipe
from stillery.privacy.kept_settings import KeptSettings
from stillery.runtime.access import unreadable
from stillery.runtime.cluster import Cluster
from stillery.stages.runner import check_places
from stillery.storage.lease import check_conditional_writes
from stillery.storage.location import Location
from stillery.version import __version__

_TIMEOUT_S = 20
_CONNECT_TIMEOUT_S = 5
_WORKER_WAIT_S = {"own": 5, "embedded": 60}
_ENTRIES_TRIED = 1000
_REMEDIES = {
    "source": "Check the path, the endpoint and the keys. A run must be able to list and read it.",
    "store": "Choose a store or a new folder, outside the source, that this user may write to.",
    "conditional writes": "Use storage that honours `If-None-Match: *`, or a disk with hard links.",
    "model": "Name a SigLIP or CLIP model on the hub, or a folder that holds one.",
    "cluster": "Check `scheduler` and the TLS variables, and start workers with this Stillery.",
    "worker access": "Give every worker the same keys, endpoint and mounts as this machine.",
    "gpu": "Check `nvidia-smi` and that torch is a CUDA build on a worker, or use `--device auto`.",
}


def examine(source: Location | None, store: Location | None, settings: Settings) -> dict[str, Any]:
    doctor = _Doctor(settings)
    if source:
        doctor.check("source", partial(_in_time, doctor.source, source))
    if store and doctor.check("store", partial(_in_time, doctor.store, store, source)):
        doctor.check("conditional writes", partial(_in_time, _conditional_writes, store))
    doctor.check("model", partial(_in_time, doctor.model))
    wait_s = min(
        settings.worker_wait_s, _WORKER_WAIT_S["own" if settings.scheduler else "embedded"]
    )
    hasty = settings.model_copy(update={"worker_wait_s": wait_s})
    place = store or Location.parse(".")
    with closing(Cluster(hasty, place, connect_timeout_s=_CONNECT_TIMEOUT_S)) as cluster:
        if doctor.check("cluster", partial(doctor.workers, cluster)):
            doctor.check("worker access", partial(doctor.access, cluster, store))
            doctor.check("gpu", partial(doctor.gpus, cluster))
    return {"ok": all(check["ok"] for check in doctor.checks), "checks": doctor.checks}


class _Doctor:
    """Each check returns what it found, or raises."""

    def __init__(self, settings: Settings) -> None:
        self.checks: list[dict[str, Any]] = []
        self._settings = settings
        self._published: recipe.Recipe | None = None
        # A file from each place that this machine can read, for the workers to try.
        self._samples: dict[str, Location] = {}
        self._may_write = False

    def check(self, name: str, look: Callable[[], str]) -> bool:
        try:
            found, remedy = look(), None
        except Exception as error:  # Whatever goes wrong is a finding.
            kind = "" if isinstance(error, StilleryError) else f"{type(error).__name__}: "
            found, remedy = f"{kind}{error}", _REMEDIES[name]
        found = without_secrets(found)
        self.checks.append({"name": name, "ok": not remedy, "found": found, "remedy": remedy})
        return not remedy

    def source(self, source: Location) -> str:
        for key, size, _, _, is_cold in islice(list_entries(source, []), _ENTRIES_TRIED):
            if size and not is_cold:
                source.read(key, 1)
                self._samples["source"] = source / key
                return f"{source} can be listed and read."
        raise StilleryError(f"{source} holds no file that can be read.")

    def store(self, store: Location, source: Location | None) -> str:
        check_places(source, store)
        if is_store := Store.is_at(str(store)):
            tables = Store.open(str(store)).published()
            self._published = tables.recipe
            self._settings = KeptSettings.read(tables).filling(self._settings)
        elif taken := taken_folders(store):
            raise StilleryError(f"It is not a store, and a store would overwrite its {taken[0]!r}.")
        with _probe(store) as probe:
            probe.fs.cat_file(probe.root)
        self._may_write = True
        state = "is a store in a known format" if is_store else "will be made by the first run"
        return f"{store} {state}, and can be written to."

    def model(self) -> str:
        found = recipe.resolve(self._settings.model, self._settings.revision, self._published)
        if (folder := Path(found.model)).is_absolute():
            if not any(folder.glob("*.safetensors")):
                raise StilleryError(f"The model folder {folder} has no weights in safetensors.")
            self._samples["model"] = Location.parse(folder / "config.json")
        is_changed = self._published and self._published.id != found.id
        if is_changed and not self._settings.confirm_model_change:
            raise StilleryError(
                "The store was built with another model. Name that one, or set "
                "`confirm_model_change` to extract everything again."
            )
        return f"{found.model} at revision {found.revision[:8]}."

    def workers(self, cluster: Cluster) -> str:
        workers = cluster.pool.workers.values()
        where = self._settings.scheduler or "A cluster on this machine"
        threads = sum(worker.threads for worker in workers)
        return f"{where} has {len(workers)} workers with {threads} threads, Stillery {__version__}."

    def access(self, cluster: Cluster, store: Location | None) -> str:
        files = dict(self._samples)
        with ExitStack() as stack:
            if store and self._may_write:
                files["store"] = stack.enter_context(_probe(store))
            answers = cluster.pool.ask(partial(unreadable, files), list(cluster.pool.workers))
        if problems := [
            f"{address} cannot read {' or '.join(answer)}."
            if isinstance(answer, list)
            else f"{address}: {answer}."
            for address, answer in answers.items()
            if answer
        ]:
            raise StilleryError(" ".join(problems))
        return f"Every worker can read: {', '.join(files)}." if files else "Nothing to try."

    def gpus(self, cluster: Cluster) -> str:
        workers, device = cluster.pool.workers.values(), self._settings.device
        if count := sum(bool(worker.gpu) for worker in workers):
            return f"{count} of {len(workers)} workers have a GPU, and the device is {device}."
        if device.startswith("cuda"):
            raise StilleryError(f"The device is set to {device}, but no worker has a usable GPU.")
        return "No worker has a GPU, so models run on the CPU."


def _conditional_writes(store: Location) -> str:
    with _probe(store) as probe:
        folder, name = probe.split()
        check_conditional_writes(folder, name, b"second")
        folder.remove(name)
        if not folder.create(name, b"third"):
            raise StilleryError("The storage refuses a conditional write to a free name.")
    return "Of two writers of one name, the second is refused."


@contextmanager
def _probe(store: Location) -> Iterator[Location]:
    """A short-lived file in the store or, so as to make no folder, in the nearest that exists."""
    folder, name = store, f".doctor-{uuid.uuid4().hex}"
    if store.is_local:
        path = Path(store.root)
        folder = Location.parse(next(one for one in (path, *path.parents) if one.exists()))
    folder.write(name, b"first")
    try:
        yield folder / name
    finally:
        folder.remove(name)


def _in_time(look: Callable[..., str], *arguments: Any) -> str:
    """Storage clients retry for minutes. A daemon thread can be left to it."""
    outcome: Future[str] = Future()

    def work() -> None:
        try:
            outcome.set_result(look(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(_TIMEOUT_S)
    if not outcome.done():
        raise StilleryError(f"No answer in {_TIMEOUT_S} s.")
    return outcome.result()
