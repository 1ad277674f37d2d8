"""Time a whole `stillery run` beside peers that only embed the same JPEGs and write Parquet.

Each is a fresh process, timed from its start to its exit, after one small run that fills the
caches. In the S3 cases each also writes to S3, and the server shares the cores. A sample of each
program's embeddings is compared with the float32 model's. `peer_model.py` and
`openvino_peer.py` have the peers' tuning. Converting the model for OpenVINO is not timed.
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
FLOAT_PEERS = ["daft", "loader"]
PEERS = [*FLOAT_PEERS, "openvino"]
WARM_UP_FRAMES = 8

# Against the faster float peer. All programs share the decoding, which is much of a photo's cost.
LEAST_SPEED_UPS = {"frames-disk": 2, "frames-s3": 1.8, "photos-disk": 1.5, "photos-s3": 1.5}
LEAST_MEAN_COSINE, LEAST_FIRST_PERCENTILE = 0.99, 0.97
MOST_WORKER_MIB = 2e9 / 2**20


def command(program, source, out, models):
    if program == "stillery":
        options = ["--store", out, "--device", "cpu", "--json"]
        return [sys.executable, "-m", "stillery", "run", source, *options]
    script = Path(__file__).with_name(f"{program}_peer.py")
    return [sys.executable, script, source, out, models[program]]


def peer_models(peers, scratch):
    """The folder from which each peer loads the model."""
    folder = resolve(Settings().model, None, None).folder()
    models = dict.fromkeys(peers, folder)
    if "openvino" in peers:
        from openvino_peer import convert

        models["openvino"] = scratch / "openvino"
        convert(folder, models["openvino"])
    return models


def embeddings(program, source, out):
    if program == "stillery":
        return stored_embeddings(out)
    filesystem, folder = url_to_fs(out)
    rows = pq.read_table(filesystem.glob(f"{folder}/*.parquet"), filesystem=filesystem)
    keys = [path.rpartition(f"{source}/")[2] for path in rows["path"].to_pylist()]
    return dict(zip(keys, rows["embedding"].to_numpy(), strict=True))


def measure(program, source, out, models, keys, expected, requests):
    requests.clear()
    os.sync()  # No program should pay for the writes of the one before.
    usage = watched(command(program, source, out, models))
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
    if case["speed_up"] and case["speed_up"] < (least := LEAST_SPEED_UPS[case["name"]]):
        yield f"{case['speed_up']:.2f}x the faster float peer, not {least}x"
    if case["against_openvino"] and case["against_openvino"] <= 1:
        yield f"{case['against_openvino']:.2f}x OpenVINO, not ahead of it"
    for program, figures in case["programs"].items():
        mean, low = figures["mean_cosine"], figures["first_percentile"]
        if not (mean >= LEAST_MEAN_COSINE and low >= LEAST_FIRST_PERCENTILE):
            yield f"{program} has a mean cosine of {mean:.4f}, and a 1st percentile of {low:.4f}"
    if (peak := case["programs"]["stillery"]["peak_mib"]) >= MOST_WORKER_MIB:
        yield f"a process of {peak} MiB"


def speed_up(programs, peers):
    """Stillery's speed over that of the fastest of these peers, if any of them ran."""
    best = min((programs[peer]["seconds"] for peer in peers if peer in programs), default=None)
    return best and best / programs["stillery"]["seconds"]


def run_cases(kind, options, scratch, models, s3):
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
                *(program, f"{root}/{kind}", f"{root}/{name}-{program}", models),
                *(keys, expected, requests),
            )
            for program in ["stillery", *options.peers]
        }
        if floats := speed_up(programs, FLOAT_PEERS):
            print(f"  {floats:.2f}x the faster float peer", flush=True)
        if openvino := speed_up(programs, ["openvino"]):
            print(f"  {openvino:.2f}x OpenVINO", flush=True)
        ratios = {"speed_up": floats, "against_openvino": openvino}
        inputs = {"files": count, "size": SIZES[kind], "mean_bytes": mean_bytes}
        inputs |= {"latency_ms": round(latency_s * 1000), "sample": len(expected)}
        yield {"name": name, **inputs, "programs": programs, **ratios}


def warm_up(programs, scratch, models, seed):
    write_archive(source := scratch / "warm-up", WARM_UP_FRAMES, seed=seed + 1)
    return {
        program: watched(command(program, source, f"{source}-{program}", models)).seconds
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
    packages = {"stillery", "torch", "transformers"} | ({"daft", "openvino"} & set(options.peers))
    results["versions"] = {name: version(name) for name in sorted(packages)}

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3 = weed and stack.enter_context(slow_s3(weed, scratch / "s3"))
        programs, models = ["stillery", *options.peers], peer_models(options.peers, scratch)
        results["warm_up_seconds"] = warm_up(programs, scratch, models, options.seed)
        for kind in dict.fromkeys(name.partition("-")[0] for name in options.cases):
            for case in run_cases(kind, options, scratch, models, s3):
                results["cases"].append(case)
                results["missed"] += [f"{case['name']}: {miss}" for miss in misses(case)]
                save(results, options)
    finish(results, options)


if __name__ == "__main__":
    main()
