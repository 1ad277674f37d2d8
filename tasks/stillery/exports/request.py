"""Check what an export is asked for, and hand it to the format's writer."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

from stillery.config.filters import Filters
from stillery.config.settings import Settings
from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import read_image_ids
from stillery.exports import formats, shot_lists
from stillery.exports.destination import Destination
from stillery.exports.skim import write_skim
from stillery.exports.transcripts import write_transcripts
from stillery.exports.v3c import write_v3c
from stillery.ingest.originals import Originals
from stillery.ingest.recordings import hashed_recordings
from stillery.privacy.blur import Blur
from stillery.search.filters import passing_rows
from stillery.search.library import Library
from stillery.storage.location import Location
from stillery.summaries.topics import Topic
from stillery.support.wording import near_matches
from stillery.video.index import VideoIndex

Place = str | PathLike[str]

_SHOT_FORMATS = ("v3c", *shot_lists.WRITERS)
_FORMATS = (*formats.FILE_NAMES, *_SHOT_FORMATS, "transcripts")
_WITH_PICTURES = ("sheet", "skim", "v3c")
_WITH_COORDINATES = ("json", "csv", "v3c")
_LONGEST_SKIM_S = 4 * 3600


@dataclass(frozen=True)
class Request:
    format: str
    out: Place
    source: Place | None
    ids: Place | None
    length_s: float | None
    has_topic: bool
    has_coordinates: bool = False

    def __post_init__(self) -> None:
        if self.format not in _FORMATS:
            hint = near_matches(self.format, _FORMATS) or f" There are: {', '.join(_FORMATS)}."
            raise UsageError(f"There is no format {self.format!r}.{hint}")
        if self.length_s is not None and self.format != "skim":
            raise UsageError("Only a skim has a length.")
        if self.length_s is not None and not 0 < self.length_s <= _LONGEST_SKIM_S:
            raise UsageError(f"A skim's length must be above 0 and at most {_LONGEST_SKIM_S:,} s.")
        if self.has_topic and self.format in (*_SHOT_FORMATS, "transcripts"):
            raise UsageError(f"The {self.format} format takes filters, but no text or topic.")
        if self.has_coordinates and self.format not in _WITH_COORDINATES:
            raise UsageError(
                f"Only these formats hold coordinates: {', '.join(_WITH_COORDINATES)}."
            )

    def write(
        self,
        library: Library,
        settings: Settings,
        filters: Filters,
        summaries: Iterable[tuple[Topic, list[formats.Result]]],
    ) -> dict[str, Any]:
        """`summaries` are drawn only by the formats that show them."""
        tables = library.tables
        assert tables.run
        archives = tuple(map(Location.parse, filter(None, (self.source, tables.run["source"]))))
        out = Destination(Location.parse(self.out), tables.location, archives)
        originals, blur = Originals(archives[0], hashed_recordings(tables)), Blur.of(settings)
        if self.format in _WITH_PICTURES:
            blur.check()
        if self.format == "time-use":
            return formats.write_time_use(out, library, filters)
        if self.format == "transcripts":
            if blur.hides_words:
                raise UsageError("A blurred export holds no speech unless you pass --show-words.")
            return write_transcripts(out, library, filters)
        if self.format == "skim":
            results = [result for _, some in summaries for result in some]
            return write_skim(out, library, originals, results, self.length_s, blur)
        if self.format not in _SHOT_FORMATS:
            ids = read_image_ids(self.ids) if self.ids else None
            return formats.write_summaries(
                out, self.format, library, list(summaries), ids, blur, self.has_coordinates
            )

        rows = passing_rows(filters, library)
        footage = VideoIndex.of(tables, library.frames if rows is None else library.frames[rows])
        if self.has_coordinates:
            footage = footage.with_coordinates(tables)
        report = {
            "file": str(out.folder),
            "videos": len(footage.videos),
            "rows": len(footage.shots),
        }
        if self.format == "v3c":
            return report | write_v3c(out, footage, originals, blur)
        return report | {"files": shot_lists.write_lists(out, footage, self.format)}
