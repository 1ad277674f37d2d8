"""What people decided, in journals that any process may add to and that no run rewrites.

An entry is the object `decisions/JOURNAL/NUMBER-RANDOM.json`, which never changes. An empty object
beside it, ending in `.undone`, takes it back. To erase an entry, remove its object.
"""

import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from typing import Any

from stillery.errors import StilleryError
from stillery.storage.location import Location
from stillery.support.hashing import digest
from stillery.support.threads import ahead

Entry = dict[str, Any]

_FOLDER, _ENTRY, _UNDONE = "decisions", ".json", ".undone"
_JOURNALS_KEPT = 256


def add_entry(store: Location, journal: str, entry: Entry) -> None:
    """Writers that race share a number, and the random part keeps both of their entries."""
    folder = _folder(store, journal)
    numbers = (name.partition("-")[0] for name in folder.names())
    number = 1 + max((int(text) for text in numbers if text.isdecimal()), default=0)
    folder.write(f"{number:09}-{uuid.uuid4().hex}{_ENTRY}", json.dumps(entry).encode())


def read_entries(store: Location, journal: str) -> list[Entry]:
    """In order, without those that were undone."""
    folder = _folder(store, journal)
    return _read(folder, folder.names())


def read_journals(store: Location) -> list[list[Entry]]:
    """The entries of every journal that has any."""
    root = store / _FOLDER
    paths = [name.partition("/") for name in root.names()]
    journals = (
        _read(root / folder, [name for _, _, name in some])
        for folder, some in groupby(paths, key=lambda path: path[0])
    )
    return [entries for entries in journals if entries]


def undo_entry(store: Location, journal: str) -> bool:
    """Take back the last entry that still stands, and say whether there was one."""
    folder = _folder(store, journal)
    return any(folder.create(stem + _UNDONE, b"") for stem in reversed(_standing(folder.names())))


def erase_entries(store: Location, is_erased: Callable[[Entry], bool]) -> None:
    """Remove entries for good, whether they stand or were undone."""
    root = store / _FOLDER
    names = [name for name in root.names() if name.endswith(_ENTRY)]
    for name, data in zip(names, ahead(root.read, names), strict=True):
        with suppress(ValueError):  # A damaged entry may hold anything.
            if not is_erased(json.loads(data)):
                continue
        root.remove(name)
        root.remove(name.removesuffix(_ENTRY) + _UNDONE)


def journal_mark(store: Location, journal: str) -> str:
    """Changes whenever the journal does. No entry is read for it."""
    return digest(_standing(_folder(store, journal).names()))


def journals_mark(store: Location) -> str:
    """Changes whenever any journal does."""
    return digest((store / _FOLDER).names())


def _folder(store: Location, journal: str) -> Location:
    return store / _FOLDER / digest(journal)


def _standing(names: list[str]) -> list[str]:
    present = set(names)
    stems = (name.removesuffix(_ENTRY) for name in names if name.endswith(_ENTRY))
    return [stem for stem in stems if stem + _UNDONE not in present]


def _read(folder: Location, names: list[str]) -> list[Entry]:
    stems, held = _standing(names), _held(folder)
    if new := [stem for stem in stems if stem not in held]:
        held.update(zip(new, ahead(lambda stem: folder.read(stem + _ENTRY), new), strict=True))
    entries = []
    for stem in stems:
        try:
            if not isinstance(entry := json.loads(held[stem]), dict):
                raise ValueError("not an object")
            entries.append(entry)
        except (ValueError, RecursionError) as error:
            _held.cache_clear()
            path = folder / (stem + _ENTRY)
            raise StilleryError(f"The decision in {path} is damaged. Remove that file.") from error
    return entries


@lru_cache(maxsize=_JOURNALS_KEPT)
def _held(folder: Location) -> dict[str, bytes]:
    """The journal's objects that this process has read."""
    return {}
