"""Local files that appear whole and survive a power cut, and what killed writers leave behind."""

import fcntl
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
# A writer locks its file just after making it, and before it writes.
_UNLOCKED_FOR_S = 60


@contextmanager
def whole_file(path: Path, give_name: Callable[[Path, Path], object]) -> Iterator[IO[bytes]]:
    """`give_name` is `os.replace`, or `os.link` to fail if the name is taken."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            _lock(file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            give_name(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Some network file systems cannot do this for a folder.
        make_durable(path.parent)


def link(path: Path, target: Path) -> None:
    """A second name for a file, or else a copy: folders of a store may be separate mounts."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(path, target)
    except OSError:
        with path.open("rb") as source, whole_file(target, os.replace) as copy:
            shutil.copyfileobj(source, copy)
    with suppress(OSError):
        make_durable(target.parent)


def make_durable(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def files_below(folder: str) -> Iterator[str]:
    """A folder that cannot be read is an error, because it must not pass for an empty one."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise error

    for parent, _, names in os.walk(folder, onerror=refuse):
        yield from (f"{parent}/{name}" for name in names)


def remove_abandoned(folder: str) -> None:
    """Remove the unfinished files whose writers have died."""
    for path in files_below(folder):
        if _PARTIAL.fullmatch(os.path.basename(path)):
            with suppress(FileNotFoundError), open(path, "r+b") as file:
                stat = os.fstat(file.fileno())
                if (stat.st_size or time.time() - stat.st_mtime > _UNLOCKED_FOR_S) and _lock(file):
                    os.unlink(path)


def _lock(file: IO[bytes]) -> bool:
    """Whether nobody else holds the file. Where there are no locks, nobody does."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
