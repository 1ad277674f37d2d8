"""The tasks that align recordings. What storage will not give is left out, for a later run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from stillery.errors import BadFileError
from stillery.ingest.staging import READ_ERRORS, Row
from stillery.ingest.versions import Version
from stillery.runtime import worker
from stillery.runtime.heartbeat import fetching, watched
from stillery.storage.location import Location

if TYPE_CHECKING:
    from stillery.clocks.alignment import Alignment
    from stillery.media.video import Video

# Only so much of a recording's start is listened to.
MOST_HEARD_S = 3 * 3600

log = logging.getLogger(__name__)


def print_sounds(source: Location, recordings: list[Row]) -> list[Row]:
    rows = []
    with worker.decoding(one["content_id"] for one in recordings) as guard:
        for one in recordings:
            try:
                marks = guard.call(_marks, source, one["key"], one["heard_s"])
            except BadFileError as error:
                log.warning("The sound of %s is left out: %s", one["key"], error)
                marks = b""
            except READ_ERRORS as error:
                log.warning("The sound of %s could not be read: %s", one["key"], error)
                continue
            rows.append({"content_id": one["content_id"], "marks": marks})
    return rows


def vote(firsts: list[Row], seconds: list[Row]) -> list[Row]:
    """Likely pairs, with a rough shift. Each is given once, with the lesser content first."""
    from stillery.clocks.landmarks import MARK, Index

    prints = [np.frombuffer(one["marks"], MARK) for one in firsts]
    index = Index(prints, [one["heard_s"] for one in firsts])
    return [
        {"content_id": first, "other_id": one["content_id"], "by": "sound"}
        | {"shift_s": shift_s, "votes": votes}
        for one in seconds
        for at, shift_s, votes in index.candidates(
            np.frombuffer(one["marks"], MARK), one["heard_s"]
        )
        if (first := firsts[at]["content_id"]) < one["content_id"]
    ]


def confirm_sounds(source: Location, pairs: list[Row]) -> list[Row]:
    rows = []
    with worker.decoding((pair["content_id"], pair["other_id"]) for pair in pairs) as guard:
        for pair in pairs:
            try:
                rows.append(_outcome(pair, guard.call(_aligned, source, pair)))
            except BadFileError:
                rows.append(_outcome(pair, None))
            except READ_ERRORS as error:
                keys = pair["key"], pair["key_other"]
                log.warning("The sound of %s or %s could not be read: %s", *keys, error)
    return rows


def compare_signatures(pairs: list[Row]) -> list[Row]:
    from stillery.clocks.alignment import align_signatures
    from stillery.video.segments import SIGNATURE_ROWS

    def levels(signature: bytes) -> np.typing.NDArray[np.uint8]:
        return np.frombuffer(signature, np.uint8).reshape(-1, SIGNATURE_ROWS)

    return [
        _outcome(pair, align_signatures(levels(pair["signature"]), levels(pair["signature_other"])))
        for pair in pairs
    ]


def _marks(source: Location, key: str, heard_s: float) -> bytes:
    from stillery.clocks.alignment import RATE
    from stillery.clocks.landmarks import BLOCK_SAMPLES, landmarks
    from stillery.media.sound import blocks

    with _opened(source, key) as video:
        sound = blocks(video, RATE, 0, heard_s, BLOCK_SAMPLES)
        return landmarks(block[0] for block in sound).tobytes()


def _aligned(source: Location, pair: Row) -> "Alignment | None":
    from stillery.clocks.alignment import RATE, align_sounds
    from stillery.media.sound import mono

    lengths_s = pair["heard_s"], pair["heard_s_other"]
    with _opened(source, pair["key"]) as one, _opened(source, pair["key_other"]) as other:
        first, second = partial(mono, one, RATE), partial(mono, other, RATE)
        return align_sounds(first, second, lengths_s, pair["shift_s"])


@contextmanager
def _opened(source: Location, key: str) -> Iterator["Video"]:
    from stillery.media.video import Video

    with fetching():
        version = Version.current(source, key)
    with watched(version.reading()) as file, Video(file) as video:
        yield video


def _outcome(pair: Row, found: "Alignment | None") -> Row:
    names = {name: pair[name] for name in ("content_id", "other_id", "by", "votes")}
    return names | (asdict(found) if found else {"strength": 0.0})
