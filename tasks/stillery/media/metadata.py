"""What a picture file says about when, where and how it was taken, and what it shows."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from PIL import IptcImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.ImageFile import ImageFile

from stillery.errors import BadFileError
from stillery.media import stamps
from stillery.media.stamps import Stamp, as_number, as_text
from stillery.media.tags import Field, Tag, as_json, keywords
from stillery.media.xmp import Xmp, read_xmp

Tags = Mapping[int, Any]

_EPOCH = datetime(1970, 1, 1)
_RECONYX_HYPERFIRE = b"\x01\xf1\x03\x00"
_IPTC_FIELDS: dict[int, Field] = {5: "title", 105: "title", 25: "keyword", 120: "description"}
_WINDOWS_FIELDS: dict[int, Field] = {
    Base.XPTitle: "title",
    Base.XPSubject: "description",
    Base.XPComment: "description",
    Base.XPKeywords: "keyword",
}


@dataclass(frozen=True)
class Metadata:
    """Each source's own claim. Choosing between them is left to the merge stage."""

    exif_time: datetime | None = None
    exif_offset_s: int | None = None
    xmp_time: datetime | None = None
    xmp_offset_s: int | None = None
    gps_time: datetime | None = None
    edit_time: datetime | None = None
    file_lat: float | None = None
    file_lon: float | None = None
    make: str | None = None
    model: str | None = None
    serial: str | None = None
    lens: str | None = None
    exposure_s: float | None = None
    f_number: float | None = None
    iso: float | None = None
    focal_length_mm: float | None = None
    flash: bool | None = None
    # As JSON.
    tags: str | None = None


def read_metadata(image: ImageFile, tags: Tags) -> Metadata:
    gps = tags.get(IFD.GPSInfo, {})
    tags = {**tags, **tags.get(IFD.Exif, {})}
    xmp = _embedded_xmp(image, tags)
    exif = _exif_stamp(tags)
    iptc = _iptc(image)
    described = _described(xmp.taken, _iptc_stamp(iptc))
    make, model = as_text(tags.get(Base.Make)), as_text(tags.get(Base.Model))
    lat, lon = stamps.position(
        _degrees(gps, GPS.GPSLatitude, GPS.GPSLatitudeRef),
        _degrees(gps, GPS.GPSLongitude, GPS.GPSLongitudeRef),
    )
    flash = as_number(tags.get(Base.Flash))
    return Metadata(
        exif_time=exif.wall_clock or _maker_time(image, tags),
        exif_offset_s=exif.offset_s,
        xmp_time=described.wall_clock,
        xmp_offset_s=described.offset_s,
        gps_time=_gps_time(gps) or xmp.gps_time,
        edit_time=stamps.parse_stamp(tags.get(Base.DateTime)).wall_clock,
        file_lat=xmp.lat if lat is None else lat,
        file_lon=xmp.lon if lon is None else lon,
        make=make,
        model=model,
        serial=as_text(tags.get(Base.BodySerialNumber)),
        lens=as_text(tags.get(Base.LensModel)),
        exposure_s=as_number(tags.get(Base.ExposureTime)),
        f_number=as_number(tags.get(Base.FNumber)),
        iso=as_number(tags.get(Base.ISOSpeedRatings)),
        focal_length_mm=as_number(tags.get(Base.FocalLength)),
        flash=None if flash is None else bool(int(flash) & 1),
        tags=as_json([*xmp.tags, *_older_tags(image, tags, iptc)], (make, model)),
    )


def _exif_stamp(tags: Tags) -> Stamp:
    for time_tag, fraction_tag, offset_tag in (
        (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
        (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    ):
        wall_clock, inline_offset = stamps.parse_stamp(tags.get(time_tag))
        if wall_clock is None:
            continue
        fraction = as_number(f"0.{as_text(tags.get(fraction_tag)) or 0}") or 0
        offsets = [stamps.parse_offset(tags.get(offset_tag)), inline_offset]
        # OffsetTime belongs to the last edit, which may have been made in another zone.
        if tags.get(Base.DateTime) in (None, tags[time_tag]):
            offsets.append(stamps.parse_offset(tags.get(Base.OffsetTime)))
        return Stamp(
            wall_clock.replace(microsecond=min(round(fraction * 1e6), 999_999)),
            next((offset for offset in offsets if offset is not None), None),
        )
    return stamps.NO_STAMP


def _described(xmp: Stamp, iptc: Stamp) -> Stamp:
    """IPTC is XMP's forerunner. Editors write both, at times with the offset in only one."""
    if xmp.wall_clock is None:
        return iptc
    agree = xmp.wall_clock.replace(microsecond=0) == iptc.wall_clock
    return Stamp(xmp.wall_clock, iptc.offset_s) if agree and xmp.offset_s is None else xmp


def _maker_time(image: ImageFile, tags: Tags) -> datetime | None:
    """The time from cameras that keep it outside the standard tags."""
    note = tags.get(Base.MakerNote)
    with suppress(ValueError, struct.error):
        if isinstance(note, bytes) and note.startswith(_RECONYX_HYPERFIRE):
            second, minute, hour, month, day, year = struct.unpack_from("<6H", note, 22)
            return datetime(year, month, day, hour, minute, second)
    picture_info = getattr(image, "app", {}).get("APP12", b"")
    if match := re.search(rb"TimeDate=(\d{1,10})\b", picture_info):
        return _EPOCH + timedelta(seconds=int(match[1]))
    return None


def _embedded_xmp(image: ImageFile, tags: Tags) -> Xmp:
    packet = image.info.get("xmp") or tags.get(Base.XMLPacket)
    # Damaged metadata must not cost the picture.
    with suppress(BadFileError):
        if isinstance(packet, bytes):
            return read_xmp(packet.rstrip(b"\0"))
    return Xmp()


def _iptc(image: ImageFile) -> Tags:
    """The record that describes the picture."""
    with suppress(OSError, SyntaxError, ValueError, TypeError, IndexError):
        iptc = IptcImagePlugin.getiptcinfo(image) or {}
        return {number: value for (record, number), value in iptc.items() if record == 2}
    return {}


def _iptc_stamp(iptc: Tags) -> Stamp:
    return stamps.parse_stamp(f"{as_text(iptc.get(55))} {as_text(iptc.get(60))}")


def _older_tags(image: ImageFile, tags: Tags, iptc: Tags) -> Iterator[Tag]:
    """Those of IPTC, Windows, EXIF and PNG."""
    for number, field in _IPTC_FIELDS.items():
        if values := iptc.get(number):
            yield from ((field, one) for one in (values if isinstance(values, list) else [values]))
    for number, field in _WINDOWS_FIELDS.items():
        if isinstance(data := tags.get(number), bytes):
            text = data.decode("utf-16-le", "ignore").partition("\0")[0]
            yield from keywords(text, ";") if field == "keyword" else [(field, text)]
    if described := tags.get(Base.ImageDescription):
        # Pillow takes it for Latin-1, and most programs write UTF-8.
        is_text = isinstance(described, str)
        yield "description", described.encode("latin-1", "replace") if is_text else described
    if image.format == "PNG":
        yield "title", image.info.get("Title")
        yield "description", image.info.get("Description")
    if Base.Rating in tags or Base.RatingPercent in tags:
        yield "rating", tags.get(Base.Rating)
        yield "percent", tags.get(Base.RatingPercent)


def _degrees(gps: Tags, value_tag: int, side_tag: int) -> float | None:
    degrees = stamps.sexagesimal(gps.get(value_tag))
    is_negative = (as_text(gps.get(side_tag)) or "").upper().startswith(("S", "W"))
    return -abs(degrees) if degrees and is_negative else degrees


def _gps_time(gps: Tags) -> datetime | None:
    midnight = stamps.parse_stamp(f"{as_text(gps.get(GPS.GPSDateStamp))} 00:00").wall_clock
    hours = stamps.sexagesimal(gps.get(GPS.GPSTimeStamp))
    if midnight is None or hours is None or not 0 <= hours < 24:
        return None
    with suppress(OverflowError):
        return midnight + timedelta(seconds=round(hours * 3600, 3))
    return None
