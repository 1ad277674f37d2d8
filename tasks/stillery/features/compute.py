"""Run features on a worker, and stage their rows for the merge."""

import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from stillery.engine.table import TEXT
from stillery.errors import UsageError
from stillery.features.columns import as_rows
from stillery.features.declaration import Compute
from stillery.features.loading import Code, reason, record_of
from stillery.runtime import worker
from stillery.storage.files import write_parquet
from stillery.storage.location import Location
from stillery.support.hashing import digest

Pixels = NDArray[np.uint8]

STAGED = "staging/features"
# No column of a feature can have this name.
ERROR = "_error"
_LONGEST_ERROR = 500
# A picture that is more oblong than this gets a shorter side than was asked for.
_MOST_OBLONG = 16


def staged_folder(name: str, record: Mapping[str, Any]) -> str:
    return f"{STAGED}/{name}/{digest(record['version'], record['columns'])}"


@dataclass(frozen=True)
class Named:
    """A feature that this command was given."""

    code: Code
    name: str
    side: int
    record: dict[str, Any]

    @classmethod
    def of(cls, code: Code) -> Self:
        feature = code.feature()
        return cls(code, feature.name, feature.side, record_of(feature))


@dataclass(frozen=True)
class Features:
    """The features that one task is to compute."""

    named: tuple[Named, ...]
    store: Location
    device: str

    @property
    def side(self) -> int:
        return max(one.side for one in self.named)

    @contextmanager
    def staging(self) -> Iterator["Results"]:
        yield (results := Results(self))
        for one in self.named:
            if parts := results.rows[one.name]:
                path = f"{staged_folder(one.name, one.record)}/{uuid.uuid4().hex}.parquet"
                write_parquet(self.store, path, pa.concat_tables(parts, promote_options="default"))


class Results:
    def __init__(self, features: Features) -> None:
        self._features = features
        self.rows: dict[str, list[pa.Table]] = {one.name: [] for one in features.named}

    def __call__(self, ids: Sequence[str], pictures: Sequence[Pixels]) -> None:
        for one in self._features.named:
            self.add(one, ids, pictures)

    def add(self, named: Named, ids: Sequence[str], pictures: Sequence[Pixels]) -> None:
        parts = _loaded(named, self._features.device).rows(ids, pictures)
        self.rows[named.name].extend(parts)

    def fail(self, picture_id: str, error: str, names: Sequence[str]) -> None:
        for name in names:
            self.rows[name].append(_failure(picture_id, error))


class _Loaded:
    """A feature with its model. A user's own is given one batch at a time."""

    def __init__(self, named: Named, device: str) -> None:
        from stillery.models.hardware import choose_device

        self.key, self._feature = (named, device), named.code.feature()
        self._turn = nullcontext() if named.code.is_built_in else threading.Lock()
        if Named.of(named.code) != named:
            raise UsageError(
                f"A worker has another version of the feature {named.name} than this run. "
                "Install the same one there, and restart the worker."
            )
        chosen = choose_device(device)
        try:
            self._compute: Compute = self._feature(chosen)
        except (Exception, SystemExit) as error:
            raise UsageError(f"The feature {named.name} did not load: {reason(error)}") from error
        if not callable(self._compute):
            raise UsageError(f"The feature {named.name} must return a function of the pictures.")

    def rows(self, ids: Sequence[str], pictures: Sequence[Pixels]) -> list[pa.Table]:
        feature = self._feature
        resized = [_resized(picture, feature.side, feature.enlarge) for picture in pictures]
        with self._turn:
            try:
                result = self._compute(resized)
            except (Exception, SystemExit) as error:
                failure = reason(error)
            else:
                try:
                    rows = as_rows(result, feature.columns, len(ids))
                except ValueError as error:
                    raise UsageError(f"The feature {feature.name} is wrong: {error}.") from error
                rows = rows.append_column("picture_id", pa.array(ids, TEXT))
                return [rows.append_column(ERROR, pa.nulls(len(ids), TEXT))]
        if not (half := len(ids) // 2):
            return [_failure(ids[0], failure)]
        return self.rows(ids[:half], pictures[:half]) + self.rows(ids[half:], pictures[half:])


# By name, so that an edited feature takes the place of its earlier self.
_held: dict[str, _Loaded] = {}


def _loaded(named: Named, device: str) -> _Loaded:
    with worker.loading:
        if named.name in _held and _held[named.name].key != (named, device):
            del _held[named.name]
        if named.name not in _held:
            _held[named.name] = _Loaded(named, device)
        return _held[named.name]


def _failure(picture_id: str, error: str) -> pa.Table:
    return pa.table({"picture_id": [picture_id], ERROR: [error[:_LONGEST_ERROR]]})


def _resized(picture: Pixels, side: int, enlarge: bool) -> Pixels:
    """Always a copy, which the feature may write to."""
    height, width = picture.shape[:2]
    scale = side / max(min(height, width), max(height, width) / _MOST_OBLONG)
    scale = scale if enlarge else min(scale, 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return np.array(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))
