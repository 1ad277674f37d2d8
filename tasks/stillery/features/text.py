"""Embed sentences into the same space as pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoTokenizer

from stillery.features import hardware
from stillery.features.towers import load_tower, unit_embeddings

_BATCH = 8


class TextEncoder:
    def __init__(self, folder: Path) -> None:
        self._tower = load_tower(folder, "text")
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        hardware.return_freed_memory()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # SigLIP was trained on lower-case text, padded to full length.
        encoded = self._tokenizer(
            [text.lower() for text in texts],
            padding="max_length",
            max_length=self._tower.config.max_position_embeddings,
            truncation=True,
        )
        batches = torch.tensor(encoded["input_ids"]).split(_BATCH)
        reduced = hardware.fastest_float(torch.device("cpu")) == torch.bfloat16
        # Autocast leaves the token table, which is most of the model, unread in its file.
        with torch.autocast("cpu", torch.bfloat16, enabled=reduced, cache_enabled=False):
            embeddings = [unit_embeddings(self._tower(input_ids=batch)) for batch in batches]
        return torch.cat(embeddings).numpy()
