"""Simulate cameras with wrong clocks that visit the `multiview` places, some of them together."""

import csv
import io
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

START = datetime(2019, 6, 8, 8)
MINUTE, HOUR, DAY, YEAR = 60, 3600, 86400, 365 * 86400


@dataclass
class Gallery:
    name: str
    # To add to its times. It is `is_linked` if it was ever together with another.
    offset_s: float = 0
    is_linked: bool = True
    # Each photo's true second, its file among the views, and its sub-event.
    photos: list = field(default_factory=list)


def read_views(data):
    views = defaultdict(list)
    with open(data / "multiview/labels.csv") as file:
        for row in csv.DictReader(file):
            views[row["label"]].append(row["path"])
    return views


def simulate(views, cameras, seed):
    """A party tours twelve places. Each camera joins a part of the tour, so some never meet.

    With five or more cameras, some go elsewhere alone, and some come to the tour's places on
    another day. About half of the party's clocks are wrong, and those of the first two never are.
    The first is a phone, which writes its time zone.
    """
    random = np.random.default_rng(seed)
    places = random.permutation(sorted(views)).tolist()
    tour, elsewhere = places[:12], places[12:]
    stays = random.uniform(1, 4, len(tour)) * MINUTE
    starts = np.cumsum(stays + random.uniform(12, 75, len(tour)) * MINUTE)
    unseen = {place: [] for place in places}

    def visit(gallery, place, start, stay, label):
        for _ in range(random.integers(2, 5)):
            unseen[place] = unseen[place] or random.permutation(views[place]).tolist()
            gallery.photos.append((start + random.uniform(0, stay), unseen[place].pop(), label))

    def wander(gallery, route, day):
        time = day * DAY + random.uniform(0, 4) * HOUR
        for place in route:
            time += random.uniform(12, 75) * MINUTE
            visit(gallery, place, time, 3 * MINUTE, f"{gallery.name} {place} {day}")

    loners = cameras // 5 + cameras // 10
    party = [Gallery(f"c{number:02}") for number in range(cameras - loners)]
    for number, gallery in enumerate(party):
        length = int(random.integers(7, 9) if len(party) < 5 else random.integers(5, 9))
        first = round((len(tour) - length) * number / (len(party) - 1))
        for stop in range(first, first + length):
            visit(gallery, tour[stop], starts[stop], stays[stop], tour[stop])
        if number % 4 == 3:
            wander(gallery, random.choice(tour, 2, False), random.integers(1, 5))
        if number > 1 and (number == 2 or random.random() < 0.6):
            scale = random.choice([MINUTE, HOUR, YEAR])
            size = random.uniform(4, 50) if scale == MINUTE else random.uniform(1, 12)
            gallery.offset_s = round(size * scale) * (
                1 if scale == YEAR else random.choice([-1, 1])
            )
    others = [Gallery(f"x{number:02}", is_linked=False) for number in range(loners)]
    for number, gallery in enumerate(others):
        if number % 2:
            wander(gallery, [elsewhere[number // 2 % len(elsewhere)]], number // 6)
        else:
            first = random.integers(len(tour) - 4)
            wander(gallery, tour[first : first + random.integers(1, 5)], 5 + number)
    return party + others


def write_archive(galleries, data, folder, seed):
    """Each photo is a crop of its view. Returns the sub-event of each key."""
    random, labels = np.random.default_rng(seed), {}
    for gallery in galleries:
        (folder / gallery.name).mkdir(parents=True)
        for number, (second, path, label) in enumerate(sorted(gallery.photos)):
            image = Image.open(data / "multiview" / path).convert("RGB")
            margins = random.uniform(0, 0.12, 4) * (*image.size, *image.size)
            image = image.crop((*margins[:2], *(image.size - margins[2:])))
            exif, taken = Image.Exif(), START + timedelta(seconds=second - gallery.offset_s)
            exif[Base.Model] = "camera"
            exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
            if gallery is galleries[0]:
                exif.get_ifd(IFD.Exif)[Base.OffsetTimeOriginal] = "+02:00"
            image.save(jpeg := io.BytesIO(), "JPEG", quality=85, exif=exif)
            key = f"{gallery.name}/IMG_{number:04}.jpg"
            (folder / key).write_bytes(jpeg.getvalue())
            labels[key] = label
    return labels
