"""Time the analyze stage for up to 100 cameras and 100,000 frames, and for one more camera's day.

Extraction is stood in for by staged shards with made-up embeddings. Thumbnails are real.
"""

import argparse
import io
import json
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from lifelog import unit_vectors
from measure import timed
from stillery.clocks.tables import CAMERAS
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.events.tables import EVENTS
from stillery.ingest.listing import file_token
from stillery.ingest.staging import SHARD, staging_folder
from stillery.models.recipe import resolve
from stillery.models.samples import sample_photo
from stillery.recognition.prompts import prompts_path
from stillery.recognition.vocabulary import Vocabulary
from stillery.storage.files import write_parquet
from stillery.storage.location import Location

FIRST_DAY = datetime(2025, 1, 1, 7)
WIDTH, PARTY, DAYS, PLACES, VIEWS = 128, 5, 10, 20, 5
MOST_GROWTH = 1.5


def offset_of(camera):
    """Two cameras of each party of five are wrong."""
    return (0, 0, 0, 700 + 37 * camera, -15_000 - 91 * camera)[camera % PARTY]


def add_day(source, store, recipe, camera, day, thumbnails):
    """Each party has its own ten days, and its own places and pauses on each."""
    party = camera // PARTY
    shared, own = np.random.default_rng([party, day]), np.random.default_rng([camera, day, 1])
    seconds = np.cumsum(shared.uniform(600, 2400, PLACES)).repeat(VIEWS)
    seconds += own.uniform(0, 120, len(seconds)) - offset_of(camera)
    places = shared.normal(size=(PLACES, WIDTH)).repeat(VIEWS, axis=0)
    start = FIRST_DAY + timedelta(days=(DAYS + 1) * party + day)
    times = (start + timedelta(seconds=second) for second in seconds)
    keys = [f"c{camera:03}/{time:%Y%m%d_%H%M%S}_{n:03}.jpg" for n, time in enumerate(times)]
    (source / keys[0]).parent.mkdir(parents=True, exist_ok=True)
    for key in keys:
        (source / key).touch()
    ids = [own.bytes(16).hex() for _ in keys]
    columns = {
        "key": keys,
        "token": [file_token((source / key).stat()) for key in keys],
        "content_id": ids,
        "picture_id": ids,
        "embedding": unit_vectors(1 + places + own.normal(0, 0.45, places.shape)),
        "thumbnail": [
            thumbnails[n] for n in shared.integers(len(thumbnails), size=PLACES).repeat(VIEWS)
        ],
    }
    same = {"state": "ok", "retry": False, "kind": "picture", "width": 1024, "height": 768}
    same |= {"quality": 0.5, "colour": [1.0], "model": "camera"}
    if camera % PARTY == 0:  # A phone, which writes its position.
        same |= {"file_lat": 64.1, "file_lon": -21.9}
    shard = {name: columns.get(name, [same.get(name)] * len(keys)) for name in SHARD.names}
    write_parquet(store, f"{staging_folder(recipe)}/{camera}-{day}.parquet", pa.table(shard, SHARD))


def make_thumbnails():
    random, photo = np.random.default_rng(0), sample_photo("coffee.png")
    for left, top in random.integers(0, (440, 280), (200, 2)):
        photo.crop((left, top, left + 160, top + 120)).save(jpeg := io.BytesIO(), "JPEG")
        yield jpeg.getvalue()


def measure(cameras, scratch):
    source, store = scratch / "archive", Store.open_or_create(Location.parse(scratch / "store"))
    recipe, prompts = resolve(Settings().model, None, None), Vocabulary.of([], []).prompts
    vectors = unit_vectors(np.random.default_rng(0).normal(size=(len(prompts), WIDTH)))
    write_parquet(store.location, prompts_path(recipe, prompts), pa.table({"embedding": vectors}))
    thumbnails = list(make_thumbnails())
    for camera in range(cameras):
        for day in range(DAYS - (camera == 3)):
            add_day(source, store.location, recipe, camera, day, thumbnails)
    command = [sys.executable, "-m", "stillery", "run", source, "--store", store.location, "--json"]
    _, output, peak = timed(command)
    first, before = json.loads(output), store.published().read(EVENTS, ["period", "inputs"])
    offsets = store.published().read(CAMERAS, ["owner", "offset_s"]).fill_null(np.inf).rows()
    found = sum(abs(offset - offset_of(int(owner[1:]))) < 60 for owner, offset in offsets)

    add_day(source, store.location, recipe, 3, DAYS - 1, thumbnails)
    night, after = json.loads(timed(command)[1]), store.published().read(EVENTS, before.columns)
    redone = after.unique().join(before, before.columns, "anti").height
    print(
        f"{cameras} cameras, {first['frames']:,} frames: analyze {first['seconds']['analyze']} s, "
        f"{peak} MiB, {found} of {len(offsets)} offsets within a minute. One more day: "
        f"{night['seconds']['analyze']} s, {redone}"
        f" of {after['period'].n_unique()} days redone",
        flush=True,
    )
    return first["seconds"]["analyze"] / cameras


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, nargs="+", default=[25, 50, 100])
    costs = []
    for cameras in parser.parse_args().cameras:
        with tempfile.TemporaryDirectory() as scratch:
            costs.append(measure(cameras, Path(scratch)))
    sys.exit("Time grows faster than the archive." if costs[-1] > MOST_GROWTH * costs[0] else 0)


if __name__ == "__main__":
    main()
