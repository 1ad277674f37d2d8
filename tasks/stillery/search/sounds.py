"""Sound files as results. They have no frame, so only some filters can hold for them."""

from typing import Any

import polars as pl

from stillery.config.filters import Filters
from stillery.frames.tables import TIMELINE
from stillery.ingest.tables import ASSETS
from stillery.ingest.timeline import HAS_CLOCK, IS_DATED
from stillery.ingest.towns import PLACES
from stillery.search.filters import date_tests, has_in_path, hours_test, is_named, overnight_test
from stillery.search.hits import Hits
from stillery.search.library import Library

_ANSWERED = {
    *("day", "since", "until", "dates", "last_days", "weekday", "hours"),
    *("owner", "place", "path", "said", "without"),
}
_TIME, _KNOWN = pl.col("local_time"), pl.col("time_known")

Sounds = dict[int, dict[str, Any]]


def sounds_found(library: Library, hits: Hits, filters: Filters) -> Sounds:
    """The sound files that have all the words and pass the filters, by their row in the hits."""
    sounds = hits.mentions.filter(pl.col("row") < 0, "is_full").select("row", "key")
    if sounds.is_empty():
        return {}
    return (
        passing_sounds(library, sounds.sort("key").unique("row", keep="first"), filters)
        .select(
            "row", "key", "local_time", "owner", "time_known", "place", "town", "content_id", "day"
        )
        .rows_by_key("row", named=True, unique=True)
    )


def passing_sounds(library: Library, sounds: pl.DataFrame, filters: Filters) -> pl.DataFrame:
    """Those of some `key`s that are sound files and pass, with their owners, times and places."""
    if filters.model_dump(exclude_defaults=True).keys() - _ANSWERED:
        sounds = sounds.clear()
    tables = library.tables
    files = tables.read(ASSETS, ["key", "owner", "content_id", "modified", "kind"])
    timed = tables.read(TIMELINE, ["key", "local_time", "time_known", "offset_s", "day", *PLACES])
    offset = pl.duration(milliseconds=1000 * pl.col("offset_s").fill_null(0))
    sounds = sounds.join(files.filter(kind="sound"), "key").join(timed, "key", "left")
    sounds = sounds.with_columns(
        local_time=(_TIME + offset).fill_null(pl.col("modified").dt.replace_time_zone(None)),
        time_known=_KNOWN.fill_null("none"),
    )
    return sounds if sounds.is_empty() else _passing(sounds, filters, library)


def _passing(sounds: pl.DataFrame, filters: Filters, library: Library) -> pl.DataFrame:
    sounds = sounds.with_columns(
        date=pl.when(IS_DATED).then(_TIME.dt.date()),
        clock=pl.when(HAS_CLOCK).then(_TIME.dt.time()),
    )
    tests = list(date_tests(filters).values())
    if filters.hours:
        tests.append(hours_test(filters.hours))
    if (early := overnight_test(filters)) is not None:
        sounds = sounds.with_columns(
            pl.col("date") - pl.duration(days=early.fill_null(False).cast(int))
        )
    if filters.path:
        tests.append(has_in_path(filters.path))
    if filters.owner:
        tests.append(is_named(library, ["owner"], filters.owner, "owner"))
    if filters.place:
        tests.append(is_named(library, PLACES, filters.place, "place"))
    if filters.said:
        keys = pl.concat(library.words.saying(words)["key"] for words in filters.said)
        tests.append(pl.col("key").is_in(keys.implode()))
    # The last days are counted from the newest frame too.
    dates = library.coded("date").values.select("date")
    return pl.concat([sounds, dates], how="diagonal").filter(pl.col("key").is_not_null(), *tests)
