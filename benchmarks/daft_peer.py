"""A peer: Daft embeds JPEGs and writes Parquet."""

import argparse
import os

os.environ.update(DO_NOT_TRACK="1", DAFT_ANALYTICS_ENABLED="0", DAFT_PROGRESS_BAR="0")

import daft
import torch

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
    s3 = daft.io.S3Config(
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        region_name=os.environ["AWS_DEFAULT_REGION"],
        key_id=os.environ["AWS_ACCESS_KEY_ID"],
        access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        use_ssl=False,
        max_connections=options.reads,
    )
    daft.set_planning_config(default_io_config=daft.io.IOConfig(s3=s3))
daft.set_execution_config(maintain_order=False)
images = daft.col("path").download()
if options.decoder == "daft":
    images = images.decode_image(mode="RGB").resize(SIDE, SIDE)
files = daft.from_glob_path(f"{options.source}/**/*.jpg").into_batches(options.reads)
files.select("path", embed(images).alias("embedding")).write_parquet(options.out)
os._exit(0)  # Spares torch's slow teardown.
