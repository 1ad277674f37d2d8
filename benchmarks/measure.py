"""Time a command, and watch the memory of every process that it starts."""

import subprocess
import time
from contextlib import suppress

import psutil


def timed(command):
    """The command's seconds, its standard output, and the peak MiB of its largest process."""
    started = time.perf_counter()
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    peak = 0
    while True:
        with suppress(subprocess.TimeoutExpired):
            output, _ = process.communicate(timeout=0.5)
            break
        with suppress(psutil.Error, OSError):
            peak = max(peak, *map(_peak_mib, [process, *process.children(recursive=True)]))
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, output, peak


def _peak_mib(process):
    # The kernel's high-water mark also counts peaks between two looks.
    with open(f"/proc/{process.pid}/status") as status:
        return next((int(line.split()[1]) // 1024 for line in status if "VmHWM" in line), 0)
