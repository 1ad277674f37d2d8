"""Resize pictures the way that a model's own image processor does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL.Image import Resampling
from torch import Tensor
from torch.nn import functional

from stillery.models.recipe import read_config


@dataclass(frozen=True)
class Preprocessing:
    side: int
    crops: bool
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def of_model(cls, folder: Path) -> Self:
        is_clip = read_config(folder)["model_type"] == "clip"
        if (folder / "preprocessor_config.json").exists():
            config = read_config(folder, "preprocessor_config.json")
        else:
            config = read_config(folder, "processor_config.json")["image_processor"]
        size = config["crop_size" if is_clip else "size"]
        return cls(
            side=size if isinstance(size, int) else size["height"],
            crops=is_clip,
            interpolation="bilinear"
            if config.get("resample") == Resampling.BILINEAR
            else "bicubic",
            mean=tuple(config["image_mean"]),
            std=tuple(config["image_std"]),
        )

    def resize(self, pixels: Tensor) -> Tensor:
        if self.crops:
            height, width = pixels.shape[2:]
            short = min(height, width)
            pixels = pixels.narrow(2, (height - short) // 2, short)
            pixels = pixels.narrow(3, (width - short) // 2, short)
        return resize(pixels, (self.side, self.side), self.interpolation)


def resize(pixels: Tensor, size: tuple[int, int], mode: str = "bilinear") -> Tensor:
    """Resize a batch of 8-bit pictures as Pillow would."""
    if pixels.is_cuda:  # CUDA has no 8-bit kernel.
        resized = functional.interpolate(pixels.float(), size, mode=mode, antialias=True)
        return resized.round_().clamp_(0, 255).byte()
    return functional.interpolate(pixels, size, mode=mode, antialias=True)
