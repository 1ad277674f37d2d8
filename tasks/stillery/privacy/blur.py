"""Find what is to be hidden in pictures, and paint over it."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from stillery.config.settings import Settings
from stillery.errors import UsageError
from stillery.recognition.detect import load_detector

Boxes = NDArray[np.float32]

# One colour for everything, so that nothing of the pixels beneath is left to recover.
FILL = (128, 128, 128)
# What is added on each side of a box, as a share of its width and height.
_FACE_MARGIN = np.array([0.2, 0.2], np.float32)
_PERSON_MARGIN = np.array([0.08, 0.05], np.float32)
# In video, a box also covers this many frames before and after, and grows as its face may move.
HELD_FRAMES = 8
_GROWTH_PER_FRAME = np.array([0.04, 0.04], np.float32)


@dataclass(frozen=True)
class Blur:
    """The models that find what to hide, by name, so that it can be sent to a worker."""

    face_model: str | None = None
    people_model: str | None = None
    device: str = "auto"
    # A name on a badge, or one that is spoken, tells who a hidden face is.
    hides_words: bool = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.face_detector if "faces" in settings.blur else None,
            settings.detector if "people" in settings.blur else None,
            settings.device,
            hides_words=bool(settings.blur) and not settings.show_words,
        )

    def __bool__(self) -> bool:
        return bool(self.face_model or self.people_model)

    def worded(self, result: dict[str, Any]) -> dict[str, Any]:
        """A search's or summary's result, with as many of its words as may go out."""
        return result | {"subtitle": None, "words": []} if self.hides_words else result

    def check(self) -> None:
        """Fail now if a model is missing or unfit, and not after something has been written."""
        if self.people_model and not load_detector(self.people_model, self.device).knows_people:
            raise UsageError(f"The detector {self.people_model} knows no 'person'.")
        if self.face_model:
            self._faces(Image.new("RGB", (64, 64)))

    def boxes(self, image: Image.Image) -> Boxes:
        """Left, top, right and bottom of each region to hide."""
        found = [np.empty((0, 4), np.float32)]
        if self.face_model:
            found.append(_grown(self._faces(image), _FACE_MARGIN))
        if self.people_model:
            people = load_detector(self.people_model, self.device).people(image)
            found.append(_grown(people, _PERSON_MARGIN))
        return np.vstack(found)

    def film(self, images: Iterable[Image.Image]) -> Iterator[Image.Image]:
        """Every frame is searched, and its neighbours' boxes make up for what it misses."""
        waiting: deque[tuple[int, Image.Image]] = deque()
        found: deque[tuple[int, Boxes]] = deque(maxlen=2 * HELD_FRAMES + 1)

        def oldest() -> Image.Image:
            number, image = waiting.popleft()
            held = [
                _grown(boxes, _GROWTH_PER_FRAME * apart)
                for other, boxes in found
                if (apart := abs(other - number)) <= HELD_FRAMES
            ]
            return _painted(image, np.vstack(held))

        for number, image in enumerate(images):
            waiting.append((number, image))
            found.append((number, self.boxes(image)))
            if len(waiting) > (HELD_FRAMES if self else 0):
                yield oldest()
        while waiting:
            yield oldest()

    def _faces(self, image: Image.Image) -> Boxes:
        # OpenCV is slow to import, and most exports do not need it.
        from stillery.models.faces import face_finder

        assert self.face_model
        return face_finder(self.face_model).find(np.asarray(image))


NO_BLUR = Blur()


def _grown(boxes: Boxes, share: NDArray[np.float32]) -> Boxes:
    margins = (boxes[:, 2:] - boxes[:, :2]) * share
    return np.hstack([boxes[:, :2] - margins, boxes[:, 2:] + margins])


def _painted(image: Image.Image, boxes: Boxes) -> Image.Image:
    if not len(boxes):
        return image
    draw = ImageDraw.Draw(image := image.copy())
    for box in np.floor(boxes).tolist():
        draw.rectangle(box, FILL)
    return image
