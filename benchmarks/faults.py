"""Disturb runs at random steps, and check that the next run ends with an undisturbed run's tables.

The S3 server is SeaweedFS where STILLERY_TEST_WEED names its program, and otherwise moto. The
disk that fills up is a small tmpfs, in a mount namespace of the campaign's own.

Of the trials, `hit` met their fault; the disturbed run then `finished`, `failed` or was `killed`.
Tables are `exact` if equal bit for bit. They are not `wrong` if they differ only by float rounding
or, after a run was published with files left to retry, in scenes' ids and in `links`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import cycle, islice
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faults_campaign import campaign
from faults_kinds import KINDS

UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
IN_NAMESPACE = "FAULTS_MOUNT_NAMESPACE"
COLUMNS = ("trials", "disk", "s3", "hit", "finished", "failed", "killed", "exact", "wrong")


def enter_namespace():
    """Start again where mounting touches nothing else, and say whether that is possible here."""
    if os.environ.get(IN_NAMESPACE) == str(os.getpid()):
        return True
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        return False
    environment = os.environ | {IN_NAMESPACE: str(os.getpid())}
    return os.execvpe("unshare", [*UNSHARE, *sys.orig_argv], environment)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="trials at a time")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    parser.add_argument("--only", nargs="+", type=int, metavar="N", help="repeat these trials")
    options = parser.parse_args()
    has_small_disk = enter_namespace()
    trials = list(enumerate(islice(cycle(options.kinds), options.runs)))
    trials = [trials[number] for number in options.only] if options.only else trials
    if not has_small_disk:
        print("No mount namespace is to be had here, so no disk is filled.")
        trials = [trial for trial in trials if trial[1] != "full disk"]
    counts = defaultdict(Counter)

    def note(result):
        marks = ["trials", result.place, result.ending]
        marks += ["hit"] * bool(result.step) + ["wrong"] * bool(result.problems)
        counts[result.kind].update(marks + ["exact"] * result.is_exact)
        where = f"{result.number} {result.kind} on {result.place}, at {result.step}"
        print(f"{where}: {result.ending}", *result.problems, sep="\n  WRONG: ", file=sys.stderr)

    with tempfile.TemporaryDirectory(prefix="faults-") as folder:
        campaign(Path(folder).resolve(), options.seed, trials, options.jobs, has_small_disk, note)
    total = sum(counts.values(), Counter())
    print(f"{'':24}", *(f"{column:>8}" for column in COLUMNS))
    for kind, count in (counts | {"all": total}).items():
        print(f"{kind:24}", *(f"{count[column]:8}" for column in COLUMNS))
    sys.exit(bool(total["wrong"]))


if __name__ == "__main__":
    main()
