"""Remove a table's old versions and stray files. Each step can be killed, and done again."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from stillery.location import Location
from stillery.store.delta import LOG_FOLDER, Log, dropped_files, log_entries, log_folder
from stillery.store.lease import Lease
from stillery.threads import ahead

# After this long, a file that its writer has not finished or committed is abandoned.
_ABANDONED_S = 3600

Sizes = dict[str, int]


@dataclass
class Pruner:
    store: Location
    lease: Lease
    # The sizes of the files that it has removed, and the names of the log entries.
    sizes: list[int] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)

    def replaced(self, log: Log) -> Sizes:
        """The files that only versions before this one name. No data folder is listed for it."""
        entries = log_entries(self.store, log.name)
        earlier = [entry for entry, version in entries.items() if version <= log.version]
        dropped = ahead(lambda entry: dropped_files(self.store, log.name, entry), earlier)
        # Undoing an unpublished run puts files back.
        held = {file.name for file in log.files()}
        return {name: size for some in dropped for name, size in some.items() if name not in held}

    def stray(self, table: str, logs: Collection[Log]) -> Sizes:
        """The files in a table's folder that none of these versions names."""
        needed = {file.name for log in logs for file in log.files()}
        return {
            name: size
            for name, size in sizes_in(self.store / f"tables/{table}").items()
            if name.endswith(".parquet") and name not in needed and not name.startswith(LOG_FOLDER)
        }

    def remove(self, folder: str, files: Mapping[str, int]) -> None:
        if not files:
            return
        # The files were found before this check, so none of them can be a later holder's.
        self.lease.check()
        place = self.store / folder
        list(ahead(place.remove, files))
        self.sizes += files.values()
        if place.is_local:
            for parent in {name.rpartition("/")[0] for name in files} - {""}:
                _remove_if_empty(place.path(parent))

    def trim(self, log: Log) -> None:
        """Make this version the table's oldest."""
        entries = log_entries(self.store, log.name)
        if earlier := [entry for entry, version in entries.items() if version < log.version]:
            log.checkpoint()
            list(ahead(log_folder(self.store, log.name).remove, earlier))
            self.entries += earlier

    def remove_unfinished(self, folder: str, *, is_leased: bool) -> None:
        """Only on disk does a killed writer leave a part of a file, or an empty folder."""
        if not self.store.is_local:
            return
        walk = list(os.walk(self.store.path(folder), topdown=False))
        self.lease.check()
        for parent, _, names in walk:
            for path in (Path(parent, name) for name in names if _is_unfinished(name)):
                with suppress(FileNotFoundError):
                    if is_leased or is_abandoned(
                        self.store, os.path.relpath(path, self.store.root)
                    ):
                        self.sizes.append(path.stat().st_size)
                        path.unlink()
            if is_leased:
                _remove_if_empty(parent)


def sizes_in(folder: Location) -> Sizes:
    """Every file below a location, finished or not."""
    root = folder.fs._strip_protocol(folder.root)
    found = folder.fs.find(folder.root, detail=True).items()
    return {path[len(root) + 1 :]: info["size"] for path, info in found if info["type"] == "file"}


def is_abandoned(store: Location, path: str) -> bool:
    """For what is written without the lease, age is all there is to go by."""
    written: float = store.fs.modified(store.path(path)).timestamp()
    return time.time() - written > _ABANDONED_S


def _is_unfinished(name: str) -> bool:
    """Ours end in `.partial`, and Delta's in `.tmp` or `#1`."""
    return name.endswith((".partial", ".tmp")) or name.partition("#")[2].isdecimal()


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        Path(folder).rmdir()
