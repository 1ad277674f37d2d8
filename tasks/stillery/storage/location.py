"""A folder or an object-storage prefix. Names below it are taken literally, never as patterns."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any, Self

import fsspec
from fsspec.core import split_protocol

from stillery.errors import UsageError, without_secrets
from stillery.storage import disk

_BLOCKS_KEPT = 8
_WEB = ("http", "https")
# File names may hold bytes that are not UTF-8. Tables may not, so private-use characters stand in.
_TO_KEY = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_TO_FILE_NAME = {stand_in: surrogate for surrogate, stand_in in _TO_KEY.items()}


def key_of_file_name(name: str) -> str:
    return name if name.isascii() else name.translate(_TO_KEY)


@dataclass(frozen=True, repr=False)
class Location:
    """`root` may hold a password or a signature. `str` and `repr` never do."""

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
        if protocol == "s3" and re.match("[^/]*[:@]", path):
            raise UsageError(
                "An S3 URL starts with the bucket. Give the keys in AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, and the server in AWS_ENDPOINT_URL."
            )
        try:
            fsspec.get_filesystem_class(protocol)
        except (ValueError, ImportError) as error:
            raise UsageError(f"Cannot open {place}: {error}") from error
        # A web address is one with its scheme, for its file system too.
        return cls(protocol, (f"{protocol}://{path}" if protocol in _WEB else path).rstrip("/"))

    def __str__(self) -> str:
        if self.is_local:
            return self.root
        # A bucket's URL holds no secret, and its keys may look like one.
        url = self.root if self.protocol in _WEB else f"{self.protocol}://{self.root}"
        return url if self.protocol == "s3" else without_secrets(url.replace(" ", "%20"))

    def __repr__(self) -> str:
        return f"Location({str(self)!r})"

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
            with self._plain_errors():
                self.fs.info(self.path(name))
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def read(self, name: str, length: int | None = None, start: int = 0) -> bytes:
        span = {} if length is None else {"start": start, "end": start + length}
        with self._plain_errors():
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
        if self.is_local:
            root, paths = self.root, disk.files_below(self.root)
        elif self.protocol == "s3":
            root, paths = self.root, self.fs.paths_below(self.root)
        else:
            with self._plain_errors():
                root, paths = self.fs._strip_protocol(self.root), self.fs.find(self.root)
        below = (path[len(root) + 1 :] for path in paths)
        return sorted(name for name in below if name and not name.endswith((".partial", "/")))

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """A file that appears whole or not at all."""
        if self.is_local:
            with disk.whole_file(Path(self.path(name)), os.replace) as file:
                yield file
            return
        upload = self.fs.open(self.path(name), "wb")
        try:
            yield upload
            upload.close()
        except BaseException:
            upload.closed = True  # Or else what there is would be sent when it is collected.
            with suppress(OSError):
                upload.discard()
            raise

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as file:
            file.write(data)

    def create(self, name: str, data: bytes) -> bool:
        """Write unless the name is taken, and say whether it was written."""
        if self.protocol == "s3":
            return bool(self.fs.create(self.path(name), data))
        try:
            if self.is_local:
                with disk.whole_file(Path(self.path(name)), os.link) as file:
                    file.write(data)
            else:
                self.fs.pipe_file(self.path(name), data, mode="create")
        except OSError as error:
            if isinstance(error, FileExistsError) or self.exists(name):
                return False
            raise
        return True

    def copy(self, name: str, target: str) -> None:
        """For a file that never changes. Its bytes do not pass through this process."""
        if self.is_local:
            disk.link(Path(self.path(name)), Path(self.path(target)))
        else:
            self.fs.cp_file(self.path(name), self.path(target))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def clear(self, listed: list[str] | None = None) -> None:
        """Remove this location and all below it. Only for names that Stillery made itself."""
        with suppress(FileNotFoundError):
            if self.is_local:
                self.fs.rm(self.root, recursive=True)
            elif names := self.names() if listed is None else listed:
                self.fs.rm([self.path(name) for name in names])

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Other file systems raise errors of their own, which may quote the whole URL."""
        try:
            yield
        except Exception as error:
            if self.protocol in ("file", "s3") or isinstance(error, UsageError):
                raise
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(without_secrets(str(error) or repr(error))) from None


@cache
def _filesystem(protocol: str) -> Any:
    if protocol == "s3":
        from stillery.storage import s3

        return s3.connect()
    try:
        return fsspec.filesystem(protocol)
    except TypeError as error:
        raise UsageError(
            f"{protocol}:// needs options, such as its host, in fsspec's configuration: {error}"
        ) from error
