"""The table of detected objects."""

from stillery.engine.table import TEXT, TEXTS, VECTOR, Subject, Table
from stillery.frames.tables import PICTURES

DETECTIONS = Table(
    "detections",
    "One row per picture and detector, for the pictures that a topic or `detect_all` asked about.",
    {
        "picture_id": (TEXT, "the picture"),
        "detector": (TEXT, "the model"),
        "labels": (TEXTS, "all that it found with a score of 0.3 or more"),
        "scores": (VECTOR, "their scores"),
    },
    subject=Subject.PICTURE,
    function="stillery.recognition.models:update_detections",
    inputs=(PICTURES,),
    settings=("detector", "detect_all"),
    wants_gpu=True,
    is_cache=True,
)
