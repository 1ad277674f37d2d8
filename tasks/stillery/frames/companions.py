"""Keep the `companions` and `context` tables in step with the archive's sidecars and logs."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import polars as pl
from botocore.exceptions import BotoCoreError

from stillery.engine.build import Build
from stillery.errors import BadFileError
from stillery.ingest import kinds
from stillery.ingest.companion_files import Reading, open_companion, worth_opening
from stillery.ingest.kinds import KEY
from stillery.ingest.listing import describe_file
from stillery.ingest.logs import gpx, reader
from stillery.ingest.logs.join import LOG_MONTH
from stillery.ingest.logs.ownership import with_owners
from stillery.ingest.logs.spans import SPANS
from stillery.ingest.subtitles import CUES
from stillery.ingest.tables import COMPANIONS, CONTEXT, PROBLEM
from stillery.ingest.versions import Version
from stillery.ingest.work import NEW_SPANS
from stillery.privacy.doubts import HOLDS_BACK, PARTLY_OWNED, UNOWNED, UNPLACED
from stillery.privacy.remembered import privacy_of
from stillery.storage.location import Location
from stillery.support.hashing import digest
from stillery.support.progress import progress
from stillery.support.threads import ahead
from stillery.video.tables import SUBTITLES

_FACTS = ("kind", "time", "offset_s", "lat", "lon", "tags")
_PROBLEMS_LOGGED = 10
_HOLDS_BACK = pl.col("note").str.ends_with(HOLDS_BACK).fill_null(False)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Companions:
    files: pl.DataFrame
    # The rows of the logs and subtitles that are marked `reread` in `files`.
    spans: pl.DataFrame
    cues: pl.DataFrame
    opened: int


def update_companions(
    build: Build, everything: pl.DataFrame, everyone: list[str], is_partial: bool
) -> Companions:
    """Open what is new or changed. `include` does not apply: a picture needs its sidecar."""
    settings = build.settings
    known = build.published.read(COMPANIONS)
    named = named_logs(build)
    files = worth_opening(everything.filter(kinds.in_scope([], settings.exclude)), settings.include)
    # A log that has become empty or unrecognisable is an error, and not just another file.
    was_log = KEY.is_in(known.filter(kind="log")["key"].implode())
    role = pl.when(was_log).then(pl.lit("sure log")).otherwise("role")
    files = files.with_columns(role=role, is_outside=False)
    files = pl.concat([named, files.select(named.columns)]).unique("key", keep="first")
    # Another date order can give another result from the same bytes.
    reading_as: str = settings.log_date_order or ""
    # Private rows are not stored, so a log is read again if they may have another zone or owner.
    by_place = sorted(rule.id for rule in privacy_of(build).rules if rule.is_by_place)
    if any(not rule.keys for rule in privacy_of(build).rules):
        reading_as += digest(privacy_of(build).zones, everyone, settings.log_owners, by_place)
    suffix = pl.when(pl.col("role").str.ends_with("log")).then(pl.lit(reading_as))
    files = files.with_columns(
        version="token", token=pl.concat_str("token", suffix, ignore_nulls=True)
    )

    is_settled = pl.col("error").is_null() if settings.retry_failed else ~pl.col("retry")
    is_settled &= not (build.is_outdated(CONTEXT) or build.is_outdated(SUBTITLES))
    # Format 3 did not read a sidecar's tags.
    is_sidecar = pl.col("kind").is_in(["xmp", "takeout"]).fill_null(False)
    is_settled &= ~(is_sidecar & pl.col("tags").is_null() & pl.col("error").is_null())
    due = files.join(known.filter(is_settled), on=["key", "token"], how="anti").sort("key")
    kept = known.join(due, on="key", how="anti")
    listed = everything.select("key").join(known, on="key", how="semi")
    is_present = KEY.is_in(pl.concat([listed["key"], named["key"]]).implode())
    has_expired = ~kinds.IS_OUTSIDE & pl.col("kind").is_in(["xmp", "takeout", "subtitles", "log"])
    # A manifest of keys removes nothing that was once read.
    is_unnamed = pl.col("kind").is_not_null() & is_partial
    is_left_out = ~kinds.IS_OUTSIDE & (~kinds.in_scope(settings.include, []) | is_unnamed)
    is_allowed = kinds.in_scope([], settings.exclude) | KEY.is_in(named["key"].implode())
    kept = kept.filter(is_allowed, is_present | is_left_out | (has_expired & settings.keep_expired))
    # Nothing waits for a log that was removed.
    has_ended = ~is_present & _HOLDS_BACK
    kept = kept.with_columns(pl.when(~has_ended).then(pl.col("token", "error", "note")))

    before = {
        row["key"]: row for row in known.join(due, on="key", how="semi").iter_rows(named=True)
    }
    rows = []
    contents: dict[str, dict[str, pl.DataFrame]] = {"log": {}, "subtitles": {}}
    for (key, token), (reading, note) in zip(
        due.select("key", "token").iter_rows(), _open(build, due), strict=True
    ):
        facts = reading.facts or {name: before.get(key, {}).get(name) for name in _FACTS}
        outcome = {"error": reading.error, "retry": reading.retry, "note": note}
        rows.append({"key": key, "token": token, **facts, **outcome})
        if reading.rows is not None:
            contents[facts["kind"]][key] = reading.rows.with_columns(key=pl.lit(key))

    def joined(kind: str, schema: pl.Schema) -> pl.DataFrame:
        nothing = pl.DataFrame(schema=schema).with_columns(key=pl.lit(""))
        return pl.concat([nothing, *contents[kind].values()])

    return Companions(
        pl.concat([kept, pl.DataFrame(rows, known.schema)])
        .with_columns(reread=KEY.is_in([key for read in contents.values() for key in read]))
        .sort("key"),
        joined("log", SPANS),
        joined("subtitles", CUES),
        opened=due.height,
    )


def _open(build: Build, due: pl.DataFrame) -> list[tuple[Reading, str | None]]:
    """Each file's reading, and the note of a log that a private place may depend on."""
    # A key lacks the secrets of its URL.
    outside = {str(place): place for place in map(Location.parse, build.settings.logs)}

    def open_one(file: dict[str, Any]) -> tuple[Reading, str | None]:
        folder, name = build.source, file["key"]
        if file["is_outside"]:
            folder, name = outside[name].split()
        version = Version(folder, name, file["version"])
        reading = open_companion(version, file["role"], build.settings.log_date_order)
        if reading.error and _may_place(version, file["role"], reading.error):
            return reading, HOLDS_BACK
        return reading, None

    readings = []
    with progress("plan", due.height, "other files") as advance:
        for reading in ahead(open_one, due.iter_rows(named=True)):
            readings.append(reading)
            advance(1)
    return readings


def _may_place(unread: Version, role: str, error: str) -> bool:
    is_planned_route = role == "log" and error == gpx.NO_TIMES
    if is_planned_route or not role.endswith("log"):
        return False
    with suppress(BadFileError, OSError, BotoCoreError):
        return reader.may_place(unread.read(reader.HEAD_BYTES))
    return True


def named_logs(build: Build) -> pl.DataFrame:
    rows = []
    for place in build.settings.logs:
        location = Location.parse(place)
        is_outside = not build.source.contains(location)
        key = str(location) if is_outside else location.root[len(build.source.root) + 1 :]
        rows.append((key, *describe_file(location), "sure log", is_outside))
    schema = {"key": str, "size": int, "token": str, "role": str, "is_outside": bool}
    return pl.DataFrame(rows, schema, orient="row")


def merged_context(
    build: Build, stored: pl.DataFrame, companions: pl.DataFrame, everyone: Collection[str]
) -> pl.DataFrame:
    """Every log's spans with their owners: from this run where it read the log, or else stored."""
    logs = companions.filter(kind="log")
    stored = stored.select(*SPANS, "key").join(
        logs.filter(~pl.col("reread")), on="key", how="semi", maintain_order="left"
    )
    spans = pl.concat([stored, build.work.load(NEW_SPANS)])
    spans = spans.sort("key", "local_start", "utc_start", maintain_order=True)
    return with_owners(spans, everyone, build.settings)


def with_notes(
    companions: pl.DataFrame, spans: pl.DataFrame, frames: pl.LazyFrame, doubts: pl.DataFrame
) -> pl.DataFrame:
    """Say why a log that was read well is not applied, and which logs hold files back."""
    timed = frames.filter(time_known="full").group_by("owner")
    by_owner = timed.agg(is_zoneless=pl.col("utc_time").is_null().all())
    zoneless = by_owner.filter("is_zoneless").collect()
    is_unplaced = (
        pl.col("owner").is_in(zoneless["owner"].implode()) & pl.col("local_start").is_null()
    )
    is_unowned = pl.col("owner").is_null()
    notes = spans.group_by("key").agg(
        note=pl.when(is_unowned.all())
        .then(pl.lit(UNOWNED))
        .when(is_unowned.any())
        .then(pl.lit(PARTLY_OWNED))
        .when(is_unplaced.all())
        .then(pl.lit(UNPLACED))
    )
    # `forget` reads no log, and so cannot see the private rows that were left out of one.
    earlier = companions.filter(_HOLDS_BACK, pl.col("token").is_null(), ~pl.col("reread"))
    notes = pl.concat(rows.select("key", "note") for rows in (doubts.drop_nulls(), earlier, notes))
    notes = notes.unique("key", keep="first")
    # Without a token it is read again.
    is_due = KEY.is_in(doubts["key"].implode()) & pl.col("error").is_null()
    companions = companions.with_columns(pl.when(~is_due).then("token"))
    return companions.drop("note").join(notes, on="key", how="left", maintain_order="left")


def write_companions(
    build: Build, companions: pl.DataFrame, spans: pl.DataFrame, months: Collection[str] | None
) -> None:
    """`months` are those in which the spans have changed, if that is known."""
    problems = companions.select("key", problem=PROBLEM).drop_nulls()
    for key, problem in problems.head(_PROBLEMS_LOGGED).iter_rows():
        log.warning("%r: %r", key, problem)
    build.state.counts["problems"] = problems.height
    build.put(COMPANIONS, companions)
    if months is not None:
        spans = spans.filter(LOG_MONTH.is_in(list(months)))
    build.put(CONTEXT, spans.with_columns(month=LOG_MONTH), months)
