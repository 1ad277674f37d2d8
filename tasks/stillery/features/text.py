"""Embed sentences into the same space as pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from stillery.features import hardware
from stillery.features.recipe import read_config
from stillery.features.towers import load_tower, unit_embeddings

_BATCH = 8


class TextEncoder:
    def __init__(self, folder: Path) -> None:
        self._tower = load_tower(folder, "text")
        self._tokenizer = _load_tokenizer(folder, self._tower.config.max_position_embeddings)
        hardware.return_freed_memory()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # SigLIP was trained on lower-case text, padded to full length.
        tokens = [self._tokenizer.encode(text.lower()).ids for text in texts]
        batches = torch.tensor(tokens).split(_BATCH)
        reduced = hardware.fastest_float(torch.device("cpu")) == torch.bfloat16
        # Autocast leaves the token table, which is most of the model, unread in its file.
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced, cache_enabled=False):
            embeddings = [unit_embeddings(self._tower(input_ids=batch)) for batch in batches]
        return torch.cat(embeddings).numpy()


def _load_tokenizer(folder: Path, length: int) -> Tokenizer:
    # Straight from its file, which takes less than half the time of transformers' wrapper.
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    pad = read_config(folder, "tokenizer_config.json")["pad_token"]
    pad_id = tokenizer.token_to_id(pad if isinstance(pad, str) else pad["content"])
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=pad_id)
    return tokenizer
