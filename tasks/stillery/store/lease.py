"""The writers' lease: one run at a time may change a store.

Each takeover creates the next numbered file, which only one contender can do. The highest number
is the lease.
"""

import json
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

import psutil

from stillery.errors import StilleryError
from stillery.location import Location

LIFETIME_S = 600
_RENEW_EVERY_S = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Claim:
    run_id: str
    expires: float
    host: str | None = None
    pid: int | None = None
    process_started: float | None = None

    def is_live(self) -> bool:
        if self.expires < time.time():
            return False
        if self.host != socket.gethostname():
            return True
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            is_same = abs(process.create_time() - (self.process_started or 0)) < 2
            return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
        return False


class Lease:
    def __init__(self, store: Location, run_id: str) -> None:
        self._folder = store / "lease"
        self._run_id = run_id
        self._name = ""

    @contextmanager
    def held(self, *, starts_run: bool, ends_run: bool) -> Iterator[None]:
        """Hold the lease. Unless the run ends or fails, it stays reserved for the next stage."""
        self._take(starts_run)
        stop = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=[stop], daemon=True)
        renewer.start()
        expires = 0.0
        try:
            yield
            expires = 0 if ends_run else time.time() + LIFETIME_S
        finally:
            stop.set()
            renewer.join()
            with suppress(OSError, StilleryError):  # It expires by itself.
                self._write(_Claim(self._run_id, expires))

    def check(self) -> None:
        if self._folder.names()[-1:] != [self._name]:
            raise self._lost()

    def _take(self, starts_run: bool) -> None:
        names = self._folder.names()
        try:
            claim = _Claim(**json.loads(self._folder.read(names[-1]))) if names else None
        except FileNotFoundError as error:
            raise StilleryError("Another run has just started on this store.") from error
        if claim and claim.run_id != self._run_id and claim.is_live():
            raise StilleryError(
                f"The run {claim.run_id} is using this store. Try again when it ends. If it has "
                f"died, its lease expires in {round(claim.expires - time.time())} s."
            )
        if not starts_run and (not claim or claim.run_id != self._run_id):
            raise self._lost()
        self._name = f"{int(names[-1].removesuffix('.json')) + 1 if names else 1:012}.json"
        if not self._folder.create(self._name, _encoded(self._own_claim())):
            raise StilleryError("Another run has just started on this store.")
        self.check()
        for name in names:
            self._folder.remove(name)

    def _renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(_RENEW_EVERY_S):
            try:
                self._write(self._own_claim())
            except (OSError, StilleryError) as error:
                log.warning("Could not renew the lease: %s", error)

    def _own_claim(self) -> _Claim:
        process = psutil.Process()
        expires = time.time() + LIFETIME_S
        return _Claim(
            self._run_id, expires, socket.gethostname(), process.pid, process.create_time()
        )

    def _write(self, claim: _Claim) -> None:
        self.check()
        self._folder.write(self._name, _encoded(claim))

    def _lost(self) -> StilleryError:
        return StilleryError(
            f"The run {self._run_id} does not hold this store: it was never planned, or another "
            "run has taken over. Start again from the plan stage."
        )


def _encoded(claim: _Claim) -> bytes:
    return json.dumps(asdict(claim)).encode()
