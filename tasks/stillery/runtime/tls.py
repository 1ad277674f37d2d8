"""Keep one broken TLS connection from closing all the others of its thread.

Since 3.13, Python leaves a broken pipe in OpenSSL's error queue, and takes it for the outcome of
any later read or write that has to wait (CPython's gh-148594). A handshake empties that queue.
Dask's commands load this module with `--preload stillery.runtime.tls`.
"""

import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from tornado.iostream import SSLIOStream


class _Idle(threading.local):
    """A connection whose peer never speaks."""

    def __init__(self) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.connection = context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)


_idle = _Idle()


@cache
def isolate_connections() -> None:
    for name in ("read_from_fd", "write_to_fd"):
        setattr(SSLIOStream, name, _with_empty_queue(getattr(SSLIOStream, name)))


def dask_setup(_server: object) -> None:
    isolate_connections()


def _with_empty_queue(transfer: Callable[[SSLIOStream, Any], Any]) -> Callable[..., Any]:
    def method(stream: SSLIOStream, buffer: Any) -> Any:
        with suppress(ssl.SSLWantReadError):
            _idle.connection.do_handshake()
        try:
            return transfer(stream, buffer)
        finally:
            del buffer  # Tornado cannot resize it while a traceback holds it.

    return method
