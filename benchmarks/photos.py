"""Seeded, distinct, photo-like JPEGs for timing."""

import io
import random
from datetime import datetime, timedelta
from itertools import cycle

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from stillery.models.samples import sample_photo

FRAME, PHOTO = (1024, 768), (4032, 3024)
NAMES = ("astronaut.png", "coffee.png", "chelsea.png", "rocket.jpg", "motorcycle_left.png")
MORNING, INTERVAL = datetime(2026, 6, 1, 7), timedelta(seconds=30)

FRAMES_PER_DAY = 1920

_ZOOMS = (1.15, 1.4, 1.7)
# Sensor noise, in levels. It is what makes a 12 MP file 3 to 4 MB, and slow to decode.
_GRAIN = 6


def distinct_jpegs(count, size=FRAME, seed=0, start=None):
    """Collages of four random crops, with a camera's fine detail and file size.

    Given a `start`, each has an EXIF time, one `INTERVAL` after the last.
    """
    rng = random.Random(seed)
    width, height = tile = (size[0] // 2, size[1] // 2)
    scenes = _scenes(tile, np.random.default_rng(rng.getrandbits(64)))
    for index in range(count):
        collage = Image.new("RGB", size)
        for corner in ((0, 0), (width, 0), (0, height), tile):
            scene = rng.choice(scenes)
            left, top = rng.randint(0, scene.width - width), rng.randint(0, scene.height - height)
            collage.paste(scene.crop((left, top, left + width, top + height)), corner)
        exif = _exif(start + index * INTERVAL) if start else b""
        collage.save(jpeg := io.BytesIO(), "JPEG", quality=90, exif=exif)
        yield jpeg.getvalue()


def write_archive(folder, count, size=FRAME, seed=0, start=MORNING):
    """Lay the pictures out by day, and return their keys."""
    keys = [f"{start + index * INTERVAL:%Y/%m/%d/%H%M%S}.jpg" for index in range(count)]
    for key, jpeg in zip(keys, distinct_jpegs(count, size, seed, start), strict=True):
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(jpeg)
    return keys


def month(count, seed):
    """Keys and JPEGs. Encoding is slow, so 256 pictures recur with other quantization tables."""
    stamp = f"{MORNING:%Y:%m:%d %H:%M:%S}".encode()
    exif = next(distinct_jpegs(1, seed=seed, start=MORNING)).partition(b"\xff\xdb")[0]
    scans = [jpeg[jpeg.index(b"\xff\xdb") :] for jpeg in distinct_jpegs(256, seed=seed)]
    for number, scan in zip(range(count), cycle(scans)):
        day, frame = divmod(number, FRAMES_PER_DAY)
        taken = MORNING + 2880 * day * INTERVAL + frame * INTERVAL
        finest = bytes(8 + digit for digit in divmod(number // len(scans), 64))
        head = exif.replace(stamp, f"{taken:%Y:%m:%d %H:%M:%S}".encode())
        yield f"{taken:%Y/%m/%d/%H%M%S}.jpg", head + scan[:67] + finest + scan[69:]


def _scenes(tile, rng):
    """Enlarging and adding noise are slow, so they are done once and not for each picture."""
    scenes = []
    for zoom in _ZOOMS:
        width, height = (round(zoom * side) for side in tile)
        grain = _GRAIN * rng.standard_normal((height, width, 1), np.float32)
        for name in NAMES:
            enlarged = sample_photo(name).resize((width, height), Image.Resampling.BILINEAR)
            pixels = np.asarray(enlarged) * np.float32(rng.uniform(0.7, 1.2)) + grain
            scenes.append(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
    return scenes


def _exif(taken):
    exif = Image.Exif()
    exif.update({Base.Make: "Stillery", Base.Model: "Benchmark", Base.Orientation: 1})
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
    return exif
