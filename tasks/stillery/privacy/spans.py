"""Take out of context logs what rules reach.

A log is read once, and later uploads still need to know when their owner was in a private place.
Those times are kept as blackouts, which name neither the place nor the owner.
"""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from stillery.ingest.kinds import EXTENSION, KEY, STEM
from stillery.ingest.timezones import offset_in_zone, zone_at
from stillery.ingest.towns import with_towns
from stillery.privacy.rules import Rule, is_marked, mark
from stillery.support.intervals import Integers, Windows

# A shorter name without its extension could be any number or word in a log.
_TELLING_STEM = 8
_WALL_CLOCK = pl.Datetime("us")
# As far as a track is trusted across a rest.
LONGEST_REST = timedelta(hours=12)


def without_private(
    timed: pl.DataFrame, blackouts: pl.DataFrame, rules: Sequence[Rule]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `timed` spans that may stay, cut short where need be, and all blackouts."""
    # A blackout also remembers a zone that only withheld frames knew.
    found = (
        _blackouts(timed if rule.is_by_place else timed.filter("borrows_zone"), rule)
        for rule in rules
        if rule.is_by_place or rule.is_by_time
    )
    blackouts = joined(pl.concat([blackouts, *found], how="diagonal"))
    for rule in rules:
        if not (rule.keys or rule.is_by_place):
            timed = _cut_out(timed, _is_whose(timed, rule), rule.windows(*bounds(timed)))
    for (owner,), own in blackouts.partition_by("owner", as_dict=True).items():
        timed = _cut_out(timed, timed["marked"] == owner, Windows.covering(*bounds(own)))
    return timed.sort("row", "start"), blackouts


def without_mentions(spans: pl.DataFrame, names: pl.Series, kept: pl.DataFrame) -> pl.DataFrame:
    """Some logs name each minute's pictures. `names` are the marks of withheld files' stems."""
    if not (names.count() and spans["context"].count()):
        return spans
    texts = spans.select(pl.row_index("row"), key=pl.col("context").str.extract_all(r':"[^"]+"'))
    texts = texts.explode("key").drop_nulls().with_columns(KEY.str.slice(2).str.head(-1))
    texts = texts.filter((EXTENSION != "") | (STEM.str.len_chars() >= _TELLING_STEM))
    texts = texts.filter(is_marked(texts.select(STEM).to_series(), "name", names))
    # Other files may have the same name, and then only a path tells them apart.
    is_shared = STEM.is_in(kept.select(STEM.implode()).to_series())
    means_kept = KEY.is_in(kept["key"].implode()) | (is_shared & ~KEY.str.contains("/"))
    return spans.filter(~pl.row_index().is_in(texts.filter(~means_kept)["row"].implode()))


def bounds(rows: pl.DataFrame) -> tuple[Integers, Integers]:
    return rows["start"].cast(pl.Int64).to_numpy(), rows["end"].cast(pl.Int64).to_numpy()


def on_wall_clock(
    spans: pl.DataFrame,
    frames: pl.DataFrame,
    blackouts: pl.DataFrame,
    withheld: pl.DataFrame,
    timezone: str | None,
) -> pl.DataFrame:
    """Add `start` and `end`. A span in UTC takes its zone, or else that of the nearest frame."""
    local, utc = pl.col("local_start"), pl.col("utc_start")
    instant = pl.col("utc_time").dt.replace_time_zone(None)
    offset = pl.duration(seconds="offset_s")
    frames = frames.select("owner", "local_time", "utc_time", "zone_source").drop_nulls()
    known = [
        frames.select(
            marked=marked(frames), utc_start=instant, near=pl.col("local_time") - instant
        ),
        blackouts.select(marked="owner", utc_start=pl.col("start") - offset, near=offset),
        withheld.select(marked="owner", utc_start="hour", near=pl.duration(seconds="utc_offset_s")),
    ]
    spans = spans.with_columns(marked=marked(spans)).with_row_index("row").sort("utc_start")
    spans = spans.join_asof(
        pl.concat(known).drop_nulls().sort("utc_start"),
        on="utc_start",
        by="marked",
        strategy="nearest",
        check_sortedness=False,
    )
    zones = spans.select(pl.coalesce("zone", zone_at(spans), pl.lit(timezone, pl.String)))
    ahead = pl.duration(seconds=pl.lit(offset_in_zone(spans["utc_start"], zones.to_series())))
    start = pl.coalesce(local, utc + ahead, utc + pl.col("near"), utc)
    length = pl.duration(microseconds=(pl.col("duration_s") * 1e6).round().clip(1))
    borrows_zone = local.is_null() & ahead.is_null() & pl.col("near").is_not_null()
    return spans.with_columns(
        start=start,
        end=start + length,
        borrows_zone=borrows_zone,
        has_wall_clock=local.is_not_null() | ahead.is_not_null() | borrows_zone,
    )


def marked(rows: pl.DataFrame) -> pl.Series:
    owners = rows["owner"].fill_null("")
    marks = {owner: mark("owner", owner) for owner in owners.unique()}
    return owners.replace_strict(marks, default=None, return_dtype=pl.String)


def _is_whose(spans: pl.DataFrame, rule: Rule) -> pl.Series:
    return rule.is_whose(spans["owner"]) | rule.is_whose(spans["user"])


def is_at_place(spans: pl.DataFrame, rule: Rule) -> pl.Series:
    """A leg of a track counts if either of its ends does."""
    ends = spans.select("place", "lat", "lon"), spans.select("place", lat="end_lat", lon="end_lon")
    starts_in, ends_in = (rule.is_where(with_towns(one) if rule.places else one) for one in ends)
    return starts_in | ends_in


def during(rows: pl.DataFrame, rule: Rule) -> pl.DataFrame:
    """The parts of these rows that lie in the rule's times."""
    numbers, starts, ends = rule.windows(*bounds(rows)).cut(*bounds(rows))
    return _with_bounds(rows[numbers], starts, ends)


def private_times(spans: pl.DataFrame, rule: Rule, longest_open: timedelta) -> pl.DataFrame:
    """The rows that a rule reaches, with an `offset_s`. One with no end lasts until the next."""
    spans = spans.filter(_is_whose(spans, rule))
    open_s = pl.col("open_s").clip(0, longest_open.total_seconds() * rule.is_by_place)
    rows = spans.filter(is_at_place(spans, rule)).with_columns(
        end=pl.max_horizontal("end", pl.col("start") + pl.duration(seconds=open_s)),
        offset_s=(pl.col("start") - pl.col("utc_start")).dt.total_seconds(),
    )
    return during(rows, rule)


def _blackouts(spans: pl.DataFrame, rule: Rule) -> pl.DataFrame:
    rows = private_times(spans, rule, LONGEST_REST)
    return rows.select("start", "end", "offset_s", owner="marked", is_zone=rule.is_zone)


def joined(blackouts: pl.DataFrame) -> pl.DataFrame:
    parts = [blackouts.clear()]
    for alike in blackouts.partition_by("owner", "offset_s", "is_zone", "place_id"):
        windows = Windows.covering(*bounds(alike))
        parts.append(_with_bounds(alike.head(len(windows.starts)), windows.starts, windows.ends))
    return pl.concat(parts)


def _cut_out(spans: pl.DataFrame, is_reached: pl.Series, windows: Windows) -> pl.DataFrame:
    is_hit = is_reached & pl.Series(windows.overlap(*bounds(spans)))
    # Part of a leg would still show where it led.
    hit = spans.filter(is_hit, pl.col("end_lat").is_null())
    rows, starts, ends = (~windows).cut(*bounds(hit))
    later = pl.duration(microseconds=pl.lit(pl.Series(starts - bounds(hit)[0][rows])))
    rest = _with_bounds(hit[rows], starts, ends).with_columns(
        pl.col("local_start", "utc_start") + later, duration_s=(ends - starts) / 1e6
    )
    return pl.concat([spans.filter(~is_hit), rest])


def _with_bounds(rows: pl.DataFrame, starts: Integers, ends: Integers) -> pl.DataFrame:
    start, end = (pl.Series(np.asarray(times)).cast(_WALL_CLOCK) for times in (starts, ends))
    return rows.with_columns(start=start, end=end)
