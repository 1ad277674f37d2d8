"""How well themes and scenes match labelled photos, and how they scale. Needs STILLERY_DATA.

Each event is one photo or a few of one class, with the embeddings and names of a run with the
default model. Scores are adjusted Rand indices. `--scale` clusters synthetic events instead.
"""

import argparse
import csv
import os
import resource
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

import stillery
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.events.global_clustering import IDS, cluster
from stillery.frames.tables import FRAMES
from stillery.recognition.prompts import read_prompts
from stillery.recognition.vocabulary import Vocabulary, title

SIMILARITY = Settings.model_fields["scene_similarity"].default
NIGHTS, DRAWS = 20, 5
# The sets, and how many classes, events of each, and photos in an event.
DRAWN = [
    (["sun-scenes"], 3, 20, 1),
    (["sun-scenes"], 8, 20, 1),
    (["sun-scenes"], 15, 5, 1),
    (["sun-scenes"], 15, 12, 4),
    (["sun-scenes", "multiview"], 30, 12, 1),
]


def unit(vectors):
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def photos(name, stores):
    """Each photo's embedding, class and place name."""
    data = Path(os.environ["STILLERY_DATA"]) / name
    stillery.run(data, stores / name)
    tables, vocabulary = Store.open(stores / name).published(), Vocabulary.of([], [])
    prompts = read_prompts(tables.location, tables.recipe, vocabulary.prompts)
    frames = tables.read(FRAMES, ["key", "embedding"]).sort("key")
    with (data / "labels.csv").open() as file:
        labels = {row["path"]: row["label"] for row in csv.DictReader(file)}
    embeddings = np.stack(frames["embedding"])
    places = [vocabulary.describe(one[None], np.ones(1), prompts)[0] for one in embeddings]
    names = np.array([place and place.text for place in places], object)
    return embeddings, frames["key"].replace_strict(labels).to_numpy(), names


def new_events(places, frames=1):
    starts = [datetime(2015, 1, 1) + timedelta(hours=5 * row) for row in range(len(places))]
    nothing, start = pl.lit(None, pl.String), pl.col("start")
    return pl.DataFrame({"start": starts}).with_columns(
        **dict.fromkeys([*IDS, "town", "activity_label"], nothing),
        **dict.fromkeys(["day", "period"], start.dt.date().cast(pl.String)),
        event_id=start.cast(pl.String),
        end=start,
        place_label=pl.Series(list(places), dtype=pl.String),
        label=pl.Series([title(place, None) for place in places]),
        owner=pl.lit("me"),
        time_known=pl.lit("full"),
        keyframes=pl.lit(["a.jpg"]),
        cover=0,
        duration_s=0.0,
        frame_count=frames,
        is_new=True,
    )


def settled(events, found):
    return events.update(found.members.with_columns(is_new=False), on="event_id")


def at_once(events, embeddings):
    return cluster(events, embeddings, SIMILARITY).members


def by_night(events, embeddings, nights=NIGHTS):
    for night in np.array_split(range(events.height), nights):
        found = cluster(events[: night[-1] + 1], embeddings[: night[-1] + 1], SIMILARITY)
        events = settled(events, found)
    return events


def score(one, other):
    return adjusted_rand_score(np.asarray(one), np.asarray(other))


def themes(sets, rng):
    for name in ("sun-scenes", "cufed-albums", "web-events-weak"):
        embeddings, classes, places = sets[name]
        events = new_events(places)
        found = at_once(events, embeddings)["theme_id"]
        nightly = score(found, by_night(events, embeddings)["theme_id"])
        print(
            f"themes, {name}: {score(classes, found):.2f}, {found.n_unique()} found of "
            f"{len(set(classes))}; by night {nightly:.2f}"
        )
    for names, count, each, size in DRAWN:
        embeddings, classes = (np.concatenate([sets[one][at] for one in names]) for at in (0, 1))
        scores = []
        for _ in range(DRAWS):
            chosen = rng.choice(np.unique(classes), count, replace=False)
            own = [rng.permutation(np.flatnonzero(classes == one))[: each * size] for one in chosen]
            rows = np.concatenate([one[: len(one) // size * size] for one in own]).reshape(-1, size)
            found = at_once(new_events([None] * len(rows), size), unit(embeddings[rows].mean(1)))
            scores.append(score(classes[rows[:, 0]], found["theme_id"]))
        print(
            f"themes, {count} classes of up to {each} events of {size}: "
            f"mean {np.mean(scores):.2f}, least {min(scores):.2f}"
        )


def scenes(sets, rng):
    for name in ("holidays", "multiview"):
        order = rng.permutation(len(sets[name][0]))
        embeddings, classes, places = (column[order] for column in sets[name])
        events = new_events(places)
        found = at_once(events, embeddings)["scene_id"]
        nightly = score(found, by_night(events, embeddings)["scene_id"])
        print(f"scenes, {name}: {score(classes, found):.2f}; by night {nightly:.2f}")
        for size in (2, 3, 5):
            theirs = HDBSCAN(size, copy=True).fit_predict(embeddings)
            alone = np.where(theirs < 0, -1 - np.arange(len(theirs)), theirs)
            print(f"  HDBSCAN, clusters of {size} or more: {score(classes, alone):.2f}")
    embeddings, _, places = sets["sun-scenes"]
    found = at_once(new_events(places), embeddings)["scene_id"]
    print(f"scenes, sun-scenes: {found.n_unique()} for {len(found)} photos of different places")


def scale(count, rng):
    """Forty kinds of place, and places that are seen from once to thousands of times."""
    places = np.unique((count * rng.random(count) ** 4).astype(int), return_inverse=True)[1]
    kinds = rng.integers(40, size=count)[places]

    def noise(rows, share):
        return rng.standard_normal((rows, 768), np.float32) * np.float32((share / 768) ** 0.5)

    embeddings, of_place, of_kind = noise(count, 0.06), noise(count, 0.16), noise(40, 0.24)
    embeddings += noise(1, 0.54)
    for rows in np.array_split(range(count), 100):
        embeddings[rows] += of_place[places[rows]] + of_kind[kinds[rows]]
    del of_place
    embeddings, events = unit(embeddings), new_events([None] * count)
    for name, stop in (("at once", count - 30), ("30 more", count)):
        started, before = time.process_time(), events
        events = settled(events, cluster(events[:stop], embeddings[:stop], SIMILARITY))
        seconds, found = time.process_time() - started, events[:stop]
        print(
            f"{count:,} events, {name}: {seconds:.1f} s of CPU, "
            f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB at most; "
            f"themes {score(kinds[:stop], found['theme_id']):.2f}, "
            f"scenes {score(places[:stop], found['scene_id']):.2f}; "
            f"{sum((before[one] != events[one]).sum() for one in IDS)} old ids changed"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", type=Path, help="keep a store per set here, to reuse them")
    parser.add_argument("--scale", type=int, metavar="EVENTS")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.scale:
        scale(options.scale, rng)
        return
    with tempfile.TemporaryDirectory() as scratch:
        names = ("sun-scenes", "cufed-albums", "web-events-weak", "holidays", "multiview")
        sets = {name: photos(name, options.stores or Path(scratch)) for name in names}
    themes(sets, rng)
    scenes(sets, rng)


if __name__ == "__main__":
    main()
