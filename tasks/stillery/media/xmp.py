"""Read capture time and position from an XMP packet, embedded or in a sidecar."""

import re
from dataclasses import dataclass
from datetime import datetime

from stillery.media import stamps, xml

_CAPTURE_PROPERTIES = ("datetimeoriginal", "datecreated", "createdate")
_COORDINATE = re.compile(r"\s*(-?[\d.]+(?:,[\d.]+){0,2})\s*([NSEW]?)", re.IGNORECASE)


@dataclass(frozen=True)
class Xmp:
    taken: stamps.Stamp = stamps.NO_STAMP
    gps_time: datetime | None = None
    lat: float | None = None
    lon: float | None = None


def read_xmp(packet: bytes) -> Xmp:
    values: dict[str, str] = {}
    for event, tag, element in xml.walk(packet):
        if event == "end":
            # A property may be written as an element or as an attribute.
            for name, value in [(tag, element.text), *element.attrib.items()]:
                values.setdefault(xml.local_name(name), str(value or ""))
    times = (stamps.parse_stamp(values.get(name)) for name in _CAPTURE_PROPERTIES)
    return Xmp(
        next((stamp for stamp in times if stamp.wall_clock), stamps.NO_STAMP),
        stamps.as_utc(stamps.parse_stamp(values.get("gpstimestamp"))),
        *stamps.position(_degrees(values.get("gpslatitude")), _degrees(values.get("gpslongitude"))),
    )


def _degrees(text: str | None) -> float | None:
    match = _COORDINATE.match(text or "")
    if not match or (degrees := stamps.sexagesimal(match[1].split(","))) is None:
        return None
    return -degrees if match[2].upper() in {"S", "W"} else degrees
