"""What the judgements that go by descriptions alone have in common."""

import tomllib
from importlib.resources import files
from typing import Any

import numpy as np

from stillery.support.arrays import Floats

# The scale at which SigLIP and CLIP models turn similarities into log odds.
ODDS_PER_COSINE = 100


def built_in_words(file: str) -> dict[str, Any]:
    return tomllib.loads((files("stillery.recognition") / file).read_text("utf-8"))


def shares(logits: Floats) -> Floats:
    """Each row's softmax."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return np.asarray(odds / odds.sum(1, keepdims=True))
