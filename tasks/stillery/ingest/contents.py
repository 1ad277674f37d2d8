"""The content ids of files."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import NamedTuple

from stillery.ingest.versions import Version
from stillery.support.threads import ahead

_RANGES, _RANGE_BYTES = 16, 128 << 10
# Format 3 identified a recording by this much of it. A smaller one has the same id now as then.
SAMPLE_BYTES = _RANGES * _RANGE_BYTES
_PART_BYTES, _PARTS_AT_ONCE = 8 << 20, 4


class RecordingIds(NamedTuple):
    checksum: str
    sample_id: str


def picture_content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def read_recording(version: Version) -> tuple[RecordingIds, bytes]:
    """The ids of a recording and its first bytes, from one pass in bounded memory."""
    whole, spans = hashlib.sha256(str(version.size).encode()), _sampled_spans(version.size)
    ranges = [b""] * len(spans)
    starts = range(0, version.size, _PART_BYTES)
    parts = ahead(partial(version.read, _PART_BYTES), starts, _PARTS_AT_ONCE, _PARTS_AT_ONCE)
    for at, part in zip(starts, parts, strict=True):
        whole.update(part)
        for number, (start, length) in enumerate(spans):
            ranges[number] += part[max(start - at, 0) : max(start + length - at, 0)]
    return RecordingIds(whole.hexdigest()[:32], _sample_id(version.size, ranges)), ranges[0]


@lru_cache(maxsize=1024)
def recording_ids(version: Version) -> RecordingIds:
    return read_recording(version)[0]


@lru_cache(maxsize=1024)
def sample_id(version: Version) -> str:
    """The id that format 3 gave a recording. It takes no more than the sample to be read."""
    ranges = ahead(lambda span: version.read(span[1], span[0]), _sampled_spans(version.size))
    return _sample_id(version.size, ranges)


def _sample_id(size: int, ranges: Iterable[bytes]) -> str:
    return picture_content_id(b"".join([str(size).encode(), *ranges]))


def _sampled_spans(size: int) -> list[tuple[int, int]]:
    """Starts and lengths: all of a small file, and evenly spaced ranges of a large one."""
    if size <= SAMPLE_BYTES:
        return [(0, size)]
    last = size - _RANGE_BYTES
    return [(number * last // (_RANGES - 1), _RANGE_BYTES) for number in range(_RANGES)]
