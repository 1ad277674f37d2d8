"""Show a stage's progress: a bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 15

# Off when standard error is for a program to read, even if it is a terminal.
bars_allowed = True

log = logging.getLogger(__name__)


@contextmanager
def progress(stage: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each further number of finished units."""
    started = time.monotonic()
    done = 0

    with (_bar if bars_allowed and sys.stderr.isatty() and total else _lines)(stage, total) as show:

        def advance(count: int) -> None:
            nonlocal done
            done += count
            rate = done / max(time.monotonic() - started, 1e-3)
            left = timedelta(seconds=round((total - done) / rate)) if done else "?"
            show(done, f"{done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left")

        yield advance


@contextmanager
def _bar(stage: str, total: int) -> Iterator[Callable[[int, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = (stage, BarColumn(), "{task.description}")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=2
    ) as bar:
        task = bar.add_task("starting", total=total)
        yield lambda done, text: bar.update(task, completed=done, description=text)


@contextmanager
def _lines(stage: str, total: int) -> Iterator[Callable[[int, str], None]]:
    last_line = time.monotonic()

    def show(done: int, text: str) -> None:
        nonlocal last_line
        if done == total or time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %s", stage, text)

    yield show
