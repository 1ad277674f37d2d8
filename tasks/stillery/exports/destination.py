"""The folder that an export writes into, kept clear of the archive and the store's own files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from stillery.engine.store import FOLDERS
from stillery.errors import UsageError
from stillery.storage.location import Location


@dataclass(frozen=True)
class Destination:
    folder: Location
    store: Location
    archives: tuple[Location, ...]

    def __post_init__(self) -> None:
        self._check(self.folder)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        self._check(self.folder / name)
        with self.folder.writing(name) as file:
            yield file

    def write(self, name: str, data: bytes) -> str:
        with self.writing(name) as file:
            file.write(data)
        return str(self.folder / name)

    def remove(self, name: str) -> None:
        self._check(self.folder / name)
        self.folder.remove(name)

    def _check(self, place: Location) -> None:
        """Each file is checked too: the archive may lie below the folder, or behind a link."""
        real = Location.parse(str(place))
        for kept in (*self.archives, *(self.store / name for name in FOLDERS)):
            if kept.contains(real):
                what = "the archive" if kept in self.archives else "part of the store"
                raise UsageError(
                    f"{place} is inside {kept}, which is {what}. Export to another folder."
                )
