"""Embed pictures at the fastest precision that this hardware does faithfully."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import ImageEnhance
from torch import Tensor

from stillery.errors import UsageError
from stillery.media.batches import wait_for_stream
from stillery.models import hardware
from stillery.models.checkpoint import Checkpoint
from stillery.models.layers import Loader, load_layers
from stillery.models.preprocess import Preprocessing
from stillery.models.samples import sample_photo
from stillery.models.vision import AttentionHead, ClassTokenHead, Stem
from stillery.support.threads import ahead

_Layers = Sequence[Callable[[Tensor], Tensor]]

_CALIBRATION = ("astronaut.png", "coffee.png", "chelsea.png", "rocket.jpg", "clock_motion.png")
_DIMMED, _DOCUMENT, _HELD_OUT = "motorcycle_left.png", "page.png", "camera.png"
_LEAST_INT8_COSINE = 0.985

log = logging.getLogger(__name__)


class ImageEncoder:
    """One loaded vision tower, which several threads may use at once."""

    @torch.inference_mode()
    def __init__(self, folder: Path, device: torch.device, precision: str = "auto") -> None:
        self.preprocessing = Preprocessing.of_model(folder)
        self._folder, self.device = folder, device
        std = torch.tensor(self.preprocessing.std, device=device).view(3, 1, 1)
        self._gain = 1 / (255 * std)
        self._shift = -torch.tensor(self.preprocessing.mean, device=device).view(3, 1, 1) / std
        is_float = precision in {"bfloat16", "float16", "float32"}
        dtype = getattr(torch, precision) if is_float else hardware.fastest_float(device)
        loader = Loader(Checkpoint(folder, "vision"), device, dtype)
        self._stem = Stem(loader)
        self._head = (ClassTokenHead if loader.checkpoint.is_clip else AttentionHead)(loader)
        quantized = [] if is_float else self._quantized(loader, is_required=precision == "int8")
        self._layers = quantized or load_layers(loader)
        self.precision = "int8" if quantized else str(dtype).rpartition(".")[2]
        # The weights will be read from other streams.
        wait_for_stream(device)

    def embed(self, pixels: Tensor) -> Tensor:
        """Unit-length embeddings of a batch that `preprocessing` has resized."""
        embeddings = self._embed(self._layers, pixels)
        if self.precision == "float16" and not embeddings.isfinite().all():
            return self._in_float32.embed(pixels)
        return embeddings

    @cached_property
    def _in_float32(self) -> "ImageEncoder":
        log.warning("This model overflows float16. Batches that do so are redone in float32.")
        return ImageEncoder(self._folder, self.device, "float32")

    @torch.inference_mode()
    def _embed(self, layers: _Layers, pixels: Tensor) -> Tensor:
        pixels = pixels.contiguous().mul(self._gain).add_(self._shift)
        # Floats round by the batch's size. On a CPU, a picture's result should be its own.
        size = len(pixels) if pixels.is_cuda else 1
        hidden = torch.cat([self._stem(part) for part in pixels.split(size)])
        for layer in layers:
            hidden = layer(hidden)
        return torch.cat([self._head(part) for part in hidden.split(size)])

    def _quantized(self, loader: Loader, is_required: bool) -> _Layers:
        """The layers in int8, if they agree with floats on a photo that they have not seen."""
        if not hardware.has_int8(self.device):
            if is_required:
                raise UsageError("int8 needs an x86 CPU with AVX2. Leave `precision` at auto.")
            return []
        from stillery.models.int8 import Int8Layer

        photos = [sample_photo(name) for name in (_HELD_OUT, _DOCUMENT, *_CALIBRATION)]
        photos.append(ImageEnhance.Brightness(sample_photo(_DIMMED)).enhance(0.4))
        tensors = (torch.from_numpy(np.array(photo))[None].permute(0, 3, 1, 2) for photo in photos)
        pixels = torch.cat(list(map(self.preprocessing.resize, tensors)))
        # A mapping of its own lets go of the float32 file's pages along with these layers.
        checkpoint = Checkpoint(loader.checkpoint.folder, "vision")
        floats = load_layers(replace(loader, checkpoint=checkpoint, dtype=torch.float32))
        layers = [Int8Layer(layer, loader.dtype) for layer in floats]
        passes: list[tuple[_Layers, Tensor]] = [(floats, pixels[:1]), (layers, pixels[1:])]
        expected, _ = ahead(lambda work: self._embed(*work), passes, threads=2)
        cosine = float((expected * self._embed(layers, pixels[:1])).sum())
        if is_required or cosine >= _LEAST_INT8_COSINE:
            return layers
        log.warning("This model loses too much in int8 (cosine %.3f); using floats.", cosine)
        return []
