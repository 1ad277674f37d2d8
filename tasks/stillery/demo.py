"""Build the demo's archive: `python -m stillery.demo FOLDER`.

It imitates a wearable camera's week, from the real photos that ship with scikit-image.
"""

import random
import sys
from datetime import datetime, timedelta
from pathlib import Path

from PIL import Image, ImageFilter

from stillery.models.samples import sample_photo

_FIRST_DAY = datetime(2026, 6, 8)
_SIZE = (640, 480)
# A photo, the hour at which it comes up, and on which days.
_ROUTINE = (
    ("coffee.png", 7.5, range(5)),
    ("page.png", 8.0, (0, 2, 4)),
    ("motorcycle_left.png", 10.0, (0, 3)),
    ("camera.png", 11.5, (1, 4)),
    ("astronaut.png", 14.0, (2,)),
    ("rocket.jpg", 17.5, (2, 3)),
    ("chelsea.png", 19.0, (0, 1, 3, 4)),
)


def build_archive(folder: Path) -> None:
    rng = random.Random(0)
    for name, hour, days in _ROUTINE:
        photo = sample_photo(name)
        for day in days:
            time = _FIRST_DAY + timedelta(days=day, hours=hour, minutes=rng.randrange(15))
            for _ in range(rng.randint(6, 12)):
                time += timedelta(seconds=rng.randint(100, 140))
                path = folder / f"{time:%Y/%m/%d/%H%M%S}.jpg"
                frame = _glance(photo, rng)
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    frame.save(path, quality=88)


def _glance(photo: Image.Image, rng: random.Random) -> Image.Image:
    """Part of the photo, now and then blurred as if by movement."""
    width = min(photo.width, photo.height * 4 / 3) * rng.uniform(0.6, 0.98)
    left, top = rng.uniform(0, photo.width - width), rng.uniform(0, photo.height - width * 3 / 4)
    frame = photo.resize(_SIZE, box=(left, top, left + width, top + width * 3 / 4))
    return frame.filter(ImageFilter.GaussianBlur(5)) if rng.random() < 0.2 else frame


if __name__ == "__main__":
    build_archive(Path(sys.argv[1]))
