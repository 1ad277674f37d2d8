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


@torch.inference_mode()
def embed_texts(folder: Path, texts: Sequence[str]) -> NDArray[np.float32]:
    tower = load_tower(folder, "text")
    tokens = _tokenize(folder, texts, tower.config.max_position_embeddings)
    hardware.return_freed_memory()
    reduced = hardware.fastest_float(torch.device("cpu")) == torch.bfloat16
    # Autocast leaves the token table, which is most of the model, unread in its file.
    with torch.autocast("cpu", torch.bfloat16, enabled=reduced, cache_enabled=False):
        batches = [unit_embeddings(tower(input_ids=batch)) for batch in tokens.split(_BATCH)]
    return torch.cat(batches).numpy()


def _tokenize(folder: Path, texts: Sequence[str], length: int) -> torch.Tensor:
    # SigLIP was trained on lower-case text, padded to full length.
    encoded = AutoTokenizer.from_pretrained(folder)(
        [text.lower() for text in texts], padding="max_length", max_length=length, truncation=True
    )
    return torch.tensor(encoded["input_ids"])
