"""Time a whole `stillery run` beside Daft, which only embeds the same JPEGs with the same model.

Each is a fresh process, timed from its start to its exit, with the model already downloaded.
"""

import argparse
import json
import os
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from measure import timed
from photos import distinct_jpegs
from stillery.features.recipe import resolve
from stillery.settings import Settings

LEAST_SPEED_UP = {"float32": 2.5, "bfloat16": 1}
MOST_WORKER_MIB = 2e9 / 2**20


def write_archive(folder, frames, seed):
    for index, jpeg in enumerate(distinct_jpegs(frames, seed=seed)):
        taken = datetime(2026, 6, 1, 7) + timedelta(seconds=30 * index)
        path = folder / f"{taken:%Y/%m/%d/%H%M%S}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(jpeg)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--daft-replicas", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--daft-batch", type=int, default=2)
    parser.add_argument("--peers", nargs="*", default=list(LEAST_SPEED_UP), choices=LEAST_SPEED_UP)
    options = parser.parse_args()
    model = resolve(Settings().model, None, None).folder()

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "archive")
        write_archive(source, options.frames, options.seed)
        command = [sys.executable, "-m", "stillery", "run", source, "--store", f"{scratch}/store"]
        ours, output, peak = timed([*command, "--device", "cpu", "--json"])
        report = json.loads(output)
        assert report["embedded"] == options.frames
        print(f"Stillery: {ours:.1f} s, {options.frames / ours:.1f} frames/s, {report['seconds']}")
        print(f"Largest process: {peak} MiB", flush=True)
        missed = peak >= MOST_WORKER_MIB
        for dtype in options.peers:
            out, peer = Path(scratch, dtype), Path(__file__).with_name("daft_peer.py")
            tuning = (options.daft_replicas, options.daft_batch)
            theirs, _, _ = timed([sys.executable, peer, source, out, model, dtype, *tuning])
            assert pq.read_table(out).num_rows == options.frames
            rate = options.frames / theirs
            print(f"Daft {dtype}: {theirs:.1f} s, {rate:.1f} frames/s; we are {theirs / ours:.2f}x")
            missed |= theirs / ours < LEAST_SPEED_UP[dtype]
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()
