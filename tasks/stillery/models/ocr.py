"""Read the words in a picture, with PP-OCR models run by RapidOCR."""

import logging
import math
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stillery.errors import UsageError
from stillery.models.recipe import model_folder

# ONNX Runtime reports its use unless this is set before it starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import rapidocr

Pixels = NDArray[np.uint8]
Word = dict[str, Any]

# Small pictures are enlarged towards the shorter side that the detector is made for.
_LEAST_SIDE = 736
_MOST_ENLARGEMENT = 2
_MOST_PIXELS = 4_000_000
# A glance runs the detector on a smaller picture. It takes this sign of text to look further.
_GLANCE_SCALE = 0.52
LEAST_SIGN = 0.05
# A line of the glance is new if the full look covers less of it than this.
_LEAST_OVERLAP = 1 / 3
_STRIDE = 32

log = logging.getLogger(__name__)


class TextReader:
    """It is for one thread at a time."""

    def __init__(self, model: str | None = None, on_gpu: bool = False, threads: int = 1) -> None:
        onnxruntime.disable_telemetry_events()
        if on_gpu and "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            log.warning("Text is read on the CPU. Install onnxruntime-gpu in place of onnxruntime.")
            on_gpu = False
        runtime = {
            "intra_op_num_threads": threads,
            "use_cuda": on_gpu,
            # Pictures differ in shape, and the full search would be repeated for each.
            "cuda_ep_cfg.cudnn_conv_algo_search": "HEURISTIC",
        }
        self._engine: Any = rapidocr.RapidOCR(
            params={
                "Global.log_level": "error",
                "Global.return_word_box": True,
                "Global.use_preprocess_img": False,
                "Global.use_vertical_padding": False,
                **{f"EngineConfig.onnxruntime.{name}": value for name, value in runtime.items()},
                **{f"{part}.model_path": str(path) for part, path in _files(model).items()},
            }
        )
        # RapidOCR loads each model at its first use.
        blank = np.zeros((_STRIDE, _STRIDE, 3), np.uint8)
        self._engine(blank, use_det=False)
        self._engine(blank[:1, :1], use_det=True)
        self._detector: Any = self._engine.text_det

    def glance(self, pixels: Pixels) -> NDArray[np.float32]:
        """How much each spot looks like text, at about a quarter of the cost of a full look."""
        scale = _GLANCE_SCALE * _scale(pixels)
        size = [max(round(side * scale / _STRIDE), 1) * _STRIDE for side in pixels.shape[1::-1]]
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        planes = small[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32, order="C")
        return np.asarray(self._detector.session(planes / 127.5 - 1))

    def read(self, pixels: Pixels) -> tuple[str | None, list[Word]]:
        """An RGB picture's lines of text, and their words with boxes as fractions of its sides."""
        if (signs := self.glance(pixels)).max() < LEAST_SIGN:
            return None, []
        bgr: Any = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
        if (scale := _scale(pixels)) < 1:
            bgr = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        self._detector.limit_side_len = max(round(min(pixels.shape[:2]) * scale), _STRIDE)
        lines, words = [], []
        for line, found in self._recognised(bgr, self._boxes(bgr, signs)):
            lines.append(line)
            for text, confidence, corners in found:
                shares = np.clip(np.divide(corners, bgr.shape[1::-1]), 0, 1)
                edges = [*shares.min(0).tolist(), *shares.max(0).tolist()]
                box = dict(zip(("left", "top", "right", "bottom"), edges, strict=True))
                words.append({"text": text, "confidence": float(confidence), **box})
        return "\n".join(lines) or None, words

    def _boxes(self, bgr: Pixels, signs: NDArray[np.float32]) -> Any:
        """The lines of a full look, and those that only the glance saw, such as large letters."""
        found = self._detector(bgr).boxes
        boxes = [] if found is None else list(found)
        boxes += [
            box
            for box in self._detector.postprocess_op(signs, bgr.shape[:2])[0]
            if sum(cv2.intersectConvexConvex(box, other)[0] for other in boxes)
            < cv2.contourArea(box) * _LEAST_OVERLAP
        ]
        return self._detector.sorted_boxes(np.array(boxes))

    def _recognised(self, bgr: Pixels, boxes: Any) -> Iterator[tuple[str, Any]]:
        """Each legible line, with the text, confidence and corners of its words."""
        if not len(boxes):
            return
        engine = self._engine
        crops = engine.crop_text_regions(bgr, boxes)
        turned, angles = engine.cls_and_rotate(crops)
        first, flags = engine.recognize_txt(turned), engine.get_rotated_180_flags(angles)
        for at, is_turned in enumerate(flags):
            read, index = first, at
            # Upright lines are often taken for upside down, so such a line is read both ways.
            if (
                is_turned
                and (other := engine.recognize_txt([crops[at]])).scores[0] > read.scores[at]
            ):
                read, index, is_turned = other, 0, False
            if (text := read.txts[index]).strip() and read.scores[index] >= engine.text_score:
                line = replace(read, txts=[text], word_results=[read.word_results[index]])
                words = engine.calc_word_boxes([crops[at]], [boxes[at]], line, [is_turned])
                yield text.strip(), words[0] if words else ()


def _scale(pixels: Pixels) -> float:
    """By how much a picture is resized to look for its lines."""
    height, width = pixels.shape[:2]
    enlargement = min(max(_LEAST_SIDE / min(height, width), 1), _MOST_ENLARGEMENT)
    return float(min(enlargement, math.sqrt(_MOST_PIXELS / (height * width))))


def _files(model: str | None) -> dict[str, Path]:
    """Every file is named, since RapidOCR would fetch what it misses from a host of its own."""
    own = Path(rapidocr.__file__).with_name("models")
    folder = model_folder(model, ("*.onnx",)) if model else own
    files = {}
    for part, home in (("Det", folder), ("Rec", folder), ("Cls", own)):
        pattern = f"*{part.lower()}*.onnx"
        if len(found := list(home.glob(pattern))) != 1:
            raise UsageError(f"The text model {home} must hold exactly one file {pattern}.")
        files[part] = found[0]
    if model:
        session = onnxruntime.InferenceSession(files["Rec"], providers=["CPUExecutionProvider"])
        if "character" not in session.get_modelmeta().custom_metadata_map:
            raise UsageError(f"{files['Rec']} lacks its alphabet. Use a model made for RapidOCR.")
    return files
