"""Event types of seeded ten-photo collections, with the default model. Needs STILLERY_DATA.

The collections are judged from the stored embeddings of one run. `--albums` also lays some of them
out as archives, dated and undated, and reads their types back from whole runs.
"""

import argparse
import csv
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from pathlib import Path
from statistics import mean

import numpy as np

import stillery
from stillery.engine.store import Store
from stillery.frames.tables import FRAMES
from stillery.recognition.prompts import read_prompts
from stillery.recognition.vocabulary import Vocabulary

SIZE, TARGET = 10, 0.9
TYPED = {
    "Birthday": "birthday",
    "Graduation": "graduation",
    "ThemePark": "theme park",
    "beach": "beach",
    "christmas": "christmas",
    "halloween": "halloween",
    "family": "family gathering",
}
SETS = ("cufed-albums", "web-events-weak", "edub-seg-day", "sun-scenes")
SCENES = ("kitchen", "computer_room")
DAYS = (None, date(2025, 12, 25), date(2025, 10, 31))


def labelled(data):
    """The keys of each album, each everyday scene, and each long enough event of the worn day."""
    keys = defaultdict(list)
    for name in SETS:
        with (data / name / "labels.csv").open() as file:
            for row in csv.DictReader(file):
                if name != "sun-scenes" or row["label"] in SCENES:
                    keys[row["label"]].append(f"{name}/{row['path']}")
    return {label: some for label, some in keys.items() if len(some) >= SIZE}


def collection_types(store, keys, draws):
    """For each day and label, how often each type is given."""
    tables, vocabulary = Store.open(store).published(), Vocabulary.of([], [])
    anchors = vocabulary.type_anchors(
        read_prompts(tables.location, tables.recipe, vocabulary.prompts)
    )
    frames = tables.read(FRAMES, ["key", "embedding"])
    embeddings = dict(zip(frames["key"], frames["embedding"].to_list(), strict=True))
    found = defaultdict(dict)
    for day in DAYS:
        for label, some in keys.items():
            rng = np.random.default_rng(1)
            votes = vocabulary.types.votes(np.array([embeddings[k] for k in some]), anchors, day)
            drawn = (rng.choice(votes, SIZE, replace=False) for _ in range(draws))
            found[day][label] = Counter(vocabulary.types.judge([one])[0].name for one in drawn)
    return found


def album_types(data, keys, scratch, albums):
    """For each size and dating, the share of photos whose event has the album's type."""
    rng, truth = np.random.default_rng(2), {}
    shutil.rmtree(scratch / "albums", ignore_errors=True)
    for label in [*TYPED, *SCENES]:
        for size in [*[SIZE] * albums, 35]:
            chosen = sorted(rng.permutation(keys[label])[:size])
            for dating in ("dated", "undated"):
                start = datetime(2025, 3, 1, 14) + timedelta(days=len(truth) // 2)
                (folder := scratch / f"albums/album-{len(truth)}").mkdir(parents=True)
                truth[folder.name] = (f"up to {size} photos, {dating}", TYPED.get(label, "none"))
                for number, key in enumerate(chosen):
                    time = start + timedelta(minutes=number)
                    name = f"IMG_{time:%Y%m%d_%H%M%S}" if dating == "dated" else f"p{number}"
                    shutil.copyfile(data / key, folder / f"{name}{Path(key).suffix}")
    stillery.run(scratch / "albums", scratch / "album-store", confirm_removals=True)
    right = defaultdict(list)
    for event in stillery.events(scratch / "album-store"):
        for key in event["keys"]:
            layout, expected = truth[key.partition("/")[0]]
            right[layout].append(event["event_type"] == expected)
    return {layout: mean(hits) for layout, hits in sorted(right.items())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--albums", type=int, default=0, help="ten-photo albums of each class")
    parser.add_argument("--keep", type=Path, help="work here, and reuse its embeddings next time")
    options = parser.parse_args()
    data = Path(os.environ["STILLERY_DATA"])
    keys = labelled(data)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep or Path(temporary)
        include = [*SETS[:-1], *(f"sun-scenes/{scene}" for scene in SCENES)]
        stillery.run(data, scratch / "store", include=include, exclude=["*.csv"])
        found = collection_types(scratch / "store", keys, options.draws)
        albums = album_types(data, keys, scratch, options.albums) if options.albums else {}
    for label, counts in found[None].items():
        print(f"{label:14}", ", ".join(f"{name} {count}" for name, count in counts.most_common()))
    figures = {}
    for day, by_label in found.items():
        right = {label: c[TYPED.get(label, "none")] / c.total() for label, c in by_label.items()}
        figures[f"typed, {day or 'undated'}"] = mean(right.pop(label) for label in TYPED)
        figures[f"everyday, {day or 'undated'}"] = mean(right.values())
    figures |= albums
    for name, share in figures.items():
        print(f"{name:28} {share:.3f}")
    if min(figures.values()) < TARGET:
        sys.exit(f"Below the target of {TARGET}.")


if __name__ == "__main__":
    main()
