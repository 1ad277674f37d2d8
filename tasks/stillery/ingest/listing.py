"""List an archive: every object's key, size and change token."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from stat import S_ISDIR, S_ISREG
from typing import Any

import polars as pl
from botocore.exceptions import BotoCoreError

from stillery.errors import StilleryError, UsageError
from stillery.ingest.kinds import is_litter_folder
from stillery.storage.location import Location, key_of_file_name
from stillery.support.threads import ahead

# key, size, change token, modification time in microseconds, whether it is in cold storage
Entry = tuple[str, int, str, int | None, bool]
# key, error, whether it is a link
_Unreachable = tuple[str, str | None, bool]

_SCHEMA = pl.Schema(
    {
        "key": pl.String,
        "size": pl.Int64,
        "token": pl.String,
        "modified": pl.Int64,
        "cold": pl.Boolean,
    }
)
LISTING = pl.Schema({**_SCHEMA, "modified": pl.Datetime("us", "UTC")})
UNREACHABLE = pl.Schema({"key": pl.String, "error": pl.String, "is_link": pl.Boolean})
_COLD_CLASSES = {"GLACIER", "DEEP_ARCHIVE"}
_ENTRIES_PER_CHUNK = 50_000
_FILE_TOKEN = r"^([0-9]+--?[0-9]+)\+(-?[0-9]+)$"


def list_objects(source: Location) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The objects in no set order, and the folders and links that could not be entered."""
    unreachable: list[_Unreachable] = []
    objects = _gathered(source, list_entries(source, unreachable))
    return objects, pl.DataFrame(unreachable, UNREACHABLE, orient="row")


def look_up(source: Location, keys: Iterable[str]) -> pl.DataFrame:
    """What a listing would give for those of these keys that exist. Each takes a request."""

    def describe(key: str) -> Entry | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return _describe(source, key)
        return None

    entries = map(describe, keys) if source.is_local else ahead(describe, keys)
    return _gathered(source, filter(None, entries))


def bucket_objects(rows: pl.DataFrame) -> pl.DataFrame:
    """A listing from the columns that S3 reports. What is missing or malformed becomes null."""

    def text(name: str) -> pl.Expr:
        return (pl.col(name) if name in rows else pl.lit(None)).cast(pl.String)

    if isinstance(rows.schema.get("modified"), pl.Datetime):
        modified = pl.col("modified").dt.epoch("s")
    else:
        # A time without a zone is left for the source to tell.
        instant = text("modified").str.replace("Z$", "+00:00").str.replace(" ", "T")
        modified = instant.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%:z", strict=False).dt.epoch("s")
    size = text("size").str.extract(r"^([0-9]+)$").cast(pl.Int64, strict=False)
    etag = text("etag").str.extract(r'^"?([0-9a-zA-Z-]+)"?$')
    listing = rows.with_columns(
        size=size,
        token=pl.format("{}-{}", size, etag),
        modified=modified * 10**6,
        cold=text("storage_class").is_in(_COLD_CLASSES).fill_null(False),
    )
    return listing.select(LISTING.names()).cast(LISTING)


def _gathered(source: Location, entries: Iterator[Entry]) -> pl.DataFrame:
    chunks = [pl.DataFrame(schema=_SCHEMA)]
    try:
        while chunk := list(islice(entries, _ENTRIES_PER_CHUNK)):
            chunks.append(pl.DataFrame(chunk, _SCHEMA, orient="row"))
    except (OSError, BotoCoreError) as error:
        raise StilleryError(f"Could not list {source}, so nothing was changed: {error}") from error
    return pl.concat(chunks).cast(LISTING)


def _describe(source: Location, key: str) -> Entry | None:
    path = source.path(key)
    if source.is_local:
        stat = os.stat(path)
        entry = key, stat.st_size, file_token(stat), stat.st_mtime_ns // 1000, False
        return entry if S_ISREG(stat.st_mode) else None
    if source.protocol == "s3":
        bucket, name, _ = source.fs.split_path(path)
        head = source.fs.call_s3("head_object", Bucket=bucket, Key=name)
        size, modified = head["ContentLength"], int(head["LastModified"].timestamp()) * 10**6
        is_cold = head.get("StorageClass") in _COLD_CLASSES
        return key, size, bucket_token(size, head["ETag"]), modified, is_cold
    if (info := source.fs.info(path))["type"] != "file":
        return None
    is_web = source.protocol.startswith("http")
    time = None if is_web else int(source.fs.modified(path).timestamp() * 10**6)
    return key, info["size"], current_token(source, key), time, False


def list_entries(source: Location, unreachable: list[_Unreachable]) -> Iterator[Entry]:
    """The objects as they are found. What cannot be entered is added to `unreachable`."""
    if source.is_local:
        return _list_folder(source, unreachable)
    return (_list_bucket if source.protocol == "s3" else _list_other)(source)


def file_token(stat: os.stat_result) -> str:
    """A program can put the modification time back after an edit, but not the ctime."""
    return f"{stat.st_size}-{stat.st_mtime_ns}+{stat.st_ctime_ns}"


def without_ctime(token: pl.Expr) -> pl.Expr:
    """What a `chmod` or a move leaves of a token. It is all that format 3 stored."""
    return token.str.replace(_FILE_TOKEN, "$1")


def ctime_ns(token: pl.Expr) -> pl.Expr:
    """Null for a token that has none."""
    return token.str.extract(_FILE_TOKEN, 2).cast(pl.Int64, strict=False)


def bucket_token(size: int, etag: str) -> str:
    return "{}-{}".format(size, etag.strip('"'))


def _other_token(info: dict[str, Any], modified: float) -> str:
    return f"{info['size']}-{info.get('etag', modified)}"


def current_token(source: Location, key: str) -> str:
    """What a listing would now give for one object. Every token starts with the size."""
    path = source.path(key)
    if source.is_local:
        return file_token(os.stat(path))
    info = source.fs.info(path)
    if source.protocol == "s3":
        return bucket_token(info["size"], info.get("ETag", ""))
    # A web server tells this in its answer, and cannot be asked for it.
    stamp = info.get("ETag") or info.get("Last-Modified")
    if stamp and source.protocol.startswith("http"):
        return f"{info['size']}-{stamp}"
    return _other_token(info, source.fs.modified(path).timestamp())


def describe_file(file: Location) -> tuple[int, str]:
    """The size and change token of one file that a setting names."""
    try:
        info = file.fs.info(file.root)
    except FileNotFoundError:
        raise UsageError(f"The log {file} does not exist.") from None  # The cause has the URL.
    if info["type"] != "file":
        raise UsageError(f"The log {file} is a folder. Name each file in it.")
    return info["size"], current_token(*file.split())


def _list_folder(source: Location, unreachable: list[_Unreachable]) -> Iterator[Entry]:
    if os.path.isfile(source.root):
        raise UsageError(f"{source} is a file. Give the folder that holds the archive.")

    def walk(folder: str, prefix: str, above: tuple[tuple[int, int], ...]) -> Iterator[Entry]:
        identity = ((stat := os.stat(folder)).st_dev, stat.st_ino)
        if identity in above:  # A link back up the tree.
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                key = prefix + key_of_file_name(entry.name)
                try:
                    if S_ISREG((stat := entry.stat()).st_mode):
                        yield key, stat.st_size, file_token(stat), stat.st_mtime_ns // 1000, False
                    elif S_ISDIR(stat.st_mode) and not is_litter_folder(entry.name):
                        yield from walk(entry.path, f"{key}/", (*above, identity))
                except OSError as error:
                    is_dead_link = entry.is_symlink() and not os.path.exists(entry.path)
                    if is_dead_link or not isinstance(error, FileNotFoundError):
                        unreachable.append((key, error.strerror, is_dead_link))

    return walk(source.root, "", ())


def _list_bucket(source: Location) -> Iterator[Entry]:
    """Page by page, because `find` holds a dictionary per object and normalises odd keys."""
    bucket, _, prefix = f"{source.root}/".partition("/")
    position: dict[str, str] = {}
    while True:
        page = source.fs.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **position)
        for item in page.get("Contents", []):
            if not item["Key"].endswith("/"):
                yield (
                    item["Key"][len(prefix) :],
                    item["Size"],
                    bucket_token(item["Size"], item["ETag"]),
                    int(item["LastModified"].timestamp()) * 10**6,
                    item.get("StorageClass") in _COLD_CLASSES,
                )
        if not page["IsTruncated"]:
            return
        position = {"ContinuationToken": page["NextContinuationToken"]}


def _list_other(source: Location) -> Iterator[Entry]:
    root = source.fs._strip_protocol(source.root)
    for path, info in source.fs.find(root, detail=True).items():
        if info["type"] == "file":
            modified = source.fs.modified(path).timestamp()
            token = _other_token(info, modified)
            yield path[len(root) + 1 :], info["size"], token, int(modified * 10**6), False
