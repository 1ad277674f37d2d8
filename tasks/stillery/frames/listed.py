"""The files that a run takes the archive to have: from a listing, an inventory or a manifest.

An inventory is old and a manifest is partial, so both are completed from the store. Where they
contradict it, the source decides.
"""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import polars as pl

from stillery.config.settings import Settings
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.ingest import kinds
from stillery.ingest.inventory import read_inventory, report_at
from stillery.ingest.kinds import KEY
from stillery.ingest.listing import LISTING, UNREACHABLE, list_objects, look_up
from stillery.ingest.logs import reader
from stillery.ingest.manifest import read_manifest
from stillery.ingest.tables import ASSETS, COMPANIONS
from stillery.privacy.filtering import PrivacyFilter
from stillery.privacy.kept_settings import KeptSettings
from stillery.privacy.unread import has_waited
from stillery.storage.location import Location
from stillery.support.hashing import digest

_TOKEN = pl.col("token")
# No file has this token, so reading one fails as if it had vanished during the run.
_ABSENT = "1-absent"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Listed:
    origin: Literal["listing", "inventory", "manifest"]
    files: pl.DataFrame
    unreachable: pl.DataFrame = field(default_factory=UNREACHABLE.to_frame)
    # What the source has besides a manifest's files, where privacy rules have to know.
    unnamed: pl.DataFrame = field(default_factory=LISTING.to_frame)
    # The stored files that stay although the source lacks them. None unless it was listed.
    gone: pl.DataFrame | None = None

    @classmethod
    def of(
        cls,
        source: Location,
        tables: Snapshot,
        settings: Settings,
        privacy: Callable[[], PrivacyFilter],
    ) -> Self:
        """This reads none of the store's large tables."""
        if not settings.manifest:
            return cls("listing", *list_objects(source))
        place = Location.parse(settings.manifest)
        # A log, a sidecar, a neighbour or a move that is not named may make a file private.
        must_list = any(not rule.keys for rule in privacy().rules)
        if must_list:
            log.info("plan: a privacy rule goes by time, place or owner, so the source is listed")
        if report := report_at(place):
            if must_list:
                return cls("listing", *list_objects(source))
            return cls("inventory", read_inventory(report, source))
        if KeptSettings.read(tables).is_of_format_3:
            raise UsageError("Run once without a manifest of keys, to upgrade this store.")
        named = read_manifest(place, source).filter(~kinds.IS_LITTER)
        if not must_list:
            return cls("manifest", _looked_up(source, named, _TOKEN.is_null()))
        present, unreachable = list_objects(source)
        # What was held back had been named before.
        is_named = _is_in(named) | has_waited(present, privacy().withheld, privacy().rules)
        files = pl.concat([present.filter(is_named), _absent(named.filter(~_is_in(present)))])
        return cls("manifest", files, unreachable, present.filter(~is_named), files.clear())

    @property
    def is_partial(self) -> bool:
        return self.origin == "manifest"

    @property
    def mark(self) -> str | None:
        """A fingerprint, or None for a manifest that names nothing."""
        parts = [rows.filter(~kinds.IS_LITTER) for rows in (self.files, self.unnamed)]
        if self.is_partial and not any(rows.height for rows in parts):
            return None
        return digest(self.is_partial, *(rows.hash_rows().sum() for rows in parts))

    @property
    def is_passed_over(self) -> pl.Expr:
        """True for media that the source has and that a manifest leaves out."""
        return _is_in(self.unnamed)

    def completed(self, source: Location, tables: Snapshot) -> Self:
        """With the files that the store knows."""
        if self.origin == "listing":
            return self
        known = _known(tables).join(self.files.select("key", named="token"), "key", "left")
        is_named, is_expired = pl.col("named").is_not_null(), pl.col("is_expired")
        # A log's token ends with how it was read.
        agrees = _TOKEN.str.starts_with(pl.col("named")).fill_null(False)
        is_sure = (agrees & ~pl.col("retry")) | (~is_named & is_expired)
        if self.is_partial:
            is_sure |= ~is_named & pl.col("has_own_token") & ~pl.col("retry")
        doubted = known.filter(~is_sure | (is_named & is_expired))
        if not self.is_partial:
            found = look_up(source, doubted["key"])
            return replace(self, files=pl.concat([self.files.filter(~_is_in(doubted)), found]))

        found = look_up(source, doubted.filter(~_is_in(self.unnamed))["key"])
        found = pl.concat([found, self.unnamed.filter(_is_in(known))])
        # Without a row that says otherwise, a file that was never read is no longer waited for.
        stays = ~is_expired & pl.col("is_asset") & (pl.col("was_read") | is_named)
        stays |= ~pl.col("is_asset") & pl.col("has_own_token")
        kept = known.filter(stays, ~_is_in(found)).select(LISTING.names())
        new = self.files.filter(~_is_in(found), ~_is_in(kept))
        # A log that has gone stays as the store has it.
        new = new.filter(~_is_in(doubted))
        new = _looked_up(source, new, pl.col("modified").is_null() & (_TOKEN != _ABSENT))
        unnamed = self.unnamed.filter(~_is_in(known))
        present = self.files.filter(_TOKEN != _ABSENT)
        gone = None if self.gone is None else kept.filter(~_is_in(present))
        files = pl.concat([found, kept, new, unnamed])
        return replace(self, files=files, unnamed=unnamed, gone=gone)


def _known(tables: Snapshot) -> pl.DataFrame:
    state = pl.col("state")
    assets = tables.read(ASSETS, ["key", "size", "token", "modified", "state", "retry", "kind"])
    assets = assets.select(
        *("key", "size", "token", "modified", "retry"),
        cold=state == "archived",
        is_expired=state == "expired",
        was_read=pl.col("kind").is_not_null() | ~pl.col("retry") | (state == "archived"),
        is_asset=True,
        has_own_token=True,
    )
    others = tables.read(COMPANIONS, ["key", "token", "kind", "retry"])
    is_log = kinds.has_extension(reader.EXTENSIONS) | pl.col("kind").eq_missing("log")
    others = others.filter(~kinds.IS_OUTSIDE, ~_is_in(assets)).select(
        *("key", "token", "retry"),
        size=_TOKEN.str.extract(r"^(\d+)-").cast(pl.Int64),
        cold=False,
        is_expired=False,
        was_read=True,
        is_asset=False,
        has_own_token=_TOKEN.is_not_null() & ~is_log & ~pl.col("retry"),
    )
    return pl.concat([assets, others], how="diagonal")


def _looked_up(source: Location, files: pl.DataFrame, lacks_facts: pl.Expr) -> pl.DataFrame:
    asked = files.filter(lacks_facts)
    found = look_up(source, asked["key"])
    absent = asked.filter(~_is_in(found))
    if source.is_local:  # `find` prints folders too.
        is_folder = [os.path.isdir(source.path(key)) for key in absent["key"]]
        absent = absent.filter(~pl.Series(is_folder, dtype=pl.Boolean))
    return pl.concat([files.filter(~lacks_facts), found, _absent(absent)])


def _absent(files: pl.DataFrame) -> pl.DataFrame:
    if files.height:
        message = "The source lacks %s of the manifest's keys, such as %r. Keys start below it."
        log.warning(message, f"{files.height:,}", files["key"].min())
    return files.with_columns(size=1, token=pl.lit(_ABSENT), cold=False).cast(LISTING)


def _is_in(files: pl.DataFrame) -> pl.Expr:
    return KEY.is_in(files["key"].implode())
