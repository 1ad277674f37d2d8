"""Start a module in a process of its own, with a pipe to it, and have it end with its parent."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import psutil

_PR_SET_PDEATHSIG = 1


def start(module: str, *arguments: object) -> tuple[psutil.Popen, Connection]:
    # Workers are daemons, which multiprocessing allows no children.
    ours, theirs = Pipe()
    command = [sys.executable, "-P", "-m", module, str(theirs.fileno()), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with theirs:
        process = psutil.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
        )
    return process, ours


def stop(process: psutil.Popen, pipe: Connection) -> None:
    with suppress(psutil.NoSuchProcess):
        process.kill()
    process.wait()
    pipe.close()


def join_parent() -> Connection:
    """What the module calls first."""
    # A core dump would hold someone's pictures.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if psutil.LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    return Connection(int(sys.argv[1]))
