"""Write summaries as files."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import polars as pl

from stillery.config.filters import Filters
from stillery.engine.owners import whole
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import ImageNames
from stillery.events.tables import TIME_USE
from stillery.exports.destination import Destination
from stillery.frames.tables import FRAMES
from stillery.pages.render import render
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import as_base64, by_file, outgoing_thumbnails
from stillery.search.filters import passing_rows
from stillery.search.library import Library
from stillery.site.videos import storyboard_links
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location
from stillery.summaries.topics import Topic

Result = dict[str, Any]
Summaries = Sequence[tuple[Topic, list[Result]]]

FILE_NAMES = {
    "json": "summary.json",
    "csv": "summary.csv",
    "imageclef": "run.csv",
    "sheet": "summary.html",
    "time-use": "time-use.csv",
    "skim": "skim.mp4",
}
COORDINATES = ("lat", "lon")
_CSV_COLUMNS = (
    *("topic", "frame_id", "key", "local_time", "time_known", "score"),
    *("owner", "place", "activity", "position_s"),
)


def write_file(path: str | PathLike[str], data: bytes, suffix: str) -> str:
    if not str(path).lower().endswith(suffix):
        raise UsageError(f"The name of the file to write must end in {suffix}, unlike {path}.")
    folder, name = Location.parse(path).split()
    with storage_errors():
        folder.write(name, data)
    return str(folder / name)


def write_summaries(
    out: Destination,
    format: str,
    library: Library,
    summaries: Summaries,
    ids: Mapping[str, str] | None,
    blur: Blur,
    has_coordinates: bool,
) -> dict[str, Any]:
    tables, results = library.tables, [result for _, some in summaries for result in some]
    results = [blur.worded(result) for result in results]
    columns: Sequence[str] = _CSV_COLUMNS
    if has_coordinates:
        results, columns = _with_coordinates(tables, results), (*columns, *COORDINATES)

    def run_file() -> bytes:
        # A name must be unique in the whole archive, or it could be scored as another picture.
        keys = whole(tables).read(FRAMES, ["key"]).to_series()
        return _as_imageclef(results, ImageNames(keys), ids)

    def sheet() -> bytes:
        jpegs = outgoing_thumbnails(tables.location, by_file(tables, results), blur)
        return as_sheet(tables, summaries, jpegs)

    writers: dict[str, Callable[[], bytes]] = {
        "json": lambda: json.dumps(results, indent=1).encode(),
        "csv": lambda: _as_csv(results, columns),
        "imageclef": run_file,
        "sheet": sheet,
    }
    return {"file": out.write(FILE_NAMES[format], writers[format]()), "rows": len(results)}


def write_time_use(out: Destination, library: Library, filters: Filters) -> dict[str, Any]:
    """The whole of each owner's day that has a frame within the filters."""
    minutes = library.tables.read(TIME_USE)
    if (rows := passing_rows(filters, library)) is not None:
        days = (
            library.frames[rows]
            .filter(time_known="full")
            .select("owner", day=pl.col("local_time").dt.date().cast(pl.String))
        )
        minutes = minutes.join(days, on=["owner", "day"], how="semi")
    data = _as_csv(minutes.sort("owner", "day", "label").to_dicts(), minutes.columns)
    return {"file": out.write(FILE_NAMES["time-use"], data), "rows": minutes.height}


def _as_csv(rows: Sequence[Result], columns: Sequence[str]) -> bytes:
    lines = [columns, *([_defused(row[name]) for name in columns] for row in rows)]
    return _csv(lines).encode("utf-8-sig")


def _as_imageclef(
    results: Sequence[Result], names: ImageNames, ids: Mapping[str, str] | None
) -> bytes:
    """`topic,image,confidence` rows. Confidence falls with rank, as scorers may sort by it."""
    ranks: dict[str, int] = defaultdict(int)
    paths, lines = ImageNames(ids or {}), []
    for result in results:
        ranks[result["topic"]] += 1
        image = names.shortest(result["key"])
        if ids is not None:
            if (path := paths.find(result["key"])) is None:
                raise UsageError(f"The file of image ids has none for {result['key']!r}.")
            image = ids[path]
        topic = str(int(result["topic"])) if result["topic"].isdecimal() else result["topic"]
        lines.append((_defused(topic), _defused(image), f"{1 / ranks[result['topic']]:.6f}"))
    return _csv(lines, "\n").encode()


def as_sheet(
    tables: Snapshot, summaries: Summaries, jpegs: Mapping[str, bytes], template: str = "sheet.html"
) -> bytes:
    results = [result for _, some in summaries for result in some]
    data = as_base64(jpegs)
    links = storyboard_links(
        tables, [row["key"] for row in results if row["position_s"] is not None]
    )
    storyboards = {(key, position_s): link for key, position_s, link in links.iter_rows()}
    return render(template, root="", summaries=summaries, data=data, storyboards=storyboards)


def _with_coordinates(tables: Snapshot, results: Sequence[Result]) -> list[Result]:
    frames = tables.read(FRAMES, ["frame_id", *COORDINATES], {result["day"] for result in results})
    frames = frames.filter(pl.col("frame_id").is_in([result["frame_id"] for result in results]))
    positions = frames.rows_by_key("frame_id", named=True, unique=True)
    return [result | positions[result["frame_id"]] for result in results]


def _defused(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _csv(lines: Sequence[Sequence[Any]], line_end: str = "\r\n") -> str:
    csv.writer(text := io.StringIO(), lineterminator=line_end).writerows(lines)
    return text.getvalue()
