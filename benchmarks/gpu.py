"""Time JPEG bytes to embeddings on one GPU, beside a tuned DataLoader loop on the same card.

It runs on a host without Dask, Delta or weights: `PYTHONPATH=tasks python benchmarks/gpu.py`.
The model has the default's architecture and seeded random weights, which take the same time.
Loading and a first pass are left out on both sides. The peer only embeds, and its fastest
arrangement counts. Stillery also reads the tags, measures quality and makes thumbnails, in as many
processes as a GPU worker has.
"""

import json
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

from photos import FRAME, MORNING, PHOTO, distinct_jpegs
from results import CORES, begin, finish, new_parser
from stillery.models.extractor import Extractor
from stillery.support.threads import ahead

LEAST_SPEED_UP, LEAST_FRAMES_PER_SECOND, LEAST_MEAN_COSINE = 2, 10_000, 0.99
THREADS, SHARDS_PER_FEEDER = 2, 3
# Making JPEGs takes longer than anything that is timed, so each is used this many times.
USES = 64


def save_random_model(folder, seed):
    import transformers

    torch.manual_seed(seed)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = transformers.SiglipConfig(text_config={"num_hidden_layers": 1})
    transformers.SiglipModel(config).save_pretrained(folder)
    processor = {"size": 224, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))


@cache
def extractor_of(folder, device):
    torch.set_num_threads(1)
    return Extractor(folder, torch.device(device), in_bulk=True)


def extract_shard(folder, device, paths):
    extractor, rows = extractor_of(folder, device), [{} for _ in paths]
    pictures = ahead(lambda path: extractor.decode(path.read_bytes(), "a.jpg"), paths, THREADS, 64)
    extractor.fill_rows(zip(rows, pictures, strict=True))
    return np.stack([row["embedding"] for row in rows])


def extract(feeders, folder, paths, options):
    size = -(-len(paths) // (SHARDS_PER_FEEDER * options.feeders))
    shards = [paths[start : start + size] for start in range(0, len(paths), size)]
    return np.concatenate(list(feeders.map(partial(extract_shard, folder, options.device), shards)))


class Decoded:
    def __init__(self, paths, decode):
        self.paths, self.decode = paths, decode

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        return f"{number}.jpg", self.decode(self.paths[number].read_bytes())


def rate(work, repeats):
    """The median rows a second after a first pass, and that pass's result."""
    rows, seconds = work(), []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return len(rows) / statistics.median(seconds), rows


def compare(feeders, folder, paths, options):
    import peer_model
    from loader_peer import embed

    ours, found = rate(partial(extract, feeders, folder, paths, options), options.repeats)
    print(f"  Stillery: {ours:,.1f} frames/s", flush=True)
    model, peers = peer_model.Model(folder, options.device), {}
    for batch, workers in product(options.batches, options.workers):
        loader = DataLoader(
            Decoded(paths, peer_model.decode),
            batch,
            num_workers=workers,
            pin_memory=options.device == "cuda",
            persistent_workers=True,
            multiprocessing_context="fork",
        )
        name = f"batches of {batch}, {workers} workers"
        peers[name], theirs = rate(partial(embed, model, loader), options.repeats)
        print(f"  DataLoader, {name}: {peers[name]:,.1f} frames/s", flush=True)
    theirs = np.stack(theirs["embedding"].to_numpy())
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


def write_jpegs(folder, count, size, seed):
    paths = [folder / f"{size[0]}-{number}.jpg" for number in range(-(-count // USES))]
    for path, jpeg in zip(paths, distinct_jpegs(len(paths), size, seed, MORNING), strict=True):
        path.write_bytes(jpeg)
    return (paths * USES)[:count]


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: no targets")
    parser.add_argument("--frames", type=int, default=24576)
    parser.add_argument("--photos", type=int, default=1536)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--feeders", type=int, default=min(8, max(1, len(CORES) // THREADS)))
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 64, 256])
    workers = sorted({max(1, len(CORES) - 2), len(CORES)})
    parser.add_argument("--workers", type=int, nargs="+", default=workers)
    options = parser.parse_args()
    if (on_gpu := options.device == "cuda") and not torch.cuda.is_available():
        parser.error("there is no usable GPU; `--device cpu` only shows that the script runs")
    card = torch.cuda.get_device_name() if on_gpu else "no GPU"
    results = begin(options) | {"card": card, "torch": torch.__version__, "cases": []}
    torch.set_num_threads(1)
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(options.feeders, get_context("spawn")) as feeders,
    ):
        save_random_model(folder := Path(name), options.seed)
        for size, count in ((FRAME, options.frames), (PHOTO, options.photos)):
            print(f"{count:,} files of {size}, {card}", flush=True)
            paths = write_jpegs(folder, count, size, options.seed)
            case = {"size": size, "files": count} | compare(feeders, folder, paths, options)
            results["cases"].append(case)
            results["missed"] += [f"{size}: {miss}" for miss in misses(case) if on_gpu]
    finish(results, options)


if __name__ == "__main__":
    main()
