"""Where finished work waits to be merged, and what its tasks have in common."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
import pyarrow as pa
from botocore.exceptions import BotoCoreError

from stillery.engine.table import COUNT, PRECISE, TEXT, VECTOR, schema_of
from stillery.frames.tables import PICTURES
from stillery.ingest.tables import FACTS, OUTCOME
from stillery.models.recipe import Recipe
from stillery.runtime import worker
from stillery.storage.files import PicturesWriter, write_parquet
from stillery.storage.location import Location
from stillery.video.tables import CUE

if TYPE_CHECKING:
    from stillery.media.pictures import Picture
    from stillery.models.extractor import Extractor, Watcher

Row = dict[str, Any]
Area = Literal["files", "pictures", "pieces", "keyframes", "tags"]
READ_ERRORS = (OSError, BotoCoreError)
# Each of a day's files costs its readers a request or two, so smaller ones are joined by merge.
_LEAST_FOR_A_FILE = 256

# What a task stages for each file, and for each piece of a video.
SHARD = pa.schema(
    [*schema_of(OUTCOME | FACTS), *PICTURES.file_schema]
    + [(name, TEXT) for name in ("key", "token", "sample_id", "pictures_file")]
)
STAGED_TAGS = pa.schema({"content_id": TEXT, "tags": TEXT})
_STRETCH = {
    "start_s": PRECISE,
    "end_s": PRECISE,
    "frames": COUNT,
    "transition": TEXT,
    "colours": pa.binary(),
    "signature": pa.binary(),
    "keyframes": pa.list_(pa.struct({"position_s": PRECISE, "picture_id": TEXT})),
}
PIECE = pa.schema(
    {
        "content_id": TEXT,
        "piece": COUNT,
        "error": TEXT,
        "retry": pa.bool_(),
        "is_damaged": pa.bool_(),
        "stretches": pa.list_(pa.struct(_STRETCH)),
        "cues": pa.list_(pa.struct(schema_of(CUE))),
        "pictures_file": TEXT,
    }
)


class OwnFeatures(Protocol):
    """Users' features, which share the embedding's read and decode."""

    @property
    def side(self) -> int: ...

    def staging(self) -> AbstractContextManager["Watcher"]: ...


@dataclass(frozen=True)
class Extraction:
    source: Location
    store: Location
    recipe: Recipe
    device: str
    precision: str
    known_contents: str
    # When it was written. A plan that is repeated writes to the same path.
    planned: str
    features: OwnFeatures | None = None

    def load_extractor(self) -> "Extractor":
        return worker.load_extractor(self.recipe, self.device, self.precision)

    def least_side(self, extractor: "Extractor") -> int:
        return max(extractor.least_side, self.features.side if self.features else 0)

    def fill_rows(self, extractor: "Extractor", work: Iterable[tuple[Row, "Picture"]]) -> None:
        """Each row needs its `picture_id`. The rows of users' features are staged on the way."""
        with self.features.staging() if self.features else nullcontext() as watcher:
            extractor.fill_rows(work, watcher, self.least_side(extractor))

    def stage(self, area: Area, rows: list[Row], schema: pa.Schema) -> str:
        write_parquet(self.store, path := self._new_path(area), pa.Table.from_pylist(rows, schema))
        return path

    def stage_files(self, rows: list[Row]) -> None:
        """Many pictures of what looks like one day get a file that merge can take as it is."""
        days = defaultdict(list)
        for row in rows:
            if row.get("thumbnail") and not row["error"]:
                taken = row["exif_time"]
                days[taken.date() if taken else row["key"].rpartition("/")[0]].append(row)
        for day in days.values():
            if len(day) >= _LEAST_FOR_A_FILE:
                with self.store.writing(path := self._new_path("pictures")) as file:
                    writer = PicturesWriter(file, PICTURES.file_schema)
                    # In slices, so that Arrow uses the same memory again.
                    for start in range(0, len(day), _LEAST_FOR_A_FILE):
                        writer.write(_as_pictures(day[start : start + _LEAST_FOR_A_FILE]))
                    writer.close()
                for row in day:
                    row.update(pictures_file=path, thumbnail=None, embedding=None, colour=None)
        self.stage("files", rows, SHARD)

    def _new_path(self, area: Area) -> str:
        return f"{staging_folder(self.recipe, area)}/{uuid.uuid4().hex}.parquet"


def _as_pictures(rows: list[Row]) -> pa.Table:
    """Vectors go in as one matrix, since Arrow would convert them number by number."""

    def column(field: pa.Field) -> pa.Array:
        values = [row[field.name] for row in rows]
        if field.type != VECTOR:
            return pa.array(values, field.type)
        return pa.FixedSizeListArray.from_arrays(np.concatenate(values), len(values[0])).cast(
            VECTOR
        )

    return pa.table(list(map(column, PICTURES.file_schema)), PICTURES.file_schema)


def staging_folder(recipe: Recipe, area: Area = "files") -> str:
    return f"staging/{recipe.id}/{area}"


def read_failure(error: Exception) -> Row:
    """The outcome for a file that storage would not give. The next run tries it again."""
    answer = getattr(error.__cause__, "response", {})
    if answer.get("Error", {}).get("Code") == "InvalidObjectState":
        state, reason = "archived", "in cold storage; restore it to have it read"
    else:
        state, reason = "failed", f"could not be read: {type(error).__name__}: {error}"
    return {"state": state, "error": reason, "retry": True}
