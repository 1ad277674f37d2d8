"""Read a manifest: the keys of some files in the source, as Parquet or CSV."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from botocore.exceptions import BotoCoreError

from stillery.errors import BadFileError, StilleryError, UsageError
from stillery.ingest.kinds import IS_OUTSIDE, KEY
from stillery.ingest.listing import bucket_objects
from stillery.ingest.logs.columns import plain_name
from stillery.ingest.logs.delimited import find_header, split_rows, text_lines
from stillery.storage.location import Location

# What people and S3 call each column, without spaces and underscores.
_HEADINGS = {
    # Beside a `path`, a `name` is only a part of it.
    "key": ["(s3|object)?keys?", "(s3|object|file)?(path|ur[li])s?", "file(name)?s?", "name"],
    "bucket": ["bucket(name)?"],
    "size": ["size|bytes|sizebytes"],
    "etag": ["etag"],
    "modified": ["(last)?modified(date)?"],
    "storage_class": ["storageclass"],
    "is_latest": ["islatest"],
    "is_delete_marker": ["(is)?deletemarker"],
}
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"


def read_manifest(file: Location, source: Location) -> pl.DataFrame:
    """As a listing. The `token` and `modified` are null where the manifest does not tell them."""
    with reading(file):
        folder, name = file.split()
        data = folder.read(name)
        data = gzip.decompress(data) if data.startswith(_GZIP) else data
        rows = parquet_columns(data) if data.startswith(_PARQUET) else _csv_columns(data)
        if rows.height and (rows["key"].dtype != pl.String or rows["key"].has_nulls()):
            raise BadFileError("some of its keys are missing, or are not text")
        rows = current_objects(rows)
    if "bucket" in rows:
        url = pl.format("s3://{}/{}", "bucket", "key")
        rows = rows.with_columns(key=pl.coalesce(pl.when(~IS_OUTSIDE).then(url), KEY))
    keys = [_relative(key, source, file) for key in rows["key"]]
    rows = rows.with_columns(key=pl.Series(keys, dtype=pl.String)).filter(KEY != "")
    # Only in a bucket does a token consist of the size and the ETag.
    rows = rows if source.protocol == "s3" else rows.select("key")
    rows = bucket_objects(rows).unique()
    return rows.with_columns(pl.when(KEY.is_unique()).then("token")).unique("key")


@contextmanager
def reading(file: Location) -> Iterator[None]:
    damage = (BadFileError, gzip.BadGzipFile, EOFError, zlib.error, pl.exceptions.PolarsError)
    try:
        yield
    except (*damage, pa.ArrowException) as error:
        raise UsageError(f"The manifest {file} cannot be used: {error}.") from error
    except (OSError, BotoCoreError) as error:
        # It may yet arrive, so a scheduler should try again.
        reason = "it does not exist" if isinstance(error, FileNotFoundError) else error
        raise StilleryError(f"Could not read {file}, so nothing was changed: {reason}.") from None


def meanings(headings: list[str]) -> dict[str, int]:
    """The position of each column that matters."""
    names = [plain_name(heading).replace("_", "") for heading in headings]
    found: dict[str, int] = {}
    for meaning, patterns in _HEADINGS.items():
        for pattern in patterns:
            for at in (at for at, name in enumerate(names) if re.fullmatch(pattern, name)):
                found.setdefault(meaning, at)
    return found


def parquet_columns(data: bytes) -> pl.DataFrame:
    return named_columns(pq.read_table(io.BytesIO(data)))


def named_columns(table: pa.Table) -> pl.DataFrame:
    if "key" not in (kept := meanings(table.column_names)):
        raise BadFileError("it has no column `key`")
    rows = pl.DataFrame(table.select(list(kept.values())).rename_columns(list(kept)))
    return rows.with_columns(pl.col(pl.Categorical, pl.Binary, pl.Null).cast(pl.String))


def current_objects(rows: pl.DataFrame) -> pl.DataFrame:
    """Without folders, and without a versioned bucket's old versions and delete markers."""
    for name, unwanted in (("is_latest", "false"), ("is_delete_marker", "true")):
        if name in rows:
            rows = rows.filter(pl.col(name).cast(pl.String).str.to_lowercase().ne_missing(unwanted))
    return rows.filter(~KEY.str.ends_with("/"))


def _csv_columns(data: bytes) -> pl.DataFrame:
    lines = text_lines(data or b"\n")
    header = find_header(lines, lambda cells: "key" in meanings(cells))
    if header is None:
        return _bare_keys(data or b"\n")
    first_line, separator, headings = header
    kept, width, rows = meanings(headings), len(headings), []
    for line, row in split_rows(lines, separator, first_line + 1, max(width, 2)):
        cells = [cell.strip() or None for cell in chain(row, [""] * (width - len(row)))]
        if row == headings or not any(cells) or _is_comment(row):
            continue
        if any(cells[width:]):
            raise BadFileError(
                f"line {line} has {len(row)} cells under {width} headings. A key that holds "
                f"{separator!r} needs quotation marks"
            )
        if not cells[kept["key"]]:
            raise BadFileError(f"line {line} has no key")
        rows.append([cells[at] for at in kept.values()])
    return pl.DataFrame(rows, dict.fromkeys(kept, pl.String), orient="row")


def _bare_keys(data: bytes) -> pl.DataFrame:
    keys = []
    for line, row in split_rows(text_lines(data), ","):
        if _is_comment(row):
            continue
        if any(cell.strip() for cell in row[1:]) or re.search(r"\t\S|\.\w+[;|]", row[0]):
            raise BadFileError(
                f"line {line} has several cells, and no header names a column `key`. Add one, "
                "and put quotation marks around a key that holds a comma"
            )
        keys.append(row[0].strip())
    return pl.DataFrame({"key": keys}, {"key": pl.String})


def _is_comment(row: list[str]) -> bool:
    """A folder may well be called `#1`."""
    return row[0].startswith("# ") and "/" not in row[0]


def _relative(name: str, source: Location, file: Location) -> str:
    """A key, path or URL as a key of the source."""
    key: str | None = name
    if name.startswith("/") or re.match(r"\w+://", name):
        protocol, _, path = name.partition("://") if name[0] != "/" else ("", "", name)
        if protocol in ("", "file"):
            place = Location("file", os.path.normpath(path))
            if not source.contains(place):  # The source's own path has its links resolved.
                place = Location.parse(os.path.dirname(path)) / os.path.basename(path)
        else:
            place = Location.parse(name)
        key = place.root[len(source.root) + 1 :] if source.contains(place) else None
    if key is None or ".." in key.split("/") or key.startswith("/") or "\0" in key:
        shown = str(Location.parse(name)) if re.match(r"\w+://", name) else name
        raise UsageError(
            f"The manifest {file} names {shown!r}, which is outside the source {source}. Nothing "
            "was changed."
        )
    return os.path.normpath(key) if source.is_local and key else key.removeprefix("./")
