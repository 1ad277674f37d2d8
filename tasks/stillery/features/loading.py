"""Import the features that a command names. Nothing that is in a store ever gets here."""

import os
import re
import sys
import types
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from stillery.errors import UsageError
from stillery.features.columns import as_data
from stillery.features.declaration import Feature
from stillery.features.tables import PART, PICTURE_ID
from stillery.support.hashing import digest

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_LARGEST_SIDE = 2048
_FILES_KEPT = 32


@dataclass(frozen=True)
class Code:
    """A feature as it is sent to workers. A single file goes along, so that they need no copy."""

    item: str
    file: str | None
    source: bytes = b""
    is_built_in: bool = False
    # The hub name or folder that a built-in feature is to load.
    model: str | None = None

    @classmethod
    def named(cls, item: str) -> Self:
        place = item.rpartition(":")[0]
        try:
            file = os.path.expanduser(place) if place.endswith(".py") else _lone_file(place)
            return cls(item, file, Path(file).read_bytes() if file else b"")
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot import the feature {item}: {error}") from error

    def feature(self) -> Feature:
        place, _, name = self.item.rpartition(":")
        try:
            module = _executed(self.file, self.source) if self.file else import_module(place)
            found = getattr(module, name)
        except (Exception, SystemExit) as error:
            raise UsageError(f"Cannot import the feature {self.item}: {reason(error)}") from error
        if not isinstance(found, Feature):
            raise UsageError(f"{self.item} is no feature. Put @stillery.feature(...) above it.")
        if not self.model:
            return found
        # Another model makes all rows again, as a new version does.
        version = 1 + int(digest(found.version, self.model)[:7], 16)
        return replace(found, version=version, load=partial(found.load, model=self.model))


def record_of(feature: Feature) -> dict[str, Any]:
    """What a store keeps of a declaration, which is checked on the way."""
    try:
        if not isinstance(feature.columns, Mapping) or not feature.columns:
            raise ValueError("`columns` must be a dict of PyArrow types by name")
        for name in (feature.name, *feature.columns):
            if not _NAME.fullmatch(str(name)):
                raise ValueError(f"{name!r} is not a name of ASCII letters, digits and underscores")
        names = [name.lower() for name in (*PICTURE_ID, PART, *feature.columns)]
        if taken := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"its table has a column {taken[0]!r} already")
        if type(feature.version) is not int or feature.version < 1:
            raise ValueError("`version` must be a whole number from 1")
        if type(feature.side) is not int or not 1 <= feature.side <= _LARGEST_SIDE:
            raise ValueError(f"`side` must be a whole number from 1 to {_LARGEST_SIDE}")
        columns = {name: as_data(kind) for name, kind in feature.columns.items()}
    except ValueError as error:
        raise UsageError(f"The feature {feature.name} cannot be used: {error}.") from error
    return {"version": feature.version, "columns": columns}


def reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".encode(errors="replace").decode()


def _lone_file(module: str) -> str | None:
    """The file of a module that is in no package."""
    spec = None if "." in module else find_spec(module)
    is_lone = spec and spec.submodule_search_locations is None and str(spec.origin).endswith(".py")
    return spec.origin if spec and is_lone else None


@lru_cache(_FILES_KEPT)
def _executed(file: str, source: bytes) -> types.ModuleType:
    module = types.ModuleType(f"stillery_feature_{digest(file, source.hex())}")
    module.__file__ = file
    # Dataclasses and pickle look a class's module up by its name.
    sys.modules[module.__name__] = module
    exec(compile(source, file, "exec"), vars(module))
    return module
