"""Read capture time, position and tags from an XMP packet, embedded or in a sidecar."""

import re
from dataclasses import dataclass
from datetime import datetime

from stillery.media import stamps, xml
from stillery.media.tags import Tag
from stillery.media.xmp_tags import read_tags

_CAPTURE_PROPERTIES = ("datetimeoriginal", "datecreated", "createdate")
_POSITION = ("gpslatitude", "gpslongitude")


@dataclass(frozen=True)
class Xmp:
    taken: stamps.Stamp = stamps.NO_STAMP
    gps_time: datetime | None = None
    lat: float | None = None
    lon: float | None = None
    tags: tuple[Tag, ...] = ()


def read_xmp(packet: bytes) -> Xmp:
    values: dict[str, str] = {}
    for event, tag, element in xml.walk(packet):
        if event == "end":
            # A property may be written as an element or as an attribute.
            for name, value in [(tag, element.text), *element.attrib.items()]:
                values.setdefault(xml.local_name(name), str(value or ""))
    # CreateDate is when a print was scanned, so it counts only if nothing names the shot's date.
    claimed = next(
        (values[name] for name in _CAPTURE_PROPERTIES if _has_year(values.get(name))), None
    )
    if claimed and re.fullmatch(r"\s*\d{4}-\d\d-\d\d\s*", claimed):
        same_day = (text for text in map(values.get, _CAPTURE_PROPERTIES) if text)
        claimed = max((text for text in same_day if text.startswith(claimed)), key=len)
    lat, lon = (_degrees(values.get(name), values.get(f"{name}ref")) for name in _POSITION)
    lat, lon = stamps.position(lat, lon)
    return Xmp(
        stamps.parse_stamp(claimed),
        stamps.as_utc(stamps.parse_stamp(values.get("gpstimestamp"))),
        lat,
        lon,
        # The root is the last to end.
        tuple(read_tags(element)),
    )


def _has_year(text: str | None) -> bool:
    return re.match(r"\s*[12]\d{3}", text or "") is not None


def _degrees(text: str | None, side: str | None) -> float | None:
    """Read `53,21.5N` and its kin. Apple Photos writes the side in a property of its own."""
    text = (text or "").strip().upper()
    if (degrees := stamps.sexagesimal(re.findall(r"[\d.]+", text) or None)) is None:
        return None
    is_negative = text.startswith("-") or text.endswith(("S", "W"))
    return -degrees if is_negative or (side or "").strip().upper()[:1] in {"S", "W"} else degrees
