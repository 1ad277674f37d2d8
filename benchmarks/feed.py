"""How much host CPU time a frame costs when a GPU does the rest, and what rate that allows.

All five stages run on a month of 1024x768 JPEGs, from and to S3 and then from disk to S3, on a
worker that is told that it has a card. The card's work is replaced by a stand-in (stand_in.py).
Daft fetches, decodes and resizes the same files, which is what it does before its model. The S3
server's time counts for nobody.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import obstore
import psutil
import s3fs
from distributed import Client
from obstore.store import S3Store

from measure import cpu_seconds, peak_mib, watched
from photos import month
from results import begin, finish, new_parser
from slow_s3 import BUCKET, find_weed
from stillery.support.threads import ahead

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from services import BIN, HOST, free_ports, running, s3_environment, seaweedfs

HERE = Path(__file__).parent
CORES, FEEDERS = 16, 2
MOST_MS, MOST_OF_DAFT, MOST_ALONE_MS, MOST_FOR_S3_MS, MOST_MIB = 1.5, 0.5, 0.15, 0.6, 4e9 / 2**20
STAGES = ("plan", "extract", "merge", "analyze", "export")
# A card can have any number of feeders, and a cluster any number of workers without a card.
ALONE = ("driver", "scheduler")
CUDA_BUILD = "import stillery.runtime.survey as survey; survey.version = lambda _: '2.0'"


def write_month(folder, count, seed):
    bucket = S3Store(BUCKET, client_options={"allow_http": True})

    def write(file):
        key, jpeg = file
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(jpeg)
        obstore.put(bucket, f"archive/{key}", jpeg)

    list(ahead(write, month(count, seed), 4))


def stillery_run(scratch, source, store, frames):
    """CPU milliseconds a frame by process and stage, from the moment that the cluster is up."""
    (port,) = free_ports(1)
    address = f"tcp://{HOST}:{port}"
    private = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    options = ["--nthreads", FEEDERS, "--memory-limit", 0, "--preload", CUDA_BUILD]
    paths = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": "0"}
    with ExitStack() as stack:
        scheduler, worker = (
            psutil.Process(
                stack.enter_context(
                    running([BIN / "dask", *words, *private], scratch / "dask.log", env)
                ).pid
            )
            for words in (["scheduler", "--port", port], ["worker", address, *options])
        )
        with Client(address, timeout=60) as client:
            client.wait_for_workers(1, timeout=60)
        command = [sys.executable, HERE / "stand_in.py", str(source), store, address]
        driver = psutil.Popen(command, env=env, stdout=subprocess.PIPE)
        samples, peak = _sampled(driver, scheduler, worker)
    report = json.loads(driver.stdout.read())
    assert driver.wait() == 0 and report["frames"] == frames
    costs = defaultdict(lambda: dict.fromkeys(STAGES, 0.0))
    for role, at, seconds in samples:
        stage = next((one for one in STAGES if at <= report["ended"][one]), STAGES[-1])
        costs[role][stage] += 1e3 * seconds / frames
    return {"ms": costs, "mib": peak}


def _sampled(driver, scheduler, worker):
    """Each role's CPU seconds since the last look, with the time of that look."""
    roles = {driver: "driver", scheduler: "scheduler"}
    used = {one: cpu_seconds(one) for one in (scheduler, worker, *worker.children(recursive=True))}
    samples, peak, has_ended = [], 0, False
    while not has_ended:
        time.sleep(0.2)
        # Until it is waited for, an ended process still tells its CPU time.
        has_ended = driver.status() == psutil.STATUS_ZOMBIE
        for process in (driver, scheduler, worker, *worker.children(recursive=True)):
            with suppress(psutil.Error):
                if not (role := roles.get(process)):
                    is_feeder = "stillery.runtime.feeder" in process.cmdline()
                    role = "feeders" if is_feeder else "worker"
                before, used[process] = used.get(process, 0), cpu_seconds(process)
                samples.append((role, time.time(), used[process] - before))
                peak = max(peak, peak_mib(process))
    return samples, peak


def daft_run(frames):
    usage = watched([sys.executable, HERE / "daft_feed.py", f"s3://{BUCKET}/archive"])
    assert int(usage.output) == frames
    return 1e3 * usage.cpu_seconds / frames


def show(name, run):
    print(f"{name:12}" + "".join(f"{stage:>9}" for stage in (*STAGES, "all")))
    for role, stages in run["ms"].items():
        print(
            f"  {role:10}"
            + "".join(f"{ms:9.3f}" for ms in (*stages.values(), sum(stages.values())))
        )
    run["roles"] = {role: sum(stages.values()) for role, stages in run["ms"].items()}
    run["total"], alone = sum(run["roles"].values()), max(run["roles"][role] for role in ALONE)
    run["rate"] = min(1e3 * CORES / run["total"], 1e3 / alone)
    line = "  {total:.2f} ms a frame, which allows {rate:,.0f} frames/s on 16 cores; {mib:,} MiB"
    print(line.format(**run), flush=True)
    return run


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--frames", type=int, default=42_000, help="they take 0.6 MB of disk each")
    options = parser.parse_args()
    results, frames, (port,) = begin(options), options.frames, free_ports(1)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(s3_environment(port))
    with tempfile.TemporaryDirectory() as name, seaweedfs(find_weed(), scratch := Path(name), port):
        s3fs.S3FileSystem().mkdir(BUCKET)
        write_month(scratch / "archive", frames, options.seed)
        for case, source in (("s3", f"s3://{BUCKET}/archive"), ("disk", scratch / "archive")):
            run = stillery_run(scratch, source, f"s3://{BUCKET}/store-{case}", frames)
            results[case] = show(f"from {case}", run)
        results["daft"] = daft_run(frames)
    s3, daft = results["s3"], results["daft"]
    print(f"Daft: {daft:.2f} ms a frame, which allows {1e3 * CORES / daft:,.0f} frames/s")
    for target, figure, most in (
        ("ms a frame", s3["total"], MOST_MS),
        ("share of Daft's time", s3["total"] / daft, MOST_OF_DAFT),
        *((f"the {role}'s ms", s3["roles"][role], MOST_ALONE_MS) for role in ALONE),
        ("ms more than from disk", s3["total"] - results["disk"]["total"], MOST_FOR_S3_MS),
        ("MiB of the largest process", s3["mib"], MOST_MIB),
    ):
        if figure > most:
            results["missed"].append(f"{target}: {figure:,.2f}, not at most {most:,.2f}")
    finish(results, options)


if __name__ == "__main__":
    main()
