"""Event boundary F1 on a labelled day and on stitched ones, at several values of `event_detail`.

Needs STILLERY_DATA. A stitched day is a seeded order of groups of photos, 30 seconds apart, so that
only their looks tell where one group ends.
"""

import argparse
import csv
import os
import tempfile
from pathlib import Path

import numpy as np

import stillery
from accuracy import lay_out_as_narrative_clip
from stillery.events.segmentation import event_starts
from stillery.support.metrics import boundary_f1

DETAILS, DRAWS = (0.7, 0.85, 1, 1.15, 1.4), 10
# For each set, the fewest and the most photos of a group, and the tolerance in frames.
STITCHED = {
    "sun-scenes": (5, 50, 2),
    "holidays": (4, 50, 1),
    "multiview": (4, 50, 2),
    "cufed-albums": (5, 50, 2),
    "egoshots": (5, 200, 2),
}


def load(data, stores, name):
    """Embeddings, colours, seconds and labels, in order of time."""
    if not (store := stores / name).exists():
        source = data / name
        if name == "edub-seg-day":
            lay_out_as_narrative_clip(data, source := stores / "day")
        stillery.run(source, store)
    frames = stillery.table(store, "frames").collect().sort("local_time", "key")
    with (data / name / "labels.csv").open() as file:
        rows = {row["path"].replace("images/", ""): row["label"] for row in csv.DictReader(file)}
    seconds = frames["local_time"].dt.epoch("s").to_numpy().astype(float)
    labels = [rows[key] for key in frames["key"].str.replace("images/|2015/04/01/", "")]
    if name == "egoshots":  # It has no labels, so a group is what lies between two pauses.
        labels = np.cumsum(np.diff(seconds, prepend=0) > 300)
    return np.stack(frames["embedding"]), np.stack(frames["colour"]), seconds, np.array(labels)


def stitched(frames, fewest, most, rng):
    embeddings, colours, _, labels = frames
    groups = (np.flatnonzero(labels == label) for label in rng.permutation(np.unique(labels)))
    lengths = iter(np.geomspace(fewest, most).astype(int)[rng.integers(50, size=len(labels))])
    rows = np.concatenate([rows[: next(lengths)] for rows in groups if len(rows) >= fewest])
    return embeddings[rows], colours[rows], 30.0 * np.arange(len(rows)), labels[rows]


def report(title, days, tolerance):
    def score(embeddings, colours, seconds, labels, detail):
        found = event_starts(embeddings, colours, seconds, None, detail)[1:]
        return boundary_f1(
            found, (np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), tolerance
        )

    scores = (np.mean([score(*day, detail) for day in days]) for detail in DETAILS)
    print(f"{title:<40}", *(f"{one:5.2f}" for one in scores), flush=True)


def report_sparse(name, frames, rng):
    """Days of 16 photos, of one group or each of another, at even and at random intervals."""
    embeddings, colours, _, labels = frames
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    large = [rows for rows in groups if len(rows) >= 16] * DRAWS
    outings = [rng.permutation(rows)[:16] for rows in large]
    unrelated = [rng.permutation([rng.choice(rows) for rows in groups])[:16] for _ in large]
    even, random = lambda: np.ones(16), lambda: rng.exponential(size=16)
    for title, days, minutes, steps, points in (
        ("one place, every 33 minutes", outings, 33, even, None),
        ("the same with positions", outings, 33, even, np.zeros((16, 3))),
        ("the same at random times", outings, 33, random, np.zeros((16, 3))),
        (f"{len(unrelated[0])} other places, every 90 minutes", unrelated, 90, even, None),
    ):
        counts = [
            len(event_starts(embeddings[rows], colours[rows], seconds, None, 1, points))
            for rows in days
            for seconds in [60 * minutes * steps().cumsum()[: len(rows)]]
        ]
        print(f"{name}, {title}: {np.mean(counts):.1f} events")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", type=Path, help="keep a store for each set in this folder")
    options, rng = parser.parse_args(), np.random.default_rng(1)
    data = Path(os.environ["STILLERY_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        stores = options.stores or Path(scratch)
        print(f"{'event_detail':<40}", *(f"{detail:5.2f}" for detail in DETAILS))
        embeddings, *rest = day = load(data, stores, "edub-seg-day")
        report("edub-seg-day", [day], 5)
        # As far from the stored ones as int8 is from float32: a cosine of 0.997.
        noise = rng.normal(0, (0.006 / embeddings.shape[1]) ** 0.5, (DRAWS, *embeddings.shape))
        report("  with noise in the embeddings", [(embeddings + one, *rest) for one in noise], 5)
        kept = rng.random((DRAWS, len(embeddings))) < 0.85
        report("  without 15% of its frames", [[c[rows] for c in day] for rows in kept], 5)
        report("  every second frame", [[c[first::2] for c in day] for first in (0, 1)], 3)
        for name, (fewest, most, tolerance) in STITCHED.items():
            frames = load(data, stores, name)
            days = [stitched(frames, fewest, most, rng) for _ in range(DRAWS)]
            report(f"stitched from {name}", days, tolerance)
        for name in ("sun-scenes", "multiview", "cufed-albums"):
            report_sparse(name, load(data, stores, name), rng)


if __name__ == "__main__":
    main()
