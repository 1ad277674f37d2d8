"""Stillery's own worker processes against Dask's LocalCluster with a nanny.

Each program imports what a run does, starts one worker, has it import the model's code, and exits.
The best of three counts. Each is also tried as a script without `if __name__ == "__main__"`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = {
    "Stillery": """
from stillery.config.settings import Settings
from stillery.runtime.local_workers import LocalWorkers
(workers := LocalWorkers(Settings())).start(for_model=True)
from stillery.stages.runner import Cluster, Location
from stillery.runtime.worker import import_torch
cluster = Cluster(Settings(), Location.parse("."), workers)
list(cluster.run([import_torch]))
cluster.close()
""",
    "LocalCluster": """
import stillery.stages.runner
from distributed import Client, LocalCluster
from stillery.runtime.worker import import_torch
options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
options |= {"preload": "stillery.ingest.extract", "scheduler_kwargs": {"dashboard": False}}
with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
    client.submit(import_torch).result()
""",
}


def seconds(script, text):
    """None if it fails or hangs."""
    script.write_text(text)
    started = time.perf_counter()
    command = ["timeout", "30", sys.executable, script]
    failed = subprocess.run(command, cwd=script.parent, capture_output=True).returncode
    return None if failed else time.perf_counter() - started


with tempfile.TemporaryDirectory() as scratch:
    (Path(scratch) / "lease").mkdir()
    script = Path(scratch) / "program.py"
    for name, text in PROGRAMS.items():
        guarded = 'if __name__ == "__main__":' + text.replace("\n", "\n    ")
        best = min(seconds(script, guarded) for _ in range(3))
        print(f"{name}: {best:.1f} s; unguarded, it {'runs' if seconds(script, text) else 'fails'}")
