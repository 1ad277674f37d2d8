"""The detect task: run the object detector on stored thumbnails."""

import io
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from PIL import Image

from stillery.runtime import worker
from stillery.storage.files import Paths, read_thumbnails
from stillery.storage.location import Location

if TYPE_CHECKING:
    from stillery.models.detector import Detector


def detect_objects(
    store: Location, model: str, device: str, contents_by_file: Mapping[Paths, Sequence[str]]
) -> list[dict[str, Any]]:
    worker.start_torch(worker.cores())
    detector = load_detector(model, device)
    return [
        {"picture_id": content, "detector": model, **detector.detect(Image.open(io.BytesIO(jpeg)))}
        for content, jpeg in read_thumbnails(store, contents_by_file).items()
    ]


def load_detector(model: str, device: str) -> "Detector":
    with worker.loading:
        return _detector(model, device)


@lru_cache(maxsize=1)
def _detector(model: str, device: str) -> "Detector":
    from stillery.models.detector import Detector
    from stillery.models.hardware import choose_device

    return Detector(model, choose_device(device))
