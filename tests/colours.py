"""Features as a user writes them. Tests name them by this file's path."""

import pyarrow as pa

import stillery


@stillery.feature(columns={"red": pa.float32()}, side=64)
def redness(device):
    return lambda pictures: {"red": [picture[..., 0].mean() / 255 for picture in pictures]}


@stillery.feature(columns={"red": pa.float32()}, side=64)
def broken(device):
    return lambda pictures: {"red": 1 / 0}


REDNESS, BROKEN = f"{__file__}:redness", f"{__file__}:broken"
