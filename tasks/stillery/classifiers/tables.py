"""The tables of what trained classifiers say."""

from stillery.engine.table import PRECISE, TEXT, TEXTS, VECTOR, FileCache, Subject, Table
from stillery.events.tables import EVENTS

_UPDATE_SCORES = "stillery.classifiers.scores:update_scores"
_WINDOW = {
    "start_s": (PRECISE, "where a window of video or sound starts"),
    "end_s": (PRECISE, "where it ends"),
}

# The sound and motion of windows, so that training again decodes nothing.
CLIP_FEATURES = FileCache("clips", Subject.CONTENT)
CLIP_SCORES = Table(
    "clip_scores",
    "One row per window of a recording and part of a classifier.",
    {
        "content_id": (TEXT, "the recording"),
        **_WINDOW,
        "scorer": (TEXT, "a hash of the classifier's sound or motion part"),
        "odds": (VECTOR, "that part's raw score for each label"),
    },
    subject=Subject.CONTENT,
    function=_UPDATE_SCORES,
    wants_gpu=True,
    is_cache=True,
)
SCORES = Table(
    "scores",
    "One row per [trained classifier](classifiers.md) and photo, or window of video or sound. "
    "Its `day` is `sound` for sound files.",
    {
        "frame_id": (TEXT, "the photo, or a key frame in the window"),
        "key": (TEXT, "its file"),
        "position_s": (PRECISE, "seconds into the recording"),
        **_WINDOW,
        "classifier": (TEXT, "the classifier's name"),
        "label": (TEXT, "the likeliest label, with the rest of the event taken into account"),
        "labels": (TEXTS, "all labels, in the order of the probabilities"),
        "probabilities": (VECTOR, "each label's probability"),
        "own_label": (TEXT, "the likeliest label by this photo or window alone"),
        "own_probabilities": (VECTOR, "the probabilities by it alone"),
        "event_id": (TEXT, "its event"),
        "collection_label": (TEXT, "the likeliest label of the whole event"),
        "collection_probabilities": (VECTOR, "the whole event's probabilities"),
    },
    subject=Subject.FILE,
    partition="day",
    function=_UPDATE_SCORES,
    inputs=(EVENTS, CLIP_SCORES),
)
