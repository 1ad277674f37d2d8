"""A folder or an object-storage prefix. Names below it are taken literally, never as patterns."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, Self

import fsspec
from fsspec.core import split_protocol

from stillery.errors import UsageError

_S3_OPTIONS = {
    "use_listings_cache": False,
    "default_block_size": 8 << 20,
    "config_kwargs": {"max_pool_connections": 64},
}
_BLOCKS_KEPT = 8
# File names may hold bytes that are not UTF-8. Tables may not, so private-use characters stand in.
_TO_KEY = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_TO_FILE_NAME = {stand_in: surrogate for surrogate, stand_in in _TO_KEY.items()}


def key_of_file_name(name: str) -> str:
    return name if name.isascii() else name.translate(_TO_KEY)


@dataclass(frozen=True)
class Location:
    protocol: str
    root: str

    @classmethod
    def parse(cls, place: str | os.PathLike[str]) -> Self:
        if not os.fspath(place):
            raise UsageError("A source or store is empty. Give a folder or a URL.")
        protocol, path = split_protocol(os.fspath(place))
        if protocol in (None, "file", "local"):
            return cls("file", str(Path(path).expanduser().resolve()))
        protocol = "s3" if protocol.lower() in {"s3", "s3a"} else protocol
        try:
            fsspec.get_filesystem_class(protocol)
        except (ValueError, ImportError) as error:
            raise UsageError(f"Cannot open {place}: {error}") from error
        return cls(protocol, path.rstrip("/"))

    def __str__(self) -> str:
        return self.root if self.is_local else f"{self.protocol}://{self.root}"

    def without_credentials(self) -> str:
        return re.sub(r"^(\w+://)[^/]*@", r"\1", str(self))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.protocol, self.path(name))

    @property
    def is_local(self) -> bool:
        return self.protocol == "file"

    @property
    def fs(self) -> Any:
        return _filesystem(self.protocol)

    def path(self, name: str) -> str:
        return f"{self.root}/{name.translate(_TO_FILE_NAME) if self.is_local else name}"

    def split(self) -> "tuple[Location, str]":
        """The location above this one, and this one's name there."""
        folder, _, name = self.root.rpartition("/")
        return Location(self.protocol, folder), name

    def contains(self, other: "Location") -> bool:
        return self.protocol == other.protocol and f"{other.root}/".startswith(f"{self.root}/")

    def exists(self, name: str) -> bool:
        try:
            self.fs.info(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def read(self, name: str, length: int | None = None, start: int = 0) -> bytes:
        span = {} if length is None else {"start": start, "end": start + length}
        data: bytes = self.fs.cat_file(self.path(name), **span)
        return data

    @contextmanager
    def reading(self, name: str, block_bytes: int = 4 << 20) -> Iterator[IO[bytes]]:
        """A seekable file. Object storage is read in ranges, of which a few are kept."""
        if self.is_local:
            with Path(self.path(name)).open("rb") as file:
                yield file
            return
        cache = {"cache_type": "blockcache", "cache_options": {"maxblocks": _BLOCKS_KEPT}}
        with self.fs.open(self.path(name), "rb", block_size=block_bytes, **cache) as file:
            yield file

    def names(self) -> list[str]:
        """Every finished file below this location."""
        root = self.fs._strip_protocol(self.root)
        below = (path[len(root) + 1 :] for path in self.fs.find(self.root))
        return sorted(name for name in below if name and not name.endswith((".partial", "/")))

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears whole or not at all."""
        if not self.is_local:
            file = self.fs.open(self.path(name), "wb")
            try:
                yield file
            except BaseException:
                file.discard()
                file.closed = True
                raise
            file.close()
            return
        with self._partial(name) as partial:
            with partial.open("wb") as file:
                yield file
            partial.replace(self.path(name))

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def create(self, name: str, data: bytes) -> bool:
        """Write unless the name is taken, and say whether it was written."""
        try:
            if self.is_local:
                with self._partial(name) as partial:
                    partial.write_bytes(data)
                    os.link(partial, self.path(name))
            else:
                self.fs.pipe_file(self.path(name), data, mode="create")
        except OSError as error:
            # s3fs reports a failed condition as a plain OSError.
            if isinstance(error, FileExistsError) or self.exists(name):
                return False
            raise
        return True

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def clear(self) -> None:
        """Remove this location and all below it. Only for names that Stillery made itself."""
        with suppress(FileNotFoundError):
            if self.is_local:
                self.fs.rm(self.root, recursive=True)
            elif names := self.names():
                self.fs.rm([self.path(name) for name in names])

    @contextmanager
    def _partial(self, name: str) -> Iterator[Path]:
        partial = Path(self.path(name)).with_name(f".{uuid.uuid4().hex}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)


@cache
def _filesystem(protocol: str) -> Any:
    if protocol != "s3":
        return fsspec.filesystem(protocol)
    from s3fs import S3FileSystem

    class LiteralKeys(S3FileSystem):  # type: ignore[misc]
        def split_path(self, path: str) -> tuple[str, str, None]:
            """s3fs would cut a key at `?versionId=`."""
            bucket, _, key = path.removeprefix("s3://").partition("/")
            return bucket, key, None

    return LiteralKeys(**_S3_OPTIONS)
