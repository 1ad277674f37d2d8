"""Find the logs that a rule by place depends on but cannot use, and whose files wait for them."""

from collections.abc import Collection, Sequence
from datetime import timedelta

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest.logs import ownership
from stillery.privacy.files import in_blackouts, of_withheld_owners
from stillery.privacy.rules import Rule
from stillery.privacy.spans import LONGEST_REST, is_at_place, marked, private_times

HOLDS_BACK = "New files are held back until it is mended or removed: it may name a private place"
UNOWNED = "not applied: it belongs to no owner. Move it to an owner's folder, or set `log_owners`"
PARTLY_OWNED = "applied in part: some rows name a user who is no owner"
UNPLACED = "not applied: its times are in UTC and the pictures have no zone. Set `timezone`"
UNENDED = "a row at a private place has no end"

# A log's `key`, an `owner` who waits for it or null, and the `note` that says why. Only files from
# the `periods` wait, if there are any.
_PERIOD = pl.Struct({"start": pl.Datetime("us"), "end": pl.Datetime("us"), "offset_s": pl.Int64})
DOUBTS = pl.Schema(
    {"key": pl.String(), "owner": pl.String(), "note": pl.String(), "periods": pl.List(_PERIOD)}
)
_LONGEST_DOUBT = timedelta(days=36_500)


def unreadable_logs(
    companions: pl.DataFrame,
    spans: pl.DataFrame,
    rules: Sequence[Rule],
    everyone: Collection[str],
    settings: Settings,
) -> pl.DataFrame:
    """The `DOUBTS` over logs whose newest version could not be read."""
    logs = companions.filter(pl.col("error").is_not_null(), note=HOLDS_BACK)
    logs = logs.select("key", user=pl.lit(None, pl.String))
    rows: list[tuple[str, str, str]] = []
    for key, _, owner in ownership.with_owners(logs, everyone, settings).iter_rows():
        # Rows of its last good version may name others than its path does.
        owners = {owner, *spans.filter(key=key)["owner"].unique()}
        named = ownership.possible_owners(key, None, everyone) if None in owners else []
        rows += [(key, one, HOLDS_BACK) for one in _concerned({*owners, *named}, rules)]
    return _at_all_times(rows)


def unapplied_logs(
    spans: pl.DataFrame, rules: Sequence[Rule], everyone: Collection[str], clocks: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The `DOUBTS` over rows in a private place that lack an owner or a wall clock, and the spans
    without those rows. Such a log has to be read again by every run."""
    unsure = spans.filter(pl.col("owner").is_null() | ~pl.col("has_wall_clock"))
    unsure = unsure.filter(~of_withheld_owners(unsure.select(owner="user"), rules))
    without_instants = set(clocks.filter(pl.col("utc_time").is_null())["owner"].unique())
    rows: list[tuple[str, str | None, str]] = []
    dropped = [unsure["row"].clear()]
    for rule in (rule for rule in rules if rule.is_by_place):
        private = unsure.filter(is_at_place(unsure, rule))
        for (key, user, owner), own in private.group_by("key", "user", "owner"):
            others = set(spans.filter(key=key)["owner"].unique())
            owners = (
                [owner] if owner else {*ownership.possible_owners(key, user, everyone)} - others
            )
            for one in _concerned(owners, [rule]):
                dropped.append(own["row"])
                cause = UNPLACED if owner else PARTLY_OWNED if any(others) else UNOWNED
                waits = not owner or owner in without_instants
                rows.append((key, one if waits else None, f"{cause}. {HOLDS_BACK}"))
    return _at_all_times(rows), spans.filter(~pl.col("row").is_in(pl.concat(dropped).implode()))


def unended_logs(spans: pl.DataFrame, rules: Sequence[Rule]) -> pl.DataFrame:
    """The `DOUBTS` over rows in a private place that stay open for longer than a blackout lasts."""
    spans = spans.filter(pl.col("open_s") > LONGEST_REST.total_seconds()).drop_nulls("owner")
    doubts = [DOUBTS.to_frame()]
    for rule in (rule for rule in rules if rule.is_by_place and spans.height):
        rows = private_times(spans, rule, _LONGEST_DOUBT).group_by("key", "owner")
        note, periods = pl.lit(f"{UNENDED}. {HOLDS_BACK}"), pl.struct("start", "end", "offset_s")
        doubts.append(rows.agg(note=note, periods=periods))
    return pl.concat(doubts)


def awaiting_logs(seen: pl.DataFrame, assets: pl.DataFrame, doubts: pl.DataFrame) -> pl.Series:
    """The keys of the files that these `DOUBTS` concern."""
    is_timed = pl.col("periods").list.len() > 0
    periods = doubts.filter(is_timed).explode("periods").unnest("periods")
    wholly = assets.join(doubts.filter(~is_timed), on="owner", how="semi")
    return pl.concat(
        [wholly["key"], in_blackouts(seen, periods.with_columns(owner=marked(periods)))]
    )


def _at_all_times(rows: Sequence[tuple[str, str | None, str]]) -> pl.DataFrame:
    return pl.DataFrame([(*row, []) for row in rows], DOUBTS, orient="row")


def _concerned(owners: Collection[str | None], rules: Sequence[Rule]) -> set[str]:
    names = pl.Series(list(owners), dtype=pl.String).drop_nulls()
    return {one for rule in rules if rule.is_by_place for one in names.filter(rule.is_whose(names))}
