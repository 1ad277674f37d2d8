"""Take what is private out of what a store is about to hold."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest import owners
from stillery.ingest.assets import LACKS_PIXEL_ID, PICTURE
from stillery.ingest.kinds import (
    EXTENSION,
    IS_NAMED_AS_MEDIA,
    IS_NAMED_AS_VIDEO,
    IS_OUTSIDE,
    KEY,
    STEM,
)
from stillery.ingest.listing import without_ctime
from stillery.ingest.neighbours import KNOWN_ZONES, known_zones
from stillery.ingest.offsets import Offsets
from stillery.ingest.sidecars import match_sidecars
from stillery.ingest.subtitles import match_subtitles
from stillery.ingest.timeline import Timeline, as_shown, derive_frames
from stillery.privacy import files
from stillery.privacy.doubts import (
    DOUBTS,
    awaiting_logs,
    unapplied_logs,
    unended_logs,
    unreadable_logs,
)
from stillery.privacy.rules import Kind, Rule, is_marked, mark
from stillery.privacy.spans import marked, on_wall_clock, without_mentions, without_private
from stillery.privacy.stays import in_stays
from stillery.privacy.unread import awaiting_fixes

_IS_SIDECAR = EXTENSION.is_in(["xmp", "json", "srt", "vtt"]) & pl.col("kind").ne_missing("log")
_IS_OF_FORMAT_3 = LACKS_PIXEL_ID | (
    pl.col("kind").eq_missing("sound") & pl.col("sound_id").is_null()
)


@dataclass(frozen=True)
class Inventory:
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
    # The archive's owners, with those of whom no file is held.
    everyone: Collection[str]
    # The `KNOWN_ZONES` of stored files that are left out of `assets`, as no change reaches them.
    other_zones: pl.DataFrame = field(default_factory=KNOWN_ZONES.to_frame)

    @cached_property
    def timeline(self) -> Timeline:
        names = self.assets.select(pl.col("owner").unique())
        zones = names.with_columns(mark=marked(names)).join(
            self.withheld.drop_nulls("hour"), left_on="mark", right_on="owner"
        )
        zones = pl.concat([zones.select(*KNOWN_ZONES), self.other_zones])
        return derive_frames(
            *(self.assets.drop_nulls("kind"), self.keyframes, self.companions, self.spans),
            *(self.settings, self.source_root, self.offsets, zones),
        )


@dataclass(frozen=True)
class Filtered:
    kept: Inventory
    companions: pl.DataFrame
    # The assets that were taken out.
    gone: pl.DataFrame
    # New assets that wait for a log or for unread files, and the `DOUBTS` over logs.
    held_back: pl.DataFrame
    doubts: pl.DataFrame
    withheld: pl.DataFrame
    blackouts: pl.DataFrame


@dataclass(frozen=True)
class PrivacyFilter:
    """The rules, and what they have withheld so far."""

    rules: Sequence[Rule]
    withheld: pl.DataFrame
    blackouts: pl.DataFrame

    def __post_init__(self) -> None:
        """A rule of `forget` follows its owners to their new names."""
        rules = list(self.rules)
        for former, owner in self.withheld.select("former_owner", "owner").drop_nulls().rows():
            rules = [
                rule.model_copy(update={"owners": sorted({*rule.owners, owner})})
                if former in rule.owners and not rule.is_zone
                else rule
                for rule in rules
            ]
        object.__setattr__(self, "rules", rules)

    def renaming(self, renames: pl.DataFrame) -> Self:
        """Give each new `owner` all that is remembered of their `former_owner`."""
        renames = renames.select("former_owner", "owner").with_columns(is_zone=False)

        def passed_on(rows: pl.DataFrame) -> pl.DataFrame:
            rows = rows.join(renames, left_on="owner", right_on="former_owner", suffix="_new")
            return rows.with_columns(owner="owner_new").drop("^.*_new$")

        zones = self.withheld.drop_nulls("hour").select("is_zone", *KNOWN_ZONES)
        return replace(
            self,
            withheld=pl.concat([self.withheld, renames, passed_on(zones)], how="diagonal"),
            blackouts=pl.concat([self.blackouts, passed_on(self.blackouts)]),
        )

    def remembering(self, marks: Collection[str]) -> Self:
        """Record the owners and places of zones that have matched. Nothing else may show it."""
        rows = pl.DataFrame({"file": sorted(marks)}, {"file": pl.String}).with_columns(is_zone=True)
        rows = rows.join(self.withheld, on="file", how="anti")
        return replace(self, withheld=pl.concat([self.withheld, rows], how="diagonal"))

    @property
    def is_open(self) -> bool:
        return not self.rules and self.withheld.is_empty()

    @property
    def zones(self) -> list[str]:
        return sorted({rule.id for rule in self.rules if rule.is_zone})

    def split(
        self, listing: pl.DataFrame, known: pl.DataFrame, settings: Settings
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The files that a run may read, and the others. What is `known` is left to `apply`."""
        if self.is_open:
            return listing, listing.clear()
        unknown = listing.join(known, on="key", how="anti")
        marks = self.withheld["file"].drop_nulls().to_list()
        hidden = unknown.filter(
            files.named(unknown.with_columns(owner=_owner(settings)), self.rules)
            | self._was_withheld(unknown.with_columns(owner=owners.owner(settings)))
            | is_marked(unknown["key"], "key", marks)
            | is_marked(files.names_anywhere(unknown), "file", marks)
        )
        return listing.join(hidden, on="key", how="anti", maintain_order="left"), hidden

    def to_identify(self, hidden: pl.DataFrame) -> pl.DataFrame:
        """Photos and sounds that format 3 read are read once more, or a tag would let them in."""
        identified = self.withheld.drop_nulls("pixel_id")
        lacking = self.withheld.drop_nulls("content_id").join(identified, "content_id", "anti")
        rows = hidden.filter(
            EXTENSION.is_in(lacking["extension"].implode()), ~IS_NAMED_AS_VIDEO, ~pl.col("cold")
        )
        rows = rows.filter(is_marked(rows.select(STEM).to_series(), "name", lacking["name"]))
        return rows.filter(~is_marked(files.file_names(rows), "file", identified["file"]))

    def _was_withheld(self, listed: pl.DataFrame) -> pl.Series:
        """A file that has another owner by now is read again, so that rules can follow them."""
        if self.withheld.is_empty():
            return pl.repeat(False, listed.height, eager=True)
        rows = listed.select(file=_marks("file", files.file_names(listed)), now=marked(listed))
        records = rows.join(self.withheld, on="file")
        same = records.filter((pl.col("owner") == pl.col("now")).fill_null(True))
        return rows["file"].is_in(same["file"].implode())

    def apply(
        self, held: Inventory, known: pl.DataFrame, unread: pl.DataFrame | None = None
    ) -> Filtered:
        """`known` are the assets that the store has, and `unread` are the `unread_files`."""
        _, members, _, clocks = held.timeline
        logs, seen = self._private_logs(held), files.sightings(held.timeline)
        spans, blackouts, nearby, doubts = self._filter_logs(held, seen)
        doubts = doubts.join(logs, "key", "anti")
        unsure = awaiting_fixes(held.timeline, unread, self.rules, held.source_root)
        unsure = pl.concat([unsure, awaiting_logs(seen, held.assets, doubts)])
        new = held.assets.select("key").join(known, on="key", how="anti")

        def reached(is_zone: bool) -> pl.Series:
            keys = [self._reached(held, seen, new, blackouts, is_zone)]
            keys.append(nearby.filter(is_zone=is_zone)["key"])
            return files.followed(pl.concat(keys), held.assets, members)

        forgotten, in_zones = reached(False), reached(True)
        is_gone = KEY.is_in(pl.concat([forgotten, in_zones]).implode())
        waits = KEY.is_in(_waiting(held, known, unsure).implode()) & ~is_gone
        gone, held_back = held.assets.filter(is_gone), held.assets.filter(waits)
        assets = held.assets.filter(~is_gone & ~waits)
        companions = without_orphans(held.companions.join(logs, "key", "anti"), assets)
        companions = companions.filter(~is_gone & ~waits)

        rows = gone.join(files.shots(seen.filter(is_gone)), "key", "left", maintain_order="left")
        zones = known_zones(clocks.filter(is_gone, ~files.of_withheld_owners(clocks, self.rules)))
        rows = rows.join(zones.drop("owner"), on="key", how="left", maintain_order="left")
        rows = rows.with_columns(
            owner=marked(gone),
            file=_marks("file", files.file_names(gone)),
            name=_marks("name", gone.select(STEM).to_series()),
            is_zone=~KEY.is_in(forgotten.implode()),
            # Null asks for the file to be read once more.
            pixel_id=pl.coalesce("pixel_id", pl.when(~_IS_OF_FORMAT_3).then("content_id")),
            likeness=pl.when(LACKS_PIXEL_ID | (pl.col("kind") == "video")).then("likeness"),
        )
        records = [self.withheld, rows, logs.with_columns(file=_marks("key", logs["key"]))]
        withheld = pl.concat(records, how="diagonal").select(self.withheld.columns)
        spans = without_mentions(spans.join(logs, "key", "anti"), withheld["name"], assets)
        kept = held
        if assets.height < held.assets.height or not spans.equals(held.spans):
            kept = replace(
                held, assets=assets, companions=companions, spans=spans, withheld=withheld
            )
        withheld = withheld.unique(maintain_order=True)
        return Filtered(kept, companions, gone, held_back, doubts, withheld, blackouts)

    def _filter_logs(
        self, held: Inventory, seen: pl.DataFrame
    ) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """The spans that may stay, all blackouts, the files near a private fix, and the doubts."""
        if all(rule.keys for rule in self.rules):
            return (
                held.spans,
                self.blackouts,
                seen.clear().select("key", is_zone=False),
                DOUBTS.to_frame(),
            )
        frames, _, _, clocks = held.timeline
        rules, settings = self.rules, held.settings
        timed = on_wall_clock(
            held.spans, as_shown(frames, clocks), self.blackouts, self.withheld, settings.timezone
        )
        unread = unreadable_logs(held.companions, held.spans, rules, held.everyone, settings)
        unapplied, timed = unapplied_logs(timed, rules, held.everyone, clocks)
        is_fix = pl.col("place_id").is_not_null()
        nearby, fixes = in_stays(seen, timed, self.blackouts.filter(is_fix), rules)
        spans, blackouts = without_private(timed, self.blackouts.filter(~is_fix), rules)
        doubts = pl.concat([unread, unapplied, unended_logs(timed, rules)])
        return spans.select(held.spans.columns), pl.concat([blackouts, fixes]), nearby, doubts

    def _reached(
        self,
        held: Inventory,
        seen: pl.DataFrame,
        new: pl.DataFrame,
        blackouts: pl.DataFrame,
        is_zone: bool,
    ) -> pl.Series:
        rules = [rule for rule in self.rules if rule.is_zone == is_zone]
        withheld = self.withheld.filter(is_zone=is_zone)
        contents = [content for rule in rules for content in rule.contents]
        unread = held.assets.filter(pl.col("content_id").is_null())
        # The marks that format 3 made are of tokens without a ctime.
        unread = pl.concat([unread, unread.with_columns(without_ctime(pl.col("token")))])
        return pl.concat(
            [
                unread.filter(is_marked(files.file_names(unread), "file", withheld["file"]))["key"],
                held.assets.filter(files.named(held.assets, rules))["key"],
                held.assets.filter(files.has_content(contents))["key"],
                held.assets.filter(pl.col("sound_id").is_in(contents))["key"],
                *(files.sharing(held.assets, withheld, trait) for trait in files.SAMENESS),
                files.late_partners(seen.join(new, on="key", how="semi"), withheld),
                files.in_blackouts(
                    seen, blackouts.filter(pl.col("place_id").is_null(), is_zone=is_zone)
                ),
                *(files.reached(seen, rule) for rule in rules if not rule.keys),
            ]
        )

    def _private_logs(self, held: Inventory) -> pl.DataFrame:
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


def _waiting(held: Inventory, known: pl.DataFrame, unsure: pl.Series) -> pl.Series:
    """The new contents among these files, under any key."""
    if unsure.is_empty():
        return unsure
    new = held.assets.drop_nulls("kind").join(known.drop_nulls("kind"), PICTURE, "anti")
    keys = new.filter(KEY.is_in(unsure.implode()))["key"]
    return new.filter(KEY.is_in(files.followed(keys, new, held.timeline.members).implode()))["key"]


def _owner(settings: Settings) -> pl.Expr:
    """A log at the top of the archive, or outside it, may well be someone else's."""
    owner = owners.owner(settings)
    return pl.when(IS_NAMED_AS_MEDIA | (owner != owners.DEFAULT_OWNER), ~IS_OUTSIDE).then(owner)


def without_orphans(companions: pl.DataFrame, assets: pl.DataFrame) -> pl.DataFrame:
    """A sidecar repeats its picture's name, time and position, so it cannot stay without it."""
    sidecars = companions.filter(_IS_SIDECAR)
    used = pl.concat(match(assets, sidecars) for match in (match_sidecars, match_subtitles))
    return companions.filter(~_IS_SIDECAR | KEY.is_in(used["sidecar"].implode()))


def _marks(kind: Kind, names: pl.Series) -> pl.Series:
    return pl.Series([mark(kind, name) for name in names], dtype=pl.String)
