"""A peer: Daft fetches, decodes and resizes JPEGs from S3, and prints how many there were.

Pillow decodes them at reduced size, which takes about half the time of Daft's own decoder.
"""

import io
import sys

import numpy as np
from PIL import Image

from daft_s3 import daft, use_loopback_s3

SIDE = 224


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
