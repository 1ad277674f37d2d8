"""How many events get a false name, and how many a specific one. Needs STILLERY_DATA.

An event is a seeded draw of photos of one `sun-scenes` class, judged from the stored embeddings of
one run with the default model.
"""

import argparse
import csv
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import stillery
from stillery.engine.store import Store
from stillery.frames.tables import FRAMES
from stillery.recognition.prompts import read_prompts
from stillery.recognition.vocabulary import Vocabulary

SIZES, MOST_FALSE, FEWEST_SPECIFIC = (1, 3, 10), 0.03, 0.75
# For each class, the plain names and the specific names that are true of it. Model-labelled.
TRUE = {
    "art_gallery": ("indoors", "art gallery, museum"),
    "auditorium": ("indoors", "auditorium, lecture hall, theatre, cinema, concert stage"),
    "baseball_field": ("outdoors", "baseball field, sports field, sports ground, stadium"),
    "computer_room": ("indoors", "computer room, office, classroom"),
    "desert": ("outdoors", "desert"),
    "garden": ("outdoors", "garden, park, footpath"),
    "highway": ("outdoors", "highway, road, country road"),
    "ice_skating": ("indoors, outdoors", "ice rink"),
    "kitchen": ("indoors", "kitchen"),
    "laundromat": ("indoors", "laundromat, laundry, laundry room"),
    "library": ("indoors", "library"),
    "mountain": ("outdoors", "mountains, valley, volcano, glacier, canyon, snowy landscape"),
    "ocean": ("outdoors", "sea, coast, beach, rocky coast"),
    "tennis_court": ("indoors, outdoors", "tennis court, sports ground"),
    "waterfall": ("outdoors", "waterfall, water, river"),
}
# Any other activity counts as false.
DONE_THERE = {
    "auditorium": "watching a show",
    "baseball_field": "playing sports",
    "computer_room": "working at a computer",
    "highway": "driving",
    "ice_skating": "playing sports",
    "library": "reading",
    "mountain": "hiking",
    "tennis_court": "playing sports",
}


def verdict(label, place, activity):
    if activity and activity.text != DONE_THERE.get(label):
        return "false"
    plain, specific = (names.split(", ") for names in TRUE[label])
    if place is None or place.text in plain:
        return "plain"
    return "specific" if place.text in specific else "false"


def verdicts(data, store, size, draws):
    tables, vocabulary = Store.open(store).published(), Vocabulary.of([], [])
    prompts = read_prompts(tables.location, tables.recipe, vocabulary.prompts)
    frames = tables.read(FRAMES, ["key", "embedding", "quality"]).sort("key")
    with (data / "labels.csv").open() as file:
        labels = {row["path"]: row["label"] for row in csv.DictReader(file)}
    classes = frames["key"].replace_strict(labels).to_numpy()
    embeddings, quality = np.stack(frames["embedding"]), frames["quality"].to_numpy()
    rng = np.random.default_rng(0)
    for label in [*TRUE] * draws:
        rows = rng.choice(np.flatnonzero(classes == label), size, replace=False)
        yield verdict(label, *vocabulary.describe(embeddings[rows], quality[rows], prompts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="keep the store here, to reuse its embeddings")
    parser.add_argument("--draws", type=int, default=40)
    options = parser.parse_args()
    data, is_met = Path(os.environ["STILLERY_DATA"]) / "sun-scenes", True
    with tempfile.TemporaryDirectory() as scratch:
        store = options.store or Path(scratch) / "store"
        stillery.run(data, store)
        for size in SIZES:
            counts = Counter(verdicts(data, store, size, options.draws))
            false, specific = (counts[kind] / counts.total() for kind in ("false", "specific"))
            print(f"{size:>2} photos: {false:.1%} false, {specific:.1%} specific")
            is_met &= false <= MOST_FALSE and specific >= FEWEST_SPECIFIC
    sys.exit(0 if is_met else "A target was missed.")


if __name__ == "__main__":
    main()
