"""Find the JPEG preview and the EXIF tags inside a camera RAW file."""

import io
import re
from contextlib import suppress
from itertools import islice

from PIL import Image
from PIL.ExifTags import IFD, Base

_JPEG_START = re.compile(rb"\xff\xd8\xff[\xc0\xc2\xc4\xdb\xe0-\xef\xfe]")
_MOST_CANDIDATES = 64
_HEADER_BYTES = 1 << 19
_CR3_BOXES = {b"CMT2": IFD.Exif, b"CMT4": IFD.GPSInfo}
_CR3_XMP = re.compile(rb"uuid\xbe\x7a\xcf\xcb.{12}(<.*?</x:xmpmeta>)", re.DOTALL)


def largest_preview(data: bytes) -> bytes | None:
    """The bytes from the start of the largest displayable JPEG in `data`."""
    starts_by_area = {}
    for match in islice(_JPEG_START.finditer(data), _MOST_CANDIDATES):
        header = data[match.start() : match.start() + _HEADER_BYTES]
        # Sensor data is stored as JPEG too, but with more than 8 bits, which Pillow refuses.
        with (
            suppress(OSError, Image.DecompressionBombError),
            Image.open(io.BytesIO(header), formats=["JPEG"]) as candidate,
        ):
            starts_by_area[candidate.width * candidate.height] = match.start()
    return data[starts_by_area[max(starts_by_area)] :] if starts_by_area else None


def container_tags(data: bytes) -> dict[int, object]:
    """The main directory's tags, with the EXIF and GPS directories nested under their own tags."""
    if data[4:12] == b"ftypcrx ":
        tags = dict(_cr3_directory(data, b"CMT1"))
        if xmp := _CR3_XMP.search(data, 0, _HEADER_BYTES):
            tags[Base.XMLPacket] = xmp[1]
        return tags | {tag: dict(_cr3_directory(data, box)) for box, tag in _CR3_BOXES.items()}
    if data.startswith((b"II", b"MM")) and data[6:14] != b"HEAPCCDR":
        # Olympus and Panasonic write TIFF under a magic number of their own.
        magic = b"II*\0" if data.startswith(b"II") else b"MM\0*"
        return nested_tags(_directory(magic + data[4:]))
    return {}


def nested_tags(exif: Image.Exif) -> dict[int, object]:
    return dict(exif) | {tag: exif.get_ifd(tag) for tag in (IFD.Exif, IFD.GPSInfo) if tag in exif}


def _cr3_directory(data: bytes, box: bytes) -> Image.Exif:
    start = data.find(box, 0, _HEADER_BYTES)
    return _directory(data[start + 4 : start + _HEADER_BYTES] if start >= 0 else b"")


def _directory(tiff: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(tiff)
    return exif
