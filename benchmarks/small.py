"""Time the small things, each as a fresh process from its start to its exit.

`--help`, `status` and `events` must import no torch. A run on 20 photos into a new store may take
twice as long as a process that only imports torch and loads the same model with transformers.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from photos import write_archive
from results import begin, finish, new_parser
from stillery.config.settings import Settings
from stillery.models.recipe import resolve

PHOTOS = 20
MOST_TIMES_LOADING = 2
STILLERY = ["-m", "stillery"]
LOAD_MODEL = """
import sys, torch, transformers
transformers.AutoModel.from_pretrained(sys.argv[1])
"""


def python(*arguments):
    """The seconds that it took, and its standard error."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stderr


def imports_torch(arguments):
    _, log = python("-X", "importtime", *STILLERY, *arguments)
    return "torch" in {line.rpartition("|")[2].strip() for line in log.splitlines()}


def judge(results, target, is_met):
    print(f"{'met' if is_met else 'missed':8}{target}", flush=True)
    if not is_met:
        results["missed"].append(target)


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the median counts")
    options = parser.parse_args()
    results, repeats = begin(options), range(options.repeats)
    model = resolve(Settings().model, None, None).folder()

    with tempfile.TemporaryDirectory() as scratch:
        source, store = Path(scratch, "archive"), Path(scratch, "store")
        write_archive(source, PHOTOS, seed=options.seed)
        run = [*STILLERY, "run", source, "--device", "cpu", "--store"]
        # The first run on a machine also reads the model from disk, and fills its caches.
        seconds = {"first_run": python(*run, store)[0]}
        pairs = [
            (python("-c", LOAD_MODEL, model)[0], python(*run, f"{store}-{number}")[0])
            for number in repeats
        ]
        seconds["load_model"], seconds["run"] = map(statistics.median, zip(*pairs, strict=True))
        ratio = seconds["run"] / seconds["load_model"]
        judge(
            results,
            f"{PHOTOS} photos take {seconds['run']:.1f} s, {ratio:.2f} times the "
            f"{seconds['load_model']:.1f} s of loading the model (at most {MOST_TIMES_LOADING})",
            ratio <= MOST_TIMES_LOADING,
        )
        for arguments in (["--help"], ["status", store], ["events", store]):
            name = arguments[0].lstrip("-")
            seconds[name] = statistics.median(python(*STILLERY, *arguments)[0] for _ in repeats)
            target = f"`{arguments[0]}` takes {seconds[name]:.2f} s, and must import no torch"
            judge(results, target, not imports_torch(arguments))
    finish(results | {"photos": PHOTOS, "seconds": seconds, "times_loading": ratio}, options)


if __name__ == "__main__":
    main()
