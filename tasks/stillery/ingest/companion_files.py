"""Open the files beside the media: sidecars, subtitles, logs, and media in disguise."""

import threading
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from botocore.exceptions import BotoCoreError

from stillery.errors import BadFileError
from stillery.ingest import sidecars
from stillery.ingest.kinds import EXTENSION, IS_NAMED_AS_MEDIA, KEY, has_extension, in_scope
from stillery.ingest.logs import reader
from stillery.ingest.subtitles import CUES, match_subtitles
from stillery.ingest.versions import Version
from stillery.media import formats
from stillery.media.subtitles import read_subtitles

# Files of any other type may be media with a wrong extension, or with none.
_SURELY_NO_MEDIA = (
    "7z aae csv db doc docx gpx gz htm html ini json log md npy parquet pdf pp3 psd srt svg tar "
    "toml tsv txt vtt xls xlsx xml xmp yaml yml zip "
    # Cameras' small copies of a file that is there too.
    "lrf lrv mp thm "
    # Downloads and uploads that have not finished.
    "crdownload part partial"
).split()
# Parsing takes several times a log's size in memory.
_one_log_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Reading:
    """What one file turned out to be. After an error, what was known of it before still holds."""

    facts: dict[str, Any] = field(default_factory=dict)
    # A log's spans, or the cues of subtitles.
    rows: pl.DataFrame | None = None
    error: str | None = None
    retry: bool = False


def worth_opening(listing: pl.DataFrame, include: list[str]) -> pl.DataFrame:
    """The files that are not named as media but may matter, with the `role` to try them in."""
    included = in_scope(include, [])
    files = listing.filter(~IS_NAMED_AS_MEDIA)
    media = listing.select("key").filter(included, ~has_extension(_SURELY_NO_MEDIA))
    recordings = media.filter(~has_extension(formats.PICTURE_EXTENSIONS))
    matched = [sidecars.match_sidecars(media, files), match_subtitles(recordings, files)]
    beside = pl.concat(matched)["sidecar"]
    role = (
        pl.when(KEY.is_in(beside.implode()))
        .then(EXTENSION)
        .when(EXTENSION.is_in(reader.EXTENSIONS))
        .then(pl.lit("log"))
        .when(included & ~has_extension(_SURELY_NO_MEDIA))
        .then(pl.lit("media"))
    )
    return files.with_columns(role=role).drop_nulls("role")


def open_companion(file: Version, role: str, date_order: str | None) -> Reading:
    try:
        if role == "media":
            head = file.read(formats.SIGNATURE_BYTES)
            return Reading({"kind": formats.kind_by_signature(head)})
        if role in {"log", "sure log"}:
            return _open_log(file, role == "sure log", date_order)
        data = _read_whole(file, sidecars.MAX_SIDECAR_BYTES)
        if role in {"srt", "vtt"}:
            cues = pl.DataFrame(read_subtitles(data), CUES, orient="row")
            return Reading({"kind": "subtitles"}, cues)
        read = sidecars.read_xmp_sidecar if role == "xmp" else sidecars.read_takeout_sidecar
        return Reading(read(data))
    except BadFileError as error:
        return Reading(error=str(error))
    except (OSError, BotoCoreError) as error:
        return Reading(error=f"could not be read: {type(error).__name__}: {error}", retry=True)
    except (ValueError, ArithmeticError, pl.exceptions.PolarsError) as error:
        return Reading(error=f"holds a value that cannot be used: {error}"[:200])


def _open_log(file: Version, is_sure: bool, date_order: str | None) -> Reading:
    head = file.read(reader.HEAD_BYTES)
    kind = reader.log_format(head)
    if kind is None and not is_sure:
        return Reading({"kind": "other"})
    with _one_log_at_a_time:
        data = head if file.size <= len(head) else _read_whole(file, reader.MAX_LOG_BYTES)
        return Reading({"kind": "log"}, reader.read_log(data, kind or "csv", date_order))


def _read_whole(file: Version, limit: int) -> bytes:
    if file.size > limit:
        raise BadFileError(f"larger than the limit of {limit >> 20} MiB")
    return file.read()
