"""A worker of the embedded cluster. Its input names the scheduler, and ends its life."""

import asyncio
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from importlib import import_module
from typing import Any

from stillery.runtime.local_workers import LOOPBACK, QUIET_DASK
from stillery.support.imports import uncollected

_CONNECT_TIMEOUT_S = 30
# The first task will most likely be from this module.
_PRELOADED = "stillery.ingest.extract"


def main(tasks: int, *, for_model: bool) -> None:
    # Ctrl-C reaches the driver too, which stops this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with uncollected():
        import dask
        import distributed  # noqa: F401

        from stillery.runtime import tls, worker

        tls.isolate_connections()
        import_module(_PRELOADED)
        if for_model:
            worker.import_torch()
    with suppress(EOFError):
        address, security = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_driver, daemon=True).start()
        dask.config.set(QUIET_DASK)
        asyncio.run(_serve(address, security, tasks))
    # A task may still be running, and an ordinary exit would wait for it.
    os._exit(0)


async def _serve(address: str, security: Any, tasks: int) -> None:
    from distributed import Worker

    async with Worker(
        address,
        security=security,
        nthreads=tasks,
        host=LOOPBACK,
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:0",
        memory_limit=0,
        death_timeout=_CONNECT_TIMEOUT_S,
    ) as worker:
        await worker.finished()


def _exit_with_driver() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), for_model="--torch" in sys.argv)
