"""The peer: Daft embeds a folder of JPEGs and writes Parquet.

Usage: daft_peer.py SOURCE OUT MODEL DTYPE REPLICAS BATCH
"""

import os
import sys

os.environ.update(DO_NOT_TRACK="1", DAFT_ANALYTICS_ENABLED="0", DAFT_PROGRESS_BAR="0")

import daft
import numpy as np
import torch
import transformers

source, out, model, dtype, replicas, batch = sys.argv[1:]


@daft.cls(max_concurrency=int(replicas))
class Embed:
    def __init__(self):
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // int(replicas)))
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.tower = transformers.SiglipVisionModel.from_pretrained(model).to(getattr(torch, dtype))

    @daft.method.batch(
        return_dtype=daft.DataType.list(daft.DataType.float32()), batch_size=int(batch)
    )
    def __call__(self, images):
        pixels = torch.from_numpy(np.stack(images.to_pylist())).permute(0, 3, 1, 2) / 127.5 - 1
        with torch.inference_mode():
            pooled = self.tower(pixel_values=pixels.to(self.tower.dtype)).pooler_output
        return list(torch.nn.functional.normalize(pooled.float()).numpy())


images = daft.col("path").download().decode_image(mode="RGB").resize(224, 224)
files = daft.from_glob_path(f"{source}/**/*.jpg").into_batches(int(batch))
files.select("path", Embed()(images).alias("embedding")).write_parquet(out)
