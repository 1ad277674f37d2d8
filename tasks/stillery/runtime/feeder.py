"""Run a GPU worker's tasks in a process for each of its threads.

One interpreter can fetch and parse only a part of the pictures that a large card can embed.
Dask's `--nworkers` would do as well, but its Kubernetes operator scales only pods of one worker.
"""

import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import cloudpickle

from stillery.runtime import subprocesses
from stillery.runtime.heartbeat import Call
from stillery.runtime.task import kept_dying

_ATTEMPTS = 3
# As long as Dask waits for a silent worker.
_FROZEN_S = 300
_own = threading.local()


def in_feeder[Result](work: Callable[[], Result]) -> Result:
    """The calling thread keeps its process, and so its loaded model, for the next call."""
    for _ in range(_ATTEMPTS):
        _own.feeder = process, pipe = getattr(_own, "feeder", None) or subprocesses.start(__name__)
        if answer := _ask(pipe, work):
            result, error = answer
            if error:
                raise error
            return result
        # The next attempt finds this one's mark in the store, and isolates its files.
        subprocesses.stop(process, pipe)
        del _own.feeder
    raise kept_dying()


def _ask[Result](
    pipe: Connection, work: Callable[[], Result]
) -> tuple[Result, Exception | None] | None:
    """None if the process has died or is frozen."""
    answer = None
    with suppress(EOFError, ConnectionError):
        pipe.send_bytes(cloudpickle.dumps(work))
        while not answer and pipe.poll(_FROZEN_S):
            answer = pipe.recv()
    return answer


def _serve(pipe: Connection) -> None:
    while True:
        call = Call(pipe.recv())
        for _ in call.looks(_FROZEN_S):
            pipe.send(None)
        if error := (answer := call.outcome())[1]:
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
        pipe.send_bytes(cloudpickle.dumps(answer))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(subprocesses.join_parent())
