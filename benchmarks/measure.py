"""Time a command, and watch the memory and CPU time of every process that it starts."""

import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Usage:
    seconds: float
    output: str
    peak_mib: int
    # Sampled, so up to half a second short for each process.
    cpu_seconds: float


def watched(command):
    started = time.perf_counter()
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    peak, cpu = 0, {}
    while True:
        with suppress(subprocess.TimeoutExpired):
            output, _ = process.communicate(timeout=0.5)
            break
        with suppress(psutil.Error, OSError):
            for member in [process, *process.children(recursive=True)]:
                peak, cpu[member.pid] = max(peak, peak_mib(member)), cpu_seconds(member)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return Usage(time.perf_counter() - started, output, peak, sum(cpu.values()))


def timed(command):
    """The command's seconds, its standard output, and the peak MiB of its largest process."""
    usage = watched(command)
    return usage.seconds, usage.output, usage.peak_mib


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def peak_mib(process):
    # The kernel's high-water mark also counts peaks between two looks.
    with open(f"/proc/{process.pid}/status") as status:
        return next((int(line.split()[1]) // 1024 for line in status if "VmHWM" in line), 0)
