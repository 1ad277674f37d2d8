"""Read a GPX track into spans between its points."""

from datetime import datetime, timedelta

import polars as pl

from stillery.errors import BadFileError
from stillery.ingest.logs.spans import as_spans, spans_of_cells
from stillery.media import xml

NO_TIMES = "the track has no point with a time"

# Between points this close in time, a position is interpolated.
_LONGEST_STEP = timedelta(minutes=30)
# Loggers pause while at rest, so a longer step holds if it ends about where it began.
_LONGEST_REST, _REST_DEGREES = timedelta(hours=12), 0.002
_MARGIN = timedelta(minutes=1)

_CELLS = pl.Schema(
    {"line": pl.Int64, "user": pl.String}
    | dict.fromkeys(("utc", "lat", "lon", "heart_rate"), pl.String)
)


def read_track(data: bytes) -> pl.DataFrame:
    cells = _points(data)
    if cells.is_empty():
        raise BadFileError(NO_TIMES)
    points = spans_of_cells(cells, None).drop_nulls(["lat", "lon"]).sort("user", "utc_start")
    time, lat, lon = pl.col("utc_start"), pl.col("lat"), pl.col("lon")
    points = points.with_columns(
        step=(time.shift(-1) - time).over("user"), end_lat=lat.shift(-1), end_lon=lon.shift(-1)
    )
    moved = pl.max_horizontal((lat - pl.col("end_lat")).abs(), (lon - pl.col("end_lon")).abs())
    longest = pl.when(moved < _REST_DEGREES).then(_LONGEST_REST).otherwise(_LONGEST_STEP)
    points = points.with_columns(linked=(pl.col("step") <= longest).fill_null(False), user=None)
    is_linked = pl.col("linked")
    steps = points.with_columns(
        pl.when(is_linked).then(pl.col("end_lat", "end_lon")),
        duration=pl.when(is_linked).then("step").otherwise(_MARGIN),
    )
    lead_ins = points.filter(~is_linked.shift().fill_null(False)).drop("end_lat", "end_lon")
    # Some loggers date a point 0001-01-01 until they have a fix, and no time is before that.
    lead_ins = lead_ins.filter(time >= datetime.min + _MARGIN)
    lead_ins = lead_ins.with_columns(utc_start=time - _MARGIN, duration=_MARGIN)
    return pl.concat([as_spans(lead_ins), as_spans(steps)])


def _points(data: bytes) -> pl.DataFrame:
    """Timed points. The `user` column stands for the segment, until they have been linked."""
    segment = 0
    points: dict[str, list[tuple[object, ...]]] = {"trkpt": [], "rtept": [], "wpt": []}
    values: dict[str, str | None] = {}
    for event, tag, element in xml.walk(data):
        if event == "start":
            segment += tag in {"trkseg", "rte", "wpt"}
            if tag in points:
                values = {xml.local_name(name): value for name, value in element.items()}
        elif tag in {"time", "hr"}:
            values[tag] = element.text
        elif tag in points:
            if values.get("time"):
                cells = map(values.get, ("time", "lat", "lon", "hr"))
                points[tag].append((element.sourceline, str(segment), *cells))
            element.clear()
    # Beside a track, a waypoint is a saved place and not where the owner was.
    return pl.DataFrame(next(filter(None, points.values()), []), _CELLS, orient="row")
