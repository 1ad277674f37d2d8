"""Tell a decoder that is getting on, or is waiting for storage, from one that is stuck."""

import io
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import IO, cast

_LOOKS_PER_DEADLINE = 10
_PLACE_BYTES = 32 << 10
# A decoder that comes back to one place in a file more often than this is going in circles.
_MOST_VISITS = 200


class Heartbeat:
    def __init__(self) -> None:
        self._begun = self._ended = self._seen = 0

    @contextmanager
    def fetching(self) -> Iterator[None]:
        self._begun += 1
        try:
            yield
        finally:
            self._ended += 1

    def has_beaten(self) -> bool:
        """Whether storage has been asked for something since the last look, or still is."""
        seen, self._seen = self._seen, self._ended
        return self._begun > seen


_heartbeat: ContextVar[Heartbeat] = ContextVar("heartbeat")


class Call[Result](threading.Thread):
    """Work on a thread of its own, so that the caller can walk away from it."""

    def __init__(self, work: Callable[[], Result]) -> None:
        super().__init__(daemon=True)
        self._outcomes: list[Future[Result]] = [Future()]
        self._work, self._heartbeat = work, Heartbeat()
        self.start()

    def run(self) -> None:
        _heartbeat.set(self._heartbeat)
        try:
            self._outcomes[0].set_result(self._work())
        except BaseException as error:
            self._outcomes[0].set_exception(error)

    def result(self) -> Result:
        """Given only once: if it were kept, an error's traceback would keep the file in memory."""
        return self._outcomes.pop().result()

    def outcome(self) -> tuple[Result | None, Exception | None]:
        """The result or the error, for another process."""
        try:
            return self.result(), None
        except Exception as error:
            return None, error

    def looks(self, deadline_s: float) -> Iterator[float]:
        """Until the work ends, and now and then: for how long it has shown no progress."""
        pause_s, stuck_s = deadline_s / _LOOKS_PER_DEADLINE, 0.0
        while True:
            self.join(pause_s)
            if not self.is_alive():
                return
            yield (stuck_s := 0 if self._heartbeat.has_beaten() else stuck_s + pause_s)


def fetching() -> AbstractContextManager[None]:
    """Time spent in here is storage's, and not the decoder's."""
    return _heartbeat.get(Heartbeat()).fetching()


@contextmanager
def watched(opening: AbstractContextManager[IO[bytes]]) -> Iterator[IO[bytes]]:
    """A file whose reading, on whichever thread, counts as progress of the current call."""
    with ExitStack() as opened:
        with fetching():
            file = opened.enter_context(opening)
        yield cast(IO[bytes], _WatchedFile(file, _heartbeat.get(Heartbeat())))


class _WatchedFile(io.RawIOBase):
    def __init__(self, file: IO[bytes], heartbeat: Heartbeat) -> None:
        self._file, self._heartbeat = file, heartbeat
        self._visits: Counter[int] = Counter()

    def read(self, count: int = -1) -> bytes:
        place = self._file.tell() // _PLACE_BYTES
        self._visits[place] += 1
        if self._visits[place] > _MOST_VISITS:
            return self._file.read(count)
        with self._heartbeat.fetching():
            return self._file.read(count)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()
