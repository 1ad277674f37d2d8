"""How a listing differs from the `assets` table, which is read a few months at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from stillery.config.settings import Settings
from stillery.engine.store import Snapshot, Store, as_frame
from stillery.ingest import kinds
from stillery.ingest.assets import is_redone
from stillery.ingest.contents import SAMPLE_BYTES
from stillery.ingest.listing import ctime_ns, without_ctime
from stillery.ingest.recordings import large_recordings
from stillery.ingest.sampled_ids import to_confirm
from stillery.ingest.tables import ASSETS
from stillery.privacy.filtering import PrivacyFilter
from stillery.privacy.rechecks import without_stale
from stillery.privacy.tables import BLACKOUTS, WITHHELD
from stillery.support.threads import ahead

_DECIDING = ("key", "token", "state", "retry", "day")
_KNOWN = (*_DECIDING, "size", "content_id", "owner")
# Eight bytes stand for a key and its token.
_VERSION = kinds.KEY.hash(1).xor(pl.col("token").hash(2))
_MONTHS_AT_ONCE = 4
_TOKEN = pl.col("token")


@dataclass(frozen=True)
class Changes:
    # The listed files, of which those that have to be read are marked `due`.
    media: pl.DataFrame
    # The stored files that are not listed as they were, or that are to be read again.
    unsettled: pl.DataFrame
    missing: pl.DataFrame

    @classmethod
    def of(cls, media: pl.DataFrame, tables: Snapshot, settings: Settings) -> Self:
        listed = media.select(_VERSION).to_series().to_numpy()
        order = np.argsort(listed)
        listed, due = listed[order], np.ones(media.height, bool)

        def compare(months: list[str]) -> pl.DataFrame:
            rows = tables.read(ASSETS, _DECIDING, months).select(
                version=_VERSION, is_settled=is_settled(settings) & ~is_redone(settings)
            )
            versions = rows["version"].to_numpy()
            first, stop = (listed.searchsorted(versions, side) for side in ("left", "right"))
            stays = (first < stop) & rows["is_settled"].to_numpy()
            due[order[first[stays]]] = False
            if stays.all():
                return tables.read(ASSETS, _KNOWN, [])
            return tables.read(ASSETS, _KNOWN, months).filter(~stays)

        unsettled = _by_month(tables, compare)
        media = media.with_columns(due=due)
        if (same := _untouched_since_format_3(media, unsettled, tables, settings)).height:
            media = media.with_columns(due=pl.col("due") & ~_has_key_of(same))
            unsettled = unsettled.filter(~_has_key_of(same))
        if (large := media.filter("is_recording", pl.col("size") > SAMPLE_BYTES)).height:
            doubted = to_confirm(large, large_recordings(tables, _KNOWN))
            media = media.with_columns(due=pl.col("due") | _has_key_of(doubted))
            unsettled = pl.concat([unsettled, doubted.select(_KNOWN)])
        present = media.select("key").filter(kinds.KEY.is_in(unsettled["key"].implode()))
        missing = unsettled.filter(~kinds.is_passed_over(settings.include, settings.exclude))
        return cls(media, unsettled, missing.join(present, "key", "anti"))

    @property
    def due(self) -> pl.DataFrame:
        return self.media.filter("due").drop("due")

    def for_another_model(self) -> Self:
        return type(self)(self.media.with_columns(due=True), self.unsettled.clear(), self.missing)


def readable(
    listing: pl.DataFrame, tables: Snapshot, privacy: PrivacyFilter, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The files that a run may read, and those that are withheld."""
    privacy = without_stale(privacy, tables, settings)
    known = tables.read(ASSETS, ["key"], [] if privacy.is_open else None)
    files, hidden = privacy.split(listing.filter(~kinds.IS_LITTER), known, settings)
    if privacy.withheld.is_empty():
        return files, hidden
    # The marks that format 3 made are of tokens without a ctime.
    local = files.filter(~_has_key_of(known)).filter(ctime_ns(_TOKEN).is_not_null())
    _, marked = privacy.split(local.with_columns(without_ctime(_TOKEN)), known, settings)
    hidden = pl.concat([hidden, files.filter(_has_key_of(marked))])
    hidden = hidden.filter(~_has_key_of(privacy.to_identify(hidden)))
    return listing.filter(~kinds.IS_LITTER, ~_has_key_of(hidden)), hidden


def rereads_mark(tables: Snapshot, settings: Settings) -> tuple[int, ...]:
    """Changes when a run leaves records of withheld files that `readable` will not go by."""
    withheld = tables.read(WITHHELD)
    lacking = withheld.drop_nulls("content_id").filter(pl.col("pixel_id").is_null())
    privacy = PrivacyFilter([], withheld, tables.read(BLACKOUTS, partitions=[]))
    return lacking.height, withheld.height - without_stale(
        privacy, tables, settings
    ).withheld.height


def media_files(everything: pl.DataFrame, companions: pl.DataFrame) -> pl.DataFrame:
    is_picture, is_recording = (
        kinds.KEY.is_in(companions.filter(kind=kind)["key"].implode())
        for kind in ("picture", "recording")
    )
    media = everything.filter(kinds.IS_NAMED_AS_MEDIA | is_picture | is_recording)
    return media.with_columns(is_recording=kinds.IS_NAMED_AS_RECORDING | is_recording)


def is_among(files: pl.DataFrame) -> pl.Expr:
    """Whether a file has the key and token of one of these. A join would copy every row."""
    return _VERSION.is_in(files.select(_VERSION).to_series().implode())


def is_settled(settings: Settings) -> pl.Expr:
    return ~pl.col("retry") & ~((pl.col("state") == "failed") & settings.retry_failed)


def _untouched_since_format_3(
    media: pl.DataFrame, unsettled: pl.DataFrame, tables: Snapshot, settings: Settings
) -> pl.DataFrame:
    """Where no stored token has a ctime yet, the files whose ctime is older than the last read."""
    is_everything = 0 < unsettled.height == tables.count(ASSETS)
    if not is_everything or unsettled.select(ctime_ns(_TOKEN).is_not_null().any()).item():
        return unsettled.clear()
    has_read = pl.col("counts").str.json_path_match("$.to_read") != "0"
    runs = as_frame(Store(tables.location).runs()).filter(has_read)
    last_read_ns = runs["started"].dt.epoch("ns").max() or 0
    old = media.filter(ctime_ns(_TOKEN) < last_read_ns).select("key", without_ctime(_TOKEN))
    return unsettled.filter(is_settled(settings), ~is_redone(settings), is_among(old))


def _has_key_of(files: pl.DataFrame) -> pl.Expr:
    return kinds.KEY.is_in(files["key"].implode())


def _by_month(tables: Snapshot, rows_of: Callable[[list[str]], pl.DataFrame]) -> pl.DataFrame:
    months = ([month] for month in tables.files(ASSETS))
    return pl.concat([rows_of([]), *ahead(rows_of, months, _MONTHS_AT_ONCE)])
