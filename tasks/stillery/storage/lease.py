"""The writers' lease: one run at a time may change a store.

Each takeover creates the next numbered file, which only one contender can do. The highest number
is the lease. A holder that was paused until its time ran short must win the next number too.
One that was paused in the very act of publishing finds that its version of `runs` is taken.
"""

import json
import logging
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

import psutil

from stillery.errors import StilleryError
from stillery.storage.delta import Log
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location

LIFETIME_S = 600
_RENEW_EVERY_S = 60
# A commit that follows a check has at least this long, and clocks may differ by the rest of it.
_LEAST_LEFT_S = 300
# This process's leases, so that one that could not be given back does not bar the next.
_held_here: set[str] = set()

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Claim:
    run_id: str
    expires: float
    host: str | None = None
    pid: int | None = None
    process_started: float | None = None
    holder: str | None = None

    def is_live(self) -> bool:
        if self.expires < time.time():
            return False
        if self.host != socket.gethostname():
            return True
        if self.pid == os.getpid():
            return self.holder in _held_here
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            is_same = abs(process.create_time() - (self.process_started or 0)) < 2
            return bool(is_same and process.status() != psutil.STATUS_ZOMBIE)
        return False


class Lease:
    def __init__(self, store: Location, run_id: str) -> None:
        self._store, self._folder = store, store / "lease"
        self._is_fenced = False
        self._run_id = run_id
        self._holder = uuid.uuid4().hex
        self._name = ""
        self._expires = 0.0
        self._changing = threading.RLock()

    @staticmethod
    @storage_errors()
    def is_held(store: Location) -> bool:
        """Whether a live writer holds the store, or has reserved it for its next stage."""
        _, claim = _newest(store / "lease")
        return bool(claim and claim.is_live())

    @contextmanager
    def held(self, *, starts_run: bool, ends_run: bool) -> Iterator[None]:
        """Hold the lease. Unless the run ends or fails, it stays reserved for the next stage."""
        stop = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=[stop], daemon=True)
        expires = 0.0
        _held_here.add(self._holder)
        try:
            self._take(starts_run)
            renewer.start()
            yield
            if not ends_run:
                expires = time.time() + LIFETIME_S
        finally:
            stop.set()
            if renewer.is_alive():
                renewer.join()
            with suppress(OSError, StilleryError):  # It expires by itself.
                if self._name:
                    # Without a fence, the next holder must not take it for given back.
                    holder = None if self._is_fenced else self._holder
                    self._write(_Claim(self._run_id, expires, holder=holder))
            _held_here.discard(self._holder)

    def check(self) -> None:
        """Raise, unless the store is ours for some minutes more."""
        with self._changing:
            names = self._check_newest()
            if self._expires - time.time() < _LEAST_LEFT_S and not self._follow(names):
                raise self._lost()

    def _check_newest(self) -> list[str]:
        if (names := _numbered(self._folder))[-1:] != [self._name]:
            raise self._lost()
        return names

    def _take(self, starts_run: bool) -> None:
        names, claim = _newest(self._folder)
        if claim and claim.run_id != self._run_id and claim.is_live():
            raise StilleryError(
                f"The run {claim.run_id} is using this store. Try again when it ends. If it has "
                f"died, its lease expires in {round(claim.expires - time.time())} s."
            )
        if not starts_run and (not claim or claim.run_id != self._run_id):
            raise self._lost()
        if not self._follow(names):
            raise StilleryError("Another run has just started on this store.")
        check_conditional_writes(self._folder, self._name, _encoded(self._own_claim()))
        was_given_back = claim.holder is None if claim else not names
        if not was_given_back and (runs := Log.open(self._store, "runs")):
            runs.fence()
        self._is_fenced = True

    def _follow(self, names: list[str]) -> bool:
        """Contend for the number after these."""
        name = f"{int(names[-1].removesuffix('.json')) + 1 if names else 1:012}.json"
        if not self._folder.create(name, _encoded(claim := self._own_claim())):
            return False
        self._name, self._expires = name, claim.expires
        self._check_newest()
        for old in names:
            self._folder.remove(old)
        return True

    def _renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(_RENEW_EVERY_S):
            try:
                self._write(self._own_claim())
            except (OSError, StilleryError) as error:
                log.warning("Could not renew the lease: %s", error)

    def _own_claim(self) -> _Claim:
        process = psutil.Process()
        here = socket.gethostname(), process.pid, process.create_time(), self._holder
        return _Claim(self._run_id, time.time() + LIFETIME_S, *here)

    def _write(self, claim: _Claim) -> None:
        with self._changing:
            self.check()
            self._folder.write(self._name, _encoded(claim))
            self._expires = claim.expires

    def _lost(self) -> StilleryError:
        return StilleryError(
            f"The run {self._run_id} does not hold this store: it was never planned, or another "
            "run has taken over. Start again from the plan stage."
        )


def check_conditional_writes(folder: Location, taken_name: str, data: bytes) -> None:
    if folder.create(taken_name, data):
        raise StilleryError(
            "The storage ignores conditional writes (`If-None-Match: *`), so two runs could "
            "damage a store there. Update the server, or keep the store somewhere else."
        )


def _numbered(folder: Location) -> list[str]:
    return [name for name in folder.names() if re.fullmatch(r"\d{12}\.json", name)]


def _newest(folder: Location) -> tuple[list[str], _Claim | None]:
    """The lease files, and the claim in the last. A damaged one claims nothing."""
    tried = None
    while (names := _numbered(folder)) and names != tried:
        tried = names
        with suppress(FileNotFoundError):  # Its successor has just removed it.
            try:
                return names, _Claim(**json.loads(folder.read(names[-1])))
            except (ValueError, TypeError):
                return names, None
    return names, None


def _encoded(claim: _Claim) -> bytes:
    return json.dumps(asdict(claim)).encode()
