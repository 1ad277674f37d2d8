"""Seeded, distinct, photo-like JPEGs for timing."""

import io
import random

from PIL import Image, ImageEnhance

from stillery.features.samples import sample_photo

NAMES = ("astronaut.png", "coffee.png", "chelsea.png", "rocket.jpg", "motorcycle_left.png")


def distinct_jpegs(count, size=(1024, 768), seed=0):
    """Collages of four random crops, which have about the detail and file size of camera frames."""
    rng = random.Random(seed)
    photos = [sample_photo(name) for name in NAMES]
    tile = (size[0] // 2, size[1] // 2)
    for _ in range(count):
        collage = Image.new("RGB", size)
        for corner in ((0, 0), (tile[0], 0), (0, tile[1]), tile):
            photo = rng.choice(photos)
            left, top, right, bottom = (rng.uniform(0, 0.15) * side for side in photo.size * 2)
            box = (left, top, photo.width - right, photo.height - bottom)
            collage.paste(photo.resize(tile, Image.Resampling.BILINEAR, box), corner)
        jpeg = io.BytesIO()
        ImageEnhance.Brightness(collage).enhance(rng.uniform(0.7, 1.2)).save(
            jpeg, "JPEG", quality=90
        )
        yield jpeg.getvalue()
