"""Time a whole `stillery run` on a GPU host, from start to exit, on a month of JPEGs on disk.

The model has the default's architecture and seeded random weights, and the vocabulary has seeded
embeddings, so nothing is downloaded.
"""

import json
import sys
import tempfile
from pathlib import Path

from gpu import save_random_model
from lifelog import stage_prompts
from measure import watched
from photos import month
from results import begin, finish, new_parser
from stand_in import WIDTH
from stillery.models.recipe import resolve

parser = new_parser(__doc__)
parser.add_argument("--frames", type=int, default=42_000, help="they take 0.3 MB of disk each")
parser.add_argument("--device", default="cuda")
options = parser.parse_args()
results = begin(options)
with tempfile.TemporaryDirectory() as scratch:
    source, store, model = (Path(scratch) / name for name in ("archive", "store", "model"))
    for key, jpeg in month(options.frames, options.seed):
        (source / key).parent.mkdir(parents=True, exist_ok=True)
        (source / key).write_bytes(jpeg)
    save_random_model(model, options.seed)
    (model / "tokenizer.json").write_text("{}")  # Only its presence is checked.
    stage_prompts(store, resolve(str(model), None, None), WIDTH, options.seed)
    command = [sys.executable, "-m", "stillery", "run", source, "--store", store, "--json"]
    usage = watched([*command, "--model", model, "--device", options.device])
report = json.loads(usage.output)
assert report["embedded"] == report["frames"] == options.frames
results |= {"seconds": usage.seconds, "stages": report["seconds"], "mib": usage.peak_mib}
print("{seconds:.1f} s, {stages}; the largest process took {mib:,} MiB".format(**results))
finish(results, options)
