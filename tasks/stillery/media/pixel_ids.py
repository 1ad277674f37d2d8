"""A hash of what a picture shows, which edits of its metadata leave as it is."""

import re
from collections.abc import Iterator

from blake3 import blake3
from PIL import Image

JPEG_END = b"\xff\xd9"

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_SCAN = 0xDA
# Comments, and all application segments but Adobe's, which says how colours are coded.
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}
_STRIP_PIXELS = 1 << 20


def pixel_id(image: Image.Image, data: bytes, orientation: int, is_raw: bool) -> str:
    """A JPEG is not decoded for it, so it is cheap, and the same on every device."""
    # The file has been through SHA-256 already, which takes three times as long.
    whole = blake3(f"{orientation} {is_raw} ".encode())
    if image.format in {"JPEG", "MPO"}:
        parts = _coded(data, is_alone=image.format == "JPEG" and not is_raw)
    elif image.format == "GIF" or getattr(image, "is_animated", False):
        # Only the first frame is decoded, and different films may begin alike.
        parts = iter([memoryview(data)])
    else:
        parts = _decoded(image)
    for part in parts:
        whole.update(part)
    return whole.hexdigest(16)


def _coded(data: bytes, is_alone: bool) -> Iterator[memoryview]:
    """The tables and scans of the JPEG that `data` starts with."""
    view, at = memoryview(data), 0
    while (segment := _SEGMENT.search(data, at)) and segment[1][0] != _START_OF_SCAN:
        at = segment.start(2) + int.from_bytes(segment[2])
        if segment[1][0] not in _METADATA:
            yield view[segment.start() : at]
    start = segment.start() if segment else at
    # A search for the end would hold the interpreter's lock, and most files need none.
    end = len(data) - 2 if is_alone and data.endswith(JPEG_END) else data.find(JPEG_END, start)
    yield view[start : end if end > start else None]


def _decoded(image: Image.Image) -> Iterator[memoryview]:
    form = (image.mode, image.size, image.getpalette(), image.info.get("transparency"))
    yield memoryview(repr(form).encode())
    rows = max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):
        yield memoryview(image.crop((0, top, image.width, min(top + rows, image.height))).tobytes())
