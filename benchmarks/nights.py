"""Run night after night with a tiny model, and see that files, bytes and time stay bounded.

Most nights bring a few photos, some delete one, and some bring nothing. The stages are the real
ones, on a cluster that stays up. Their clock moves on by a day each night. Delta's own does not,
so its checkpoints keep the names of removed files that it would drop after a week.
"""

import argparse
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

import psutil

import stillery
from stillery.commands.verify import verify_store
from stillery.engine.store import Store
from stillery.stages.catalog import CATALOG

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from archives import BLUE, GREEN, RED, Archive, save_tiny_model
from services import dask_cluster

FIRST_NIGHT = datetime(2025, 1, 1, 23, tzinfo=UTC)
CLOCK_USERS = ("stages.publish", "stages.plan", "engine.cleaning")
PHOTOS_A_DAY, IDLE_SHARE, DELETION_SHARE = 8, 0.2, 0.15
NIGHTS_A_LINE = 30
# How much more than the first lines' the last line's files of history may be.
MOST_GROWTH = 1.5


class Clock(datetime):
    night = FIRST_NIGHT

    @classmethod
    def now(cls, tz=None):
        return cls.night


def change(archive, keys, rng):
    """Says whether anything changed."""
    if keys and rng.random() < IDLE_SHARE:
        return False
    if keys and rng.random() < DELETION_SHARE:
        archive.remove(keys.pop(rng.randrange(len(keys))))
    morning = Clock.night.replace(hour=8, tzinfo=None)
    keys += archive.clip(morning, PHOTOS_A_DAY, rng.choice([RED, GREEN, BLUE]))
    return True


def cpu_seconds():
    """Of this process, the scheduler and the worker."""
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in [me, *me.children(recursive=True)])


def contents(store):
    """Files of history are all but the published tables' data and the pages."""
    tables = Store.open(store).published()
    sizes = {path: path.stat().st_size for path in store.rglob("*") if path.is_file()}
    published = sum(len(tables.files(table)) for table in CATALOG.versioned)
    pages = sum(path.is_relative_to(store / "site") for path in sizes)
    return {
        "frames": tables.run["counts"]["frames"],
        "files": len(sizes),
        "history": len(sizes) - published - pages,
        "log entries": sum(path.parent.name == "_delta_log" for path in sizes),
        "bytes/frame": sum(sizes.values()) // tables.run["counts"]["frames"],
    }


def print_line(nights, held, timings):
    cells = {"nights": nights, **held}
    for kind in ("new", "idle"):
        for clock in ("wall", "CPU"):
            seconds = [timing[clock] for timing in timings if timing["kind"] == kind]
            cells[f"{kind} {clock} s"] = f"{median(seconds):.2f}" if seconds else "-"
    if nights <= NIGHTS_A_LINE:
        print(*(f"{name:>11}" for name in cells))
    print(*(f"{value:>11}" for value in cells.values()), flush=True)


def simulate(nights, scratch, options):
    archive, store = Archive(scratch / "archive"), scratch / "store"
    rng, keys, timings, history = random.Random(0), [], [], []
    for night in range(1, nights + 1):
        Clock.night = FIRST_NIGHT + timedelta(night - 1)
        kind = "new" if change(archive, keys, rng) else "idle"
        started, cpu = time.perf_counter(), cpu_seconds()
        report = stillery.run(archive.root, store, **options)
        wall = time.perf_counter() - started
        stages = report["seconds"] | {"other": wall - sum(report["seconds"].values())}
        timings.append({"kind": kind, "wall": wall, "CPU": cpu_seconds() - cpu, "stages": stages})
        if night % NIGHTS_A_LINE == 0 or night == nights:
            print_line(night, held := contents(store), timings[-NIGHTS_A_LINE:])
            history.append(held["history"])
    for kind in ("new", "idle"):
        if last := [one["stages"] for one in timings[-NIGHTS_A_LINE:] if one["kind"] == kind]:
            means = (f"{name} {mean(one[name] for one in last):.2f}" for name in last[0])
            print(f"Mean seconds of the last {kind} nights:", ", ".join(means))
    verdict = verify_store(Store.open(store))
    print(f"verify: {len(verdict['problems'])} problems in {verdict['files']:,} files")
    is_whole = verdict["ok"] and verdict["rows"]["frames"] == len(keys)
    return is_whole and history[-1] <= MOST_GROWTH * mean(history[:3])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=365)
    nights = parser.parse_args().nights
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for module in CLOCK_USERS:
            stack.enter_context(patch(f"stillery.{module}.datetime", Clock))
        scheduler = stack.enter_context(dask_cluster(scratch))
        options = {"model": save_tiny_model(scratch / "model"), "scheduler": scheduler}
        is_met = simulate(nights, scratch, options)
    sys.exit(0 if is_met else "A target was missed.")


if __name__ == "__main__":
    main()
