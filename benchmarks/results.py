"""How a benchmark with targets starts and ends: a fresh seed, JSON, and status 1 on a miss."""

import argparse
import json
import os
import platform
import re
import secrets
import sys
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))


def new_parser(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbits(32), help="default: fresh")
    parser.add_argument("--out", type=Path, metavar="FILE.json")
    return parser


def begin(options):
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    print(f"Seed {options.seed}, {len(CORES)} cores of {processor}", flush=True)
    return {"seed": options.seed, "cores": len(CORES), "processor": processor, "missed": []}


def save(results, options):
    if options.out:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(results, indent=2) + "\n")


def finish(results, options):
    save(results, options)
    sys.exit("\n".join(f"Missed: {miss}" for miss in results["missed"]) or 0)
