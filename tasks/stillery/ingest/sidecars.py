"""XMP and Google Takeout sidecars: which picture each belongs to, and what it says."""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from stillery.errors import BadFileError
from stillery.ingest.kinds import EXTENSION, FILE_NAME, FOLDER
from stillery.ingest.owners import TAKEOUT_FOLDER
from stillery.media import stamps
from stillery.media.tags import Tag, as_json
from stillery.media.xmp import read_xmp

MAX_SIDECAR_BYTES = 16 << 20

_TAKEOUT_NAME_LENGTH = 46
_FEW_SIDECARS = 5000
_EDITED = (
    r"-(?:edited|effects|modifie\p{M}?|modifié|bearbeitet|bewerkt|modificato|editado|ha editado"
    r"|editat|edytowane|redigerad|redigeret|redigert|muokattu|upraveno|編集済み)"
)
_NAME = pl.col("name")
# However a sidecar's name is made from its picture's, this much of the two is the same.
_SHARED_START = (
    FILE_NAME.str.to_lowercase().str.extract(r"^([^.(-]*)").str.head(_TAKEOUT_NAME_LENGTH)
)


def match_sidecars(pictures: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """Rows of a picture's `key` and its `sidecar`: at most one XMP and one JSON file each."""
    xmp, takeout = files.filter(EXTENSION == "xmp"), files.filter(EXTENSION == "json")
    # A large Takeout comes in several parts, and a picture's sidecar may be in another one.
    merged_parts = FOLDER.str.replace_all(rf"(?i)(^|/)(?:{TAKEOUT_FOLDER}/)+", "$1")
    stem = _NAME.str.replace(r"\.[^.]*$", "")
    names = _takeout_names(), [stem, _any_type(stem)]
    beside = _first_match(pictures, takeout, FOLDER, *names)
    apart = _first_match(
        pictures.filter(pl.col("key").str.contains("(?i)takeout")).join(beside, "key", "anti"),
        takeout,
        merged_parts,
        *names,
    )
    return pl.concat([_first_match(pictures, xmp, FOLDER, [_NAME, stem], [stem]), beside, apart])


def _takeout_names() -> list[pl.Expr]:
    """What Takeout may have called a picture's sidecar, less `.json`."""
    counter = _NAME.str.extract(r"(\(\d+\))\.[^.]*$").fill_null("")
    original = _NAME.str.replace(rf"(?:{_EDITED})?(?:\(\d+\))?(\.[^.]*)$", "$1")
    unedited = _NAME.str.replace(rf"{_EDITED}(\.[^.]*)$", "$1")
    stem = original.str.replace(r"\.[^.]*$", "")
    names = [_NAME, _NAME + ".supplemental-metadata"]
    for suffix in ("", ".supplemental-metadata"):
        names.append((original + suffix).str.head(_TAKEOUT_NAME_LENGTH) + counter)
        names.append((unedited + suffix).str.head(_TAKEOUT_NAME_LENGTH))
    # The edited copy of a HEIC is a JPEG.
    any_type = pl.when(_NAME.str.contains(_EDITED)).then(stem + ".*" + counter)
    return [*names, stem + counter, any_type]


def _any_type(sidecar_stem: pl.Expr) -> pl.Expr:
    return sidecar_stem.str.replace(r"\.[a-z0-9]{3,4}(?:\.s[a-z-]*)?(\(\d+\))?$", ".*$1")


def _first_match(
    pictures: pl.DataFrame,
    sidecars: pl.DataFrame,
    folder: pl.Expr,
    wanted: list[pl.Expr],
    offered: list[pl.Expr],
) -> pl.DataFrame:
    def named(files: pl.DataFrame) -> pl.DataFrame:
        return files.select("key", folder=folder, name=FILE_NAME.str.to_lowercase())

    matched = [pl.DataFrame(schema={"key": pl.String, "sidecar": pl.String})]
    if not sidecars.is_empty():
        sidecars = named(sidecars).sort("key")
        offers = pl.concat(sidecars.select("folder", name=name, sidecar="key") for name in offered)
        offers = offers.unique(["folder", "name"], keep="first")
        kin = pl.struct(folder.alias("folder"), _SHARED_START).hash()
        is_near = kin.is_in(sidecars.select(kin).to_series().implode())
        keys, starts = pictures.select("key"), sidecars.select(_SHARED_START).to_series()
        if len(starts) < _FEW_SIDECARS:  # This is far quicker than taking every key apart.
            keys = _kept(keys, pl.col("key").str.to_lowercase().str.contains_any(starts.to_list()))
        left = named(_kept(keys, is_near))
        for name in wanted:
            found = left.with_columns(name=name).join(offers, on=["folder", "name"])
            matched.append(found.select("key", "sidecar"))
            left = left.join(found, on="key", how="anti")
    return pl.concat(matched)


def _kept(keys: pl.DataFrame, condition: pl.Expr) -> pl.DataFrame:
    """One condition at a time, or Polars would test every key for both."""
    return keys.lazy().filter(condition).collect(engine="streaming")


def read_xmp_sidecar(data: bytes) -> dict[str, Any]:
    xmp = read_xmp(data)
    time, offset_s = xmp.taken
    facts = {"time": time, "offset_s": offset_s, "lat": xmp.lat, "lon": xmp.lon}
    return {"kind": "xmp", **facts, "tags": as_json(xmp.tags)}


def read_takeout_sidecar(data: bytes) -> dict[str, Any]:
    try:
        sidecar = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise BadFileError(f"not valid JSON: {error}") from error
    if not isinstance(sidecar, dict) or not {"photoTakenTime", "geoData"} & sidecar.keys():
        return {"kind": "other"}

    def number(group: str, name: str) -> float | None:
        values = sidecar.get(group)
        return stamps.as_number(values.get(name)) if isinstance(values, dict) else None

    positions = (
        stamps.position(number(group, "latitude"), number(group, "longitude"))
        for group in ("geoData", "geoDataExif")
    )
    lat, lon = next((found for found in positions if found[0] is not None), (None, None))
    seconds = number("photoTakenTime", "timestamp")
    time = (
        datetime(1970, 1, 1) + timedelta(seconds=seconds)
        if seconds and abs(seconds) < 1e10
        else None
    )
    tags = as_json(_takeout_tags(sidecar))
    return {"kind": "takeout", "time": time, "lat": lat, "lon": lon, "tags": tags}


def _takeout_tags(sidecar: dict[str, Any]) -> Iterator[Tag]:
    """Its `title` is only the name of the file."""
    yield "description", sidecar.get("description")
    if isinstance(people := sidecar.get("people"), list):
        yield from (("person", one.get("name") if isinstance(one, dict) else one) for one in people)
    if isinstance(words := sidecar.get("tags"), list):
        yield from (("keyword", word) for word in words)
    if sidecar.get("favorited") is True:
        yield "rating", 5


def with_sidecars(pictures: pl.DataFrame, companions: pl.DataFrame) -> pl.DataFrame:
    """Add the sidecars' times, and the most trusted `lat` and `lon`."""
    sidecars = companions.filter(pl.col("kind").is_in(["xmp", "takeout"]))
    said = match_sidecars(pictures, sidecars).join(sidecars, left_on="sidecar", right_on="key")
    for kind, prefix in (("xmp", "sidecar_"), ("takeout", "takeout_")):
        columns = pl.col("time", "offset_s", "lat", "lon").name.prefix(prefix)
        values = said.filter(kind=kind).select("key", columns)
        values = pictures.select("key").join(values, on="key", how="left", maintain_order="left")
        pictures = pictures.with_columns(*values)
    return pictures.with_columns(
        lat=pl.coalesce("sidecar_lat", "file_lat", "takeout_lat"),
        lon=pl.coalesce("sidecar_lon", "file_lon", "takeout_lon"),
    ).drop("^.*_(lat|lon)$")
