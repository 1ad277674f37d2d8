"""Play a sound file in a browser, whatever its format: as a WAV file that is decoded on demand."""

import struct
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from stillery.engine.store import Snapshot
from stillery.errors import BadFileError, UsageError
from stillery.ingest.originals import Originals
from stillery.ingest.recordings import hashed_recordings
from stillery.ingest.tables import ASSETS
from stillery.media.sound import mono
from stillery.storage.location import Location

_RATE = 32_000
_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
# WAV counts its bytes in 32 bits, which is 18 hours.
_MOST_SAMPLES = 2**31 - _HEADER.size


@dataclass(frozen=True)
class Wave:
    originals: Originals
    file: dict[str, Any]

    @classmethod
    def of(cls, tables: Snapshot, source: Location, key: str) -> Self:
        files = tables.read(ASSETS, ["key", "kind", "content_id", "duration_s"])
        if (found := files.filter(pl.col("duration_s") > 0, key=key, kind="sound")).is_empty():
            raise UsageError(f"The store has no sound file {key!r}.")
        wave = cls(Originals(source, hashed_recordings(tables)), found.row(0, named=True))
        try:
            wave.read(_HEADER.size, 0)
        except BadFileError as error:
            raise UsageError(f"Cannot play {key!r}: {error}") from error
        return wave

    @property
    def size(self) -> int:
        return _HEADER.size + 2 * min(int(self.file["duration_s"] * _RATE), _MOST_SAMPLES)

    def read(self, length: int, start: int) -> bytes:
        """Those bytes of the WAV file, which has one channel of 16 bits."""
        header = _HEADER.pack(
            *(b"RIFF", self.size - 8, b"WAVEfmt ", 16, 1, 1, _RATE, 2 * _RATE, 2, 16),
            *(b"data", self.size - _HEADER.size),
        )
        first, odd = divmod(max(start - _HEADER.size, 0), 2)
        with self.originals.video(self.file) as video:
            samples = mono(video, _RATE, first / _RATE, (first + length // 2 + 1) / _RATE)
        return (header[start:] + (samples * 32767).astype("<i2").tobytes()[odd:])[:length]
