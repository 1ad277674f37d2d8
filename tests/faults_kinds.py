"""The faults. Each is a generator: it strikes, yields while the run goes on, and clears up."""

import json
import os
import re
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from archives import encode, picture

_READS_SOURCE = r"^(open|GET) \S*/archive/\S+\.(jpg|mp4|csv)$"
_KEEPS_WORKERS_BUSY = r"/archive/\S+\.(jpg|mp4)$|/staging/.*parquet|/tables/.*day=|/site/days/"
_WRITES = "^(PUT|POST|DELETE) "
_CONDITIONAL = " if-none-match$"
_ONLY_THE_DRIVER = r"^PUT .*/_delta_log/|^os.scandir .*/lease|/site/manifest|/work/.*state"
_RIVAL_WAIT_S = 30


@dataclass(frozen=True)
class Kind:
    strike: Callable
    # A pattern for the steps at which it may strike.
    at: str = ""
    places: tuple[str, ...] = ("disk", "s3")
    # A fault that is let loose a moment after its step can land within a write.
    is_late: bool = False


def _kill_worker(trial):
    trial.lane.cluster.worker.kill()
    trial.lane.cluster.start_worker()
    yield


def _kill_driver(trial):
    trial.may_be_killed = True
    trial.lane.driver.kill()
    yield


def _lose_scheduler(trial):
    trial.lane.cluster.scheduler.kill()
    yield
    trial.lane.restart_cluster()


def _spoil(faults, pattern, counts, trial):
    left = [trial.random.choice(faults)] * trial.random.choice(counts)
    trial.spoil = lambda step: left.pop() if left and re.search(pattern, step) else None
    yield


def _spoiling(*faults, at="", counts=(1, 1, 2, 4)):
    return Kind(partial(_spoil, faults, at, counts), at, ("s3",))


def _fill_disk(trial):
    """The folder is a small tmpfs of the campaign's own."""
    ballast = (disk := trial.lane.folder / "data") / "ballast"
    assert disk.is_mount()
    room = (stat := os.statvfs(disk)).f_bavail * stat.f_frsize
    with ballast.open("wb", buffering=0) as file:
        file.write(bytes(room - trial.random.choice([0, 4, 16, 64]) * 1024))
    yield
    ballast.unlink()


def _change_object(trial):
    """It comes back afterwards with its old change token, so a mix-up would stay for good."""
    key = trial.step.partition("/archive/")[2]
    data = trial.lane.archive[key]
    other = encode(picture(trial.number)) if key.endswith("jpg") else data[: len(data) // 2]
    trial.source.write(key, other)
    yield
    trial.lane.put(trial.source, {key: data})


def _remove_object(trial):
    trial.source.remove(key := trial.step.partition("/archive/")[2])
    yield
    trial.lane.put(trial.source, {key: trial.lane.archive[key]})


def _second_run(trial):
    trial.start_rival()
    yield


def _pause_holder(trial):
    """The driver sleeps past its lease, and wakes during or after its successor's run."""
    lane, leases = trial.lane, trial.store / "lease"
    lane.driver.process.signal(signal.SIGSTOP)
    for name in leases.names():
        leases.write(name, json.dumps(json.loads(leases.read(name)) | {"expires": 0}).encode())
    wakes_at = len(trial.steps) + trial.random.randrange(len(trial.clean.steps) * 5 // 4)
    trial.start_rival()
    deadline = time.monotonic() + _RIVAL_WAIT_S
    while len(trial.steps) < wakes_at and time.monotonic() < deadline:
        if lane.rival.has_ended(0.01):
            break
    lane.driver.process.signal(signal.SIGCONT)
    yield


KINDS = {
    "killed worker": Kind(_kill_worker, _KEEPS_WORKERS_BUSY, is_late=True),
    "killed driver": Kind(_kill_driver, is_late=True),
    "lost scheduler": Kind(_lose_scheduler, _KEEPS_WORKERS_BUSY, is_late=True),
    "500": _spoiling("500"),
    "503 SlowDown": _spoiling("503"),
    "lasting 403": _spoiling("403", counts=[100_000]),
    "cut before a request": _spoiling("cut"),
    "cut after a write": _spoiling("cut after", at=_WRITES),
    "lost answer to a create": _spoiling("cut after", "500 after", at=_CONDITIONAL, counts=[1]),
    "truncated body": _spoiling("truncate", at="^GET "),
    "full disk": Kind(_fill_disk, places=("disk",)),
    "changed object": Kind(_change_object, _READS_SOURCE),
    "vanished object": Kind(_remove_object, _READS_SOURCE),
    "second run": Kind(_second_run),
    # In a bucket, the commit itself is held up.
    "paused holder": Kind(_pause_holder, _ONLY_THE_DRIVER),
    "paused while publishing": Kind(_pause_holder, "^PUT .*/runs/_delta_log/", ("s3",)),
}
