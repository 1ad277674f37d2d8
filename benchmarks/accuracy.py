"""Event boundaries and embedding fidelity on real photos, with default settings.

Needs STILLERY_DATA, the folder that holds `edub-seg-day` and the other labelled sets.
"""

import argparse
import os
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

import stillery
from stillery.config.settings import Settings
from stillery.engine.store import Store
from stillery.frames.tables import FRAMES

SETS = ("edub-seg-day", "sun-scenes", "coco-val", "cufed-albums", "multiview")


def lay_out_as_narrative_clip(data, folder):
    shutil.copytree(
        data / "edub-seg-day/images", folder / "2015/04/01", copy_function=shutil.copyfile
    )


def event_f1(data, store):
    return stillery.evaluate(store, data / "edub-seg-day/labels.csv")["boundary_f1"]


def stored_embeddings(store):
    frames = Store.open(store).published().read(FRAMES, ["key", "embedding"])
    return dict(zip(frames["key"], frames["embedding"], strict=True))


@torch.inference_mode()
def reference_embeddings(source, keys, most, seed=0):
    """For a sample of the keys, what the float32 model gives with its own preprocessing."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tower = transformers.SiglipVisionModel.from_pretrained(Settings().model, dtype=torch.float32)
    processor = transformers.AutoImageProcessor.from_pretrained(Settings().model)
    expected = {}
    for key in random.Random(seed).sample(sorted(keys), min(most, len(keys))):
        photo = ImageOps.exif_transpose(Image.open(source / key)).convert("RGB")
        expected[key] = tower(**processor(photo, return_tensors="pt")).pooler_output[0].numpy()
    return expected


def agreement(found, expected):
    """The cosine of each expected embedding with the one found under its key."""
    pairs = ((np.asarray(found[key]), vector) for key, vector in expected.items())
    return np.array([a @ b / (np.linalg.norm(a) * np.linalg.norm(b)) for a, b in pairs])


def cosines(source, store, most):
    stored = stored_embeddings(store)
    return agreement(stored, reference_embeddings(source, stored, most))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--sample", type=int, default=200, help="frames to compare per set")
    options = parser.parse_args()
    data = Path(os.environ["STILLERY_DATA"])
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            source, store = data / name, Path(scratch, "store")
            if name == "edub-seg-day":
                lay_out_as_narrative_clip(data, source := Path(scratch, "archive"))
            stillery.run(source, store)
            if name == "edub-seg-day":
                print(f"{name}: event boundary F1 {event_f1(data, store):.3f}")
            found = cosines(source, store, options.sample)
            print(
                f"{name}: {len(found)} frames, mean cosine {found.mean():.4f}, "
                f"1st percentile {np.percentile(found, 1):.4f}, worst {found.min():.4f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
