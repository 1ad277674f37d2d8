"""Quality measures, a colour descriptor and a thumbnail for each picture of a batch."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stillery.media.thumbnails import jpegs_in_bulk, jpegs_one_by_one
from stillery.models.preprocess import resize

Columns = dict[str, NDArray[Any] | list[bytes]]

THUMBNAIL_SIDE = 384

_COARSE_BLOCK = 8
_SMALLEST_SIDE = 3 * _COARSE_BLOCK
_WELL_EXPOSED = slice(16, 250)
# The edge strength, relative to contrast, at which a picture counts as half sharp.
_HALF_SHARP = 0.12
# The same for coarse detail, relative to brightness.
_HALF_DETAILED = 0.06


def measure(pixels: Tensor, in_bulk: bool = False) -> Columns:
    """Columns for a batch. All are taken at thumbnail size, so that cameras are comparable."""
    small = _thumbnail_sized(pixels)
    red, green, blue = small.contiguous().unbind(1)
    grey = (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)
    greys = _shares(grey, 256)
    levels = torch.arange(256.0, device=greys.device)
    brightness = (greys * levels).sum(1)
    contrast = (greys * (levels - brightness[:, None]).square()).sum(1).sqrt()
    exposure = greys[:, _WELL_EXPOSED].sum(1).clamp_max(1)

    colours = _shares((red >> 5).short() << 6 | (green >> 5) << 3 | blue >> 5, 512)
    colour_diversity = 1 - colours.amax(1)
    modified_laplacian, laplacian_variance = _laplacians(grey)

    # Edges are judged against contrast, or every dim scene would seem blurred.
    edges = modified_laplacian * laplacian_variance.sqrt() / (contrast + 10).square()
    sharpness = edges / (edges + _HALF_SHARP**2)
    # Sensor noise makes a blank wall seem sharp, but averages out at a coarser scale.
    coarse, _ = _laplacians(
        functional.avg_pool2d(grey[:, None], _COARSE_BLOCK, ceil_mode=True)[:, 0]
    )
    detail = (coarse / (brightness + 30)).square()
    structure = detail / (detail + _HALF_DETAILED**2)
    content = (2 * colour_diversity).clamp_max(1) * (1.5 * exposure).clamp_max(1)
    numbers = {
        "quality": sharpness * structure * content.sqrt(),
        "modified_laplacian": modified_laplacian,
        "laplacian_variance": laplacian_variance,
        "colour_diversity": colour_diversity,
        "brightness": brightness / 255,
        "exposure": exposure,
    }
    return {
        **dict(zip(numbers, torch.stack(list(numbers.values())).cpu().numpy(), strict=True)),
        "colour": colours.view(-1, 4, 2, 4, 2, 4, 2).sum((2, 4, 6)).flatten(1).cpu().numpy(),
        "thumbnail": (jpegs_in_bulk if in_bulk or small.is_cuda else jpegs_one_by_one)(small),
    }


def _thumbnail_sized(pixels: Tensor) -> Tensor:
    scale = min(1, THUMBNAIL_SIDE / max(pixels.shape[2:]))
    height, width = (max(_SMALLEST_SIDE, round(side * scale)) for side in pixels.shape[2:])
    return resize(pixels, (height, width))


def _shares(bins: Tensor, count: int) -> Tensor:
    """Each picture's share of pixels in each of `count` bins."""
    offsets = torch.arange(len(bins), dtype=torch.int32, device=bins.device)[:, None] * count
    counts = (bins.flatten(1).int() + offsets).flatten().bincount(minlength=len(bins) * count)
    return counts.view(-1, count) / bins[0].numel()


def _laplacians(grey: Tensor) -> tuple[Tensor, Tensor]:
    """The mean modified Laplacian, and the variance of the 3x3 Laplacian."""
    across = (grey[:, :, :-2] + grey[:, :, 2:]).sub_(grey[:, :, 1:-1], alpha=2)
    down = (grey[:, :-2] + grey[:, 2:]).sub_(grey[:, 1:-1], alpha=2)
    laplacian = (across[:, 1:-1] + down[:, :, 1:-1]).flatten(1)
    mean = laplacian.mean(1)
    variance = (laplacian.square_().mean(1) - mean.square()).clamp_min(0)
    # Each second difference is smoothed at right angles to itself, with the kernel 1 2 1.
    across = (across[:, :-2] + across[:, 2:]).add_(across[:, 1:-1], alpha=2).abs_()
    down = (down[:, :, :-2] + down[:, :, 2:]).add_(down[:, :, 1:-1], alpha=2).abs_()
    return across.add_(down).mean((1, 2)) / 4, variance
