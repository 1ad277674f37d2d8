"""The `trips` table, from the timeline and the events."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time
from typing import Any

import polars as pl

from stillery.clocks.tables import CORRECTIONS
from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.events.journeys import Stop, Trip, find_trips
from stillery.events.tables import EVENTS, TRIPS
from stillery.events.trip_titles import COUNTRY, REGION, TOWN, trip_title, visited
from stillery.frames.timeline import read_timeline
from stillery.ingest.regions import AREAS
from stillery.ingest.streams import corrected
from stillery.ingest.timeline import IS_DATED
from stillery.ingest.towns import in_space
from stillery.storage.failures import storage_errors
from stillery.support.hashing import digest

_NAMES = ("town", *AREAS)
_OF_EVENTS = ("event_id", "owner", "start", "end", "time_known", "town", "country", "frame_count")
_TIME = pl.col("local_time")

Row = dict[str, Any]


def update_trips(build: Build) -> None:
    frames = (
        read_timeline(build)[0].filter(IS_DATED).filter(pl.col("lat").count().over("owner") > 1)
    )
    rows = _trips(build.tables, frames) if frames.height else []
    _give_ids(rows, build.published.read(TRIPS).to_dicts())
    build.put(TRIPS, pl.DataFrame(rows, pl.Schema(TRIPS.file_schema)))


@storage_errors()
def list_trips(tables: Snapshot) -> list[Row]:
    trips = tables.read(TRIPS).sort("start", "trip_id")
    return trips.with_columns(pl.col("start", "end").dt.strftime("%Y-%m-%dT%H:%M:%S")).to_dicts()


def _trips(tables: Snapshot, frames: pl.DataFrame) -> list[Row]:
    frames = corrected(frames, tables.read(CORRECTIONS))
    trips = {owner: trips_in(own) for (owner,), own in frames.group_by("owner")}
    if not any(trips.values()):
        return []
    events = tables.read(EVENTS, _OF_EVENTS).filter(IS_DATED).sort("start", "event_id")
    by_owner = events.partition_by("owner", as_dict=True)
    return [row for owner in sorted(trips) for row in _rows(trips[owner], by_owner[owner,])]


def trips_in(frames: pl.DataFrame) -> list[Trip]:
    """Those of one owner's dated frames, of which some have positions."""
    frames = frames.with_columns(date=_TIME.dt.date())
    days = frames.group_by("camera").agg(pl.col("date").unique())
    return find_trips(_stops(frames), {camera: set(own) for camera, own in days.iter_rows()})


def _stops(frames: pl.DataFrame) -> list[Stop]:
    spot = pl.struct("camera", "date", pl.col("lat", "lon").round(1), *_NAMES)
    stops = (
        frames.drop_nulls(["lat", "lon"])
        .sort("camera", "local_time", "frame_id")
        .group_by(spot.rle_id().alias("stop"), maintain_order=True)
        .agg(
            pl.col("camera", "lat", "lon", *_NAMES).first(),
            start=_TIME.min(),
            end=_TIME.max(),
            frames=pl.len(),
        )
    )
    rows = stops.select("camera", "start", "end", "frames", *_NAMES).iter_rows()
    return [
        Stop(camera, start, end, count, tuple(point), tuple(names))
        for (camera, start, end, count, *names), point in zip(
            rows, in_space(stops).tolist(), strict=True
        )
    ]


def _rows(trips: list[Trip], events: pl.DataFrame) -> Iterator[Row]:
    taken: set[str] = set()
    for trip in trips:
        first, last = trip.start.date(), trip.end.date()
        # On the days of leaving and returning, only positions show when the trip was.
        since = trip.start if trip.left.date() == first else datetime.combine(first, time.min)
        until = trip.end if trip.returned.date() == last else datetime.combine(last, time.max)
        towns, countries = visited(trip.stops, TOWN), visited(trip.stops, COUNTRY)
        own = events.filter(
            pl.col("end") >= since,
            pl.col("start") <= until,
            pl.col("town").is_in(towns).fill_null(True),
            pl.col("country").is_in(countries).fill_null(True),
        )
        if (own := own.filter(~pl.col("event_id").is_in(taken & {*own["event_id"]}))).is_empty():
            continue
        taken.update(own["event_id"])
        yield {
            "owner": own["owner"][0],
            "title": trip_title(trip),
            "start": trip.start,
            "end": trip.end,
            "days": (last - first).days + 1,
            "home": trip.home_town,
            "towns": towns,
            "regions": visited(trip.stops, REGION),
            "countries": countries,
            "frame_count": own["frame_count"].sum(),
            "event_ids": own["event_id"].to_list(),
        }


def _give_ids(trips: list[Row], earlier: list[Row]) -> None:
    """A trip keeps the id of the earlier one with which it shares most events and days."""
    former = {mark: trip["trip_id"] for trip in earlier for mark in _marks(trip)}
    shared = Counter(
        (number, former[mark])
        for number, trip in enumerate(trips)
        for mark in _marks(trip)
        if mark in former
    )
    used = set()
    for (number, trip_id), _ in shared.most_common():
        if trip_id not in used and "trip_id" not in trips[number]:
            trips[number]["trip_id"] = trip_id
            used.add(trip_id)
    for trip in trips:
        if "trip_id" not in trip:
            trip["trip_id"] = digest("trip", trip["event_ids"][0])
            while trip["trip_id"] in used:
                trip["trip_id"] = digest(trip["trip_id"])


def _marks(trip: Row) -> list[object]:
    first = trip["start"].toordinal()
    return [*trip["event_ids"], *((trip["owner"], first + day) for day in range(trip["days"]))]
