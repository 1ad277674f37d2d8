"""The tasks that align recordings. What storage will not give is left out, for a later run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from stillery.errors import BadFileError
from stillery.jobs.staging import READ_ERRORS, Row
from stillery.location import Location

if TYPE_CHECKING:
    from stillery.analysis.alignment import Alignment, Listen

# Only so much of a recording's start is listened to.
MOST_HEARD_S = 3 * 3600

log = logging.getLogger(__name__)


def print_sounds(source: Location, recordings: list[Row]) -> list[Row]:
    from stillery.analysis.alignment import RATE
    from stillery.analysis.landmarks import BLOCK_SAMPLES, landmarks
    from stillery.media.sound import blocks
    from stillery.media.video import Video

    rows = []
    for one in recordings:
        try:
            with source.reading(one["key"]) as file, Video(file) as video:
                sound = blocks(video, RATE, 0, one["heard_s"], BLOCK_SAMPLES)
                marks = landmarks(block[0] for block in sound).tobytes()
        except BadFileError:
            marks = b""
        except READ_ERRORS as error:
            log.warning("The sound of %s could not be read: %s", one["key"], error)
            continue
        rows.append({"content_id": one["content_id"], "marks": marks})
    return rows


def vote(firsts: list[Row], seconds: list[Row]) -> list[Row]:
    """Likely pairs, with a rough shift. Each is given once, with the lesser content first."""
    from stillery.analysis.landmarks import MARK, Index

    prints = [np.frombuffer(one["marks"], MARK) for one in firsts]
    index = Index(prints, [one["heard_s"] for one in firsts])
    return [
        {"content_id": first, "other_id": one["content_id"], "by": "sound", "shift_s": shift_s}
        for one in seconds
        for number, shift_s in index.candidates(np.frombuffer(one["marks"], MARK), one["heard_s"])
        if (first := firsts[number]["content_id"]) < one["content_id"]
    ]


def confirm_sounds(source: Location, pairs: list[Row]) -> list[Row]:
    from stillery.analysis.alignment import align_sounds

    rows = []
    for pair in pairs:
        keys, lengths_s = (pair["key"], pair["key_other"]), (pair["heard_s"], pair["heard_s_other"])
        try:
            with _listening(source, keys[0]) as first, _listening(source, keys[1]) as second:
                rows.append(_outcome(pair, align_sounds(first, second, lengths_s, pair["shift_s"])))
        except BadFileError:
            rows.append(_outcome(pair, None))
        except READ_ERRORS as error:
            log.warning("The sound of %s or %s could not be read: %s", *keys, error)
    return rows


def compare_signatures(pairs: list[Row]) -> list[Row]:
    from stillery.analysis.alignment import align_signatures
    from stillery.features.pieces import SIGNATURE_ROWS

    def levels(signature: bytes) -> np.typing.NDArray[np.uint8]:
        return np.frombuffer(signature, np.uint8).reshape(-1, SIGNATURE_ROWS)

    return [
        _outcome(pair, align_signatures(levels(pair["signature"]), levels(pair["signature_other"])))
        for pair in pairs
    ]


@contextmanager
def _listening(source: Location, key: str) -> Iterator["Listen"]:
    from stillery.analysis.alignment import RATE
    from stillery.media.sound import mono
    from stillery.media.video import Video

    with source.reading(key) as file, Video(file) as video:
        yield partial(mono, video, RATE)


def _outcome(pair: Row, found: "Alignment | None") -> Row:
    names = {name: pair[name] for name in ("content_id", "other_id", "by")}
    return names | (asdict(found) if found else {"strength": 0.0})
