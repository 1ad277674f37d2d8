"""Keep the marks of sound tracks, and the alignments between recordings of different cameras.

An alignment's `strength` is 0 if it was refused, and null while the pair has yet to be tried.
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
from stillery.engine.table import Table
from stillery.ingest.staging import Row
from stillery.ingest.tables import SHOTS
from stillery.stages.run import Run

_IDS = ["content_id", "other_id"]
_PAIR = [*_IDS, "by"]
_PART = pl.col("content_id").str.tail(2)
_HEARD_S_PER_TASK = 1800
_MARK_BYTES_PER_TASK = 16 << 20
# Sounds meet only their neighbours in recorded time, or voting would grow with their square.
_REACH_BYTES = 64 << 20
_SIZE = pl.col("marks").bin.size()
_SOUNDS_PER_TASK = 16
_SIGNATURES_PER_TASK = 512


def update_alignments(run: Run, recordings: pl.DataFrame, similar: pl.DataFrame) -> pl.DataFrame:
    """Returns the successful alignments. Whether a pair aligns depends on that pair alone."""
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
    voted = _update_prints(run, contents, audible)
    rows = pl.concat([run.published.read(ALIGNMENTS), voted])
    rows = _with_sides(rows, contents.select("content_id"))

    alike = similar.select(
        content_id=pl.min_horizontal(_IDS), other_id=pl.max_horizontal(_IDS), by=pl.lit("signature")
    )
    alike = alike.filter(pl.col("content_id") != pl.col("other_id")).unique()
    wanted = _with_sides(pl.concat([rows.filter(by="sound").select(_PAIR), alike]), contents)
    wanted = wanted.filter(pl.col("cameras").list.set_union("cameras_other").list.len() > 1)
    due = wanted.join(rows, _PAIR, "left").filter(pl.col("strength").is_null()).sort(_PAIR)
    tried = _gather(run, ALIGNMENTS, _attempts(run, due))
    rows = pl.concat([rows.join(tried, _PAIR, "anti"), tried]).sort(_PAIR)
    stored = rows.with_columns(part=pl.lit("all"))
    run.state.versions[ALIGNMENTS.name] = run.writer.replace(ALIGNMENTS, stored)
    return rows.filter(pl.col("strength") > 0).join(wanted, _PAIR, "semi").sort(_PAIR)


def _update_prints(run: Run, contents: pl.DataFrame, audible: pl.DataFrame) -> pl.DataFrame:
    """Mark the sounds that are new, and return the likely pairs that they are part of."""
    held = run.published.read(SOUNDPRINTS, ["content_id"])
    groups = _groups(audible.join(held, "content_id", "anti"), pl.col("heard_s"), _HEARD_S_PER_TASK)
    new = _gather(run, SOUNDPRINTS, (partial(print_sounds, run.source, one) for one in groups))
    changed = pl.concat([held.join(contents, "content_id", "anti"), new.select("content_id")])
    parts = set(changed.select(_PART).to_series())
    old = run.published.read(SOUNDPRINTS, partitions=parts if new.is_empty() else None)
    old = old.join(contents, "content_id", "semi")
    prints = pl.concat([old, new]).with_columns(part=_PART).filter(_PART.is_in(list(parts)))
    run.state.versions[SOUNDPRINTS.name] = run.writer.replace(SOUNDPRINTS, prints, parts)

    places = pl.concat([old, new]).join(contents, "content_id").sort("local_time", "content_id")
    places = places.select("content_id", "heard_s", place=_SIZE.cast(pl.Int64).cum_sum())

    def blocks(rows: pl.DataFrame) -> list[list[Row]]:
        rows = rows.join(places, "content_id").sort("place")
        return list(_groups(rows, _SIZE, _MARK_BYTES_PER_TASK))

    fresh, known = blocks(new), blocks(old if new.height else new)
    tasks = (
        partial(vote, firsts, seconds)
        for one, other in ((fresh, fresh), (fresh, known), (known, fresh))
        for firsts, seconds in product(one, other)
        if firsts[0]["place"] - _REACH_BYTES < seconds[-1]["place"]
        and seconds[0]["place"] - _REACH_BYTES < firsts[-1]["place"]
    )
    return _gather(run, ALIGNMENTS, tasks)


def _attempts(run: Run, due: pl.DataFrame) -> Iterator[Callable[[], list[Row]]]:
    sounds = due.filter(by="sound").drop_nulls(["key", "key_other"])
    for pairs in sounds.iter_slices(_SOUNDS_PER_TASK):
        yield partial(confirm_sounds, run.source, pairs.to_dicts())
    if (videos := due.filter(by="signature")).is_empty():
        return
    shots = run.unpublished().read(SHOTS, ["content_id", "number", "signature"])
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


def _gather(run: Run, table: Table, tasks: Iterable[Callable[[], list[Row]]]) -> pl.DataFrame:
    rows = list(chain.from_iterable(run.cluster.run(tasks)))
    return pl.DataFrame(rows, run.published.read(table, partitions=[]).schema)
