"""Large segments of the text index are saved by the run, so that no question has to make them.

A file is named after the table files that it covers, so it is either right or never asked for.
"""

import zlib
from contextlib import suppress

from stillery.engine.store import Snapshot
from stillery.words.index import Segment, Span, spans_of

_FOLDER = "cache/words"
# Fewer are indexed in a moment.
LEAST_ROWS = 2000
_CHECK_BYTES = 4


def save_segments(tables: Snapshot) -> None:
    """All others are removed first, and with them the words of what was forgotten or withheld."""
    folder = tables.location / _FOLDER
    wanted = {span.name: span for span in spans_of(tables) if span.rows >= LEAST_ROWS}
    held = set(folder.names())
    for name in held - wanted.keys():
        folder.remove(name)
    for name in wanted.keys() - held:
        data = wanted[name].indexed(tables).as_bytes()
        folder.write(name, _check(data) + data)


def load_segment(tables: Snapshot, span: Span) -> Segment:
    """What is missing or damaged is made in memory."""
    if span.rows >= LEAST_ROWS:
        with suppress(FileNotFoundError):
            saved = memoryview(tables.location.read(f"{_FOLDER}/{span.name}"))
            if saved[:_CHECK_BYTES] == _check(data := saved[_CHECK_BYTES:]) and data:
                return Segment(data)
    return span.indexed(tables)


def _check(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECK_BYTES)
