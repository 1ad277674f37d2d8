"""Keep a folder of generated files current, by a manifest of their fingerprints."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from stillery.storage.location import Location
from stillery.support.threads import ahead

_MANIFEST = "manifest.json"


class Folder:
    def __init__(self, place: Location) -> None:
        self._place, self._present = place, set(place.names())
        self._manifest = json.loads(place.read(_MANIFEST)) if _MANIFEST in self._present else {}
        listed = self._manifest.get("files", {})
        self._held = {name: mark for name, mark in listed.items() if name in self._present}

    def is_current(self, inputs: str) -> bool:
        return bool(
            self._manifest.get("inputs") == inputs
            and self._held == self._manifest["files"]
            and len(self._present) >= self._manifest.get("count", 0)
        )

    @contextmanager
    def updating(
        self,
        inputs: str,
        wanted: Mapping[str, str],
        own_folders: tuple[str, ...],
        fixed: Collection[str] = (),
    ) -> Iterator[set[str]]:
        """Yield the files to write. Then all else in `own_folders` is removed.

        A `fixed` file never changes under its name, so the manifest only counts those.
        """
        stale = {name for name in wanted if wanted[name] != self._held.get(name)}
        # Should this run die, the next one must not trust the files that were being rewritten.
        self._write({"files": {name: wanted[name] for name in wanted if name not in stale}})
        yield stale | ({*fixed} - self._present)
        names = {*wanted, *fixed, _MANIFEST}
        outdated = [name for name in self._present - names if name.startswith(own_folders)]
        list(ahead(self._place.remove, outdated))
        self._write({"inputs": inputs, "files": wanted, "count": len(names)})

    def _write(self, manifest: Mapping[str, object]) -> None:
        self._place.write(_MANIFEST, json.dumps(manifest).encode())
