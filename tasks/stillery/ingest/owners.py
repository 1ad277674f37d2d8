"""Whose picture it is, and which of their cameras took it."""

import polars as pl

from stillery.config.settings import Settings
from stillery.ingest.kinds import FILE_NAME, KEY

DEFAULT_OWNER = "default"

TAKEOUT_FOLDER = r"Takeout(?:[-_ ]?\(?\d[^/]*)?"

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR = r"(?:19|20)\d\d"
_DATE_FOLDER = (
    rf"{_YEAR}(?:[01]\d(?:[0-3]\d)?)?(?:\D.*)?|\d\d?[-_.]\d\d?[-_.]{_YEAR}(?:\D.*)?"
    rf"|(?:\d\d? )?{_MONTH}[-_ ,]+(?:\d\d?,? )?{_YEAR}|(?:year|date|day|dt)=.*"
)
_CAMERA_FOLDER = (
    r"DCIM|[1-9]\d\d(?:[A-Z_][A-Z0-9_]{4})|PRIVATE|MISC|AVCHD|Camera(?: Roll| Uploads)?|Screenshots"
    rf"|Autographer|Narrative(?: Clip)?|SenseCam|{TAKEOUT_FOLDER}|Google [PF]h?otos?"
    r"|Photos from \d{4}"
)
NAMES_NOBODY = rf"(?i:{_DATE_FOLDER}|{_CAMERA_FOLDER})"


def owner(settings: Settings) -> pl.Expr:
    if settings.owner:
        return pl.lit(settings.owner)
    folder = KEY.str.extract(rf"^(?:[^/]*/){{{(settings.owner_level or 1) - 1}}}([^/]+)/")
    if settings.owner_level is None:
        if settings.folders == "albums":
            return pl.lit(DEFAULT_OWNER)
        folder = pl.when(~folder.str.contains(f"^{NAMES_NOBODY}$")).then(folder)
    return folder.fill_null(DEFAULT_OWNER)


def camera() -> pl.Expr:
    """`owner/device`. The serial number tells two devices of one model apart."""
    make, model = pl.col("make"), pl.col("model")
    brand = make.str.extract(r"^(\S+)")
    repeats_brand = model.str.to_lowercase().str.starts_with(brand.str.to_lowercase())
    device = pl.concat_str(
        pl.when(~repeats_brand.fill_null(False)).then(brand),
        model,
        pl.coalesce(
            "serial", FILE_NAME.str.extract(r"(?i)^b\d{8}_([a-z0-9]{6})_").str.to_uppercase()
        ),
        separator=" ",
        ignore_nulls=True,
    )
    return pl.format("{}/{}", "owner", device.replace("", "unknown"))
