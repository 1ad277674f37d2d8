"""Keep the marks of sound tracks, and the alignments between recordings of different cameras.

An alignment's `strength` is 0 if it was refused, and null if the pair has not been tried.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, product

import polars as pl

from stillery.clocks.alignment_tasks import (
    MOST_HEARD_S,
    compare_signatures,
    confirm_sounds,
    print_sounds,
    vote,
)
from stillery.clocks.tables import ALIGNMENTS, SOUNDPRINTS
from stillery.engine.build import Build
from stillery.engine.table import Table
from stillery.ingest.staging import Row
from stillery.video.tables import SHOTS

_IDS = ["content_id", "other_id"]
_PAIR = [*_IDS, "by"]
_PART = pl.col("content_id").str.tail(2)
_HEARD_S_PER_TASK = 1800
_MARK_BYTES_PER_TASK = 16 << 20
# Sounds meet only their neighbours in recorded time, or voting would grow with their square.
_REACH_BYTES = 64 << 20
_SIZE = pl.col("marks").bin.size()
# Unrelated sounds win this many votes by chance.
_CHANCE_VOTES = 20
_MOST_PARTNERS, _MOST_DOUBTFUL_PARTNERS = 16, 1
_SOUNDS_PER_TASK = 16
_SIGNATURES_PER_TASK = 512


def update_alignments(
    build: Build, recordings: pl.DataFrame, similar: pl.DataFrame
) -> pl.DataFrame:
    """Returns the successful alignments, which do not depend on the order of arrival."""
    contents = recordings.group_by("content_id").agg(
        pl.col("key").filter("is_readable").min(),
        pl.col("has_sound").any(),
        local_time=pl.col("local_time").min(),
        cameras=pl.col("camera").unique(),
        heard_s=pl.col("duration_s").max().clip(upper_bound=MOST_HEARD_S),
    )
    contents = contents.sort("content_id")
    are_several = recordings["camera"].n_unique() > 1
    audible = contents.filter("has_sound", pl.col("key").is_not_null(), pl.lit(are_several))
    voted = _update_prints(build, contents, audible)
    rows = pl.concat([build.previous(ALIGNMENTS), voted])
    rows = _with_sides(rows, contents.select("content_id"))

    alike = similar.select(
        content_id=pl.min_horizontal(_IDS), other_id=pl.max_horizontal(_IDS), by=pl.lit("signature")
    )
    alike = alike.filter(pl.col("content_id") != pl.col("other_id")).unique()
    wanted = _with_sides(pl.concat([rows.filter(by="sound").select(_PAIR), alike]), contents)
    wanted = wanted.filter(pl.col("cameras").list.set_union("cameras_other").list.len() > 1)
    wanted = likeliest(wanted.join(rows, _PAIR, "left"))
    due = wanted.filter(pl.col("strength").is_null()).sort(_PAIR)
    tried = _gather(build, ALIGNMENTS, _attempts(build, due))
    rows = pl.concat([rows.join(tried, _PAIR, "anti"), tried]).sort(_PAIR)
    build.put(ALIGNMENTS, rows)
    return rows.filter(pl.col("strength") > 0).join(wanted, _PAIR, "semi").sort(_PAIR)


def likeliest(pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs that are among the best of either recording, and those that have no `votes`.

    Each costs two fetches, and chance matches grow with the square of the recordings.
    """
    votes = pl.col("votes")
    numbered = pairs.sort(_PAIR).with_row_index("pair")
    sides = pl.concat(numbered.select("pair", votes, recording=side) for side in _IDS)
    sides = sides.drop_nulls().sort(-votes, "pair")
    most = pl.when(votes > _CHANCE_VOTES).then(_MOST_PARTNERS).otherwise(_MOST_DOUBTFUL_PARTNERS)
    best = sides.filter(pl.int_range(pl.len()).over("recording") < most)["pair"]
    return numbered.filter(votes.is_null() | pl.col("pair").is_in(best.implode())).drop("pair")


def _update_prints(build: Build, contents: pl.DataFrame, audible: pl.DataFrame) -> pl.DataFrame:
    """Mark the sounds that are new, and return the likely pairs that they are part of."""
    held = build.previous(SOUNDPRINTS, ["content_id"])
    groups = _groups(audible.join(held, "content_id", "anti"), pl.col("heard_s"), _HEARD_S_PER_TASK)
    new = _gather(build, SOUNDPRINTS, (partial(print_sounds, build.source, one) for one in groups))
    changed = pl.concat([held.join(contents, "content_id", "anti"), new.select("content_id")])
    parts = set(changed.select(_PART).to_series())
    is_settled = new.is_empty() and not build.is_outdated(ALIGNMENTS)
    old = build.previous(SOUNDPRINTS, partitions=parts if is_settled else None)
    old = old.join(contents, "content_id", "semi")
    prints = pl.concat([old, new]).with_columns(part=_PART).filter(_PART.is_in(list(parts)))
    build.put(SOUNDPRINTS, prints, None if build.is_outdated(SOUNDPRINTS) else parts)

    places = pl.concat([old, new]).join(contents, "content_id").sort("local_time", "content_id")
    places = places.select("content_id", "heard_s", place=_SIZE.cast(pl.Int64).cum_sum())

    def blocks(rows: pl.DataFrame) -> list[list[Row]]:
        rows = rows.join(places, "content_id").sort("place")
        return list(_groups(rows, _SIZE, _MARK_BYTES_PER_TASK))

    if build.is_outdated(ALIGNMENTS):
        new, old = pl.concat([old, new]), old.clear()
    fresh, known = blocks(new), blocks(old if new.height else new)
    tasks = (
        partial(vote, firsts, seconds)
        for one, other in ((fresh, fresh), (fresh, known), (known, fresh))
        for firsts, seconds in product(one, other)
        if firsts[0]["place"] - _REACH_BYTES < seconds[-1]["place"]
        and seconds[0]["place"] - _REACH_BYTES < firsts[-1]["place"]
    )
    return _gather(build, ALIGNMENTS, tasks)


def _attempts(build: Build, due: pl.DataFrame) -> Iterator[Callable[[], list[Row]]]:
    sounds = due.filter(by="sound").drop_nulls(["key", "key_other"])
    for pairs in sounds.iter_slices(_SOUNDS_PER_TASK):
        yield partial(confirm_sounds, build.source, pairs.to_dicts())
    if (videos := due.filter(by="signature")).is_empty():
        return
    shots = build.tables.read(SHOTS, ["content_id", "number", "signature"])
    shots = shots.filter(pl.col("content_id").is_in([*videos["content_id"], *videos["other_id"]]))
    signatures = (
        shots.unique(["content_id", "number"])
        .sort("number")
        .group_by("content_id")
        .agg(pl.col("signature").bin.encode("hex").str.join().str.decode("hex"))
    )
    for pairs in _with_sides(videos, signatures).iter_slices(_SIGNATURES_PER_TASK):
        yield partial(compare_signatures, pairs.to_dicts())


def _with_sides(pairs: pl.DataFrame, contents: pl.DataFrame) -> pl.DataFrame:
    pairs = pairs.join(contents, "content_id")
    return pairs.join(contents, left_on="other_id", right_on="content_id", suffix="_other")


def _groups(rows: pl.DataFrame, cost: pl.Expr, most: int) -> Iterator[list[Row]]:
    numbered = rows.with_columns(group=cost.cast(pl.Float64).cum_sum() // most)
    return (group.to_dicts() for group in numbered.partition_by("group"))


def _gather(build: Build, table: Table, tasks: Iterable[Callable[[], list[Row]]]) -> pl.DataFrame:
    rows = list(chain.from_iterable(build.cluster.run(tasks)))
    return pl.DataFrame(rows, build.published.read(table, partitions=[]).schema)
