"""Summary quality on simulated months, made from the labelled photos of `sun-scenes`.

Each photo gives three views. A fifth of the views are blurred, and count as not relevant. Some
photos are dark. Each seed deals the photos of each scene into three to ten occasions of very
uneven length, so that ten frames can cover them all, and writes a location log that is wrong for a
quarter of the occasions. `--photos grey` takes one small grey view of 26 photos of each scene
instead, and `--photos plain` the photos as they are. Needs STILLERY_DATA.

The default method's constants were chosen on the first, third, fifth... scene in the alphabet, so
the others are reported apart.
"""

import argparse
import csv
import json
import os
import random
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import groupby, islice
from pathlib import Path
from statistics import mean

from PIL import Image, ImageEnhance, ImageFilter

import stillery
from stillery.support.metrics import summary_scores

VIEWS, BLURRED, DARK, WRONG_LOG = 3, 0.2, 0.12, 0.25
DAYS = 30
PARTS = slice(None), slice(1, None, 2)
GREY_PHOTOS, GREY_SIDE = 26, 280


def make_views(data, folder, kind):
    """For each scene and lighting, its photos, each as a list of (file, is blurred)."""
    rng = random.Random(0)
    photos = defaultdict(list)
    with (data / "sun-scenes/labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    if kind == "plain":
        for row in rows:
            views = [(data / "sun-scenes" / row["path"], False)]
            photos[row["label"].replace("_", " "), False].append(views)
        return photos
    if kind == "grey":
        scenes = groupby(rows, lambda row: row["label"])
        rows = [row for _, some in scenes for row in islice(some, GREY_PHOTOS)]
    folder.mkdir(exist_ok=True)
    for number, row in enumerate(rows):
        photo, is_dark = (
            Image.open(data / "sun-scenes" / row["path"]).convert("RGB"),
            rng.random() < DARK,
        )
        if kind == "grey":
            photo = photo.convert("L")
            photo.thumbnail((GREY_SIDE, GREY_SIDE))
        views = []
        for view in range(1 if kind == "grey" else VIEWS):
            left, top, right, bottom = (rng.uniform(0, 0.12) * side for side in photo.size * 2)
            frame = photo.crop((left, top, photo.width - right, photo.height - bottom))
            if is_blurred := rng.random() < BLURRED:
                frame = frame.filter(
                    ImageFilter.GaussianBlur(frame.width * rng.uniform(0.006, 0.016))
                )
            path = folder / f"{number}-{view}.jpg"
            ImageEnhance.Brightness(frame).enhance(0.25 if is_dark else 1).save(path, quality=90)
            views.append((path, is_blurred))
        photos[row["label"].replace("_", " "), is_dark].append(views)
    return photos


def lay_out_month(photos, seed, archive):
    """Write the month, and return each scene's relevant keys with their occasions."""
    rng = random.Random(seed)
    shutil.rmtree(archive, ignore_errors=True)
    scenes = sorted({scene for scene, _ in photos})
    free_days = {scene: rng.sample(range(DAYS), DAYS) for scene in scenes}
    days = defaultdict(list)
    for (scene, is_dark), some in photos.items():
        left = rng.sample(some, len(some))
        count = min(len(left), rng.randint(1, 2) if is_dark else rng.randint(3, 8))
        # Each occasion has a photo, and the rest go mostly to the first few.
        shares = [0.4**number for number in range(count)]
        sizes = Counter([*range(count), *rng.choices(range(count), shares, k=len(left) - count)])
        for size in sizes.values():
            views = [view for photo in left[:size] for view in photo]
            days[free_days[scene].pop()].append((scene, views))
            del left[:size]
    truth, log = defaultdict(dict), ["start,end,place"]
    for day, occasions in days.items():
        time = datetime(2026, 3, 1, 8) + timedelta(days=day)
        for scene, views in rng.sample(occasions, len(occasions)):
            start = time
            for path, is_blurred in views:
                key = f"{time:%Y/%m/%d/%H%M%S}.jpg"
                (archive / key).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, archive / key)
                if not is_blurred:
                    truth[scene][key] = [day]
                time += timedelta(seconds=30)
            log.append(
                f"{start},{time},{rng.choice(scenes) if rng.random() < WRONG_LOG else scene}"
            )
            time += timedelta(minutes=rng.choice((0, 0, 0, 10, 60)))
    (archive / "places.csv").write_text("\n".join(log))
    return truth


def months(seeds, scratch, kind="views"):
    """Each seed's store and truth. What `scratch` holds from an earlier call is used again."""
    photos = None
    for seed in seeds:
        store, truth_file = scratch / f"store-{seed}", scratch / f"truth-{seed}.json"
        if not truth_file.exists():
            photos = photos or make_views(
                Path(os.environ["STILLERY_DATA"]), scratch / "views", kind
            )
            truth = lay_out_month(photos, seed, scratch / "archive")
            # All seeds go through one store, so that each photo is embedded once.
            stillery.run(scratch / "archive", scratch / "store", confirm_removals=True)
            shutil.rmtree(store, ignore_errors=True)
            shutil.copytree(scratch / "store", store)
            truth_file.write_text(json.dumps(truth))
        yield store, json.loads(truth_file.read_text())


def scores(store, truth, scratch):
    found = defaultdict(list)
    for scene, clusters in sorted(truth.items()):
        article = "an" if scene[0] in "aeiou" else "a"
        (topic := scratch / "topic.toml").write_text(
            f"places = ['{scene}']\nlocations = ['{scene}']"
        )
        answers = {
            "default": stillery.summarize(store, topic=topic),
            "default, text only": stillery.summarize(store, scene),
            "default, in a ...": stillery.summarize(store, f"in {article} {scene}"),
            "default, plural": stillery.summarize(store, re.sub("ry$", "rie", scene) + "s"),
            "top 10": stillery.search(store, scene),
        }
        text = topic.read_text()
        for candidates in (50, 100, 400):
            topic.write_text(f"{text}\ncandidates = {candidates}")
            for method in ("kmeans", "tree"):
                name = f"{method}, top {candidates}"
                answers[name] = stillery.summarize(store, topic=topic, method=method)
        for name, results in answers.items():
            found[name].append(summary_scores([r["key"] for r in results], clusters, 10)["f1"])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[6, 7, 8, 9, 10])
    parser.add_argument("--keep", type=Path, help="work here, and reuse its stores next time")
    parser.add_argument("--photos", choices=["views", "grey", "plain"], default="views")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep or Path(temporary)
        scratch.mkdir(exist_ok=True)
        stores = months(options.seeds, scratch, options.photos)
        by_seed = [scores(store, truth, scratch) for store, truth in stores]
    for name in by_seed[0]:
        values, apart = ([mean(one[name][part]) for one in by_seed] for part in PARTS)
        print(
            f"{name:20} F1@10 {mean(values):.3f}  ({min(values):.3f} to {max(values):.3f})"
            f"  on the other scenes {mean(apart):.3f}"
        )


if __name__ == "__main__":
    main()
