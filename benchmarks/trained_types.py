"""Trained types on real photos: cross-validation, and photos that were never labelled.

Needs STILLERY_DATA, the folder that holds `cufed-albums` and `web-events-weak`.
"""

import csv
import os
import random
import shutil
import tempfile
from pathlib import Path
from statistics import fmean

import stillery
from stillery.cli.show import training_lines

SETS = ("cufed-albums", "web-events-weak")
DRAWS = 10


def train(store, rows):
    with (labels := store.with_name("labels.csv")).open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "group"), *rows])
    return stillery.train(store, name="types", labels=labels)


def few_examples(store, rows, count, seed, shuffled):
    """Accuracy on the rest: alone, in their albums, and shuffled into one undated folder."""
    rng, chosen = random.Random(seed), []
    for label in sorted({row[1] for row in rows}):
        chosen += rng.sample([row for row in rows if row[1] == label], count)
    train(store, chosen)
    found = {entry["key"]: entry for entry in stillery.classify(store, name="types")}
    rest = [row for row in rows if row not in chosen]
    return (
        fmean(found[key]["own_label"] == label for key, label, _ in rest),
        fmean(found[key]["label"] == label for key, label, _ in rest),
        fmean(found[shuffled[key]]["label"] == label for key, label, _ in rest),
    )


def lay_out(data, source):
    rows = []
    for name in SETS:
        shutil.copytree(data / name, source / name, copy_function=shutil.copyfile)
        with (data / name / "labels.csv").open() as file:
            rows += [(f"{name}/{path}", *rest) for path, *rest in list(csv.reader(file))[1:]]
    order = random.Random(0).sample(rows, len(rows))
    shuffled = {key: f"shuffled/{number}.jpg" for number, (key, *_) in enumerate(order)}
    (source / "shuffled").mkdir()
    for key, copy in shuffled.items():
        shutil.copyfile(source / key, source / copy)
    return rows, shuffled


def main():
    with tempfile.TemporaryDirectory() as scratch:
        source, store = Path(scratch, "archive"), Path(scratch, "store")
        rows, shuffled = lay_out(Path(os.environ["STILLERY_DATA"]), source)
        stillery.run(source, store)
        print("\n".join(training_lines(train(store, rows))))
        for count in (3, 5, 10):
            draws = [few_examples(store, rows, count, seed, shuffled) for seed in range(DRAWS)]
            alone, in_album, mixed = map(fmean, zip(*draws, strict=True))
            print(
                f"{count} per class: {alone:.3f} alone, {in_album:.3f} in albums, "
                f"{mixed:.3f} shuffled"
            )


if __name__ == "__main__":
    main()
