"""The tables of videos. Each repeats its rows for every copy of a video."""

from stillery.engine.table import BYTES, COUNT, PRECISE, SMALL, TEXT, Subject, Table
from stillery.ingest.tables import ASSETS, MERGE

_VIDEO = {"key": (TEXT, "the video's file"), "content_id": (TEXT, "a hash of its bytes")}
CUE = {
    "start_s": (PRECISE, "where the cue starts"),
    "end_s": (PRECISE, "where it ends"),
    "text": (TEXT, "its words, without markup"),
    "track": (COUNT, "the index of its stream"),
}

SHOTS = Table(
    "shots",
    "One row per shot of each video file.",
    {
        **_VIDEO,
        "number": (SMALL, "from 1"),
        "start_s": (PRECISE, "seconds from the video's first frame"),
        "end_s": (PRECISE, "where the next shot starts"),
        "start_frame": (COUNT, "its first frame, from 0"),
        "end_frame": (COUNT, "its last frame"),
        "transition": (TEXT, "how it begins: `cut`, `gradual`, or null for the first"),
        "colours": (BYTES, "the mean colour of each of its seconds, as RGB bytes"),
        "signature": (BYTES, "12 grey levels, top to bottom, for each whole second"),
    },
    subject=Subject.FILE,
    partition="month",
    function=MERGE,
    inputs=(ASSETS,),
    settings=("model",),
    wants_gpu=True,
)
KEYFRAMES = Table(
    "keyframes",
    "One row per key frame of each video file. Every shot has one or more.",
    {
        **_VIDEO,
        "shot": (SMALL, "its shot's number"),
        "position_s": (PRECISE, "seconds from the video's first frame"),
        "picture_id": (TEXT, "its row in `pictures`"),
        "frame_id": (TEXT, "its row in `frames`; null in the clip of a Live Photo"),
        "day": (TEXT, "the day that those rows are in"),
    },
    subject=Subject.FILE,
    partition="month",
    function=MERGE,
    inputs=(SHOTS,),
)
SUBTITLES = Table(
    "subtitles",
    "One row per cue. `key` is null while a subtitle file has no video.",
    {**_VIDEO, "sidecar": (TEXT, "the key of its SRT or VTT file; null for a track"), **CUE},
    subject=Subject.FILE,
    partition="month",
    function=MERGE,
    inputs=(SHOTS,),
)
