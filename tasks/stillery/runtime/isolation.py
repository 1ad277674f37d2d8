"""Decode on threads while all is well, and in a child process once something has gone wrong.

A task leaves a mark in the store while it decodes. If its worker dies, the mark stays, and
whichever task gets those files next, in this run or a later one, gives them to a child.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from stillery.errors import BadFileError
from stillery.runtime.child import Child, DecoderFaultError
from stillery.runtime.heartbeat import Call
from stillery.storage.location import Location
from stillery.support.hashing import digest

# How the error of a file that was set aside begins.
QUARANTINED = "quarantined: it "

_MARKS = "staging/decoding"
_ATTEMPTS = 4
_FAULTS_TO_CONDEMN = 2
_LOWEST_PRIORITY = 19

# A thread cannot be stopped, and may hold locks. While one is stuck, all decoding is isolated.
_abandoned: list[threading.Thread] = []

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Precautions:
    store: Location
    deadline_s: float
    # The marks that were in the store before this run's first task.
    old_marks: tuple[str, ...]

    @classmethod
    def of_store(cls, store: Location, deadline_s: float) -> "Precautions":
        return cls(store, deadline_s, tuple((store / _MARKS).names()))


class DecodeGuard:
    """Runs the decoding of one task, from any of its threads."""

    def __init__(self, deadline_s: float, *, is_suspect: bool) -> None:
        self._deadline_s, self._is_suspect = deadline_s, is_suspect
        self._child: Child | None = None
        self._turn = threading.Lock()

    def call[**Arguments, Result](
        self, decode: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """`decode` may be repeated in another process, so its result must be all that it gives.

        Raises BadFileError for a quarantined file, and OSError if there can be no verdict.
        """
        work = partial(decode, *args, **kwargs)
        if not self.is_isolating:
            call = Call(work)
            if any(stuck_s >= self._deadline_s for stuck_s in call.looks(self._deadline_s)):
                _abandon(call)
            else:
                # It may be the worker's lack, and not the file's greed.
                with suppress(MemoryError):
                    return call.result()
        with self._turn:
            return self._in_child(work)

    @property
    def is_isolating(self) -> bool:
        return self._is_suspect or any(thread.is_alive() for thread in _abandoned)

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _in_child[Result](self, work: Callable[[], Result]) -> Result:
        """A fault counts once a fresh child, which has seen no other file, has repeated it."""
        faults = 0
        for _ in range(_ATTEMPTS):
            self._child = self._child or Child(self._deadline_s)
            try:
                return self._child.call(work)
            except DecoderFaultError as fault:
                self.close()
                if (faults := faults + 1) == _FAULTS_TO_CONDEMN:
                    raise BadFileError(f"{QUARANTINED}{fault}") from None
            except ChildProcessError as error:
                self.close()
                stopped = error
        raise stopped


@contextmanager
def guarded(precautions: Precautions | None, files: Iterable[object]) -> Iterator[DecodeGuard]:
    """`files` name what is to be decoded, in a way that holds from one run to the next.

    Outside a worker there are no precautions, and so no deadline.
    """
    names = sorted({digest(file) for file in files})
    if not (precautions and names):
        with closing(DecodeGuard(threading.TIMEOUT_MAX, is_suspect=False)) as guard:
            yield guard
        return
    marks, mark = precautions.store / _MARKS, digest(names)
    were_marked = not _marked(marks, precautions.old_marks).isdisjoint(names)
    is_repeat = not marks.create(mark, " ".join(names).encode())
    try:
        with closing(
            DecodeGuard(precautions.deadline_s, is_suspect=were_marked or is_repeat)
        ) as guard:
            yield guard
    finally:
        with suppress(OSError):  # A stray mark costs only a little time.
            marks.remove(mark)


@lru_cache(maxsize=1)
def _marked(marks: Location, names: tuple[str, ...]) -> set[str]:
    files: set[str] = set()
    for name in names:
        with suppress(FileNotFoundError):
            files.update(marks.read(name).decode().split())
    return files


def _abandon(thread: threading.Thread) -> None:
    log.warning("A decoder is stuck. Until it ends, this worker decodes in child processes.")
    _abandoned.append(thread)
    if sys.platform == "linux" and thread.native_id:  # Only there has a thread its own priority.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread.native_id, _LOWEST_PRIORITY)
