"""What one store's frames give a sentence to refer to."""

from datetime import UTC, date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

import polars as pl

from stillery.frames.tables import FRAMES
from stillery.ingest.tables import TAGS
from stillery.ingest.towns import PLACES
from stillery.media.tags import FIELDS
from stillery.search.filters import has_in_path
from stillery.search.library import Library
from stillery.sentences.dates import Calendar
from stillery.sentences.names import Places
from stillery.sentences.reading import Known


def known_in(library: Library, zone: str | None) -> Known:
    def is_mostly_given(column: str) -> bool:
        return 2 * library.names.drop_nulls(column)["count"].sum() > library.size

    times = set(library.values("time_known"))
    calendar = None
    if times & {"full", "date"}:
        calendar = Calendar(
            partial(_today, library, zone), partial(_has_year, library), partial(_is_south, library)
        )
    places = Places(
        {name for column in PLACES[1:] for name in library.values(column)},
        library.values("place"),
        is_mostly_mapped=is_mostly_given("country"),
        is_mostly_logged=is_mostly_given("place"),
        is_in_a_path=lambda name: bool(library.select(has_in_path([name])).to_series().any()),
        tagged_as=partial(_tagged_as, library),
    )
    return Known(calendar, bool(times & {"full", "time_of_day"}), places, library.values("owner"))


def _tagged_as(library: Library, name: str) -> set[str]:
    if not library.tables.files(TAGS):
        return set()
    return set(library.words.hits(name).mentions.filter("is_phrase")["source"]) & set(FIELDS)


def _today(library: Library, zone: str | None) -> date:
    """In the store's zone, or else in that of its newest frame, and never in the host's."""
    if zone:
        return datetime.now(ZoneInfo(zone)).date()
    times = library.tables.read(FRAMES, ["local_time", "utc_time"]).drop_nulls()
    offset = pl.col("local_time") - pl.col("utc_time").dt.replace_time_zone(None)
    newest = times.top_k(1, by="utc_time").select(offset).to_series()
    return (datetime.now(UTC) + next(iter(newest), timedelta())).date()


def _has_year(library: Library, year: int) -> bool:
    return bool((library.coded("date").values["date"].dt.year() == year).any())


def _is_south(library: Library) -> bool:
    latitudes = library.tables.read(FRAMES, ["lat"])["lat"]
    return 2 * (latitudes < 0).sum() > latitudes.count()
