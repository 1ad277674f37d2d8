"""Read an S3 Inventory report: every object of a bucket, as of some hours ago."""

import io
import json
import re
from typing import Any
from urllib.parse import unquote_plus

import polars as pl

from stillery.errors import BadFileError, StilleryError, UsageError
from stillery.ingest.kinds import KEY
from stillery.ingest.listing import LISTING, bucket_objects
from stillery.ingest.manifest import (
    current_objects,
    meanings,
    named_columns,
    parquet_columns,
    reading,
)
from stillery.storage.location import Location
from stillery.support.threads import ahead

_MANIFEST = "manifest.json"
_REPORT = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\dZ")
_NEEDED = {"size": "Size", "etag": "ETag", "modified": "Last modified"}
# Each may hold millions of rows.
_FILES_AT_ONCE = 2


def report_at(place: Location) -> Location | None:
    """The `manifest.json` that this is or holds, or that of the newest whole report below it."""
    if place.split()[1].lower().endswith(".json"):
        return place
    with reading(place):
        if not (place.is_local or place.protocol == "s3") or not place.fs.isdir(place.root):
            return None
        if place.exists(_MANIFEST):
            return place / _MANIFEST
        names = (path.rstrip("/").rpartition("/")[2] for path in place.fs.ls(place.root, False))
        for name in sorted(filter(_REPORT.fullmatch, names), reverse=True):
            # S3 writes the checksum last.
            if place.exists(f"{name}/manifest.checksum"):
                return place / f"{name}/{_MANIFEST}"
    raise StilleryError(f"{place} holds no finished S3 Inventory report. Nothing was changed.")


def read_inventory(file: Location, source: Location) -> pl.DataFrame:
    """What a listing of the source would have given."""
    bucket, _, prefix = f"{source.root}/".partition("/")
    with reading(file):
        report = _report(file)
    if (source.protocol, bucket) != ("s3", report["bucket"]):
        raise UsageError(
            f"{file} is an inventory of s3://{report['bucket']}, which does not hold the source "
            f"{source}. Nothing was changed."
        )

    def read(part: Location) -> pl.DataFrame:
        with reading(part):
            folder, name = part.split()
            rows = _columns(folder.read(name), report)
            if lacking := [field for name, field in _NEEDED.items() if name not in rows]:
                raise BadFileError(f"add {' and '.join(lacking)} to the inventory's fields")
            rows = current_objects(rows).filter(KEY.str.starts_with(prefix))
            return bucket_objects(rows.with_columns(KEY.str.strip_prefix(prefix)))

    rows = pl.concat([LISTING.to_frame(), *ahead(read, report["files"], _FILES_AT_ONCE)])
    # An object that was replaced during the scan may be there twice.
    return rows.sort("modified").unique("key", keep="last")


def _report(file: Location) -> dict[str, Any]:
    folder, name = file.split()
    try:
        report = json.loads(folder.read(name))
        keys = [part["key"] for part in report["files"]]
        if file.protocol == "s3":
            bucket = Location("s3", report["destinationBucket"].rpartition(":")[2])
            files = [bucket / key for key in keys]
        else:  # A copy of the inventory's folder.
            files = [folder.split()[0] / f"data/{key.rpartition('/')[2]}" for key in keys]
        return {
            "bucket": report["sourceBucket"],
            "format": report["fileFormat"].lower(),
            "fields": report["fileSchema"].split(","),
            "files": files,
        }
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise BadFileError(f"it is not the {_MANIFEST} of an S3 Inventory report") from error


def _columns(data: bytes, report: dict[str, Any]) -> pl.DataFrame:
    if report["format"] == "parquet":
        return parquet_columns(data)
    if report["format"] == "orc":
        from pyarrow import orc

        return named_columns(orc.read_table(io.BytesIO(data)))
    if report["format"] != "csv" or "key" not in (kept := meanings(report["fields"])):
        raise BadFileError("it is not CSV, Parquet or ORC with a field `Key`")
    schema = {str(at): pl.String for at in range(len(report["fields"]))}
    rows = pl.read_csv(data, has_header=False, schema=schema, raise_if_empty=False)
    rows = rows.select(pl.col(str(at)).alias(name) for name, at in kept.items())
    # Only CSV has encoded keys, with a plus for a space.
    encoded = rows["key"].filter(rows["key"].str.contains("[%+]")).unique()
    decoded = pl.Series([unquote_plus(key) for key in encoded], dtype=pl.String)
    return rows.with_columns(KEY.replace(encoded, decoded))
