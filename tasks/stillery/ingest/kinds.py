"""Tell from a key what kind of file it is, and whether a run should look at it."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from stillery.errors import UsageError
from stillery.media.formats import PICTURE_EXTENSIONS, RECORDING_EXTENSIONS, SOUND_EXTENSIONS

_LITTER_FOLDER = (
    r"@eaDir|\.?@__thumb|@Recycle|@Recently-Snapshot|#recycle|#snapshot|\.snapshots?|\.zfs"
    r"|\.thumbnails|\.wdmc|__MACOSX|\.AppleDouble|\.Trash(?:es|-\d+)?|\.Spotlight-V100|\.fseventsd"
    r"|\.TemporaryItems|\$RECYCLE\.BIN|System Volume Information|lost\+found|\.stversions|\.git"
    r"|\.dtrash|\.picasaoriginals|[^/]*\.lrdata|THMBNL"
)
_LITTER_FILE = (
    r"\._[^/]*|\.DS_Store|e?h?thumbs\.db|desktop\.ini|\.nomedia|\.?picasa\.ini|\.directory"
    r"|\.(?:trashed|pending)-\d+-[^/]*|SYNO(?:PHOTO|FILE)_THUMB[^/]*"
)

KEY = pl.col("key")
FILE_NAME = KEY.str.extract(r"[^/]*$", 0)
FOLDER = KEY.str.extract(r"(?s)^.*/", 0).fill_null("")
STEM = FILE_NAME.str.replace(r"\.[^.]*$", "")
EXTENSION = KEY.str.extract(r"\.([^./]*)$").str.to_lowercase().fill_null("")
IS_LITTER = KEY.str.contains(rf"(?i)(?:^|/)(?:(?:{_LITTER_FOLDER})/|(?:{_LITTER_FILE})$)")
# A log that a setting names outside the archive has its whole path or URL as its key.
IS_OUTSIDE = KEY.str.contains("^/|://")


def has_extension(extensions: Iterable[str]) -> pl.Expr:
    """Quicker than comparing `EXTENSION`, as it makes no new strings."""
    return KEY.str.contains(rf"(?i-u)\.(?:{'|'.join(sorted(extensions))})$")


IS_NAMED_AS_RECORDING = has_extension(RECORDING_EXTENSIONS)
IS_NAMED_AS_VIDEO = has_extension(RECORDING_EXTENSIONS - SOUND_EXTENSIONS)
IS_NAMED_AS_MEDIA = has_extension(PICTURE_EXTENSIONS | RECORDING_EXTENSIONS)


def is_litter_folder(name: str) -> bool:
    return re.fullmatch(_LITTER_FOLDER, name, re.IGNORECASE) is not None


def in_scope(include: Sequence[str], exclude: Sequence[str]) -> pl.Expr:
    included = matches(KEY, include) if include else KEY.is_not_null()
    return included & ~matches(KEY, exclude) if exclude else included


def is_passed_over(include: Sequence[str], exclude: Sequence[str]) -> pl.Expr:
    """What `include` leaves out stays in the store as it is. What `exclude` matches has to go."""
    return ~in_scope(include, []) & in_scope([], exclude)


def matches(path: pl.Expr, patterns: Sequence[str]) -> pl.Expr:
    """Whether a pattern matches the path or a folder above it, in any letter case.

    `*` and `?` are the only wildcards. A pattern with no slash may match at any depth.
    """
    regex = "(?is)" + "|".join(map(_as_regex, patterns))
    try:
        pl.Series([""]).str.contains(regex)
    except pl.exceptions.ComputeError as error:
        raise UsageError("The patterns in the settings are too many or too long.") from error
    return path.str.contains(regex)


def _as_regex(pattern: str) -> str:
    body = pattern.removeprefix("./").strip("/")
    start = "^" if "/" in pattern.rstrip("/") else "(?:^|/)"
    wildcards = {"**/": "(?:.*/)?", "*": ".*", "?": "."}
    parts = re.split(r"(\*\*/|\*|\?)", body)
    return (
        start + "".join(wildcards.get(part) or pl.escape_regex(part) for part in parts) + "(?:/|$)"
    )
