"""A peer: Daft fetches, decodes and resizes JPEGs from S3, and prints how many there were.

Pillow decodes them at reduced size, which takes about half the time of Daft's own decoder.
"""

import io
import os
import sys

os.environ.update(DO_NOT_TRACK="1", DAFT_ANALYTICS_ENABLED="0", DAFT_PROGRESS_BAR="0")

import daft
import numpy as np
from PIL import Image

SIDE = 224


def use_loopback_s3(connections):
    s3 = daft.io.S3Config(
        endpoint_url=os.environ["AWS_ENDPOINT_URL"],
        region_name=os.environ["AWS_DEFAULT_REGION"],
        key_id=os.environ["AWS_ACCESS_KEY_ID"],
        access_key=os.environ["AWS_SECRET_ACCESS_KEY"],
        use_ssl=False,
        max_connections=connections,
    )
    daft.set_planning_config(default_io_config=daft.io.IOConfig(s3=s3))


@daft.func.batch(return_dtype=daft.DataType.int64(), batch_size=64, use_process=False)
def card(images):
    """Takes the batch as a model would."""
    pixels = [_reduced(jpeg) for jpeg in images.to_pylist()]
    return [1] * len(np.stack(pixels))


def _reduced(jpeg):
    image = Image.open(io.BytesIO(jpeg))
    image.draft("RGB", (SIDE, SIDE))
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


if __name__ == "__main__":
    (source,) = sys.argv[1:]
    use_loopback_s3(16)
    daft.set_execution_config(maintain_order=False)
    images = daft.col("path").download()
    files = daft.from_glob_path(f"{source}/**/*.jpg").into_batches(64)
    print(files.select(card(images).alias("one")).sum("one").to_pydict()["one"][0])
