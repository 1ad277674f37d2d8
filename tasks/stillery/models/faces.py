"""Find faces with OpenCV's YuNet, whatever their size and whichever way up the picture is."""

import math
import threading
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from huggingface_hub import errors, hf_hub_download
from numpy.typing import NDArray

from stillery.errors import StilleryError, UsageError

Pixels = NDArray[np.uint8]
# Left, top, right and bottom. Inside this module, a fifth column holds the score.
Boxes = NDArray[np.float32]

_FILE = "face_detection_yunet_2023mar.onnx"
# YuNet sees faces of about 10 to 300 px. So a small picture is enlarged, and each is then halved
# until a face that fills it is small enough.
_ENLARGED_SIDE = 1024
_MOST_ENLARGEMENT = 3
_MOST_PIXELS = 3840 * 2160
_LAST_SIDE = 320
# A miss costs more than a false alarm. Ways up that the picture does not suggest need more proof.
_LEAST_SCORE = 0.4
_SURE_SCORE = 0.8
_TURNS = range(4)


class FaceFinder:
    def __init__(self, model: str) -> None:
        file = _model_file(model)
        self._lock = threading.Lock()
        # OpenCV 5 warns of its own default backend.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            self._network = cv2.FaceDetectorYN.create(str(file), "", (320, 320), _LEAST_SCORE)
        except cv2.error as error:
            raise UsageError(f"Could not load the face detector {file}: {error}") from error

    def find(self, pixels: Pixels) -> Boxes:
        """Boxes in an RGB picture. One face may have several."""
        largest, *smaller = _pyramid(np.ascontiguousarray(pixels[..., ::-1]))
        found = [self._search(smaller, turns) for turns in _TURNS]
        likeliest = max(_TURNS, key=lambda turns: np.sum((found[turns][:, 4] - _LEAST_SCORE) ** 3))
        kept = [boxes[boxes[:, 4] >= _SURE_SCORE] for boxes in found]
        for turns in {0, likeliest}:
            kept += [found[turns], self._search([largest], turns)]
        height, width = pixels.shape[:2]
        return np.vstack(kept)[:, :4] * np.array([width, height] * 2, np.float32)

    def _search(self, levels: Iterable[Pixels], turns: int) -> Boxes:
        """Faces that are upright after so many quarter turns, as shares of the unturned picture."""
        found = [np.empty((0, 5), np.float32)]
        for level in levels:
            turned = np.ascontiguousarray(np.rot90(level, turns))
            with self._lock:
                self._network.setInputSize(size := turned.shape[1::-1])
                _, faces = self._network.detect(turned)
            if faces is None:
                continue
            (left, top), (right, bottom) = (
                (faces[:, :2] / size).T,
                ((faces[:, :2] + faces[:, 2:4]) / size).T,
            )
            for _ in range(turns):
                left, top, right, bottom = 1 - bottom, left, 1 - top, right
            found.append(np.column_stack([left, top, right, bottom, faces[:, -1]]))
        return np.vstack(found, dtype=np.float32)


@lru_cache(maxsize=1)
def face_finder(model: str) -> FaceFinder:
    return FaceFinder(model)


def _model_file(model: str) -> Path:
    if (folder := Path(model).expanduser()).is_dir() or model.startswith((".", "/", "~")):
        if not (folder / _FILE).is_file():
            raise UsageError(f"The face detector {folder / _FILE} does not exist.")
        return folder / _FILE
    try:
        return Path(hf_hub_download(model, _FILE))
    except (OSError, errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise StilleryError(
            f"Could not download the face detector {model}: {error}\n"
            f"Set `face_detector` to a folder that holds {_FILE}."
        ) from error


def _pyramid(pixels: Pixels) -> list[Pixels]:
    height, width = pixels.shape[:2]
    scale = min(
        max(_ENLARGED_SIDE / max(height, width), 1),
        _MOST_ENLARGEMENT,
        math.sqrt(_MOST_PIXELS / (height * width)),
    )
    levels = [_scaled(pixels, scale)]
    while max(levels[-1].shape) > _LAST_SIDE or len(levels) == 1:
        levels.append(_scaled(levels[-1], 0.5))
    return levels


def _scaled(pixels: Pixels, scale: float) -> Pixels:
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)
