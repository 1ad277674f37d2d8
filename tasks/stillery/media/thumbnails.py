"""Encode a batch of small pictures as JPEGs."""

import io
import logging
import threading
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from stillery.media.batches import wait_for_stream

_QUALITY = 80
_encoding = threading.Lock()

log = logging.getLogger(__name__)


def jpegs_one_by_one(pixels: Tensor) -> list[bytes]:
    """With Pillow, on the CPU."""
    jpegs = []
    for picture in pixels.permute(0, 2, 3, 1).cpu().numpy():
        Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
        jpegs.append(file.getvalue())
    return jpegs


def jpegs_in_bulk(pixels: Tensor) -> list[bytes]:
    """With torchvision, on the pixels' device. If that fails, Pillow takes over."""
    from torchvision.io import encode_jpeg

    pixels = pixels.contiguous()
    wait_for_stream(pixels.device)
    try:
        with _encoding, torch.get_device_module(pixels.device).stream(_stream(pixels.device)):
            encoded = encode_jpeg(list(pixels.unbind()), _QUALITY)
            joined = torch.cat(encoded).cpu().numpy().tobytes()
    except RuntimeError as error:
        log.warning("The GPU could not encode a batch of thumbnails, so the CPU does: %s", error)
        return jpegs_one_by_one(pixels)
    ends = accumulate(map(Tensor.numel, encoded), initial=0)
    return [joined[start:end] for start, end in pairwise(ends)]


@cache
def _stream(device: torch.device) -> Any:
    """The only stream that encodes.

    torchvision keeps one encoder a process, which orders its work against the stream of its first
    call alone. On any other, a call's last JPEG could be read before it is written.
    """
    return torch.get_device_module(device).Stream()
