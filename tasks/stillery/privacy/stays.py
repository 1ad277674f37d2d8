"""Infer from an owner's fixes when they were in a private place, for files that have no fix.

Fixes inside are withheld, so their times are kept as blackouts with the rule's `place_id`.
Those outside stay in the store, so a stay is worked out again whenever either kind arrives.
"""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from stillery.ingest.timezones import instant_of, zone_at
from stillery.ingest.towns import with_towns
from stillery.privacy.files import in_blackouts
from stillery.privacy.rules import Rule
from stillery.privacy.spans import LONGEST_REST, during, joined, marked

# As far as a track is trusted across a step.
_MARGIN = timedelta(minutes=30)
_INSTANT = timedelta(microseconds=1)
_OFFSET = pl.duration(seconds="offset_s")
_START, _END = pl.col("start"), pl.col("end")


def in_stays(
    seen: pl.DataFrame, spans: pl.DataFrame, stored: pl.DataFrame, rules: Sequence[Rule]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `key` and `is_zone` of the files that neighbouring fixes put inside, and all blackouts
    of fixes. `seen` are sightings, and `spans` are on the wall clock."""
    found, kept = [seen.clear().select("key", is_zone=False)], [stored]
    rules = [rule for rule in rules if rule.is_by_place]
    if not rules:
        return found[0], stored
    origins, arrivals = _fixes(seen, spans, any(rule.places for rule in rules))
    unplaced = seen.filter(~pl.col("has_fix"))
    # Abroad, a clock that the setting gave its zone may be on either time.
    by_wall_clock = unplaced.filter(zone_source="setting").with_columns(
        utc=pl.lit(None, pl.Datetime("us"))
    )
    unplaced = pl.concat([unplaced, by_wall_clock])
    for rule in rules:
        is_whose = pl.col("owner").is_in(rule.owners) | (not rule.owners)
        inside, outside = (rows.filter(is_whose) for rows in _sides(origins, arrivals, rule))
        inside = inside.with_columns(is_zone=rule.is_zone, place_id=pl.lit(rule.place_id))
        inside = joined(inside.select(stored.columns))
        kept.append(during(inside, rule))
        inside = pl.concat([inside, stored.filter(is_whose, place_id=rule.place_id)])
        keys = in_blackouts(unplaced, during(_stays(inside, outside), rule))
        found.append(keys.to_frame().with_columns(is_zone=rule.is_zone))
    return pl.concat(found), joined(pl.concat(kept))


def _fixes(
    seen: pl.DataFrame, spans: pl.DataFrame, needs_towns: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each fix where it starts and where it ends, which differ for a leg of a track."""
    spans = spans.drop_nulls(["owner", "lat", "lon"])
    zones = zone_at(spans.select(pl.when(pl.col("utc_start").is_null()).then(pl.col("lat", "lon"))))
    spans = spans.with_columns(utc=pl.coalesce("utc_start", instant_of(spans["start"], zones)))
    columns = ("owner", "start", "end", "utc", "lat", "lon")
    parts = [seen.filter("has_fix").select(columns), spans.select(*columns, "end_lat", "end_lon")]
    fixes = pl.concat(parts, how="diagonal")
    origins = fixes.with_columns(
        owner=marked(fixes),
        offset_s=(_START - pl.col("utc")).dt.total_seconds().fill_null(0),
        place=pl.lit(None, pl.String),
    )
    arrivals = origins.with_columns(
        lat=pl.coalesce("end_lat", "lat"), lon=pl.coalesce("end_lon", "lon")
    )
    return (with_towns(origins), with_towns(arrivals)) if needs_towns else (origins, arrivals)


def _sides(
    origins: pl.DataFrame, arrivals: pl.DataFrame, rule: Rule
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The times inside on the wall clock, and the instants outside."""
    starts_in, ends_in = rule.is_where(origins), rule.is_where(arrivals)
    inside = origins.with_columns(
        start=pl.when(starts_in).then(_START).otherwise(_END),
        end=pl.when(starts_in & ends_in).then(_END),
    ).filter(starts_in | ends_in)
    outside = pl.concat(
        origins.filter(~is_in).select("owner", time=time - _OFFSET)
        for is_in, time in ((starts_in, _START), (ends_in, _END))
    )
    return inside.with_columns(_END.fill_null(_START + _INSTANT)), outside.sort("time")


def _stays(inside: pl.DataFrame, outside: pl.DataFrame) -> pl.DataFrame:
    """Stretch each time inside to the next one, or by a margin, or halfway to a fix outside."""
    stays = inside.with_columns(pl.col("start", "end") - _OFFSET)
    for edge, name, way in (("end", "left", "forward"), ("start", "came", "backward")):
        stays = stays.sort(edge).join_asof(
            outside.rename({"time": name}),
            left_on=edge,
            right_on=name,
            by="owner",
            strategy=way,  # type: ignore[arg-type]
            check_sortedness=False,
        )
    again = _START.shift(-1).over("owner")
    has_stayed = (again - _END <= LONGEST_REST) & (again <= pl.col("left")).fill_null(True)
    before = pl.min_horizontal(_MARGIN, (_START - pl.col("came")) / 2)
    after = pl.min_horizontal(_MARGIN, (pl.col("left") - _END + _INSTANT) / 2)
    end = pl.max_horizontal(_END + after, pl.when(has_stayed).then(again))
    return stays.with_columns(start=_START - before + _OFFSET, end=end + _OFFSET)
