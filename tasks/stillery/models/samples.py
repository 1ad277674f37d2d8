"""Real photos that ship with scikit-image, for calibration and for the demo."""

from importlib.metadata import distribution

from PIL import Image


def sample_photo(name: str) -> Image.Image:
    path = distribution("scikit-image").locate_file(f"skimage/data/{name}")
    with Image.open(str(path)) as image:
        return image.convert("RGB")
