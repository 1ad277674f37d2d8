"""What a worker says of itself when the driver first meets it."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from stillery.version import __version__

_DRIVER_TIMEOUT_S = 10
_SMALL_CARD_BYTES = 8e9


def describe_worker() -> dict[str, Any]:
    """Plain values, which any version can read. Query does not import torch."""
    gpus = [] if version("torch").endswith("+cpu") else visible_gpus()
    return {"version": __version__, "host": socket.gethostname(), "gpus": gpus}


def visible_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu not in {"", "-1"}]
    return _query("uuid")


def free_memory(gpu: str) -> float:
    """In bytes. Where the driver does not say, as for a slice of a card, that of a small one."""
    answers = [answer for answer in _query("memory.free", f"--id={gpu}") if answer.isdigit()]
    return int(answers[0]) << 20 if answers else _SMALL_CARD_BYTES


def _query(field: str, *options: str) -> list[str]:
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
        with suppress(subprocess.SubprocessError):
            return subprocess.check_output(query, text=True, timeout=_DRIVER_TIMEOUT_S).split()
    return []
