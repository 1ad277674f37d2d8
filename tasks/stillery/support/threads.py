"""Run work on threads without letting results pile up."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

IO_THREADS = 16


def ahead[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int = IO_THREADS,
    window: int | None = None,
) -> Iterator[Result]:
    """`map` on threads, in order, at most `window` items ahead of the consumer."""
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) >= (window or 2 * threads):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
