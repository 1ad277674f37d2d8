"""Go back to the archive for full-size pixels. A file that has changed since is not used."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stillery.errors import BadFileError
from stillery.ingest.contents import picture_content_id, recording_ids, sample_id
from stillery.ingest.recordings import Hashed
from stillery.ingest.staging import READ_ERRORS
from stillery.ingest.versions import Version
from stillery.media.pictures import decode
from stillery.media.video import Video
from stillery.runtime.heartbeat import fetching, watched
from stillery.storage.location import Location


@dataclass(frozen=True)
class Originals:
    """Files are named by a row with their `key` and `content_id`. Failures are BadFileError."""

    source: Location
    # These are not hashed again while their tokens are the same.
    hashed: Mapping[str, Hashed] = field(default_factory=dict, repr=False)

    def photo(self, row: Mapping[str, Any], least_side: int) -> NDArray[np.uint8]:
        with _read_errors():
            data = self.source.read(row["key"])
        _check(picture_content_id(data) == row["content_id"])
        return np.asarray(decode(data, row["key"], least_side).pixels)

    @contextmanager
    def video(self, row: Mapping[str, Any], threads: int = 1) -> Iterator[Video]:
        with ExitStack() as opened:
            with _read_errors():
                with fetching():
                    version = Version.current(self.source, row["key"])
                    _check(self._holds(version, row["content_id"]))
                file = opened.enter_context(watched(version.reading()))
                video = opened.enter_context(Video(file, threads))
            yield video

    def _holds(self, version: Version, content_id: str) -> bool:
        known = self.hashed.get(version.key)
        if known and known.content_id == content_id:
            return version.token == known.token or recording_ids(version).checksum == known.checksum
        # A small file's sample is all of it, and format 3 kept no more of a large one.
        return sample_id(version) == content_id or recording_ids(version).checksum == content_id


def _check(is_unchanged: bool) -> None:
    if not is_unchanged:
        raise BadFileError("it has changed since the last run")


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise BadFileError(f"it could not be read: {type(error).__name__}: {error}") from error
