"""Find COCO objects and people."""

import os
import threading
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from PIL import Image

from stillery.errors import UsageError
from stillery.models import hardware

# Thumbnails are enlarged to this, since the detector was trained on large pictures.
_SIZE = {"shortest_edge": 512, "longest_edge": 896}
_LEAST_SCORE = 0.3
_PERSON = "person"
# transformers changes torch's default dtype while it loads, which affects every thread.
_loading = threading.Lock()

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Detector:
    def __init__(self, model: str, device: torch.device) -> None:
        model = os.path.expanduser(model)
        with _loading:
            try:
                self._processor = transformers.AutoImageProcessor.from_pretrained(model, size=_SIZE)
                detector = transformers.AutoModelForObjectDetection.from_pretrained(model)
            except (OSError, ValueError) as error:
                raise UsageError(f"Could not load the detector {model}: {error}") from error
        self._device = device
        self._model = detector.to(device).eval()

    @property
    def knows_people(self) -> bool:
        return _PERSON in self._model.config.id2label.values()

    def detect(self, image: Image.Image) -> dict[str, list[Any]]:
        """The `labels` and `scores` of what is in the picture."""
        labels, found = self._find(image)
        return {"labels": labels, "scores": found["scores"].tolist()}

    def people(self, image: Image.Image) -> NDArray[np.float32]:
        """Each person's left, top, right and bottom, in pixels."""
        labels, found = self._find(image)
        boxes: NDArray[np.float32] = found["boxes"].cpu().numpy()
        return boxes[[label == _PERSON for label in labels]]

    @torch.inference_mode()
    def _find(self, image: Image.Image) -> tuple[list[str], dict[str, torch.Tensor]]:
        inputs = self._processor(image, return_tensors="pt").to(self._device)
        reduced = hardware.fastest_float(self._device) == torch.bfloat16
        with torch.autocast(self._device.type, torch.bfloat16, enabled=reduced):
            output = self._model(**inputs)
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        (found,) = self._processor.post_process_object_detection(
            output, threshold=_LEAST_SCORE, target_sizes=[(image.height, image.width)]
        )
        names = self._model.config.id2label
        return [names[number] for number in found["labels"].tolist()], found
