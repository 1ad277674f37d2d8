"""Count the right clocks that move and the wrong ones that are found, in seeded trials.

Each trial is one archive that holds every trap and two plain cases. It goes through the clock
stage's own linking and decisions, from embeddings of the `multiview` photos and made-up tags and
alignments. No link is checked by SIFT. Needs STILLERY_DATA.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter, defaultdict
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

import stillery
from galleries import DAY, HOUR, MINUTE, START, read_views
from stillery.clocks import arrays as clock_evidence
from stillery.clocks.codes import encode
from stillery.clocks.decision import synchronize
from stillery.clocks.linking import fresh_links
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.frames.tables import FRAMES

LEAST_FOUND, WITHIN_S = 0.95, 60
DUBLIN, CORK = (53.35, -6.26), (51.9, -8.47)
FILE = {
    **dict.fromkeys(("key", "camera", "zone_source", "time_source"), pl.String),
    **dict.fromkeys(("lat", "lon", "duration_s", "truth_s"), pl.Float64),
    "local_time": pl.Datetime("us"),
    "pixels": pl.Int64,
    "is_tagged": pl.Boolean,
}


class Trial:
    """`places` holds the embeddings of each place's views. Stories have places of their own."""

    def __init__(self, places, seed):
        self.places, self.random = places, np.random.default_rng(seed)
        self.files, self.looks, self.alignments = [], [], []
        self.width = places[0].shape[1]

    def route(self, stops):
        """Some places, turned in space so that no other story has been there."""
        turn = self.random.choice([-1, 1], self.width)
        return [self.places[n] * turn for n in self.random.permutation(len(self.places))[:stops]]

    def schedule(self, stops, stay_s):
        return np.cumsum(stay_s + self.random.uniform(5, 60, stops) * MINUTE)

    def stay_s(self):
        return self.random.uniform(1, 30) * MINUTE

    def shots(self, route, starts, stay_s, count):
        return [
            (start + self.random.uniform(0, stay_s), views, views[view % len(views)])
            for views, start in zip(route, starts, strict=True)
            for view in self.random.permutation(max(count, len(views)))[:count]
        ]

    def beside(self, shots, is_same_view):
        """The shots of someone who stands by, within 30 s of the given ones."""
        return [
            (
                second + self.random.uniform(-30, 30),
                views,
                view if is_same_view else self.random.choice(views),
            )
            for second, views, view in shots
        ]

    def add(self, camera, second, look=None, error_s=0, **facts):
        """A file of a `phone`, a `camera` or an `unknown` device, by how its name ends."""
        key, is_named = f"{camera}/{len(self.files)}x", not camera.endswith("unknown")
        file = {"key": key, "camera": camera, "truth_s": -error_s, "is_tagged": is_named}
        file |= {"local_time": START + timedelta(seconds=round(second + error_s))}
        file |= {"zone_source": "file" if camera.endswith("phone") else None}
        file |= {"time_source": "exif" if is_named else "name"}
        self.files.append(file | {"pixels": 12_000_000 if is_named else 1_000_000} | facts)
        if look is not None:
            self.looks.append(look + self.random.normal(0, 0.2 / self.width**0.5, self.width))
        return key

    def photograph(self, camera, shots, error_s=0, **facts):
        for second, _, view in shots:
            self.add(camera, second, view, error_s, **facts)

    def weeks(self, camera):
        for day in range(1, 22, 4):
            self.add(camera, day * DAY, self.random.normal(0, self.width**-0.5, self.width))

    def align(self, one, other, shift_s, by="sound"):
        self.alignments.append((one, other, by, shift_s, 0.8))


def plain(trial, name, count):
    """A phone, a camera 7 hours fast and one 400 days slow, together at four places."""
    stay_s, is_same_view = trial.stay_s(), trial.random.random() < 0.5
    shots = trial.shots(trial.route(4), trial.schedule(4, stay_s), stay_s, count)
    trial.photograph(f"{name} a/phone", shots)
    trial.photograph(f"{name} b/camera", trial.beside(shots, is_same_view), 7 * HOUR)
    trial.photograph(f"{name} c/camera", trial.beside(shots, is_same_view), -400 * DAY)


def song(trial, name, device):
    """One song is filmed five hours apart. Phones also say that they were 220 km apart."""
    keys = []
    for camera, second, place in (
        (f"{name} a/phone", 0, DUBLIN),
        (f"{name} b/{device}", 19_000, CORK),
    ):
        lat, lon = place if device == "phone" and trial.random.random() < 0.5 else (None, None)
        keys.append(trial.add(camera, second, duration_s=60, lat=lat, lon=lon))
        trial.weeks(camera)
    trial.align(*keys, trial.random.uniform(5, 40))


def tour(trial, name, device, stops, pace):
    """A route is taken again 2 h 10 min later. Each leg's time varies by the share `pace`."""
    route, stay_s, count = trial.route(stops), trial.stay_s(), trial.random.integers(2, 6)
    starts = trial.schedule(stops, stay_s)
    later = np.cumsum(np.diff(starts, prepend=0) * trial.random.lognormal(0, pace, stops))
    trial.photograph(f"{name} a/phone", trial.shots(route, starts, stay_s, count))
    later += 130 * MINUTE + starts[0] - later[0]
    trial.photograph(f"{name} b/{device}", trial.shots(route, later, stay_s, count))
    trial.weeks(f"{name} b/{device}")


def copies(trial, name):
    """Two people save a video and photos from a chat, each a steady while after they were taken."""
    stay_s = trial.stay_s()
    shots = trial.shots(trial.route(4), trial.schedule(4, stay_s), stay_s, 2)
    trial.photograph(f"{name} a/camera", shots)
    video, delay_s = (
        trial.add(f"{name} a/camera", 0, duration_s=40),
        trial.random.uniform(0.1, 9) * HOUR,
    )
    for saver in (f"{name} b/unknown", f"{name} c/unknown"):
        trial.photograph(saver, [(second + delay_s, *rest) for second, *rest in shots])
        copy = trial.add(saver, delay_s, duration_s=40, zone_source="file")
        trial.align(video, copy, 0)
        trial.align(video, copy, 0, "signature")


def winter(trial, name, device):
    """Two cameras that are still on winter time go along with a clock that is right."""
    stay_s = trial.stay_s()
    shots = trial.shots(trial.route(5), trial.schedule(5, stay_s), stay_s, 3)
    trial.photograph(f"{name} a/{device}", shots)
    for camera in "bc":
        trial.photograph(f"{name} {camera}/camera", trial.beside(shots, True), -HOUR)


def together(trial, name):
    """Right clocks at the same places, whose owners shoot when they please."""
    route, stay_s = trial.route(5), trial.stay_s()
    starts = trial.schedule(5, stay_s)
    for camera in ("a/phone", "b/camera"):
        shots = trial.shots(route, starts, stay_s, trial.random.integers(1, 6))
        trial.photograph(f"{name} {camera}", shots)


def simulate(places, seed):
    trial = Trial(places, seed)
    plain(trial, "plain, 4 shots a place", 4)
    plain(trial, "plain, 15 shots a place", 15)
    for device in ("phone", "camera"):
        song(trial, f"song, {device}", device)
        tour(trial, f"three stops, {device}", device, 3, 0)
        winter(trial, f"winter time, {device}", device)
    tour(trial, "long tour, phone", "phone", 6, 0)
    tour(trial, "long tour, camera", "camera", trial.random.integers(4, 8), 0.2)
    copies(trial, "copies")
    together(trial, "together")
    return trial


def offsets(trial):
    """Each file with the `offset_s` that it is moved by."""
    files = pl.DataFrame(trial.files, FILE).with_columns(
        owner="camera",
        frame_id="key",
        content_id="key",
        day=pl.col("local_time").dt.strftime("%F"),
        utc_time=pl.when(pl.col("zone_source") == "file")
        .then("local_time")
        .dt.replace_time_zone("UTC"),
        has_fix=pl.col("lat").is_not_null(),
        **dict.fromkeys(("gps_time", "container_utc"), pl.lit(None, pl.Datetime("us"))),
    )
    frames, recordings = (
        files.filter(pl.col("duration_s").is_null()),
        files.drop_nulls("duration_s"),
    )
    facts = files.select(
        "key", "lat", "lon", "has_fix", "gps_time", "container_utc", "pixels", "is_tagged"
    )
    table = clock_evidence.ordered_moments(frames, recordings, facts, Settings())
    looks = np.array(trial.looks)
    anchors = frames.with_columns(
        look=pl.Series(map(bytes, encode(looks, 1024))),
        strips=pl.Series(map(bytes, encode(trial.random.normal(size=looks.shape), 256))),
    )
    links = fresh_links(anchors, np.arange(anchors.height)).with_columns(inliers=0)
    pictures = clock_evidence.picture_pairs(table, anchors, links)
    columns = ["content_id", "other_id", "by", "shift_s", "strength"]
    aligned = clock_evidence.recording_pairs(
        table, pl.DataFrame(trial.alignments, columns, orient="row")
    )
    links, moved = (
        clock_evidence.as_links(pictures, aligned, is_hopeful=False),
        np.zeros(table.height),
    )
    for clock in synchronize(clock_evidence.as_moments(table, anchors), links):
        moved[clock.rows] = 0 if clock.is_suggested else clock.offset_s
    return files.join(table.select("key", offset_s=moved), "key")


def outcomes(places, seeds):
    """By story, how many clocks were `right`, `moved` though right, `wrong`, and `found`."""
    counts = defaultdict(Counter)
    for seed in seeds:
        cameras = offsets(simulate(places, seed)).group_by("camera")
        cameras = cameras.agg(
            pl.col("truth_s").first(),
            is_moved=(pl.col("offset_s") != 0).any(),
            error_s=(pl.col("offset_s") - pl.col("truth_s")).abs().max(),
        )
        for camera, truth_s, is_moved, error_s in cameras.iter_rows():
            story = counts[camera.rpartition(" ")[0]]
            story["wrong" if truth_s else "right"] += 1
            if truth_s and is_moved:
                story["found" if error_s <= WITHIN_S else "missed by over a minute"] += 1
            elif is_moved:
                story["moved"] += 1
    return counts


def real_places(data):
    with tempfile.TemporaryDirectory() as store:
        stillery.run(data / "multiview", store)
        embeddings = dict(Store.open(store).published().read(FRAMES, ["key", "embedding"]).rows())
    return [np.array([embeddings[key] for key in keys]) for keys in read_views(data).values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    counts = outcomes(real_places(Path(os.environ["STILLERY_DATA"])), seeds)
    for story, count in sorted(counts.items()):
        print(f"{story}: {', '.join(f'{number} {name}' for name, number in sorted(count.items()))}")
    is_timid = any(c["found"] < LEAST_FOUND * c["wrong"] for s, c in counts.items() if "plain" in s)
    is_rash = any(count["moved"] for count in counts.values())
    sys.exit("A target was missed." if is_timid or is_rash else 0)


if __name__ == "__main__":
    main()
