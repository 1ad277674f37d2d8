"""Time a whole `stillery run` beside peers that only embed the same JPEGs and write Parquet.

Each is a fresh process, timed from its start to its exit, after one small run that fills the
caches. In the S3 cases each also writes to S3, and the server shares the cores. A sample of each
program's embeddings is compared with the float32 model's. `peer_model.py` has the peers' tuning.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from fsspec import url_to_fs

from accuracy import agreement, reference_embeddings, stored_embeddings
from measure import watched
from photos import FRAME, PHOTO, write_archive
from results import begin, finish, new_parser, save
from slow_s3 import BUCKET, LATENCY_S, find_weed, slow_s3
from stillery.config.settings import Settings
from stillery.models.recipe import resolve

SIZES = {"frames": FRAME, "photos": PHOTO}
CASES = [f"{kind}-{place}" for kind in SIZES for place in ("disk", "s3")]
PEERS = ["daft", "loader"]
WARM_UP_FRAMES = 8

LEAST_SPEED_UP = 2
LEAST_MEAN_COSINE, LEAST_FIRST_PERCENTILE = 0.99, 0.97
MOST_WORKER_MIB = 2e9 / 2**20


def command(program, source, out, model):
    if program == "stillery":
        options = ["--store", out, "--device", "cpu", "--json"]
        return [sys.executable, "-m", "stillery", "run", source, *options]
    return [sys.executable, Path(__file__).with_name(f"{program}_peer.py"), source, out, model]


def embeddings(program, source, out):
    if program == "stillery":
        return stored_embeddings(out)
    filesystem, folder = url_to_fs(out)
    rows = pq.read_table(filesystem.glob(f"{folder}/*.parquet"), filesystem=filesystem)
    keys = [path.rpartition(f"{source}/")[2] for path in rows["path"].to_pylist()]
    return dict(zip(keys, rows["embedding"].to_numpy(), strict=True))


def measure(program, source, out, model, keys, expected, requests):
    requests.clear()
    os.sync()  # No program should pay for the writes of the one before.
    usage = watched(command(program, source, out, model))
    counts = Counter(requests)
    found = embeddings(program, source, out)
    assert found.keys() == set(keys), f"{program} did not embed every file"
    cosines = agreement(found, expected)
    figures = {
        "seconds": usage.seconds,
        "per_second": len(keys) / usage.seconds,
        "cpu_seconds": usage.cpu_seconds,
        "peak_mib": usage.peak_mib,
        "requests": counts,
        "mean_cosine": float(cosines.mean()),
        "first_percentile": float(np.percentile(cosines, 1)),
    }
    if program == "stillery":
        report = json.loads(usage.output)
        assert report["embedded"] == len(keys), "some files were copies"
        figures["stages"] = report["seconds"]
    line = (
        "  {program:8} {seconds:6.1f} s {per_second:6.1f}/s, CPU {cpu_seconds:.0f} s, {peak_mib} "
        "MiB, cosine {mean_cosine:.4f}, 1st percentile {first_percentile:.4f}"
    )
    details = filter(None, [figures.get("stages"), dict(counts)])
    print(line.format(program=program, **figures), *details, flush=True)
    return figures


def misses(case):
    if case["speed_up"] and case["speed_up"] < LEAST_SPEED_UP:
        yield f"{case['speed_up']:.2f}x the faster peer, not {LEAST_SPEED_UP}x"
    for program, figures in case["programs"].items():
        mean, low = figures["mean_cosine"], figures["first_percentile"]
        if not (mean >= LEAST_MEAN_COSINE and low >= LEAST_FIRST_PERCENTILE):
            yield f"{program} has a mean cosine of {mean:.4f}, and a 1st percentile of {low:.4f}"
    if (peak := case["programs"]["stillery"]["peak_mib"]) >= MOST_WORKER_MIB:
        yield f"a process of {peak} MiB"


def run_cases(kind, options, scratch, model, s3):
    """The cases of one picture size, which share their files."""
    folder, count = scratch / kind, getattr(options, kind)
    keys = write_archive(folder, count, SIZES[kind], options.seed)
    mean_bytes = sum((folder / key).stat().st_size for key in keys) // count
    expected = reference_embeddings(folder, keys, options.sample, options.seed)
    for name in (name for name in options.cases if name.startswith(kind)):
        root, latency_s, requests = scratch, 0, []
        if name.endswith("s3"):
            proxy, direct = s3
            root, latency_s, requests = f"s3://{BUCKET}", LATENCY_S, proxy.requests
            direct.put(f"{folder}/", f"{root}/{kind}/", recursive=True, batch_size=8)
        print(f"{name}: {count:,} files of {SIZES[kind]}, {mean_bytes / 1e6:.2f} MB", flush=True)
        programs = {
            program: measure(
                *(program, f"{root}/{kind}", f"{root}/{name}-{program}", model),
                *(keys, expected, requests),
            )
            for program in ["stillery", *options.peers]
        }
        best = min((programs[peer]["seconds"] for peer in options.peers), default=None)
        if speed_up := best and best / programs["stillery"]["seconds"]:
            print(f"  {speed_up:.2f}x the faster peer", flush=True)
        inputs = {"files": count, "size": SIZES[kind], "mean_bytes": mean_bytes}
        inputs |= {"latency_ms": round(latency_s * 1000), "sample": len(expected)}
        yield {"name": name, **inputs, "programs": programs, "speed_up": speed_up}


def warm_up(programs, scratch, model, seed):
    write_archive(source := scratch / "warm-up", WARM_UP_FRAMES, seed=seed + 1)
    return {
        program: watched(command(program, source, f"{source}-{program}", model)).seconds
        for program in programs
    }


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--frames", type=int, default=1920, help="default: a wearable's day")
    parser.add_argument("--photos", type=int, default=600)
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--sample", type=int, default=100, help="embeddings to compare per case")
    options = parser.parse_args()
    weed = any(name.endswith("s3") for name in options.cases) and find_weed()
    results = begin(options) | {"model": Settings().model, "cases": []}
    packages = {"stillery", "torch", "transformers"} | ({"daft"} & set(options.peers))
    results["versions"] = {name: version(name) for name in sorted(packages)}
    model = resolve(Settings().model, None, None).folder()

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = weed and stack.enter_context(slow_s3(weed, scratch / "s3"))
        programs = ["stillery", *options.peers]
        results["warm_up_seconds"] = warm_up(programs, scratch, model, options.seed)
        for kind in dict.fromkeys(name.partition("-")[0] for name in options.cases):
            for case in run_cases(kind, options, scratch, model, s3):
                results["cases"].append(case)
                results["missed"] += [f"{case['name']}: {miss}" for miss in misses(case)]
                save(results, options)
    finish(results, options)


if __name__ == "__main__":
    main()
