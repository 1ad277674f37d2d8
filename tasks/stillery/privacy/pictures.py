"""Pixels on their way out of the store or the archive."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stillery.engine.store import Snapshot
from stillery.frames.tables import PICTURES
from stillery.privacy.blur import Blur
from stillery.storage.files import Paths, read_thumbnails
from stillery.storage.location import Location

Pixels = NDArray[np.uint8]
Size = tuple[int, int]


def outgoing(pixels: Pixels, blur: Blur, canvas: Size | None = None) -> Image.Image:
    """Every exported picture is made here: bare pixels, blurred and letterboxed if asked."""
    (image,) = outgoing_film([pixels], blur, canvas)
    return image


def outgoing_film(
    frames: Iterable[Pixels], blur: Blur, canvas: Size | None
) -> Iterator[Image.Image]:
    """The same for consecutive frames of a video."""
    images = map(Image.fromarray, frames)
    if canvas is None:
        return blur.film(images)
    return (_boxed(image, canvas) for image in blur.film(_fitted(one, canvas) for one in images))


def outgoing_thumbnails(
    store: Location, pictures_by_file: Mapping[Paths, Sequence[str]], blur: Blur
) -> dict[str, bytes]:
    """JPEGs by picture id. Stored thumbnails hold no metadata, so only blurring changes them."""
    jpegs = read_thumbnails(store, pictures_by_file)
    if not blur:
        return jpegs
    return {name: encoded(outgoing(decoded(jpeg), blur), "JPEG") for name, jpeg in jpegs.items()}


def by_file(tables: Snapshot, frames: Iterable[Mapping[str, Any]]) -> dict[Paths, list[str]]:
    """The ids of the frames' pictures, by the file that holds their thumbnails."""
    files, wanted = tables.files(PICTURES), defaultdict(list)
    for frame in frames:
        wanted[files[frame["day"]].paths].append(frame["picture_id"])
    return wanted


def as_base64(jpegs: Mapping[str, bytes]) -> dict[str, str]:
    """For a page that holds its own pictures."""
    return {name: base64.b64encode(jpeg).decode() for name, jpeg in jpegs.items()}


def encoded(image: Image.Image, format: Literal["JPEG", "PNG"]) -> bytes:
    # PNG's usual level takes several times as long, for a tenth less.
    image.save(file := io.BytesIO(), format, quality=85, compress_level=2)
    return file.getvalue()


def decoded(jpeg: bytes) -> Pixels:
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))


def _fitted(image: Image.Image, canvas: Size) -> Image.Image:
    scale = min(canvas[0] / image.width, canvas[1] / image.height)
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height))


def _boxed(image: Image.Image, canvas: Size) -> Image.Image:
    boxed = Image.new("RGB", canvas)
    boxed.paste(image, ((canvas[0] - image.width) // 2, (canvas[1] - image.height) // 2))
    return boxed
