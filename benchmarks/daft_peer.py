"""A peer: Daft embeds JPEGs and writes Parquet."""

import argparse
import os

import torch

from daft_s3 import daft, use_loopback_s3
from peer_model import SIDE, decode, shared_model

parser = argparse.ArgumentParser(description=__doc__)
for name in ("source", "out", "model"):
    parser.add_argument(name)
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--reads", type=int, default=16, help="files to download at once")
parser.add_argument("--decoder", choices=["pillow", "daft"], default="pillow")
options = parser.parse_args()
shared_model(options.model)


@daft.func.batch(
    return_dtype=daft.DataType.list(daft.DataType.float32()),
    batch_size=options.batch,
    use_process=False,
)
def embed(images):
    torch.set_num_threads(1)  # Daft calls this on one thread for each core.
    if options.decoder == "pillow":
        pixels = [decode(jpeg) for jpeg in images.to_pylist()]
    else:
        pixels = [torch.tensor(image).permute(2, 0, 1) for image in images.to_pylist()]
    return list(shared_model(options.model)(torch.stack(pixels)).numpy())


if options.source.startswith("s3://"):
    use_loopback_s3(options.reads)
daft.set_execution_config(maintain_order=False)
images = daft.col("path").download()
if options.decoder == "daft":
    images = images.decode_image(mode="RGB").resize(SIDE, SIDE)
files = daft.from_glob_path(f"{options.source}/**/*.jpg").into_batches(options.reads)
files.select("path", embed(images).alias("embedding")).write_parquet(options.out)
os._exit(0)  # Spares torch's slow teardown.
