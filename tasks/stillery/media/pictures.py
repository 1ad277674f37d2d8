"""Decode a picture once: upright, in 8-bit RGB and no larger than it needs to be."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from math import prod

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base

from stillery.errors import BadFileError
from stillery.media import formats, raw
from stillery.media.metadata import Metadata, read_metadata
from stillery.media.pixel_ids import JPEG_END, pixel_id

MAX_PIXELS = 300_000_000

# Pillow knows more formats, but some of them start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "AVIF", "HEIF", "BMP")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A GPU decodes at full size only, so larger pictures are better reduced on the CPU.
_GPU_PIXELS = 64_000_000
# Decodes above this size take turns, which bounds a worker's memory.
_LARGE_PIXELS = 26_000_000
_large_decode = threading.Lock()
_STRIP_PIXELS = 1 << 20
JPEG_START = b"\xff\xd8\xff"

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, decode_threads=1)
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
# Editors leave colour profiles and XMP histories of several megabytes.
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20
warnings.filterwarnings("ignore", module=r"PIL\.")


@dataclass(frozen=True)
class Jpeg:
    """A picture left compressed, for the GPU to decode. The size is as stored."""

    data: bytes
    size: tuple[int, int]
    orientation: int


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[np.uint8] | Jpeg
    width: int
    height: int
    metadata: Metadata
    # A frame of a video has none.
    pixel_id: str | None = None


def decode(data: bytes, key: str, least_side: int) -> Picture:
    """Decode with both sides at least `least_side` long, where the original's are."""
    if not data:
        raise BadFileError("the file is empty")
    try:
        return _decode(data, key, least_side)
    except (BadFileError, MemoryError):
        raise
    except UnidentifiedImageError as error:
        raise BadFileError("not a picture in a known format, or its header is damaged") from error
    except Image.DecompressionBombError as error:
        raise _too_many_pixels() from error
    except Exception as error:  # Decoders raise all sorts of errors on damaged files.
        raise BadFileError(f"damaged picture: {error}") from error


def left_for_gpu(data: bytes, key: str) -> Picture | None:
    """A plain JPEG, still compressed. Only its header is read. `decode` names what is wrong."""
    if not data.startswith(JPEG_START) or formats.is_raw(key, data):
        return None
    with suppress(Exception), Image.open(stream := io.BytesIO(data), formats=["JPEG"]) as image:
        is_plain = image.mode == "RGB" and image.info.get("adobe_transform") != 0
        is_whole = data.rfind(JPEG_END) >= stream.tell()
        if is_plain and is_whole and _is_baseline(image) and prod(image.size) <= _GPU_PIXELS:
            tags = _tags(image)
            jpeg = Jpeg(data, image.size, _orientation(image, tags))
            own_id = pixel_id(image, data, jpeg.orientation, is_raw=False)
            size = _upright(jpeg.size, jpeg.orientation)
            return Picture(jpeg, *size, read_metadata(image, tags), own_id)
    return None


def undecoded_metadata(data: bytes, key: str) -> Metadata:
    """Of a JPEG, the header is enough."""
    try:
        data, container_tags = _unwrapped(data, formats.is_raw(key, data))
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            return read_metadata(image, _tags(image) | container_tags)
    except MemoryError:
        raise
    except Exception as error:
        raise BadFileError(f"damaged picture: {error}") from error


def _unwrapped(data: bytes, is_raw: bool) -> tuple[bytes, dict[int, object]]:
    """The picture to decode, and the tags of the RAW file around it."""
    return (raw.largest_preview(data) or data, raw.container_tags(data)) if is_raw else (data, {})


def _decode(data: bytes, key: str, least_side: int, is_mended: bool = False) -> Picture:
    data, container_tags = _unwrapped(data, is_raw := formats.is_raw(key, data))
    with Image.open(stream := io.BytesIO(data), formats=_FORMATS) as image:
        if prod(size := image.size) > MAX_PIXELS:
            raise _too_many_pixels()
        if _is_baseline(image) and image.mode != "CMYK" and data.rfind(JPEG_END) < stream.tell():
            if is_mended:  # The header swallowed the end marker that was added.
                raise _truncated()
            return _decode_unfinished(data, key, least_side)
        image.draft("RGB", (least_side, least_side))
        with _large_decode if prod(image.size) > _LARGE_PIXELS else nullcontext():
            tags = _tags(image) | container_tags
            orientation = _orientation(image, tags)
            rgb = _as_rgb(image, least_side)
            pixels = np.asarray(rgb.transpose(_TURNS[orientation]) if orientation > 1 else rgb)
            own_id = pixel_id(image, data, orientation, is_raw)
        return Picture(pixels, *_upright(size, orientation), read_metadata(image, tags), own_id)


def _is_baseline(image: Image.Image) -> bool:
    return image.format in {"JPEG", "MPO"} and not image.info.get("progressive")


def _upright(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation >= 5 else size


def _decode_unfinished(data: bytes, key: str, least_side: int) -> Picture:
    """Some cameras leave out a JPEG's end marker. If more is missing, the decoder draws grey."""
    mended = data.rstrip(b"\0") + b"\0" + JPEG_END
    picture = _decode(mended, key, least_side, is_mended=True)
    pixels = np.asarray(picture.pixels)
    if any((edge == 128).all() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])):
        raise _truncated()
    return picture


def _orientation(image: Image.Image, tags: dict[int, object]) -> int:
    # Pillow turns TIFF upright itself, and libheif applies the container's rotation.
    tag = None if image.format in {"TIFF", "HEIF"} else tags.get(Base.Orientation)
    return tag if isinstance(tag, int) and tag in _TURNS else 1


def _tags(image: Image.Image) -> dict[int, object]:
    try:
        return raw.nested_tags(image.getexif())
    except Exception:  # Damaged metadata must not cost the picture.
        return {}


def _as_rgb(image: Image.Image, least_side: int) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):
        image = _as_eight_bit(image)
    if image.mode in {"P", "PA", "1"} or "transparency" in image.info:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if (factor := min(image.size) // least_side) > 1:
        image = image.reduce(factor)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _as_eight_bit(image: Image.Image) -> Image.Image:
    """In strips, since each copy of a whole picture's samples would take four bytes a pixel."""

    def strips() -> Iterator[NDArray[np.float32]]:
        rows = max(_STRIP_PIXELS // image.width, 1)
        for top in range(0, image.height, rows):
            box = (0, top, image.width, min(top + rows, image.height))
            yield np.asarray(image.crop(box), np.float32)

    brightest = max(float(strip.max(where=np.isfinite(strip), initial=0)) for strip in strips())
    # Scientific cameras put 12-bit samples in 16-bit files; float files run from 0 to 1.
    whites = (1, 255, 65535) if image.mode == "F" else (4095, 65535)
    white = next((white for white in whites if brightest <= white), brightest)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (np.nan_to_num(strip * (255 / white) + 0.5, copy=False) for strip in strips())
        return Image.fromarray(np.vstack([one.clip(0, 255).astype(np.uint8) for one in scaled]))


def _truncated() -> BadFileError:
    return BadFileError("damaged picture: the file is truncated")


def _too_many_pixels() -> BadFileError:
    return BadFileError(f"more than the limit of {MAX_PIXELS // 10**6} megapixels")
