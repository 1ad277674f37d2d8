"""The `assets` table after a run, from the table before it, the listing and the shards."""

from datetime import date

import polars as pl

from stillery.config.filters import Filters
from stillery.config.settings import Settings
from stillery.ingest import kinds, owners
from stillery.ingest.tables import FACTS, OUTCOME

HAS_FACTS = pl.col("kind").is_not_null()
# What a file shows, whatever its tags. Recordings, and the rows of format 3, have no `picture_id`.
PICTURE = pl.coalesce("picture_id", "content_id")
LACKS_PIXEL_ID = pl.col("kind").eq_missing("picture") & pl.col("pixel_id").is_null()
# A staged picture that the store knew already has its facts, and no features.
IS_EMBEDDED = pl.col("quality").is_not_null()

_OBJECT = ("key", "size", "token", "modified")
_STATE = pl.col("state")


def updated_assets(
    known: pl.DataFrame,
    listed: pl.DataFrame,
    staged: pl.DataFrame,
    settings: Settings,
    keeps_features: bool,
) -> pl.DataFrame:
    usable = known if keeps_features else known.clear()
    present = pl.concat(
        rows.select(*_OBJECT, *OUTCOME)
        for rows in (_unchanged(usable, listed), _read(usable, listed, staged))
    )
    unlisted = known.join(listed, on="key", how="anti")
    scope = kinds.in_scope(settings.include, settings.exclude)
    kept = [unlisted.filter(kinds.is_passed_over(settings.include, settings.exclude))]
    if keeps_features and settings.keep_expired:
        # What is still in the archive under another name has moved, and not expired.
        is_moved = pl.col("content_id").is_in(present["content_id"].drop_nulls().implode())
        expired = unlisted.filter(scope & HAS_FACTS & ~is_moved)
        kept.append(expired.with_columns(state=pl.lit("expired"), error=None, retry=False))

    # Facts belong to content, so a moved or copied file has them without being decoded.
    ids = _ids(known, staged)
    stored = (usable.filter(HAS_FACTS), staged.filter(IS_EMBEDDED))
    has_features = PICTURE.is_in(pl.concat(rows.select(PICTURE) for rows in stored)[:, 0].implode())
    found = staged.drop("picture_id").join(ids, on="content_id", how="left")
    found = found.filter(has_features | pl.col("kind").ne_missing("picture"))
    facts = pl.concat(
        rows.select("content_id", *FACTS).drop("pixel_id") for rows in (usable, found)
    )
    facts = facts.sort("generation", descending=True, nulls_last=True, maintain_order=True)
    facts = facts.filter(HAS_FACTS).unique("content_id", keep="first")
    assets = pl.concat(
        [rows.select(*_OBJECT, *OUTCOME) for rows in (present, *kept)], how="vertical_relaxed"
    )
    assets = assets.sort("key").join(facts, on="content_id", how="left", maintain_order="left")
    assets = assets.join(ids, on="content_id", how="left", maintain_order="left")
    if settings.keep_expired:
        # The same goes for a file that was tagged on its way.
        shot = pl.struct("picture_id", "exif_time")
        arrived = assets.drop_nulls("picture_id").join(known, on="key", how="anti").select(shot)
        assets = assets.filter(~((_STATE == "expired") & shot.is_in(arrived[:, 0].implode())))
    lost = (_STATE == "ok") & ~HAS_FACTS
    is_partial = (_STATE == "ok") & pl.col("readable_s").is_not_null()
    return assets.with_columns(
        owner=owners.owner(settings),
        state=pl.when(lost)
        .then(pl.lit("failed"))
        .when(is_partial)
        .then(pl.lit("partial"))
        .otherwise(_STATE),
        error=pl.when(lost).then(pl.lit("its features were not stored")).otherwise("error"),
        retry=pl.col("retry") | lost,
        is_confirmed=kinds.KEY.is_in(_confirmed(usable, listed, staged, settings).implode()),
    )


def _ids(known: pl.DataFrame, staged: pl.DataFrame) -> pl.DataFrame:
    """The `pixel_id` and `picture_id` of each photo's content. One that the store gave stays."""
    picture, pixels = pl.col("picture_id"), pl.col("pixel_id")
    is_photo = pl.col("kind").eq("picture") | picture.is_not_null()
    old, new = (
        rows.filter(is_photo).select("content_id", pixels, PICTURE) for rows in (known, staged)
    )
    old = old.unique("content_id").update(
        new.drop("picture_id").drop_nulls().unique(), "content_id"
    )
    new = new.join(old, on="content_id", how="anti").sort(picture == pixels, picture)
    same = old.join(new, on="pixel_id", how="semi").sort(picture != pixels, picture)
    given = pl.concat([same, new]).unique("pixel_id", keep="first").select(pixels, given=picture)
    new = new.unique("content_id", keep="first").join(given, on="pixel_id", how="left")
    new = new.with_columns(picture_id=pl.when(picture == pixels).then("given").otherwise(picture))
    return pl.concat([old, new.drop("given")])


def _confirmed(
    known: pl.DataFrame, listed: pl.DataFrame, staged: pl.DataFrame, settings: Settings
) -> pl.Series:
    """The keys of the files that were read only to find that they hold what they held."""
    read = staged.select("key", "token", "content_id").join(
        listed.filter("due"), on=["key", "token"], how="semi"
    )
    before = known.select("key", "content_id", "kind", "state", "day")
    before = before.join(read, on=["key", "content_id"], how="semi")
    return before.filter(HAS_FACTS, ~is_redone(settings))["key"]


def is_redone(settings: Settings) -> pl.Expr:
    """Whether a file is to be extracted again. Its original must be at hand."""
    since, until = settings.reextract_since, settings.reextract_until
    if not (since or until):
        return pl.lit(False)
    days = Filters.model_validate({"since": since or None, "until": until or None})
    day = pl.col("day").str.to_date("%Y-%m-%d", strict=False)
    is_inside = day.is_between(days.since or date.min, days.until or date.max).fill_null(False)
    return is_inside & pl.col("state").is_in(["ok", "partial"])


def as_redone(staged: pl.DataFrame, known: pl.DataFrame, redone: pl.DataFrame) -> pl.DataFrame:
    """What was extracted again is a generation on, so that it replaces what is stored."""
    if redone.is_empty():
        return staged
    pictures = known.join(redone, "content_id", "semi").group_by(shown=PICTURE)
    later = pictures.agg(pl.col("generation").fill_null(0).max() + 1)
    staged = staged.drop("generation").with_columns(shown=PICTURE)
    return staged.join(later, on="shown", how="left").drop("shown")


def _unchanged(known: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    rows = listed.filter(~pl.col("due")).join(known.select("key", *OUTCOME), on="key")
    usable = pl.when("cold").then(pl.lit("archived")).otherwise(pl.lit("ok"))
    return rows.with_columns(state=pl.when(_STATE == "failed").then(_STATE).otherwise(usable))


def _read(known: pl.DataFrame, listed: pl.DataFrame, staged: pl.DataFrame) -> pl.DataFrame:
    best = (
        staged.select("key", "token", *OUTCOME)
        .sort(_STATE != "ok", "retry")
        .unique(["key", "token"], keep="first")
    )
    rows = listed.filter("due").join(best, on=["key", "token"], how="left")
    before = known.select("key", "token", "content_id", "checksum")
    rows = rows.join(before, on="key", how="left", suffix="_before")
    is_unstaged = _STATE.is_null()
    retry = pl.col("retry").fill_null(True)
    keeps_token = retry & pl.col("is_recording") & pl.col("content_id_before").is_not_null()
    return rows.with_columns(
        # A recording's token vouches for its id, so it changes only with a read.
        token=pl.when(keeps_token).then("token_before").otherwise("token"),
        # A file that cannot be read for now keeps the features that it had.
        content_id=pl.when(retry).then("content_id_before").otherwise("content_id"),
        checksum=pl.when(retry).then("checksum_before").otherwise("checksum"),
        state=pl.when(is_unstaged)
        .then(pl.lit("failed"))
        .when((_STATE == "ok") & pl.col("cold"))
        .then(pl.lit("archived"))
        .otherwise(_STATE),
        error=pl.when(is_unstaged).then(pl.lit("its shard was not stored")).otherwise("error"),
        retry=retry,
    )


def count_assets(
    assets: pl.DataFrame, listed: pl.DataFrame, planned: pl.DataFrame, staged: pl.DataFrame
) -> dict[str, int]:
    """Each listed file counts as extracted, unchanged or failed."""
    assets = assets.select("key", "state", "error", "retry", "is_confirmed")
    assets = assets.join(listed, on="key", how="semi")
    usable = assets.filter(pl.col("error").is_null())
    planned = planned.join(staged, on=["key", "token"], how="semi")
    extracted = usable.filter(~pl.col("is_confirmed")).join(planned, on="key", how="semi").height
    embedded = (
        staged.filter(IS_EMBEDDED).select("key", "token").join(planned, ["key", "token"], "semi")
    )
    return {
        "extracted": extracted,
        "unchanged": usable.height - extracted,
        "failed": assets.height - usable.height,
        "embedded": embedded.height,
        "unread": assets.filter("retry", state="failed").height,
        "partial": assets.filter(state="partial").height,
        "archived": assets.filter(state="archived").height,
    }
