"""Two one-core Dask workers against one, and how many GPUs a scheduler and a driver can feed.

The speed-up is that of the extract stage on a second night, when the model is loaded. The first
night, which loads it and embeds the vocabulary, is reported too.
The scheduler and the driver share the workers' cores.

CPU time per shard is measured twice, and the larger figure counts: on real extraction of many small
shards with a tiny model, and on shards of the real size that the workers only count.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import polars as pl
import pyarrow.parquet as pq
import transformers
from distributed import Client

import stillery
from measure import cpu_seconds
from photos import MORNING, write_archive
from results import CORES, begin, finish, new_parser
from stillery.config.settings import Settings
from stillery.engine.store import as_arrow
from stillery.ingest import shards
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from archives import save_tiny_model
from services import BIN, HOST, free_ports, running

LEAST_SPEED_UP = 1.85
GPU_FRAMES_PER_SECOND = 6000
# Enough shards that each worker loads the model.
FIRST_NIGHT_FRAMES = 32
SMALL_SHARD_FRAMES, SMALL_SIZE, FRAME_BYTES = 8, (96, 72), 250_000


@contextmanager
def pinned_cluster(folder, workers):
    """Yield the scheduler's address and process."""
    (port,) = free_ports(1)
    address = f"tcp://{HOST}:{port}"
    private = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    with ExitStack() as stack:
        command = [BIN / "dask", "scheduler", "--port", port, *private]
        scheduler = stack.enter_context(running(command, folder / "scheduler.log"))
        for core in CORES[:workers]:
            command = ["taskset", "-c", core, BIN / "dask", "worker", address, "--nthreads", 1]
            stack.enter_context(running([*command, *private], folder / "workers.log"))
        with Client(address, timeout=60) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address, scheduler


def two_nights(scratch, workers, frames):
    """The seconds of each stage, on each night."""
    source, store, nights = scratch / f"archive-{workers}", scratch / f"store-{workers}", {}
    with pinned_cluster(scratch, workers) as (address, _):
        for night, count in (("first", FIRST_NIGHT_FRAMES), ("second", frames)):
            shutil.copytree(scratch / night, source, copy_function=os.link, dirs_exist_ok=True)
            report = stillery.run(source, store, scheduler=address, device="cpu", threads=workers)
            assert report["embedded"] == count
            print(f"{workers} workers, {night} night, {count:,} frames: {report['seconds']}")
            nights[night] = report["seconds"]
    return nights


def scaling(scratch, frames, seed):
    write_archive(scratch / "first", FIRST_NIGHT_FRAMES, seed=seed + 1)
    write_archive(scratch / "second", frames, seed=seed, start=MORNING + timedelta(days=1))
    one, two = (two_nights(scratch, workers, frames) for workers in (1, 2))

    def ratio(seconds):
        return seconds(one) / seconds(two)

    ratios = {
        "speed_up": ratio(lambda run: run["second"]["extract"]),
        "with_loading": ratio(lambda run: run["first"]["extract"] + run["second"]["extract"]),
        "all_stages": ratio(lambda run: sum(run["second"].values())),
    }
    line = (
        "Two workers extract {speed_up:.2f}x as fast as one with the model loaded, and "
        "{with_loading:.2f}x with its loading. All stages of the second night: {all_stages:.2f}x"
    )
    print(line.format(**ratios), flush=True)
    return {"frames": frames, "one": one, "two": two, **ratios}


def cost_per_shard(scheduler, work):
    """CPU time, upkeep included. `work` returns its shards' sizes. This process is the driver."""
    scheduler_s, driver_s = cpu_seconds(scheduler), time.process_time()
    sizes = work()
    return {
        "shards": len(sizes),
        "frames": max(sizes),
        "scheduler_ms": (cpu_seconds(scheduler) - scheduler_s) * 1e3 / len(sizes),
        "driver_ms": (time.process_time() - driver_s) * 1e3 / len(sizes),
    }


def extract_small_shards(stage, store):
    with patch.object(shards, "_MOST_COST", SMALL_SHARD_FRAMES):
        stage("extract")
    return [pq.read_metadata(file).num_rows for file in store.glob("staging/*/files/*.parquet")]


def count_full_shards(cluster, frames):
    """What the extract stage does on the driver, with `len` in place of extraction."""
    number = pl.int_range(frames)
    listing = pl.select(
        key=pl.format("owner/2026/06/01/{}.jpg", number.cast(pl.String).str.zfill(9)),
        size=FRAME_BYTES,
        token=pl.format("{}{}", number.hash(1), number.hash(2)),
        is_recording=False,
    )
    work = shards.file_shards(listing, Location("memory", "archive"), lambda _: shards._MOST_COST)
    objects = (as_arrow(one.select("key", "size", "token")) for one in work)
    return list(cluster.run(partial(len, some) for some in objects))


def load(scratch, count, seed):
    source, store = scratch / "small", scratch / "small-store"
    write_archive(source, count * SMALL_SHARD_FRAMES, SMALL_SIZE, seed)
    transformers.logging.set_verbosity_error()
    model = save_tiny_model(scratch / "tiny")
    with pinned_cluster(scratch, 2) as (address, scheduler):
        settings = {"scheduler": address, "device": "cpu", "model": model}
        stage = partial(stillery.run_stage, run_id="load", source=source, store=store, **settings)
        stage("plan")
        small = cost_per_shard(scheduler, partial(extract_small_shards, stage, store))
        with closing(Cluster(Settings(**settings), Location.parse(store))) as cluster:
            frames = count * shards._MOST_COST
            full = cost_per_shard(scheduler, partial(count_full_shards, cluster, frames))
    line = "{shards} shards of {frames:,}: scheduler {scheduler_ms:.1f} ms, driver {driver_ms:.1f}"
    print(*(line.format(**cost) + " ms each" for cost in (small, full)), sep="\n")
    shard_ms, gpus = 1e3 * full["frames"] / GPU_FRAMES_PER_SECOND, {}
    print(f"A GPU at {GPU_FRAMES_PER_SECOND:,} frames/s takes a shard every {shard_ms:.0f} ms")
    for part in ("scheduler", "driver"):
        gpus[part] = int(shard_ms / max(small[f"{part}_ms"], full[f"{part}_ms"]))
        print(f"One {part}, with a core of its own, can feed at most {gpus[part]} GPUs")
    return {"small": small, "full": full, "gpus": gpus}


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--frames", type=int, default=960, help="0 leaves out the speed-up")
    parser.add_argument("--shards", type=int, default=500, help="0 leaves out the load")
    options = parser.parse_args()
    if len(CORES) < 2:
        parser.error("two cores are needed")
    results = begin(options)
    with tempfile.TemporaryDirectory() as scratch:
        if options.frames:
            results["scaling"] = scaling(Path(scratch), options.frames, options.seed)
            if (speed_up := results["scaling"]["speed_up"]) < LEAST_SPEED_UP:
                results["missed"].append(f"two workers give {speed_up:.2f}x, not {LEAST_SPEED_UP}x")
        if options.shards:
            results["load"] = load(Path(scratch), options.shards, options.seed)
    finish(results, options)


if __name__ == "__main__":
    main()
