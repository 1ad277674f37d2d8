"""Join up to a year of per-minute logs to up to 700,000 frames, through `stillery run`.

Extraction is stood in for: the photos are empty files, and their shards are staged beforehand with
tiny seeded features. Everything else is the real run. Times are for four nights: the first, the
one on which the log arrives, one that adds a day, and one with nothing new.
"""

import argparse
import json
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from measure import timed
from stillery.analysis.labels import Vocabulary
from stillery.features.recipe import resolve
from stillery.features.samples import sample_photo
from stillery.jobs.prompts import prompts_path
from stillery.jobs.staging import staging_folder
from stillery.location import Location
from stillery.settings import Settings
from stillery.store.files import write_parquet
from stillery.store.schemas import FRAMES, SHARD, VECTOR
from stillery.store.store import Store

FIRST_DAY = datetime(2025, 1, 1)
FRAMES_PER_DAY = 1920
WIDTH = 16
MOST_MIB = 2e9 / 2**20

# With no cluster to be reached, the driver is the only process that could open a file.
COUNT_OPENS = """
import json, sys, stillery
source, store = sys.argv[1:]
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
stillery.run(source, store, scheduler="tcp://127.0.0.1:1")
print(sum(path.startswith(source) for path in opened))
"""


def unit_vectors(values):
    return pa.array(list(values / np.linalg.norm(values, axis=1, keepdims=True)), VECTOR)


def add_day(source, store, recipe, day, thumbnail):
    rng = np.random.default_rng(day)
    start = FIRST_DAY + timedelta(days=day, hours=7)
    (source / f"u1/{start:%Y-%m-%d}").mkdir(parents=True)
    times = (start + timedelta(seconds=30 * index) for index in range(FRAMES_PER_DAY))
    keys = [f"u1/{time:%Y-%m-%d/%Y%m%d_%H%M%S}_000.jpg" for time in times]
    for key in keys:
        (source / key).touch()
    sidecar = {"photoTakenTime": {}, "geoData": {"latitude": 53.3, "longitude": -6.2}}
    (source / f"{keys[0]}.json").write_text(json.dumps(sidecar))
    places = np.eye(WIDTH)[rng.integers(WIDTH, size=FRAMES_PER_DAY // 96)].repeat(96, axis=0)
    columns = {
        "key": keys,
        "token": [f"0-{(source / key).stat().st_mtime_ns}" for key in keys],
        "content_id": [rng.bytes(16).hex() for _ in keys],
        "quality": rng.random(len(keys)),
        "embedding": unit_vectors(places + rng.normal(0, 0.08, places.shape)),
    }
    same = {"state": "ok", "retry": False, "width": 1024, "height": 768, "thumbnail": thumbnail}
    same |= {"kind": "picture", "colour": [1.0]}
    columns["picture_id"] = columns["content_id"]
    shard = {name: columns.get(name, [same.get(name)] * len(keys)) for name in SHARD.names}
    write_parquet(store, f"{staging_folder(recipe)}/{day}.parquet", pa.table(shard, SHARD))


def write_log(path, days):
    """The LSC 2020 layout, with a row for every minute."""
    utc = pl.datetime_range(FIRST_DAY, FIRST_DAY + timedelta(days), "1m", closed="left", eager=True)
    local = utc.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Dublin")
    rng = np.random.default_rng(0)
    pl.select(
        minute_id=utc.dt.strftime("%Y%m%d_%H%M"),
        utc_time=utc.dt.strftime("UTC_%Y-%m-%d_%H:%M"),
        local_time=local.dt.strftime("%Y-%m-%d_%H:%M"),
        timezone=pl.lit("Europe/Dublin"),
        lat=rng.normal(53.35, 0.02, len(utc)).round(5),
        lon=rng.normal(-6.26, 0.02, len(utc)).round(5),
        semantic_name=pl.format("Place {}", utc.dt.hour()),
        heart=rng.integers(50, 150, len(utc)),
        calories=rng.random(len(utc)).round(2),
        activity_type=pl.lit("walking"),
        steps=rng.integers(0, 120, len(utc)),
    ).write_csv(path)


def measure(days, scratch):
    source, store = scratch / "archive", Store.open_or_create(Location.parse(scratch / "store"))
    recipe, prompts = resolve(Settings().model, None, None), Vocabulary.of([], []).prompts
    vectors = unit_vectors(np.random.default_rng(0).normal(size=(len(prompts), WIDTH)))
    write_parquet(store.location, prompts_path(recipe, prompts), pa.table({"embedding": vectors}))
    sample_photo("coffee.png").resize((8, 8)).save(scratch / "thumbnail.jpg", optimize=True)
    thumbnail = (scratch / "thumbnail.jpg").read_bytes()

    def night(name):
        command = [sys.executable, "-m", "stillery", "run", source, "--store", store.location]
        seconds, output, peak = timed([*command, "--json"])
        report = json.loads(output)
        frames, stages = report["frames"], report["seconds"]
        print(f"{frames:9,} frames, {name:12} {seconds:6.1f} s {peak:5} MiB  {stages}", flush=True)
        return peak

    for day in range(days):
        add_day(source, store.location, recipe, day, thumbnail)
    peaks = [night("first night")]
    write_log(source / "u1/minutes.csv", days)
    peaks.append(night("log arrives"))
    assert not store.published().read(FRAMES, ["place"])["place"].has_nulls()
    add_day(source, store.location, recipe, days, thumbnail)
    peaks.append(night("one more day"))
    seconds, opened, _ = timed([sys.executable, "-c", COUNT_OPENS, source, store.location])
    print(f"{'':17} nothing new  {seconds:6.1f} s, {int(opened)} archive files opened", flush=True)
    return max(peaks) < MOST_MIB and int(opened) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, nargs="+", default=[91, 182, 365])
    results = []
    for days in parser.parse_args().days:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(measure(days, Path(scratch)))
    sys.exit(0 if all(results) else "A target was missed.")


if __name__ == "__main__":
    main()
