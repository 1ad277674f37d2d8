"""Search 720,000 frames, warm beside faiss and cold beside a bare text encoder.

The store holds seeded, clustered unit vectors, written by the merge stage's own task.
"""

import argparse
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import faiss
import numpy as np
import polars as pl
import pyarrow as pa

import stillery
from measure import timed
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.engine.table import VECTOR, schema_of
from stillery.engine.writer import Writer
from stillery.events.tables import EVENTS, SCENES
from stillery.frames.rebuild import Day, rebuild_days
from stillery.frames.tables import FRAME_METADATA, FRAMES, PICTURES
from stillery.models.recipe import resolve
from stillery.recognition.prompts import embed_prompts
from stillery.recognition.vocabulary import Vocabulary
from stillery.storage.files import write_parquet
from stillery.storage.lease import Lease
from stillery.storage.location import Location

FRAMES_PER_DAY, FRAMES_PER_EVENT, WIDTH, PLACES, QUERIES = 2000, 100, 768, 300, 20
EVENT_TYPES = ("none", "none", "birthday", "concert", "hiking")
ENCODE_ONLY = """
import sys, torch, transformers
tower = transformers.SiglipTextModel.from_pretrained(sys.argv[1])
tokens = transformers.AutoTokenizer.from_pretrained(sys.argv[1])(
    "a kitchen", padding="max_length", max_length=64, return_tensors="pt")
with torch.inference_mode():
    tower(input_ids=tokens["input_ids"])
"""


def columns_of(schema, count, **given):
    return pa.table({name: given.get(name, pa.nulls(count)) for name in schema.names}).cast(schema)


def key_of(row):
    return f"{datetime(2025, 1, 1) + timedelta(row // FRAMES_PER_DAY):%Y-%m-%d}/{row:07}.jpg"


def day_of(number, visits):
    """The frames and events of a day, on which one of three owners visits these places."""
    keys = [key_of(number * FRAMES_PER_DAY + n) for n in range(FRAMES_PER_DAY)]
    start, owner = datetime(2025, 1, 1, 6) + timedelta(number), f"u{number % 3}"
    places = visits.repeat(FRAMES_PER_EVENT)
    frames = columns_of(
        schema_of(FRAME_METADATA),
        len(keys),
        **dict.fromkeys(("frame_id", "key", "picture_id", "content_id"), keys),
        local_time=[start + timedelta(seconds=30 * n) for n in range(len(keys))],
        time_known=["full"] * len(keys),
        owner=[owner] * len(keys),
        camera=[f"{owner}/camera {place % 2}" for place in places],
        place=[f"Place {place}" for place in places],
        town=[f"Town {place % 40}" for place in places],
        country=[f"Country {place % 5}" for place in places],
        activity=[f"activity {place % 7}" for place in places],
    )
    events = columns_of(
        EVENTS.schema,
        len(visits),
        event_id=keys[::FRAMES_PER_EVENT],
        frame_ids=np.reshape(keys, (len(visits), -1)).tolist(),
        scene_id=[f"s{place}" for place in visits],
        label=[f"Scene {place}" for place in visits],
        event_type=[EVENT_TYPES[place % len(EVENT_TYPES)] for place in visits],
        day=[f"{start:%Y-%m-%d}"] * len(visits),
        month=[f"{start:%Y-%m}"] * len(visits),
    )
    return frames, events


def build(folder, days, recipe, index=None, places=None, thumbnail_bytes=0):
    """`places` are the directions that the frames gather around: random ones unless given."""
    store = Store.open_or_create(Location.parse(folder))
    rng = np.random.default_rng(0)
    # Like real embeddings: a shared direction, recurring places, and noise.
    shared = 1.5 * rng.standard_normal(WIDTH, np.float32)
    places = shared + (
        rng.standard_normal((PLACES, WIDTH), np.float32) if places is None else places
    )
    files, events, words = [], [], Vocabulary.of([], [])
    embed_prompts(store.location, recipe, words.prompts)
    for number in range(days):
        visits = rng.integers(len(places), size=FRAMES_PER_DAY // FRAMES_PER_EVENT)
        vectors = places[visits.repeat(FRAMES_PER_EVENT)]
        vectors = vectors + 0.7 * rng.standard_normal(vectors.shape, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        if index is not None:
            index.add(vectors)
        frames, own_events = day_of(number, visits)
        keys, date = frames["key"].to_pylist(), own_events["day"][0].as_py()
        shard = columns_of(
            PICTURES.file_schema,
            len(keys),
            picture_id=keys,
            embedding=pa.array(list(vectors), VECTOR),
            quality=np.linspace(0.3, 0.9, 7)[np.arange(len(keys)) % 7],
            brightness=np.full(len(keys), 0.5),
            thumbnail=[rng.bytes(thumbnail_bytes) if thumbnail_bytes else None for _ in keys],
        )
        write_parquet(store.location, "staging/day.parquet", shard)
        pictures = PICTURES.new_file(date, "0") if thumbnail_bytes else None
        sources = pl.DataFrame({"picture_id": keys}).with_columns(
            source=pl.lit("staging/day.parquet"), is_staged=True, is_loose=bool(pictures)
        )
        day = Day(date, frames, sources.to_arrow(), FRAMES.new_file(date, "0"), pictures)
        files += rebuild_days(store.location, [day], recipe, words)
        events.append(own_events)
    scenes = columns_of(
        SCENES.schema,
        len(places),
        scene_id=[f"s{place}" for place in range(len(places))],
        label=[f"Scene {place}" for place in range(len(places))],
        part=["0"] * len(places),
    )
    lease = Lease(store.location, "benchmark")
    with lease.held(starts_run=True, ends_run=True):
        writer = Writer(store, lease)
        versions = {
            table.name: writer.swap(table, [one for one in files if one.table == table.name], [])
            for table in (FRAMES, PICTURES)
        }
        for table, rows in ((EVENTS, pa.concat_tables(events)), (SCENES, scenes)):
            versions[table.name] = writer.replace(table, pl.DataFrame(rows))
        run = {"versions": versions, "finished": datetime.now(UTC)}
        writer.publish(run | vars(recipe) | {"counts": {}, "skipped": {}, "seconds": {}})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=360)
    recipe, index = resolve(Settings().model, None, None), faiss.IndexFlatIP(WIDTH)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        build(store, parser.parse_args().days, recipe, index)
        ours, theirs, recalls = [], [], []
        for row in np.random.default_rng(1).integers(index.ntotal, size=QUERIES + 1).tolist():
            key = key_of(row)
            query, started = index.reconstruct(row)[None], time.perf_counter()
            _, (expected,) = index.search(query, 101)
            middle = time.perf_counter()
            found = stillery.search(store, like=key, n=100)
            theirs.append(middle - started)
            ours.append(time.perf_counter() - middle)
            recalls.append(
                len({int(result["key"][-11:-4]) for result in found} & set(expected)) / 100
            )
        ours, theirs = statistics.median(ours[1:]), statistics.median(theirs[1:])
        print(f"{index.ntotal:,} frames, warm: {ours * 1e3:.0f} ms, faiss {theirs * 1e3:.0f} ms")
        print(f"{theirs / ours:.2f}x as fast, recall@100 {statistics.mean(recalls):.4f}")
        search = [sys.executable, "-m", "stillery", "search", store]
        print(f"Peak without a model: {timed([*search, '--like', key])[2]} MiB")
        bare = [sys.executable, "-c", ENCODE_ONLY, recipe.folder()]
        cold, floor = (
            min(timed(command)[0] for _ in range(3)) for command in ([*search, "a kitchen"], bare)
        )
        print(f"Cold: {cold:.1f} s, against {floor:.1f} s to encode alone: {cold / floor:.2f}x")


if __name__ == "__main__":
    main()
