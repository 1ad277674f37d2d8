"""Embed pictures at the fastest precision that this hardware does faithfully."""

import logging
from pathlib import Path
from typing import Any

import torch
from PIL import ImageEnhance
from torchvision.transforms.functional import pil_to_tensor

from stillery.errors import UsageError
from stillery.features import hardware
from stillery.features.int8 import Int8Layer
from stillery.features.preprocess import Preprocessing
from stillery.features.samples import sample_photo
from stillery.features.towers import load_tower, unit_embeddings

_CALIBRATION = ("astronaut.png", "coffee.png", "chelsea.png", "rocket.jpg", "clock_motion.png")
_DIMMED, _DOCUMENT, _HELD_OUT = "motorcycle_left.png", "page.png", "camera.png"
_LEAST_INT8_COSINE = 0.985

log = logging.getLogger(__name__)


class ImageEncoder:
    """One loaded vision tower, which several threads may use at once."""

    def __init__(self, folder: Path, device: torch.device, precision: str = "auto") -> None:
        self.preprocessing = Preprocessing.of_model(folder)
        self.device = device
        std = torch.tensor(self.preprocessing.std, device=device).view(3, 1, 1)
        self._gain = 1 / (255 * std)
        self._shift = -torch.tensor(self.preprocessing.mean, device=device).view(3, 1, 1) / std
        self._tower, self.precision = self._load(folder, precision)

    def embed(self, pixels: torch.Tensor) -> torch.Tensor:
        """Unit-length embeddings of a batch that `preprocessing` has resized."""
        return self._embed(self._tower, pixels)

    @torch.inference_mode()
    def _embed(self, tower: Any, batch: torch.Tensor) -> torch.Tensor:
        normalised = batch.contiguous().mul(self._gain).add_(self._shift)
        return unit_embeddings(tower(pixel_values=normalised.to(tower.dtype)))

    def _load(self, folder: Path, precision: str) -> tuple[Any, str]:
        dtype = hardware.fastest_float(self.device)
        if precision == "int8" and not hardware.has_exact_int8(self.device):
            raise UsageError("int8 needs a CPU with VNNI or AMX. Leave `precision` at auto.")
        if precision in {"auto", "int8"} and hardware.has_exact_int8(self.device):
            tower, cosine = self._quantize(load_tower(folder, "vision"), dtype)
            if precision == "int8" or cosine >= _LEAST_INT8_COSINE:
                return tower, "int8"
            log.warning("This model loses too much in int8 (cosine %.3f); using floats.", cosine)
        if precision in {"bfloat16", "float32"}:
            dtype = getattr(torch, precision)
        return load_tower(folder, "vision").to(self.device, dtype), str(dtype).rpartition(".")[2]

    def _quantize(self, tower: Any, dtype: torch.dtype) -> tuple[Any, float]:
        """The tower in int8, and its agreement with float32 on a photo that it has not seen."""
        photos = [sample_photo(name) for name in (_HELD_OUT, _DOCUMENT, *_CALIBRATION)]
        photos.append(ImageEnhance.Brightness(sample_photo(_DIMMED)).enhance(0.4))
        pixels = torch.cat(
            [self.preprocessing.resize(pil_to_tensor(photo)[None]) for photo in photos]
        )
        expected = self._embed(tower, pixels[:1])

        encoder = getattr(tower, "vision_model", tower).encoder
        encoder.layers = torch.nn.ModuleList(Int8Layer(layer, dtype) for layer in encoder.layers)
        encoder.layers[-1].register_forward_hook(lambda _, __, hidden: hidden.to(dtype))
        # Copying what stays in floats lets go of the mapped float32 file.
        for parameter in tower.parameters():
            parameter.data = parameter.data.to(dtype, copy=True)
        self._embed(tower, pixels[1:])
        return tower, float((expected * self._embed(tower, pixels[:1])).sum())
