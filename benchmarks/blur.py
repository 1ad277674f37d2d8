"""How many of WIDER FACE's faces `--blur` covers, and how much it paints to do so.

    STILLERY_DATA=... python benchmarks/blur.py [--blur people] [--face-detector FOLDER] [CASE ...]

A face is covered only if every pixel of its labelled box comes out as the fill colour. Sizes are
the shorter side of the box in the original. The constants were chosen on every other picture.
"""

import argparse
import csv
import io
import os
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from stillery.config.settings import load_settings
from stillery.models.measures import THUMBNAIL_SIDE
from stillery.privacy.blur import FILL, Blur
from stillery.privacy.pictures import outgoing

SIZES = {"<16": (0, 16), "16-31": (16, 32), "32-63": (32, 64), "64-127": (64, 128)}
SIZES |= {"128+": (128, np.inf), "32+": (32, np.inf)}
# The longer side that the picture is given, and its quarter turns.
CASES = {
    "original": (None, 0),
    "thumbnail": (THUMBNAIL_SIDE, 0),
    "sideways": (None, 1),
    "upside-down": (None, 2),
    "large": (4000, 0),
}


def labelled(data):
    """Each picture's path, with the x, y, width and height of its valid faces."""
    folder, faces = data / "wider-faces", defaultdict(list)
    with (folder / "boxes.csv").open() as file:
        for row in csv.DictReader(file):
            if row["invalid"] == "0":
                faces[folder / row["path"]].append([int(row[name]) for name in "xywh"])
    return sorted(faces.items())


def measured(path, faces, blur, case):
    """Each face's size and whether it is covered, then the painted and the labelled area."""
    side, turns = CASES[case]
    image = Image.open(path).convert("RGB")
    scale = side / max(image.size) if side else 1
    if side:
        image.resize([round(scale * own) for own in image.size]).save(jpeg := io.BytesIO(), "JPEG")
        image = Image.open(jpeg)
    shown = outgoing(np.ascontiguousarray(np.rot90(image, turns)), blur)
    is_painted = np.rot90((np.asarray(shown) == FILL).all(2), -turns)
    is_face, covered = np.zeros_like(is_painted), []
    for x, y, width, height in faces:
        left, top, right, bottom = (round(scale * at) for at in (x, y, x + width, y + height))
        box = np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]
        is_face[box] = True
        covered.append((min(width, height), is_painted[box].all()))
    return covered, is_painted.sum() / scale**2, is_face.sum() / scale**2


def figures(results):
    """Covered and all faces by size, and the painted area as a multiple of the labelled one."""
    covered, painted, areas = zip(*results, strict=True)
    sizes, hits = np.array([face for faces in covered for face in faces]).T
    by_size = {name: hits[(low <= sizes) & (sizes < high)] for name, (low, high) in SIZES.items()}
    counts = {name: (int(own.sum()), len(own)) for name, own in by_size.items()}
    return counts, sum(painted) / sum(areas)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--blur", default="faces")
    parser.add_argument("--face-detector")
    options = vars(parser.parse_args())
    cases, pictures = options.pop("cases"), labelled(Path(os.environ["STILLERY_DATA"]))
    (blur := Blur.of(load_settings(None, options))).check()
    print("| Case | Pictures |", " | ".join(SIZES), "| Area | CPU s per picture |")
    print("|---" * (len(SIZES) + 4) + "|")
    for case in cases:
        started = time.process_time()
        results = [measured(path, faces, blur, case) for path, faces in pictures]
        seconds = (time.process_time() - started) / len(pictures)
        for name, part in {"tuning": results[::2], "other": results[1::2], "all": results}.items():
            counts, area = figures(part)
            cells = " | ".join(f"{hits}/{of} ({hits / of:.1%})" for hits, of in counts.values())
            print(f"| {case} | {name} | {cells} | {area:.2f} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
