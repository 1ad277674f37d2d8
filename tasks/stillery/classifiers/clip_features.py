"""The sound and motion of windows: decoded once, and kept in the store by content."""

import io
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stillery.classifiers.parts import CLIP_PARTS
from stillery.classifiers.tables import CLIP_FEATURES
from stillery.errors import BadFileError
from stillery.ingest.recordings import Hashed
from stillery.ingest.staging import READ_ERRORS
from stillery.storage.files import read_parquet, write_parquet
from stillery.storage.location import Location
from stillery.support.hashing import digest

if TYPE_CHECKING:
    from stillery.media.video import Video

# None where there is nothing to go by: silence, no track, or too few frames.
Description = NDArray[Any] | None

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WindowGroup:
    """Successive windows of one recording, which any of `keys` holds."""

    content_id: str
    keys: tuple[str, ...]
    spans: tuple[tuple[float, float], ...]
    hashed: Mapping[str, Hashed] = field(compare=False)

    def path(self, part: str) -> str:
        name = f"{part}-{digest(CLIP_PARTS[part], self.spans)}"
        return f"{CLIP_FEATURES.folder}/{self.content_id}/{name}.parquet"

    def read(self, store: Location, part: str) -> list[Description]:
        arrays = read_parquet(store, self.path(part))["npy"].to_pylist()
        return [np.load(io.BytesIO(data)) if data else None for data in arrays]


def describe_piece(store: Location, source: Location, piece: WindowGroup, part: str) -> bool:
    """See that the store has the part's features, and say whether it has."""
    if store.exists(piece.path(part)):
        return True
    from stillery.ingest.originals import Originals

    originals = Originals(source, piece.hashed)
    for key in piece.keys:
        try:
            with originals.video({"key": key, "content_id": piece.content_id}) as video:
                arrays = pa.array(_described(video, part, piece), pa.binary())
        except (BadFileError, *READ_ERRORS) as error:
            log.warning("The %s of %s is left out for now: %s", part, key, error)
        else:
            write_parquet(store, piece.path(part), pa.table({"npy": arrays}))
            return True
    return False


def _described(video: "Video", part: str, piece: WindowGroup) -> list[bytes | None]:
    from stillery.classifiers.flow import describe_motion

    describe: Callable[[Video, float, float], Description]
    describe = _describe_sound if part == "sound" else describe_motion
    return [_as_npy(describe(video, *span)) for span in piece.spans]


def _describe_sound(video: "Video", start_s: float, end_s: float) -> Description:
    from stillery.classifiers.mfcc import RATE, describe_sound
    from stillery.media.sound import mono

    return describe_sound(mono(video, RATE, start_s, end_s))


def _as_npy(description: Description) -> bytes | None:
    if description is None:
        return None
    np.save(file := io.BytesIO(), description, allow_pickle=False)
    return file.getvalue()
