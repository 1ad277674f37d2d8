"""Time extraction on one GPU, from JPEG bytes to rows, decoding on the GPU and on threads.

Needs only `stillery.media` and `stillery.features`, so it runs on a host without Dask or Delta.
The model has the default's architecture and seeded random weights, which take the same time.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers

from photos import distinct_jpegs
from stillery.features.extractor import Extractor
from stillery.threads import ahead

DISTINCT = 256


def save_random_model(folder):
    torch.manual_seed(0)
    transformers.logging.set_verbosity_error()
    config = transformers.SiglipConfig(text_config={"num_hidden_layers": 1})
    transformers.SiglipModel(config).save_pretrained(folder)
    processor = {"size": 224, "resample": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))


def frames_per_second(extractor, jpegs, threads):
    started = time.perf_counter()
    rows = [{} for _ in jpegs]
    pictures = ahead(lambda jpeg: extractor.decode(jpeg, "a.jpg"), jpegs, threads, window=256)
    extractor.fill_rows(zip(rows, pictures, strict=True))
    assert all("embedding" in row for row in rows)
    return len(jpegs) / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=4096)
    frames = parser.parse_args().frames
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        save_random_model(Path(folder))
        extractor = Extractor(Path(folder), torch.device("cuda"))
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores, torch {torch.__version__}")
    for size, share in (((1024, 768), 1), ((4032, 3024), 8)):
        jpegs = list(distinct_jpegs(DISTINCT // share, size)) * (frames // DISTINCT)
        for place, threads in (("GPU", 2), ("threads", os.cpu_count())):
            extractor.decodes_on_gpu = place == "GPU"
            rates = [frames_per_second(extractor, jpegs, threads) for _ in range(3)]
            print(f"{size}, decoded on {place}: {statistics.median(rates):,.0f} frames/s")


if __name__ == "__main__":
    main()
