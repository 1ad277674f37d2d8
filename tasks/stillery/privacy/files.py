"""Which files rules reach, with their copies and partners."""

import re
from collections.abc import Collection, Sequence

import polars as pl

from stillery.ingest.kinds import EXTENSION, FILE_NAME, FOLDER, KEY, STEM
from stillery.ingest.listing import without_ctime
from stillery.ingest.moments import LIVE_SUFFIX, RAW_SUFFIX
from stillery.ingest.timeline import Timeline, as_shown
from stillery.ingest.towns import PLACES, with_towns
from stillery.privacy.rules import DAY_US, Rule, is_marked, mark
from stillery.privacy.spans import bounds
from stillery.support.hashing import HELD_DIGITS
from stillery.support.intervals import Windows

# Files that share any of these are the same to a rule.
SAMENESS = (
    *map(pl.col, ("content_id", "picture_id", "sound_id", "likeness")),
    pl.col("pixel_id").str.tail(HELD_DIGITS),
)

# A Live Photo's clip starts a little before its still.
_SAME_SHOT_S = 10
_SEEN = ("key", "owner", "camera", "local_time", "utc_time", "time_known", "lat", "lon", *PLACES)
_SHOT = STEM.str.to_lowercase().str.replace(f"{RAW_SUFFIX}|{LIVE_SUFFIX}", "")
_IS_TIMED = pl.col("time_known") == "full"


def sightings(timeline: Timeline) -> pl.DataFrame:
    """Where each frame and each whole recording was, and from `start` to `end` as it is shown."""
    recordings = with_towns(timeline.recordings).with_columns(place=pl.lit(None, pl.String))
    parts = [timeline.frames.select(_SEEN), recordings.select(*_SEEN, "duration_s")]
    recorded = pl.concat(parts, how="diagonal")
    clocks = timeline.clocks.select("key", "zone_source", "has_fix")
    rows = as_shown(recorded, timeline.clocks).join(clocks, "key", "left", maintain_order="left")
    lasts_us = (pl.col("duration_s").fill_null(0) * 1e6).round().clip(1)
    length = pl.duration(microseconds=pl.when(_IS_TIMED).then(lasts_us).otherwise(DAY_US))
    local = pl.col("local_time")
    timed = pl.when(_IS_TIMED).then(local)
    start = timed.when(pl.col("time_known") == "date").then(local.dt.truncate("1d"))
    return rows.with_columns(
        start=start,
        end=start + length,
        utc=pl.col("utc_time").dt.replace_time_zone(None),
        local_time=recorded["local_time"],
    )


def reached(seen: pl.DataFrame, rule: Rule) -> pl.Series:
    """The keys that a rule by time or place reaches. A date alone must lie wholly inside."""
    seen = seen.filter(rule.is_whose(seen["owner"]) & rule.is_where(seen))
    if not rule.is_by_time:
        return seen["key"]
    seen = seen.drop_nulls("start")
    windows = rule.windows(*bounds(seen))
    is_partly_in, is_partly_out = (one.overlap(*bounds(seen)) for one in (windows, ~windows))
    return seen.filter(pl.Series(is_partly_in) & (_IS_TIMED | ~pl.Series(is_partly_out)))["key"]


def in_blackouts(seen: pl.DataFrame, blackouts: pl.DataFrame) -> pl.Series:
    """Instants are compared where both have one."""
    keys = [seen["key"].clear()]
    for (owner, offset_s), own in blackouts.partition_by("owner", "offset_s", as_dict=True).items():
        rows = seen.filter(_IS_TIMED, is_marked(seen["owner"], "owner", [owner]))
        start = pl.coalesce(
            pl.col("utc") + pl.duration(seconds=pl.lit(offset_s, pl.Int64)), "start"
        )
        rows = rows.select("key", start=start, end=start + (pl.col("end") - pl.col("start")))
        keys.append(rows["key"].filter(Windows.covering(*bounds(own)).overlap(*bounds(rows))))
    return pl.concat(keys)


def named(files: pl.DataFrame, rules: Sequence[Rule]) -> pl.Series:
    """Whether a rule names each file's key or folder, or all that its owner has."""
    keys = {key for rule in rules for key in rule.keys}
    folders = files.select(FOLDER).to_series()
    inside = [
        folder
        for folder in (folders.unique() if keys else ())
        if any(mark("key", folder[: slash.end()]) in keys for slash in re.finditer("/", folder))
    ]
    return (
        is_marked(files["key"], "key", keys)
        | folders.is_in(pl.Series(inside, dtype=pl.String).implode())
        | of_withheld_owners(files, rules)
    )


def of_withheld_owners(rows: pl.DataFrame, rules: Sequence[Rule]) -> pl.Series:
    owners = [owner for rule in rules if rule.is_by_owner_alone for owner in rule.owners]
    return is_marked(rows["owner"], "owner", owners)


def followed(keys: pl.Series, assets: pl.DataFrame, members: pl.DataFrame) -> pl.Series:
    """These files, their copies, and the other files of the same moments."""
    while True:
        count = keys.n_unique()
        for rows, shared in (*((assets, one) for one in SAMENESS), (members, pl.col("moment"))):
            keys = pl.concat([keys, sharing(rows, rows.filter(KEY.is_in(keys.implode())), shared)])
            keys = keys.unique()
        if len(keys) == count:
            break
    # A partner that could not be read has no time, and is known by its name alone.
    unread = assets.filter(pl.col("kind").is_null())
    return pl.concat([keys, unread.filter(is_namesake(keys))["key"]])


def sharing(files: pl.DataFrame, others: pl.DataFrame, trait: pl.Expr) -> pl.Series:
    """The keys of the files that have this in common with any of the others."""
    values = others.select(trait).to_series().drop_nulls().implode()
    return files.filter(trait.is_in(values))["key"]


def is_namesake(keys: pl.Series) -> pl.Expr:
    """Whether a file is one of these, or lies beside one under the name that partners share."""
    name = pl.concat_str(FOLDER, _SHOT)
    return name.is_in(pl.DataFrame({"key": keys}).select(name.implode()).to_series())


def has_content(contents: Collection[str]) -> pl.Expr:
    """A rule's `contents` name files by their bytes or by their picture, however it is turned."""
    held = [one[-HELD_DIGITS:] for one in contents]
    is_shown = pl.col("picture_id").str.tail(HELD_DIGITS).is_in(held)
    return pl.col("content_id").is_in(list(contents)) | is_shown


def file_names(files: pl.DataFrame) -> pl.Series:
    """What the mark of one version of a file is made from."""
    return files.select(pl.format("{}\0{}", KEY, "token")).to_series()


def names_anywhere(files: pl.DataFrame) -> pl.Series:
    """The same for a file that was never read, and in whichever folder it lies."""
    return files.select(pl.format("/{}\0{}", FILE_NAME, without_ctime(pl.col("token")))).to_series()


def shots(seen: pl.DataFrame, shift_s: int = 0) -> pl.DataFrame:
    """Each file's `extension`, and the mark of the `shot` that its partners share."""
    rows = seen.filter(_IS_TIMED).sort("local_time").unique("key", keep="first")
    minute = (pl.col("local_time") + pl.duration(seconds=shift_s)).dt.truncate("1m")
    names = rows.select(pl.format("{}\0{}\0{}", "owner", _SHOT, minute))
    marks = pl.Series([mark("shot", name) for name in names.to_series()], dtype=pl.String)
    return rows.select("key", extension=EXTENSION, shot=marks)


def late_partners(seen: pl.DataFrame, withheld: pl.DataFrame) -> pl.Series:
    """A RAW file or a Live Photo's clip may be uploaded after its partner was withheld."""
    known = withheld.select("shot", other="extension").drop_nulls()
    seen = seen if known.height else seen.clear()
    marks = pl.concat(shots(seen, shift) for shift in (-_SAME_SHOT_S, _SAME_SHOT_S))
    return marks.join(known, on="shot").filter(pl.col("extension") != pl.col("other"))["key"]
