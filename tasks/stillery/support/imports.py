"""Import large libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Spare the garbage collector all that is made in here, now and later: it is there for good.

    Only for a process that is Stillery's own.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
