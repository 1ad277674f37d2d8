"""Remove a table's old versions and stray files. Each step can be killed, and done again."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from stillery.storage.delta import LOG_FOLDER, Log, dropped_files, log_entries, log_folder
from stillery.storage.lease import Lease
from stillery.storage.location import Location
from stillery.support.threads import ahead

_DELTA_TEMPORARY = re.compile(r"\.tmp$|#\d+$")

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
            if name not in needed and not name.startswith(LOG_FOLDER)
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

    def tidy(self, table: str) -> None:
        """Only on disk does a killed run leave empty folders, and Delta its temporary files."""
        if not self.store.is_local:
            return
        folders = list(os.walk(self.store.path(f"tables/{table}"), topdown=False))
        self.lease.check()
        for folder, _, names in folders:
            for name in filter(_DELTA_TEMPORARY.search, names):
                Path(folder, name).unlink(missing_ok=True)
            _remove_if_empty(folder)


def sizes_in(folder: Location) -> Sizes:
    """Every Parquet file below a location."""
    root = folder.fs._strip_protocol(folder.root)
    found = folder.fs.find(folder.root, detail=True).items()
    return {
        path[len(root) + 1 :]: info["size"] for path, info in found if path.endswith(".parquet")
    }


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        Path(folder).rmdir()
