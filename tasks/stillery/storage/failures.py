"""Tell the user of any failure of storage in one way."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError

from stillery.errors import StilleryError
from stillery.storage.delta import DeltaError


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, BotoCoreError, DeltaError) as error:
        # Delta and Arrow pass on the system's words, but not its number.
        is_full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        advice = "\nMake room on the disk, and try again." if is_full else ""
        raise StilleryError(f"Storage failed: {type(error).__name__}: {error}{advice}") from error
