"""Go back to the archive for full-size pixels. A file that has changed since is not used."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stillery.archive.contents import fixed_ranges, picture_content_id, video_content_id
from stillery.archive.versions import Version
from stillery.errors import BadFileError
from stillery.jobs.pulse import fetching, watched
from stillery.jobs.staging import READ_ERRORS
from stillery.location import Location
from stillery.media.pictures import decode
from stillery.media.video import Video


@dataclass(frozen=True)
class Originals:
    """Files are named by a row with their `key` and `content_id`. Failures are BadFileError."""

    source: Location
    _video_ids: dict[Version, str] = field(default_factory=dict, repr=False)

    def photo(self, row: Mapping[str, Any], least_side: int) -> NDArray[np.uint8]:
        with _read_errors():
            data = self.source.read(row["key"])
        _check(picture_content_id(data), row)
        return np.asarray(decode(data, row["key"], least_side).pixels)

    @contextmanager
    def video(self, row: Mapping[str, Any], threads: int = 1) -> Iterator[Video]:
        with ExitStack() as opened:
            with _read_errors():
                with fetching():
                    version = Version.current(self.source, row["key"])
                    if version not in self._video_ids:
                        ranges = fixed_ranges(version)
                        self._video_ids[version] = video_content_id(version.size, ranges)
                _check(self._video_ids[version], row)
                file = opened.enter_context(watched(version.reading()))
                video = opened.enter_context(Video(file, threads))
            yield video


def _check(content_id: str, row: Mapping[str, Any]) -> None:
    if content_id != row["content_id"]:
        raise BadFileError("it has changed since the last run")


@contextmanager
def _read_errors() -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise BadFileError(f"it could not be read: {type(error).__name__}: {error}") from error
