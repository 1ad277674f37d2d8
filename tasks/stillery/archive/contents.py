"""The content ids of files."""

import hashlib
from collections.abc import Sequence

from stillery.archive.versions import Version
from stillery.threads import ahead

_RANGES, _RANGE_BYTES = 16, 128 << 10


def picture_content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def video_content_id(size: int, ranges: Sequence[bytes]) -> str:
    return picture_content_id(b"".join([str(size).encode(), *ranges]))


def fixed_ranges(version: Version) -> list[bytes]:
    """All of a small file, and evenly spaced samples of a large one."""
    if (size := version.size) <= _RANGES * _RANGE_BYTES:
        return [version.read()]
    starts = (number * (size - _RANGE_BYTES) // (_RANGES - 1) for number in range(_RANGES))
    return list(ahead(lambda start: version.read(_RANGE_BYTES, start), starts))
