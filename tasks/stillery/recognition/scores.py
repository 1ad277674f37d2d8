"""Score how much a frame tells and how good it looks, and tell photos from other pictures."""

from functools import cache

import numpy as np
import pyarrow as pa

from stillery.recognition.names import SURE, built_in_names
from stillery.recognition.zero_shot import ODDS_PER_COSINE, built_in_words, shares
from stillery.support.arrays import Floats

KINDS = ("photo", "screenshot", "document")


@cache
def score_prompts() -> list[str]:
    looks = [f"a {word} photo." for pair in built_in_words("names.toml")["looks"] for word in pair]
    return built_in_names().prompts + looks


def score_frames(embeddings: Floats, anchors: Floats) -> pa.Table:
    """Each frame's `interest`, `looks` and `kind`. `anchors` embed the `score_prompts`."""
    names = built_in_names()
    # In single precision, a frame's last digit would depend on how many others are scored with it.
    cosines = embeddings @ anchors.T.astype(np.float64)
    logits, looks = np.hsplit(ODDS_PER_COSINE * cosines, [len(names.prompts)])
    chances = shares(logits)
    others = [names.sights.names.index(f"{kind}s") for kind in KINDS[1:]]
    shown = chances @ names.sights.members[:, others]
    # A page of text fits both, so they count together against a photo.
    kinds = np.where(shown.sum(1) >= SURE, 1 + shown.argmax(1), 0)
    return pa.table(
        {
            "interest": chances[:, : names.first_dull].sum(1).clip(max=1),
            "looks": 1 / (1 + np.exp((looks[:, 1::2] - looks[:, ::2]).mean(1))),
            "kind": pa.array(KINDS).take(kinds),
        }
    )
