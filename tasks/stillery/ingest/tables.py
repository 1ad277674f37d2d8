"""The tables of the archive's files."""

import polars as pl

from stillery.engine.table import (
    COUNT,
    FLAG,
    INSTANT,
    PRECISE,
    REAL,
    SMALL,
    TEXT,
    WALL_CLOCK,
    Subject,
    Table,
)

MERGE = "stillery.frames.merge:merge_files"
# What is wrong with a sidecar or log, and what follows from it.
PROBLEM = pl.coalesce(pl.concat_str("error", "note", separator=". "), "error", "note")

CAMERA_SETTINGS = {
    "lens": (TEXT, "the lens's name"),
    "exposure_s": (REAL, "the exposure time"),
    "f_number": (REAL, "the aperture"),
    "iso": (REAL, "the sensitivity"),
    "focal_length_mm": (REAL, "the focal length"),
    "flash": (FLAG, "whether the flash fired"),
}
# What a file's bytes say, apart from its pixels and samples.
FACTS = {
    "kind": (TEXT, "`picture`, `video` or `sound`; null if it could not be read"),
    "pixel_id": (TEXT, "a hash of a photo without its metadata; null if format 3 read it last"),
    "sound_id": (TEXT, "a hash of a sound file without its tags; null if format 3 read it last"),
    "generation": (SMALL, "how often it has been extracted again; null if never"),
    "width": (SMALL, "upright, in pixels"),
    "height": (SMALL, "upright, in pixels"),
    "exif_time": (WALL_CLOCK, "when it was taken, by EXIF"),
    "exif_offset_s": (SMALL, "that time's offset from UTC"),
    "xmp_time": (WALL_CLOCK, "when it was taken, by XMP or IPTC in the file"),
    "xmp_offset_s": (SMALL, "that time's offset from UTC"),
    "gps_time": (WALL_CLOCK, "the time of its GPS fix, in UTC"),
    "edit_time": (WALL_CLOCK, "when it was last edited, by EXIF"),
    "file_lat": (PRECISE, "the latitude in the file"),
    "file_lon": (PRECISE, "the longitude in the file"),
    "make": (TEXT, "the camera's maker"),
    "model": (TEXT, "the camera's model"),
    "serial": (TEXT, "the camera's serial number"),
    **CAMERA_SETTINGS,
    "duration_s": (PRECISE, "a recording's length"),
    "readable_s": (PRECISE, "where the last readable frame of a damaged video ends"),
    "frame_rate": (PRECISE, "a video's frames a second"),
    "codec": (TEXT, "a video's codec"),
    "sound_codec": (TEXT, "the codec of its sound"),
    "timecode": (TEXT, "the timecode of the first frame"),
    "container_time": (WALL_CLOCK, "the wall clock in a recording's tags"),
    "container_offset_s": (SMALL, "that time's offset from UTC"),
    "container_utc": (WALL_CLOCK, "the instant in a recording's tags, in UTC"),
    "tags": (TEXT, "its own words and rating, as JSON; null until they have been read"),
}
OUTCOME = {
    "content_id": (TEXT, "a hash of the file's bytes, or the id that format 3 gave a recording"),
    "checksum": (TEXT, "that hash, for a recording over 2 MiB that has been read whole"),
    "state": (TEXT, "`ok`, `partial`, `failed`, `archived` or `expired`"),
    "error": (TEXT, "why it could not be used"),
    "retry": (FLAG, "whether the next run tries it again"),
}

ASSETS = Table(
    "assets",
    "One row per picture, video or sound file.",
    {
        "key": (
            TEXT,
            "its path in the source; a byte that is not UTF-8 is U+10FE00 plus its value",
        ),
        "size": (COUNT, "in bytes"),
        "token": (TEXT, "changes when the file does"),
        "modified": (INSTANT, "its modification time"),
        **OUTCOME,
        "owner": (TEXT, "whose it is"),
        "picture_id": (TEXT, "a photo's row in `pictures`; tags, moves and copies keep it"),
        "frame_id": (TEXT, "the frame that it belongs to, if any; for a video, its first"),
        "day": (TEXT, "that frame's day"),
        **FACTS,
        "rating": (SMALL, "its stars by a sidecar or its tags: 1 to 5, 0 if none, -1 if rejected"),
    },
    subject=Subject.OWNER,
    partition="month",
    order=("key",),
    function=MERGE,
    settings=(
        *("owner", "owner_level", "folders", "exclude", "keep_expired", "private_zones"),
        *("timezone", "camera_timezones", "video_clocks", "clock_offsets"),
    ),
)
COMPANIONS = Table(
    "companions",
    "One row per other file that was opened, such as a sidecar or a log.",
    {
        "key": (TEXT, "its path in the source, or the URL of a log outside it"),
        "token": (TEXT, "changes when the file does"),
        "kind": (TEXT, "`xmp`, `takeout`, `subtitles`, `log`, `picture`, `recording` or `other`"),
        "time": (WALL_CLOCK, "the capture time that a sidecar gives"),
        "offset_s": (SMALL, "that time's offset from UTC"),
        "lat": (PRECISE, "the latitude that a sidecar gives"),
        "lon": (PRECISE, "the longitude that a sidecar gives"),
        "tags": (TEXT, "the words and the rating that a sidecar gives, as JSON"),
        "error": (TEXT, "why it could not be read"),
        "retry": (FLAG, "whether the next run tries it again"),
        "note": (TEXT, "why a log that was read is not applied"),
    },
    subject=Subject.STORE,
    partition="part",
    function=MERGE,
    settings=("logs",),
)
TAGS = Table(
    "tags",
    "One row per keyword, title, description or person's name in a file or its sidecars.",
    {
        "key": (TEXT, "the picture, video or sound file"),
        "frame_id": (TEXT, "as in `assets`: a RAW file or a copy shares another file's frame"),
        "field": (TEXT, "`keyword`, `title`, `description` or `person`"),
        "text": (TEXT, "the words, on one line"),
    },
    subject=Subject.FILE,
    partition="month",
    order=("key",),
    function=MERGE,
    inputs=(ASSETS, COMPANIONS),
)
CONTEXT = Table(
    "context",
    "One row per span of time in a context log.",
    {
        "key": (TEXT, "the log"),
        "user": (TEXT, "the user that the log names"),
        "owner": (TEXT, "the owner that it applies to"),
        "local_start": (WALL_CLOCK, "its start on the wall clock, if the log tells"),
        "utc_start": (WALL_CLOCK, "its start in UTC, if the log tells"),
        "duration_s": (PRECISE, "its length"),
        "open_s": (PRECISE, "for a row with no end, the time until the next place, or infinity"),
        "zone": (TEXT, "a time zone's name, or an offset in seconds"),
        "place": (TEXT, "where the owner was"),
        "activity": (TEXT, "what they were doing"),
        "lat": (PRECISE, "the latitude at its start"),
        "lon": (PRECISE, "the longitude at its start"),
        "end_lat": (PRECISE, "a track's latitude at its end"),
        "end_lon": (PRECISE, "a track's longitude at its end"),
        "heart_rate": (PRECISE, "as the log gives it"),
        "steps": (PRECISE, "as the log gives them"),
        "context": (TEXT, "the log's other columns, as JSON"),
    },
    subject=Subject.OWNER,
    partition="month",
    function=MERGE,
    inputs=(COMPANIONS,),
    settings=("log_owners", "log_date_order"),
)
