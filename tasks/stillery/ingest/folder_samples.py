"""Read the headers of a few photos in each top-level folder, to see who took them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl

from stillery.ingest.folders import Device, Photo, Samples
from stillery.ingest.kinds import IS_NAMED_AS_RECORDING
from stillery.ingest.names import times_in_names
from stillery.ingest.staging import READ_ERRORS
from stillery.ingest.versions import Version
from stillery.storage.location import Location
from stillery.support.arrays import thinned
from stillery.support.threads import ahead

_FOLDERS, _PHOTOS, _TWINS = 64, 24, 3
_HEAD_BYTES = 64 << 10
_EXIF = re.compile(rb"(?:\A|Exif\0\0)(II\*\0|MM\0\*)")


def sample_folders(source: Location, media: pl.LazyFrame, folders: Sequence[str]) -> Samples:
    """`media` is a listing, with each file's `folder`."""
    files = media.filter(~IS_NAMED_AS_RECORDING, ~pl.col("cold")).collect()
    parts = [files.filter(folder=folder).sort("key") for folder in folders[:_FOLDERS]]
    parts = [part[thinned(np.arange(part.height), _PHOTOS)] for part in parts if part.height]
    if not parts:
        return {}
    chosen = pl.concat(parts)
    times = times_in_names(chosen, source.root).select(pl.coalesce("name_time", "name_instant"))
    same_size = files.join(chosen, on="size", how="semi").partition_by("size", as_dict=True)

    def head(key: str, token: str) -> bytes:
        with suppress(*READ_ERRORS):  # Extract reports what cannot be read.
            return Version(source, key, token).with_current_ctime().read(_HEAD_BYTES)
        return b""

    def describe(at: int) -> Photo:
        row = chosen.row(at, named=True)
        data = head(row["key"], row["token"])
        twins = same_size[row["size"],].filter(pl.col("folder") != row["folder"])
        is_namesake = pl.col("key").str.ends_with(row["key"][row["key"].rindex("/") :])
        twins = twins.sort(~is_namesake, "key").head(_TWINS).select("folder", "key", "token")
        also_in = {folder for folder, *twin in twins.rows() if data and head(*twin) == data}
        taken, device = _tags(data)
        return Photo(row["key"], taken or times[at, 0], device, frozenset(also_in))

    samples: dict[str, list[Photo]] = {}
    for folder, photo in zip(chosen["folder"], ahead(describe, range(chosen.height)), strict=True):
        samples.setdefault(folder, []).append(photo)
    return samples


def _tags(head: bytes) -> tuple[datetime | None, Device | None]:
    """No decoder may run on the driver, so this looks for the EXIF block in any format."""
    from PIL import ExifTags, Image

    from stillery.media.stamps import as_text, parse_stamp

    if found := _EXIF.search(head):
        with suppress(Exception):  # Damaged tags raise all sorts of errors.
            (exif := Image.Exif()).load(head[found.start(1) :])
            tags, base = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}, ExifTags.Base
            taken = parse_stamp(tags.get(base.DateTimeOriginal)).wall_clock
            device = Device(as_text(tags.get(base.Model)), as_text(tags.get(base.BodySerialNumber)))
            return taken, device if any(device) else None
    return None, None
