"""A hash of what a picture shows, which edits of its metadata leave as it is."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from blake3 import blake3
from PIL import Image, ImageSequence

from stillery.support.hashing import HELD_DIGITS

JPEG_END = b"\xff\xd9"

_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_START_OF_SCAN = 0xDA
# Comments, and all application segments but Adobe's, which says how colours are coded.
_METADATA = {*range(0xE0, 0xF0), 0xFE} - {0xEE}
_STRIP_PIXELS = 1 << 20
# Their decoders turn them upright.
_TURNED = {"TIFF", "HEIF"}
# So much of an animation is decoded, and a frame counts as no less than this.
_FILM_PIXELS, _FRAME_PIXELS = 100_000_000, 20_000


def pixel_id(image: Image.Image, data: bytes, orientation: int, is_raw: bool) -> str:
    """A JPEG is not decoded for it, so it is cheap, and the same on every device.

    The id's second half outlasts a turn and the tags of an animation too, for `forget` to go by.
    """
    # The file has been through SHA-256 already, which takes three times as long.
    held, exact = blake3(f"{is_raw} ".encode()), blake3(f"{orientation} ".encode())
    if image.format in {"JPEG", "MPO"}:
        parts = _coded(data, is_alone=image.format == "JPEG" and not is_raw)
    elif image.format == "GIF" or getattr(image, "is_animated", False):
        exact.update(data)
        parts = _frames(data, image.format or "")
    else:
        for part in _decoded(image) if image.format in _TURNED else ():
            exact.update(part)
        parts = _unturned(image)
    for part in parts:
        held.update(part)
    return exact.update(held.digest()).hexdigest(HELD_DIGITS // 2) + held.hexdigest(
        HELD_DIGITS // 2
    )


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


def _frames(data: bytes, format: str) -> Iterator[memoryview]:
    """Different films may begin alike. Damage after the first frame must not cost the picture."""
    with suppress(Exception), Image.open(io.BytesIO(data), formats=[format]) as film:
        left = _FILM_PIXELS + film.width * film.height
        for frame in ImageSequence.Iterator(film):
            if (left := left - max(frame.width * frame.height, _FRAME_PIXELS)) < 0:
                yield memoryview(str(getattr(film, "n_frames", 0)).encode())
                return
            yield from _unturned(frame)


def _unturned(image: Image.Image) -> Iterator[memoryview]:
    """If the decoder turned it, the sums of its rows and columns, ordered alike for any turn."""
    if image.format not in _TURNED:
        yield from _decoded(image)
        return
    image.load()
    rows, columns = [], np.zeros(1, np.uint64)
    for strip in _strips(image):
        samples = strip.convert("L") if strip.mode == "1" else strip
        values = np.frombuffer(samples.tobytes(), np.uint8).reshape(strip.height, -1)
        rows.append(values.sum(1, np.uint64))
        columns = columns + values.sum(0, np.uint32)
    channels = columns.reshape(image.width, -1)
    sums = np.concatenate(rows), channels.sum(1)
    yield memoryview(repr((image.mode, image.getpalette(), channels.sum(0).tolist())).encode())
    yield memoryview(b"".join(sorted(min(one.tobytes(), one[::-1].tobytes()) for one in sums)))


def _decoded(image: Image.Image) -> Iterator[memoryview]:
    image.load()
    form = (image.mode, image.size, image.getpalette(), image.info.get("transparency"))
    yield memoryview(repr(form).encode())
    yield from (memoryview(strip.tobytes()) for strip in _strips(image))


def _strips(image: Image.Image) -> Iterator[Image.Image]:
    rows = max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))
