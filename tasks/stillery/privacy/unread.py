"""What rules need to know of the files that a run lists and does not read."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from stillery.engine.build import Build
from stillery.engine.work import WorkFile
from stillery.ingest import owners
from stillery.ingest.kinds import STEM
from stillery.ingest.names import times_in_names
from stillery.ingest.timeline import Timeline
from stillery.ingest.towns import town_names
from stillery.ingest.work import LISTED
from stillery.privacy import files
from stillery.privacy.rules import Rule, is_marked, mark, marks
from stillery.privacy.spans import marked

# From plan: the media that a rule hides or that `include` leaves out.
UNLISTED = WorkFile(
    "unlisted",
    {"key": pl.String, "size": pl.Int64, "token": pl.String}
    | {"cold": pl.Boolean, "is_hidden": pl.Boolean},
)
# From plan: the files that have left the source, and that a manifest leaves in the store.
LEFT_OVER = WorkFile("left_over", {"key": pl.String})
# The longest stay between two fixes, with room for a name in any zone and for a long recording.
_REACH = timedelta(days=2)


def all_media(build: Build, assets: pl.DataFrame) -> pl.DataFrame:
    """Every file in the source with its `owner`, and what `assets` say of it."""
    rows = build.work.load(LISTED).with_columns(is_hidden=False).select(*UNLISTED.columns)
    if build.state.has_source:
        rows = rows.join(build.work.load(LEFT_OVER), "key", "anti", maintain_order="left")
        rows = pl.concat([rows, build.work.load(UNLISTED)])
    outcomes = assets.select("key", "content_id", "retry")
    return rows.with_columns(owner=owners.owner(build.settings)).join(outcomes, "key", "left")


def hidden_records(
    media: pl.DataFrame, withheld: pl.DataFrame, rules: Sequence[Rule]
) -> pl.DataFrame:
    """Rows of `withheld` for files that a rule names, by which they are known after a move."""
    rows = media.filter("is_hidden")
    rows = rows.filter(files.named(rows, rules))
    rows = rows.select(
        "size",
        file=marks("file", files.names_anywhere(rows)),
        name=marks("name", rows.select(STEM).to_series()),
        owner=marked(rows),
        is_zone=~files.named(rows, [rule for rule in rules if not rule.is_zone]),
    )
    forgotten = withheld.filter(is_zone=False).with_columns(is_zone=True)
    recorded = pl.concat([withheld, forgotten])
    return rows.join(recorded, ["owner", "name", "size", "is_zone"], "anti").sort("file")


def unread_files(
    media: pl.DataFrame, withheld: pl.DataFrame, rules: Sequence[Rule]
) -> pl.DataFrame:
    """The files that a later run may read. If one `has_waited`, its fixes are known already."""
    is_unread = pl.col("content_id").is_null() & pl.col("retry").fill_null(True)
    rows = media.filter(is_unread, ~pl.col("is_hidden"), ~pl.col("cold"))
    return rows.with_columns(has_waited=has_waited(rows, withheld, rules))


def has_waited(listed: pl.DataFrame, withheld: pl.DataFrame, rules: Sequence[Rule]) -> pl.Series:
    return is_marked(_versions(listed, rules), "waiting", withheld["waiting"].drop_nulls())


def with_waiting(
    withheld: pl.DataFrame, held_back: pl.DataFrame, unread: pl.DataFrame, rules: Sequence[Rule]
) -> pl.DataFrame:
    """Record who waits, or a budget would be spent on the same files by every run."""
    names = pl.concat(_versions(rows, rules) for rows in (held_back, unread.filter("has_waited")))
    rows = marks("waiting", names).unique().sort().to_frame("waiting").with_columns(is_zone=True)
    return pl.concat([withheld.filter(pl.col("waiting").is_null()), rows], how="diagonal")


def awaiting_fixes(
    timeline: Timeline, unread: pl.DataFrame | None, rules: Sequence[Rule], source_root: str
) -> pl.Series:
    """The keys of the files without a fix that an unread file could put in a private place."""
    keys = [pl.Series("key", dtype=pl.String)]
    if unread is None or (unread := unread.filter(~pl.col("has_waited"))).is_empty():
        return keys[0]
    rules = [rule for rule in rules if _goes_by_fixes(rule)]
    named = times_in_names(unread, source_root).select(pl.coalesce("name_time", "name_instant"))
    unread = unread.select("owner", near=named.to_series())
    seen = files.sightings(timeline).filter(~pl.col("has_fix"), time_known="full")
    seen = seen.sort("start").join_asof(
        unread.drop_nulls().sort("near"),
        left_on="start",
        right_on="near",
        by="owner",
        strategy="nearest",
        tolerance=_REACH,
        check_sortedness=False,
    )
    at_any_time = unread.filter(pl.col("near").is_null())["owner"].unique().implode()
    seen = seen.filter(pl.col("near").is_not_null() | pl.col("owner").is_in(at_any_time))
    anywhere = (
        rule.model_copy(update={"places": [], "regions": [], "area": None}) for rule in rules
    )
    return pl.concat([*keys, *(files.reached(seen, rule) for rule in anywhere)])


def _goes_by_fixes(rule: Rule) -> bool:
    towns = town_names() if rule.places else ()
    return bool(rule.area or rule.regions) or any(
        mark("place", one) in rule.places for one in towns
    )


def _versions(listed: pl.DataFrame, rules: Sequence[Rule]) -> pl.Series:
    """A file's fixes were noted only for the places that were private when it was read."""
    places = "".join(sorted(rule.id for rule in rules if rule.is_by_place))
    return files.file_names(listed) + places
