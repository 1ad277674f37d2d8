"""Embed sentences into the same space as pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

from stillery.models import hardware
from stillery.models.checkpoint import Checkpoint
from stillery.models.layers import Loader, load_layers
from stillery.models.recipe import read_config

_BATCH = 8


class TextEncoder:
    def __init__(self, folder: Path) -> None:
        cpu, checkpoint = torch.device("cpu"), Checkpoint(folder, "text")
        loader = Loader(checkpoint, cpu, hardware.fastest_float(cpu))
        # Most of the model is this table. It stays in its file, and only a few rows are read.
        self._words = Checkpoint(folder, "text")["embeddings.token_embedding.weight"]
        self._positions = loader.vectors("embeddings.position_embedding.weight")
        self._layers, self._norm = load_layers(loader), loader.norm("final_layer_norm")
        self._is_clip = checkpoint.is_clip
        self._project = loader.linear("text_projection" if self._is_clip else "head")
        del checkpoint, loader
        self._tokenizer = _load_tokenizer(folder, len(self._positions))
        hardware.return_freed_memory()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # SigLIP was trained on lower-case text, padded to full length.
        encoded = [self._tokenizer.encode(text.lower()) for text in texts]
        tokens = torch.tensor([one.ids for one in encoded]).split(_BATCH)
        # CLIP pools at the end of the text, and SigLIP at the end of the padding.
        ends = [sum(one.attention_mask) - 1 if self._is_clip else -1 for one in encoded]
        return torch.cat(list(map(self._embed, tokens, torch.tensor(ends).split(_BATCH)))).numpy()

    def _embed(self, tokens: Tensor, ends: Tensor) -> Tensor:
        hidden = self._words[tokens] + self._positions
        for layer in self._layers:
            hidden = layer(hidden, is_causal=self._is_clip)
        pooled = self._norm(hidden[torch.arange(len(hidden)), ends])
        return functional.normalize(self._project(pooled).float())


def _load_tokenizer(folder: Path, length: int) -> Tokenizer:
    # Straight from its file, which takes less than half the time of transformers' wrapper.
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    pad = read_config(folder, "tokenizer_config.json")["pad_token"]
    pad_id = tokenizer.token_to_id(pad if isinstance(pad, str) else pad["content"])
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=pad_id)
    return tokenizer
