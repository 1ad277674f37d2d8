"""The feature `text`: the words that a picture shows."""

from functools import partial
from typing import Any

import pyarrow as pa

from stillery.features.declaration import Compute, feature

_NUMBERS = ("confidence", "left", "top", "right", "bottom")
_WORD = pa.struct({"text": pa.string(), **dict.fromkeys(_NUMBERS, pa.float32())})


# A photo of 12 megapixels can be decoded at half its size, and still has this side.
@feature(columns={"text": pa.string(), "words": pa.list_(_WORD)}, side=1440, enlarge=False)
def text(device: Any, model: str | None = None) -> Compute:
    import torch

    from stillery.models.ocr import TextReader

    load = partial(TextReader, model, device.type == "cuda", torch.get_num_threads())
    # A worker's threads read at the same time, each with a reader of its own.
    idle = [load()]

    def compute(pictures: list[Any]) -> dict[str, Any]:
        try:
            reader = idle.pop()
        except IndexError:
            reader = load()
        lines, words = zip(*map(reader.read, pictures), strict=True)
        idle.append(reader)
        return {"text": lines, "words": words}

    return compute
