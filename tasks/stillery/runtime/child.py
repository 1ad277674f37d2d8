"""A process that decodes one file at a time for a worker, and that can be killed."""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from stillery.runtime import subprocesses
from stillery.runtime.heartbeat import Call

# Enough for the largest picture that is within the limits.
_MOST_BYTES = 4 << 30
_LOOK_EVERY_S = 0.05
# Any other signal comes from outside, and says nothing of the file.
_OWN_SIGNALS = {signal.Signals[f"SIG{name}"] for name in "SEGV BUS ABRT FPE ILL TRAP".split()}


class DecoderFaultError(Exception):
    """The child crashed, hung or ran out of memory by its own doing."""


class Child:
    """After a DecoderFaultError or a ChildProcessError, it is good only for closing."""

    def __init__(self, deadline_s: float) -> None:
        from distributed.system import MEMORY_LIMIT

        self._deadline_s = deadline_s
        self._most_bytes = min(_MOST_BYTES, MEMORY_LIMIT // 2)
        self._process, self._pipe = subprocesses.start(__name__, deadline_s)
        self._is_ready = False

    def close(self) -> None:
        subprocesses.stop(self._process, self._pipe)

    def call[Result](self, work: Callable[[], Result]) -> Result:
        has_begun = False
        try:
            self._is_ready = self._is_ready or self._pipe.recv()
            self._pipe.send(work)
            has_begun = True
            while (answer := self._next_word()) is None:
                pass
        except (EOFError, OSError, psutil.NoSuchProcess):
            raise self._cause_of_death(has_begun) from None
        result: Result
        result, error = answer
        if isinstance(error, MemoryError):
            raise self._out_of_memory()
        if error:
            raise error
        return result

    def _next_word(self) -> Any:
        """Only the time that the child computes or sleeps counts, and no wait for a core."""
        stuck_s, used_s, looked = 0.0, self._used_s(), time.monotonic()
        while not self._pipe.poll(_LOOK_EVERY_S):
            if self._process.memory_info().rss > self._most_bytes:
                raise self._out_of_memory()
            used_before_s, used_s = used_s, self._used_s()
            looked_before, looked = looked, time.monotonic()
            computed_s = min(used_s - used_before_s, looked - looked_before)
            stuck_s += max(computed_s, _LOOK_EVERY_S if self._is_asleep() else 0)
            if stuck_s > self._deadline_s:
                raise DecoderFaultError(f"hung its decoder for over {self._deadline_s:g} s")
        return self._pipe.recv()

    def _used_s(self) -> float:
        return float(sum(self._process.cpu_times()[:2]))

    def _is_asleep(self) -> bool:
        ids = [one.id for one in self._process.threads()] if psutil.LINUX else [self._process.pid]
        with suppress(psutil.NoSuchProcess):
            return all(psutil.Process(one).status() == psutil.STATUS_SLEEPING for one in ids)
        return False

    def _out_of_memory(self) -> DecoderFaultError:
        limit = f"{self._most_bytes / (1 << 30):.1f} GiB"
        return DecoderFaultError(f"exhausted its decoder's memory, which is {limit}")

    def _cause_of_death(self, has_begun: bool) -> Exception:
        status = int(self._process.wait())
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if has_begun and (status >= 0 or -status in _OWN_SIGNALS):
            return DecoderFaultError(f"crashed its decoder ({how})")
        return ChildProcessError(f"the process that was to decode it was stopped ({how})")


def _serve(pipe: Connection, deadline_s: float) -> None:
    with suppress(OSError):  # If memory runs out, the kernel is to spare the worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Decoders that cannot even be loaded are no file's fault.
    from stillery.media import pictures, video  # noqa: F401

    pipe.send(True)
    while True:
        call = Call(pipe.recv())
        for stuck_s in call.looks(deadline_s):
            if not stuck_s:
                pipe.send(None)
        pipe.send(call.outcome())


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(subprocesses.join_parent(), float(sys.argv[2]))
