"""The tables of clocks, and of the evidence for them."""

import pyarrow as pa

from stillery.engine.table import (
    BYTES,
    COUNT,
    PRECISE,
    REAL,
    SMALL,
    TEXT,
    WALL_CLOCK,
    Subject,
    Table,
)
from stillery.frames.tables import FRAMES
from stillery.ingest.tables import ASSETS

_UPDATE_CLOCKS = "stillery.clocks.offsets:update_clocks"
_PAIR = pa.struct({"id": TEXT, "other_id": TEXT, "by": TEXT, "apart_s": PRECISE})

ANCHORS = Table(
    "anchors",
    "One row per frame that is searched for matches with other cameras.",
    {
        "frame_id": (TEXT, "the frame"),
        "content_id": (TEXT, "its file's content"),
        "picture_id": (TEXT, "its picture"),
        "lat": (PRECISE, "its latitude"),
        "lon": (PRECISE, "its longitude"),
        "look": (BYTES, "a short binary code of its embedding"),
        "strips": (BYTES, "a short binary code of the colours of three horizontal strips"),
    },
    subject=Subject.FRAME,
    partition="day",
    function=_UPDATE_CLOCKS,
    inputs=(FRAMES,),
)
LINKS = Table(
    "links",
    "One row per pair of anchors that look alike, so that a night need not search again.",
    {
        "frame_id": (TEXT, "one frame"),
        "other_id": (TEXT, "the other"),
        "similarity": (REAL, "how alike their looks are"),
        "strips": (REAL, "how alike their colours are"),
        "inliers": (SMALL, "how many of their details match; null if that was not checked"),
    },
    subject=Subject.FRAME,
    subject_columns=("frame_id", "other_id"),
    partition="part",
    function=_UPDATE_CLOCKS,
    inputs=(ANCHORS,),
)
SOUNDPRINTS = Table(
    "soundprints",
    "One row per recording with sound, where there are several cameras.",
    {"content_id": (TEXT, "the recording"), "marks": (BYTES, "hashes of its spectrum's peaks")},
    subject=Subject.CONTENT,
    partition="part",
    function=_UPDATE_CLOCKS,
    inputs=(ASSETS,),
)
ALIGNMENTS = Table(
    "alignments",
    "One row per pair of recordings that may show or sound the same.",
    {
        "content_id": (TEXT, "one recording"),
        "other_id": (TEXT, "the other"),
        "by": (TEXT, "`sound` or `signature`"),
        "shift_s": (PRECISE, "add it to a position in the other for that in the first"),
        "overlap_s": (PRECISE, "for how long they agree"),
        "strength": (PRECISE, "0 if they do not align, and null until they have been compared"),
        "votes": (COUNT, "how many marks of their sounds match. Only the best pairs are compared"),
    },
    subject=Subject.CONTENT,
    subject_columns=("content_id", "other_id"),
    partition="part",
    function=_UPDATE_CLOCKS,
    inputs=(SOUNDPRINTS,),
)
CAMERAS = Table(
    "cameras",
    "One row per period of one [camera's clock](clocks.md).",
    {
        "camera": (TEXT, "the camera"),
        "owner": (TEXT, "its owner"),
        "first": (WALL_CLOCK, "the period's first recorded time"),
        "last": (WALL_CLOCK, "its last"),
        "frames": (COUNT, "how many frames it has"),
        "offset_s": (PRECISE, "add it to recorded times for the right ones; null if unknown"),
        "confidence": (PRECISE, "0 to 1: how unlikely the agreement is by chance; no probability"),
        "source": (TEXT, "`reference`, `gps`, `pinned`, `links`, or `kept` if those were erased"),
        "reference": (TEXT, "the camera that it is measured against"),
        "suggested_offset_s": (PRECISE, "an offset whose evidence falls short; it moves nothing"),
        "pin": (TEXT, "the TOML setting that accepts that suggestion"),
        "pairs": (pa.list_(_PAIR), "up to six matches behind it, and the time left between each"),
    },
    subject=Subject.OWNER,
    mixes_owners=True,
    partition="part",
    function=_UPDATE_CLOCKS,
    inputs=(LINKS, ALIGNMENTS),
    settings=("reference_camera", "clock_offsets"),
)
CORRECTIONS = Table(
    "corrections",
    "One row per frame whose time moves. Join it to `frames` for the times that pages show.",
    {"frame_id": (TEXT, "the frame"), "offset_s": (PRECISE, "add it to its recorded times")},
    subject=Subject.FRAME,
    partition="month",
    function=_UPDATE_CLOCKS,
    inputs=(CAMERAS,),
)
