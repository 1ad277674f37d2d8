"""Time JPEG bytes to Arrow rows on one GPU, beside a tuned DataLoader loop on the same card.

It runs on a host without Dask, Delta or weights: `PYTHONPATH=tasks python benchmarks/gpu.py`.
The model has the default's architecture and seeded random weights, which take the same time.
Loading and a first pass are left out on both sides. The peer only embeds, and its fastest
arrangement counts. Stillery also measures quality and makes thumbnails.
"""

import json
import statistics
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import transformers
from torch.utils.data import DataLoader

import peer_model
from loader_peer import embed
from photos import FRAME, MORNING, PHOTO, distinct_jpegs
from results import CORES, begin, finish, new_parser
from stillery.ingest.staging import SHARD
from stillery.models.extractor import Extractor
from stillery.support.threads import ahead

LEAST_SPEED_UP, LEAST_FRAMES_PER_SECOND, LEAST_MEAN_COSINE = 2, 6000, 0.99
# As on a GPU worker, with full shards.
TASKS_AT_ONCE, SHARD_FRAMES = 2, 1024


def save_random_model(folder, seed):
    torch.manual_seed(seed)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.SiglipConfig(text_config={"num_hidden_layers": 1})
    transformers.SiglipModel(config).save_pretrained(folder)
    processor = {"size": 224, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))


def extract(extractor, jpegs):
    threads = max(1, len(CORES) // TASKS_AT_ONCE)

    def shard(numbers):
        rows = [{"key": f"{number}.jpg"} for number in numbers]
        files = (jpegs[number] for number in numbers)
        pictures = ahead(lambda jpeg: extractor.decode(jpeg, "a.jpg"), files, threads, 4 * threads)
        extractor.fill_rows(zip(rows, pictures, strict=True))
        return pa.Table.from_pylist(rows, SHARD)

    count = max(TASKS_AT_ONCE, len(jpegs) // SHARD_FRAMES)
    shards = np.array_split(range(len(jpegs)), count)
    return pa.concat_tables(ahead(shard, shards, TASKS_AT_ONCE))


class Decoded:
    def __init__(self, jpegs):
        self.jpegs = jpegs

    def __len__(self):
        return len(self.jpegs)

    def __getitem__(self, number):
        return f"{number}.jpg", peer_model.decode(self.jpegs[number])


def rate(work, repeats):
    """The median rows a second after a first pass, and the embeddings."""
    rows, seconds = work(), []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return len(rows) / statistics.median(seconds), np.stack(rows["embedding"].to_numpy())


def compare(extractor, model, jpegs, options):
    ours, found = rate(partial(extract, extractor, jpegs), options.repeats)
    print(f"  Stillery: {ours:,.1f} frames/s", flush=True)
    peers = {}
    for batch, workers in product(options.batches, options.workers):
        loader = DataLoader(
            Decoded(jpegs),
            batch,
            num_workers=workers,
            pin_memory=options.device == "cuda",
            persistent_workers=True,
            multiprocessing_context="fork",
        )
        name = f"batches of {batch}, {workers} workers"
        peers[name], theirs = rate(partial(embed, model, loader), options.repeats)
        print(f"  DataLoader, {name}: {peers[name]:,.1f} frames/s", flush=True)
    speed_up, cosine = ours / max(peers.values()), float((found * theirs).sum(axis=1).mean())
    print(f"  {speed_up:.2f}x the fastest, whose embeddings agree to a cosine of {cosine:.4f}")
    return {"per_second": ours, "peers": peers, "speed_up": speed_up, "mean_cosine": cosine}


def misses(case):
    if case["speed_up"] < LEAST_SPEED_UP:
        yield f"{case['speed_up']:.2f}x the DataLoader loop, not {LEAST_SPEED_UP}x"
    if case["size"] == FRAME and case["per_second"] < LEAST_FRAMES_PER_SECOND:
        yield f"{case['per_second']:,.0f} frames/s, not {LEAST_FRAMES_PER_SECOND:,}"
    if not case["mean_cosine"] >= LEAST_MEAN_COSINE:
        yield f"a mean cosine of {case['mean_cosine']:.4f} with the peer"


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: no targets")
    parser.add_argument("--frames", type=int, default=16384)
    parser.add_argument("--photos", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 64, 256])
    workers = sorted({max(1, len(CORES) - 2), len(CORES)})
    parser.add_argument("--workers", type=int, nargs="+", default=workers)
    options = parser.parse_args()
    if (on_gpu := options.device == "cuda") and not torch.cuda.is_available():
        parser.error("there is no usable GPU; `--device cpu` only shows that the script runs")
    card = torch.cuda.get_device_name() if on_gpu else "no GPU"
    results = begin(options) | {"card": card, "torch": torch.__version__, "cases": []}
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        save_random_model(Path(folder), options.seed)
        extractor = Extractor(Path(folder), torch.device(options.device), in_bulk=True)
        model = peer_model.Model(folder, options.device)
        for size, count in ((FRAME, options.frames), (PHOTO, options.photos)):
            print(f"{count:,} files of {size}, {card}", flush=True)
            jpegs = list(distinct_jpegs(count, size, options.seed, MORNING))
            case = {"size": size, "files": count} | compare(extractor, model, jpegs, options)
            results["cases"].append(case)
            results["missed"] += [f"{size}: {miss}" for miss in misses(case) if on_gpu]
    finish(results, options)


if __name__ == "__main__":
    main()
