"""Gather pictures into upright tensors on a device, and decode JPEGs there in bulk."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stillery.media.pictures import Jpeg

# For each EXIF orientation: whether to swap the axes, and then which to mirror.
_TURNS = {
    1: (False, ()),
    2: (False, (3,)),
    3: (False, (2, 3)),
    4: (False, (2,)),
    5: (True, ()),
    6: (True, (3,)),
    7: (True, (2, 3)),
    8: (True, (2,)),
}
_PIXELS_PER_DECODE = 128_000_000

warnings.filterwarnings("ignore", "The given buffer is not writable")
warnings.filterwarnings("ignore", "The image decoding and encoding capabilities")


class GpuDecodeError(Exception):
    """The GPU refused some JPEG of a batch. It does not say which."""


def same_size_batches(
    pictures: Sequence[NDArray[np.uint8] | Jpeg], device: torch.device, least_side: int
) -> Iterator[tuple[list[int], Tensor]]:
    """Yield positions in `pictures`, with those pictures as one (n, 3, height, width) tensor."""
    arrays = defaultdict(list)
    jpegs = defaultdict(list)
    for position, picture in enumerate(pictures):
        if isinstance(picture, Jpeg):
            jpegs[picture.size, picture.orientation].append((position, picture))
        else:
            arrays[picture.shape].append((position, picture))
    for group in arrays.values():
        yield [position for position, _ in group], _upload([array for _, array in group], device)
    for ((width, height), _), alike in jpegs.items():
        step = _PIXELS_PER_DECODE // (width * height)
        for start in range(0, len(alike), step):
            positions, part = zip(*alike[start : start + step], strict=True)
            yield list(positions), _decode(part, device, least_side)


def wait_for_stream(device: torch.device) -> None:
    """Let the current stream finish. torchvision's codecs work on streams of their own."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()


def _upload(arrays: Sequence[NDArray[np.uint8]], device: torch.device) -> Tensor:
    shape = (len(arrays), *arrays[0].shape)
    host = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.stack(arrays, out=host.numpy())
    return host.to(device, non_blocking=True).permute(0, 3, 1, 2)


def _decode(jpegs: Sequence[Jpeg], device: torch.device, least_side: int) -> Tensor:
    # Importing this takes a second, which only a GPU needs to spend.
    from torchvision.io import ImageReadMode, decode_jpeg

    encoded = [torch.frombuffer(jpeg.data, dtype=torch.uint8) for jpeg in jpegs]
    # The decoder may be given memory that our stream is still reading.
    wait_for_stream(device)
    try:
        decoded = decode_jpeg(encoded, ImageReadMode.RGB, device)
    except RuntimeError as error:
        # The decoder passes errors on as text. One picture can still be reduced on the CPU.
        if "out of memory" in str(error) and len(jpegs) > 1:
            raise torch.OutOfMemoryError(str(error)) from error
        raise GpuDecodeError(str(error)) from error
    pixels = torch.stack(decoded)
    del decoded
    if (factor := min(jpegs[0].size) // least_side) > 1:
        pixels = functional.avg_pool2d(pixels.half(), factor, ceil_mode=True).round_().byte()
    swaps, mirrored = _TURNS[jpegs[0].orientation]
    pixels = pixels.transpose(2, 3) if swaps else pixels
    return pixels.flip(mirrored) if mirrored else pixels
