"""The tables of clocks, and of the evidence for them."""

import pyarrow as pa

from stillery.engine.table import COUNT, PRECISE, REAL, SMALL, TEXT, WALL_CLOCK, Table

ANCHORS = Table(
    "anchors",
    "day",
    {
        "frame_id": TEXT,
        "content_id": TEXT,
        "picture_id": TEXT,
        "lat": PRECISE,
        "lon": PRECISE,
        "look": pa.binary(),
        "strips": pa.binary(),
    },
)
LINKS = Table(
    "links",
    "part",
    {"frame_id": TEXT, "other_id": TEXT, "similarity": REAL, "strips": REAL, "inliers": SMALL},
)
SOUNDPRINTS = Table("soundprints", "part", {"content_id": TEXT, "marks": pa.binary()})
ALIGNMENTS = Table(
    "alignments",
    "part",
    {
        "content_id": TEXT,
        "other_id": TEXT,
        "by": TEXT,
        "shift_s": PRECISE,
        "overlap_s": PRECISE,
        "strength": PRECISE,
    },
)
CAMERAS = Table(
    "cameras",
    "part",
    {
        "camera": TEXT,
        "owner": TEXT,
        "first": WALL_CLOCK,
        "last": WALL_CLOCK,
        "frames": COUNT,
        "offset_s": PRECISE,
        "confidence": PRECISE,
        "source": TEXT,
        "reference": TEXT,
        "suggested_offset_s": PRECISE,
        "pin": TEXT,
        "pairs": pa.list_(
            pa.struct({"id": TEXT, "other_id": TEXT, "by": TEXT, "apart_s": PRECISE})
        ),
    },
)
CORRECTIONS = Table("corrections", "month", {"frame_id": TEXT, "offset_s": PRECISE})
