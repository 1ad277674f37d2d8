"""Describe pictures in a sentence each, with a small vision-language model."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from stillery.models.hardware import fastest_float
from stillery.models.recipe import model_folder

_FILES = ("*.json", "*.safetensors", "*.jinja", "*.txt")
_PROMPT = "Describe this image in one short sentence."
_MOST_TOKENS = 48
_PICTURE = r"(?:this|the) (?:image|picture|photo(?:graph)?)"
_OPENING = re.compile(
    rf"(?:in {_PICTURE},? )?(?:(?:we|i|you) can (?:see|observe) )?(?:there (?:is|are) )?"
    rf"(?:{_PICTURE} (?:shows|depicts|features|displays|contains|captures|is of) )?"
    r"(?:this is (?:an? (?:image|picture|photo) of )?)?",
    re.IGNORECASE,
)
# The stop of "St. James" or "J. Smith" ends no sentence.
_END = re.compile(r"""(?<!\b[A-Z])(?<!\b[SMD][tr])[.!?]["”']?(?=\s|$)|\n""")
# SmolVLM runs on with a list of all else that it sees.
_RUNNING_ON = re.compile(r"(?:,(?: and)?| and) (?:also )?(?:there (?:is|are)|(?:we|I) can see)\b")


class Captioner:
    def __init__(self, model: str, device: torch.device) -> None:
        from transformers import AutoModelForImageTextToText, AutoProcessor
        from transformers.utils import logging

        logging.disable_progress_bar()
        folder = model_folder(model, _FILES)
        # Tiles would multiply the work, and a thumbnail has no more to show in them.
        self._processor = AutoProcessor.from_pretrained(
            folder, do_image_splitting=False, trust_remote_code=False
        )
        loaded: Any = AutoModelForImageTextToText.from_pretrained(
            folder, dtype=fastest_float(device), use_safetensors=True, trust_remote_code=False
        )
        self._model = loaded.to(device)
        question = [{"type": "image"}, {"type": "text", "text": _PROMPT}]
        self._prompt = self._processor.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True
        )

    @torch.inference_mode()
    def describe(self, pictures: Sequence[NDArray[np.uint8]]) -> list[str | None]:
        inputs = self._processor(
            text=[self._prompt] * len(pictures),
            images=[[Image.fromarray(picture)] for picture in pictures],
            return_tensors="pt",
        ).to(self._model.device, self._model.dtype)
        tokens = self._model.generate(**inputs, max_new_tokens=_MOST_TOKENS, do_sample=False)
        answers = tokens[:, inputs["input_ids"].shape[1] :]
        decoded = self._processor.batch_decode(answers, skip_special_tokens=True)
        return [plain_sentence(answer) for answer in decoded]


def plain_sentence(answer: str) -> str | None:
    """The first sentence, less its preamble. One that was cut off ends at its last whole clause."""
    answer = _OPENING.sub("", answer.strip(), count=1)
    answer = _RUNNING_ON.sub(".", answer)
    if end := _END.search(answer):
        sentence = answer[: end.end()].strip()
    else:
        sentence = answer.rpartition(",")[0] or answer
    if not any(map(str.isalnum, sentence)):
        return None
    stop = "" if _END.search(sentence) else "."
    return sentence[0].upper() + sentence[1:] + stop
