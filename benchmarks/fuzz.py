"""Fuzz every parser of ours, under a memory cap and a CPU-time cap for each input.

    python benchmarks/fuzz.py [--seconds N] [--seed N] [--keep FOLDER] [TARGET ...]

Anything but a result or one of Stillery's own errors is a fault, and so is a result that breaks
the merge of a night. The exit status is 1 if there is any.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fuzzing import CPU_S, MEMORY_BYTES, TARGETS, Fuzzer, mutated


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=10, help="CPU time for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that show faults")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown)!r}")

    print(f"Caps: {MEMORY_BYTES >> 30} GiB, and {CPU_S} s of CPU time for each input")
    print(f"{'target':18}{'inputs':>8}{'read':>8}{'refused':>8}{'faults':>8}{'slowest s':>11}")
    faults = 0
    with Fuzzer() as fuzzer:
        for name in arguments.targets or TARGETS:
            outcome = fuzzer.run(name, arguments.seed, seconds=arguments.seconds)
            counts = outcome.counts
            figures = (counts.total(), counts["read"], counts["refused"], len(outcome.faults))
            columns = "".join(f"{figure:8,}" for figure in figures)
            print(f"{name:18}{columns}{outcome.slowest_s:11.2f}", flush=True)
            faults += len(outcome.faults)
            for kind, (number, message) in outcome.faults.items():
                print(f"  input {number}: {kind}: {message!r}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    path = arguments.keep / f"{name}-{arguments.seed}-{number}"
                    path.write_bytes(mutated(name, arguments.seed, number))
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
