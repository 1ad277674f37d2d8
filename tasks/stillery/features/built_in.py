"""The features that come with Stillery. Each has an extra of the same name."""

from importlib.util import find_spec

from stillery.config.settings import Settings
from stillery.errors import UsageError

CAPTIONS = "captions"
# What each one's extra installs, by the names that are imported.
LIBRARIES: dict[str, tuple[str, ...]] = {
    "text": ("rapidocr", "onnxruntime"),
    "speech": ("ctranslate2", "silero_vad", "onnxruntime"),
    "captions": ("num2words",),
}
# Those that are functions of pixels: their module, and the setting that names their model.
# The others look for their name in `settings.features` themselves.
OF_PIXELS = {
    "text": ("stillery.words.reading", "text_model"),
    "captions": ("stillery.words.captioning", "caption_model"),
}


def check_extras(settings: Settings) -> None:
    for name in settings.features:
        if lacking := [one for one in LIBRARIES.get(name, ()) if not find_spec(one)]:
            raise UsageError(
                f"The feature {name} needs {' and '.join(lacking)}. Install the extra, here and "
                f"on the workers: pip install 'stillery[{name}]'"
            )
