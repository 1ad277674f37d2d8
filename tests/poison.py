"""Decoders that fail for real. As `sitecustomize`, this reaches workers and their children.

A file asks for a fault by ending with `POISON:` and the fault's name.
"""

import ctypes
import os
import re
import resource
import signal
import sys
import time
from importlib.abc import MetaPathFinder
from importlib.machinery import PathFinder
from pathlib import Path

MEMORY_BYTES = 1 << 30


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def sleep():
    while True:
        time.sleep(0.05)


def spin():
    """In C, with the interpreter's lock held."""
    re.match("(a+)+b", "a" * 99)


def hog():
    held = [b"x" * (32 << 20) for _ in range(MEMORY_BYTES // (32 << 20))]
    time.sleep(30)
    return held


def greed():
    return bytearray(1 << 60)


def preempt():
    os.kill(os.getpid(), signal.SIGKILL)


def is_first_time(name):
    mark = Path(__file__).with_name(name)
    is_first = not mark.exists()
    mark.touch()
    return is_first


def strike(data, decoder):
    if found := re.search(rb"POISON:(\w+)( once)?(?: in (\w+))?$", data[-64:]):
        fault, once, only_in = (part and part.decode() for part in found.groups())
        if only_in in (None, decoder) and (not once or is_first_time(fault)):
            globals()[fault]()


def before(owner, name, content, decoder):
    real = getattr(owner, name)

    def poisoned(*arguments, **options):
        strike(content(*arguments), decoder)
        return real(*arguments, **options)

    setattr(owner, name, poisoned)


def tail(source):
    return source.peek(source.size - 64, 64)


def tail_of_video(video, *_):
    return tail(video._packets._source)


PATCHES = {
    "stillery.media.pictures": lambda it: before(it, "_decode", lambda data, *_: data, "picture"),
    "stillery.media.video_file": lambda it: before(it.Source, "open", tail, "header"),
    "stillery.video.scan": lambda it: before(it, "scan", tail_of_video, "frames"),
    "stillery.media.sound": lambda it: before(it, "_decoded", tail_of_video, "sound"),
}


class Patcher(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name not in PATCHES:
            return None
        spec = PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), PATCHES[name](module))
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Patcher())
    # Dask takes this for the machine's memory. The kernel ignores it.
    resource.setrlimit(resource.RLIMIT_RSS, (MEMORY_BYTES, MEMORY_BYTES))
