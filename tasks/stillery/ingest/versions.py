"""Read one version of an object. If the object is another by then, reading fails."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, Self, cast

from fsspec.spec import AbstractBufferedFile

from stillery.ingest.listing import bucket_token, current_token, file_token
from stillery.storage.location import Location
from stillery.support.threads import ahead

_BLOCKS_KEPT = 8
_PART_BYTES = 8 << 20


class ChangedError(OSError):
    """Like other trouble with storage, this says nothing against the file's content."""

    def __str__(self) -> str:
        return "it changed during the run"


@dataclass(frozen=True)
class Version:
    source: Location
    key: str
    token: str

    @classmethod
    def current(cls, source: Location, key: str) -> Self:
        return cls(source, key, current_token(source, key))

    def with_current_ctime(self) -> Self:
        """A `chmod` since the listing is no reason to fail.

        Should it have been an edit, the next run finds another token than the listed one.
        """
        if not self.source.is_local:
            return self
        now = self.current(self.source, self.key)
        return now if now.token.partition("+")[0] == self.token.partition("+")[0] else self

    @property
    def size(self) -> int:
        return int(self.token.partition("-")[0])

    def read(self, length: int | None = None, start: int = 0) -> bytes:
        end = self.size if length is None else min(start + length, self.size)
        if self.source.is_local:
            with self.reading() as file:
                file.seek(start)
                return file.read(end - start)
        if end - start > _PART_BYTES:
            starts = range(start, end, _PART_BYTES)
            return b"".join(ahead(lambda at: self.read(min(_PART_BYTES, end - at), at), starts))
        if self.source.protocol == "s3":
            span = (start, end) if end - start < self.size else None
            data, size, etag = self.source.fs.download(self.source.path(self.key), span)
            token = bucket_token(size, etag)
        else:
            data = self.source.read(self.key, end - start, start)
            token = current_token(self.source, self.key)
        return self.checked(data, token, end - start)

    @contextmanager
    def reading(self, block_bytes: int = 4 << 20) -> Iterator[IO[bytes]]:
        """A seekable file. Object storage is read in ranges, of which a few are kept."""
        with _LocalFile(self) if self.source.is_local else _RemoteFile(self, block_bytes) as file:
            yield cast(IO[bytes], file)

    def checked(self, data: bytes, token: str, length: int) -> bytes:
        if token != self.token:
            raise ChangedError
        if len(data) != length:
            raise OSError(f"storage gave {len(data):,} bytes in place of {length:,}")
        return data


class _LocalFile(io.BufferedReader):
    def __init__(self, version: Version) -> None:
        super().__init__(io.FileIO(version.source.path(version.key)))
        self._version = version

    def read(self, count: int | None = -1) -> bytes:
        left = max(self._version.size - self.tell(), 0)
        length = left if count is None or count < 0 else min(count, left)
        data = super().read(length)
        return self._version.checked(data, file_token(os.fstat(self.fileno())), length)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """A file that has been emptied must not pass for an empty version."""
        if whence == io.SEEK_END:
            return super().seek(self._version.size + offset)
        return super().seek(offset, whence)


class _RemoteFile(AbstractBufferedFile):  # type: ignore[misc]
    def __init__(self, version: Version, block_bytes: int) -> None:
        self._version = version
        cache: dict[str, Any] = {"maxblocks": _BLOCKS_KEPT}
        super().__init__(
            version.source.fs,
            version.source.path(version.key),
            block_size=block_bytes,
            cache_type="blockcache",
            cache_options=cache,
            size=version.size,
        )

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._version.read(end - start, start) if start < self.size else b""
