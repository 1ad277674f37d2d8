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
import pyarrow as pa

import stillery
from measure import timed
from stillery.features.recipe import resolve
from stillery.jobs.rebuild import Day, rebuild_days
from stillery.location import Location
from stillery.settings import Settings
from stillery.store.files import DataFile, write_parquet
from stillery.store.lease import Lease
from stillery.store.schemas import FEATURES, FRAME_METADATA, FRAMES, VECTOR
from stillery.store.store import Store
from stillery.store.writer import Writer

FRAMES_PER_DAY, WIDTH, QUERIES = 2000, 768, 20
ENCODE_ONLY = """
import sys, torch, transformers
tower = transformers.SiglipTextModel.from_pretrained(sys.argv[1])
tokens = transformers.AutoTokenizer.from_pretrained(sys.argv[1])(
    "a kitchen", padding="max_length", max_length=64, return_tensors="pt")
with torch.inference_mode():
    tower(input_ids=tokens["input_ids"])
"""


def columns_of(schema, count, **given):
    return pa.table({name: given.get(name, pa.nulls(count)) for name in schema}).cast(
        pa.schema(schema)
    )


def build(folder, days, index, recipe):
    store = Store.open_or_create(Location.parse(folder))
    rng = np.random.default_rng(0)
    # Like real embeddings: a shared direction, recurring places, and noise.
    places = 1.5 * rng.standard_normal(WIDTH, np.float32) + rng.standard_normal(
        (300, WIDTH), np.float32
    )
    files = []
    for number in range(days):
        start = datetime(2025, 1, 1) + timedelta(number)
        vectors = places[rng.integers(300, size=20).repeat(FRAMES_PER_DAY // 20)]
        vectors = vectors + 0.7 * rng.standard_normal(vectors.shape, np.float32)
        index.add(vectors := vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
        keys = [
            f"u1/{start:%Y-%m-%d}/{index.ntotal - n:07}.jpg" for n in range(FRAMES_PER_DAY, 0, -1)
        ]
        features = {"picture_id": pa.string()} | FEATURES
        shard = columns_of(
            features, len(keys), picture_id=keys, embedding=pa.array(list(vectors), VECTOR)
        )
        write_parquet(store.location, "staging/day.parquet", shard)
        times = [start + timedelta(seconds=30 * n) for n in range(len(keys))]
        frames = columns_of(
            FRAME_METADATA, len(keys), frame_id=keys, key=keys, picture_id=keys, local_time=times
        )
        day = Day(frames, DataFile.new(FRAMES, f"{start:%Y-%m-%d}", "0"), None)
        contents = [(day.frames_file.partition, key, "staging/day.parquet") for key in keys]
        files += rebuild_days(store.location, [day], contents)
    lease = Lease(store.location, "benchmark")
    with lease.held(starts_run=True, ends_run=True):
        writer = Writer(store, lease)
        run = {
            "versions": {"frames": writer.swap(FRAMES, files, [])},
            "finished": datetime.now(UTC),
        }
        writer.publish(run | vars(recipe) | {"counts": {}, "skipped": {}, "seconds": {}})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=360)
    recipe, index = resolve(Settings().model, None, None), faiss.IndexFlatIP(WIDTH)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        build(store, parser.parse_args().days, index, recipe)
        ours, theirs, recalls = [], [], []
        for row in np.random.default_rng(1).integers(index.ntotal, size=QUERIES + 1).tolist():
            day = datetime(2025, 1, 1) + timedelta(row // FRAMES_PER_DAY)
            key = f"u1/{day:%Y-%m-%d}/{row:07}.jpg"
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
