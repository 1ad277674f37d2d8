"""Pixels on their way out of the store or the archive."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stillery.store.files import read_thumbnails
from stillery.store.schemas import PICTURES
from stillery.store.store import Snapshot

Pixels = NDArray[np.uint8]


def outgoing(pixels: Pixels, canvas: tuple[int, int] | None = None) -> Image.Image:
    """Every exported picture and skim frame is made here: bare pixels, letterboxed if asked."""
    image = Image.fromarray(pixels)
    if canvas is None:
        return image
    scale = min(canvas[0] / image.width, canvas[1] / image.height)
    width, height = (max(1, round(side * scale)) for side in image.size)
    boxed = Image.new("RGB", canvas)
    boxed.paste(
        image.resize((width, height)), ((canvas[0] - width) // 2, (canvas[1] - height) // 2)
    )
    return boxed


def encoded(image: Image.Image, format: Literal["JPEG", "PNG"]) -> bytes:
    # PNG's usual level takes several times as long, for a tenth less.
    image.save(file := io.BytesIO(), format, quality=85, compress_level=2)
    return file.getvalue()


def thumbnails(
    tables: Snapshot, frames: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, Pixels]]:
    """The stored thumbnails of the frames, each with its picture's id."""
    files, wanted = tables.files(PICTURES), defaultdict(list)
    for frame in frames:
        wanted[files[frame["day"]].path].append(frame["picture_id"])
    for picture_id, jpeg in read_thumbnails(tables.location, wanted).items():
        yield picture_id, np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))
