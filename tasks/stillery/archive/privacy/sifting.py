"""Sift what a store is about to hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from stillery.archive import owners
from stillery.archive.kinds import EXTENSION, IS_NAMED_AS_MEDIA, IS_OUTSIDE, KEY, STEM
from stillery.archive.neighbours import KNOWN_ZONES, known_zones
from stillery.archive.offsets import Offsets
from stillery.archive.privacy import files
from stillery.archive.privacy.rules import Kind, Rule, is_marked, mark
from stillery.archive.privacy.spans import marked, without_mentions, without_private
from stillery.archive.sidecars import match_sidecars
from stillery.archive.subtitles import match_subtitles
from stillery.archive.timeline import Timeline, as_shown, derive_frames
from stillery.settings import Settings

_IS_SIDECAR = EXTENSION.is_in(["xmp", "json", "srt", "vtt"]) & pl.col("kind").ne_missing("log")


@dataclass(frozen=True)
class Holdings:
    """All that frames are derived from."""

    assets: pl.DataFrame
    keyframes: pl.DataFrame
    companions: pl.DataFrame
    spans: pl.DataFrame
    settings: Settings
    source_root: str
    offsets: Offsets
    # Files that are gone still lend their time zones, or their neighbours' times would change.
    withheld: pl.DataFrame

    @cached_property
    def timeline(self) -> Timeline:
        names = self.assets.select(pl.col("owner").unique())
        zones = names.with_columns(mark=marked(names)).join(
            self.withheld.drop_nulls("hour"), left_on="mark", right_on="owner"
        )
        return derive_frames(
            *(self.assets.drop_nulls("kind"), self.keyframes, self.companions, self.spans),
            *(self.settings, self.source_root, self.offsets, zones.select(*KNOWN_ZONES)),
        )


@dataclass(frozen=True)
class Sifted:
    kept: Holdings
    companions: pl.DataFrame
    # The assets that were taken out.
    gone: pl.DataFrame
    withheld: pl.DataFrame
    blackouts: pl.DataFrame


@dataclass(frozen=True)
class Sieve:
    """The rules, and what they have withheld so far."""

    rules: Sequence[Rule]
    withheld: pl.DataFrame
    blackouts: pl.DataFrame

    @property
    def is_open(self) -> bool:
        return not self.rules and self.withheld.is_empty()

    @property
    def zones(self) -> list[str]:
        return sorted({rule.id for rule in self.rules if rule.is_zone})

    def split(
        self, listing: pl.DataFrame, known: pl.DataFrame, settings: Settings
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The files that a run may read, and the others. What is `known` is left to `sift`."""
        if self.is_open:
            return listing, listing.clear()
        unknown = listing.join(known, on="key", how="anti")
        marks = self.withheld["file"].to_list()
        hidden = unknown.filter(
            files.named(unknown.with_columns(owner=_owner(settings)), self.rules)
            | is_marked(files.file_names(unknown), "file", marks)
            | is_marked(unknown["key"], "key", marks)
        )
        return listing.join(hidden, on="key", how="anti", maintain_order="left"), hidden

    def sift(self, held: Holdings, new: pl.DataFrame) -> Sifted:
        """`new` are the keys that the store lacked."""
        frames, members, _, clocks = held.timeline
        logs = self._private_logs(held)
        spans, blackouts = without_private(
            held.spans, self.blackouts, self.rules, as_shown(frames, clocks), held.settings.timezone
        )
        seen = files.sightings(held.timeline)
        forgotten, in_zones = (
            files.followed(self._reached(held, seen, new, blackouts, is_zone), held.assets, members)
            for is_zone in (False, True)
        )
        is_gone = KEY.is_in(pl.concat([forgotten, in_zones]).implode())
        gone, assets = held.assets.filter(is_gone), held.assets.filter(~is_gone)
        companions = _without_orphans(held.companions.join(logs, "key", "anti"), assets)
        companions = companions.filter(~is_gone)

        rows = gone.join(files.shots(seen.filter(is_gone)), "key", "left", maintain_order="left")
        zones = known_zones(clocks.filter(is_gone, ~files.of_withheld_owners(clocks, self.rules)))
        rows = rows.join(zones.drop("owner"), on="key", how="left", maintain_order="left")
        rows = rows.with_columns(
            owner=marked(gone),
            file=_marks("file", files.file_names(gone)),
            name=_marks("name", gone.select(STEM).to_series()),
            is_zone=~KEY.is_in(forgotten.implode()),
        )
        rows = pl.concat([rows, logs.with_columns(file=_marks("key", logs["key"]))], how="diagonal")
        withheld = pl.concat([self.withheld, rows.select(self.withheld.columns)])
        spans = without_mentions(spans.join(logs, "key", "anti"), withheld["name"], assets)
        is_same = gone.is_empty() and spans.equals(held.spans)
        kept = (
            held
            if is_same
            else replace(held, assets=assets, companions=companions, spans=spans, withheld=withheld)
        )
        return Sifted(kept, companions, gone, withheld.unique(maintain_order=True), blackouts)

    def _reached(
        self,
        held: Holdings,
        seen: pl.DataFrame,
        new: pl.DataFrame,
        blackouts: pl.DataFrame,
        is_zone: bool,
    ) -> pl.Series:
        rules = [rule for rule in self.rules if rule.is_zone == is_zone]
        withheld = self.withheld.filter(is_zone=is_zone)
        contents = [content for rule in rules for content in rule.contents]
        return pl.concat(
            [
                held.assets.filter(files.named(held.assets, rules))["key"],
                held.assets.filter(pl.col("content_id").is_in(contents))["key"],
                held.assets.join(withheld, on="content_id", how="semi")["key"],
                files.late_partners(seen.join(new, on="key", how="semi"), withheld),
                files.in_blackouts(seen, blackouts.filter(is_zone=is_zone)),
                *(files.reached(seen, rule) for rule in rules if not rule.keys),
            ]
        )

    def _private_logs(self, held: Holdings) -> pl.DataFrame:
        """Companions that a rule names, and logs that are named after such an owner."""
        own = held.companions.select("key", owner=_owner(held.settings))
        logs = held.spans.select("key", owner=pl.coalesce("owner", "user")).unique()
        names_owner = KEY.str.to_lowercase().str.contains(
            pl.col("owner").str.to_lowercase(), literal=True
        )
        rows = pl.concat([own, logs.filter(KEY.is_unique(), names_owner)])
        found = (
            rows.filter(files.named(rows, [rule])).select("key", is_zone=rule.is_zone)
            for rule in self.rules
        )
        nothing = rows.clear().select("key", is_zone=False)
        return pl.concat([nothing, *found]).sort("is_zone").unique("key", keep="first")


def _owner(settings: Settings) -> pl.Expr:
    """A log at the top of the archive, or outside it, may well be someone else's."""
    owner = owners.owner(settings)
    return pl.when(IS_NAMED_AS_MEDIA | (owner != owners.DEFAULT_OWNER), ~IS_OUTSIDE).then(owner)


def _without_orphans(companions: pl.DataFrame, assets: pl.DataFrame) -> pl.DataFrame:
    """A sidecar repeats its picture's name, time and position, so it cannot stay without it."""
    sidecars = companions.filter(_IS_SIDECAR)
    used = pl.concat(match(assets, sidecars) for match in (match_sidecars, match_subtitles))
    return companions.filter(~_IS_SIDECAR | KEY.is_in(used["sidecar"].implode()))


def _marks(kind: Kind, names: pl.Series) -> pl.Series:
    return pl.Series([mark(kind, name) for name in names], dtype=pl.String)
