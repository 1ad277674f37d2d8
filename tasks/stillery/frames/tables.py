"""The tables of pictures and frames."""

from stillery.engine.table import (
    BYTES,
    COUNT,
    FLAG,
    INSTANT,
    PRECISE,
    REAL,
    SMALL,
    TEXT,
    VECTOR,
    WALL_CLOCK,
    Subject,
    Table,
)
from stillery.ingest.tables import ASSETS, CAMERA_SETTINGS, CONTEXT, FACTS, MERGE
from stillery.video.tables import KEYFRAMES

FEATURES = {
    "quality": (REAL, "0 to 1: low if blurred, blank or badly exposed"),
    "modified_laplacian": (REAL, "sharpness, on grey levels from 0 to 255 at thumbnail size"),
    "laplacian_variance": (REAL, "another measure of sharpness, on the same levels"),
    "colour_diversity": (REAL, "1 less the share of the commonest of 512 colours"),
    "brightness": (REAL, "the mean grey, from 0 to 1"),
    "exposure": (REAL, "the share of pixels that are neither black nor white"),
    "colour": (VECTOR, "the shares of 64 colours: 4 levels each of red, green and blue"),
    "embedding": (VECTOR, "the model's description of the picture, of unit length"),
}
SCORES = {
    "interest": (REAL, "0 to 1: low if it shows only sky, a ceiling, a screen, a page or the like"),
    "looks": (REAL, "0 to 1: how good a photo the model takes it for"),
    "kind": (TEXT, "`photo`, `screenshot` or `document`"),
}
FRAME_METADATA = {
    "frame_id": (TEXT, "a hash of owner and picture; tags, moves and copies keep it"),
    "key": (TEXT, "the file that stands for the frame"),
    "content_id": (TEXT, "a hash of that file's bytes"),
    "picture_id": (TEXT, "its row in `pictures`"),
    "owner": (TEXT, "[whose it is](archives.md#owners-and-cameras)"),
    "camera": (TEXT, "`owner/make model serial`"),
    "local_time": (WALL_CLOCK, "the wall clock as recorded, with no zone"),
    "utc_time": (INSTANT, "the instant as recorded; null if the zone is unknown"),
    "time_source": (TEXT, "[where the time is from](archives.md#capture-time)"),
    "time_known": (TEXT, "`full`, `date`, `time_of_day` or `none`"),
    "zone_source": (TEXT, "[where the zone is from](archives.md#time-zones)"),
    "width": (SMALL, "upright, in pixels"),
    "height": (SMALL, "upright, in pixels"),
    "position_s": (PRECISE, "seconds into the video, which both times include; null for photos"),
    "lat": (PRECISE, "the latitude in degrees"),
    "lon": (PRECISE, "the longitude in degrees"),
    "place": (TEXT, "the place by a [log](logs.md)"),
    "activity": (TEXT, "the activity by a log"),
    "town": (TEXT, "the town at the position"),
    "county": (TEXT, "the county, or other part of a region, at the position"),
    "region": (TEXT, "the region, state or province at the position"),
    "country": (TEXT, "the country at the position"),
    "heart_rate": (PRECISE, "by a log"),
    "steps": (PRECISE, "by a log"),
    "context": (TEXT, "a log's other columns, as JSON"),
    **CAMERA_SETTINGS,
}
_IN_TIMELINE = (
    *("key", "owner", "camera", "local_time", "utc_time", "time_source", "time_known"),
    *("zone_source", "position_s", "lat", "lon", "place", "town", "county", "region", "country"),
)

PICTURES = Table(
    "pictures",
    "One row per picture and day. Days are rebuilt from this table, so no photo is read twice.",
    {
        "picture_id": (
            TEXT,
            "a photo's `pixel_id`, or its `content_id` in format 3; for a key frame, the video's "
            "`content_id`, `@` and the position",
        ),
        **FEATURES,
        "thumbnail": (BYTES, "a JPEG of up to 384 pixels; the file's footer has its byte range"),
    },
    subject=Subject.PICTURE,
    partition="day",
    order=("picture_id",),  # Nominal: within a file, neighbours in time share a request.
    function=MERGE,
    inputs=(ASSETS,),
    settings=("model",),
    wants_gpu=True,
)
FRAMES = Table(
    "frames",
    "One row per photo, or key frame of a video, of one owner. Its `day` is the local date as "
    "recorded, or `undated-` and two hex digits.",
    {
        **FRAME_METADATA,
        **FEATURES,
        "embedding_f16": (BYTES, "the same as little-endian float16, which searches compare"),
        **SCORES,
        "code": (BYTES, "a bit for each number of the embedding, which large searches scan first"),
        "code_origin": (BYTES, "what the codes from this row of its file on are relative to"),
    },
    subject=Subject.OWNER,
    partition="day",
    order=("local_time", "key"),
    function=MERGE,
    inputs=(PICTURES, KEYFRAMES, CONTEXT),
    version=2,
)
TIMELINE = Table(
    "timeline",
    "One row per frame, and per recording whose time is known. A night reads it in place of "
    "`frames`, so that only the files that it can affect are worked out again.",
    {
        **{name: FRAME_METADATA[name] for name in _IN_TIMELINE},
        "frame_id": (TEXT, "its row in `frames`; null for a recording as a whole"),
        "day": (TEXT, "the frame's day, or that on which the recording starts"),
        "generation": FACTS["generation"],
        "offset_s": (PRECISE, "the clock offset with which it was joined to logs"),
        "lent_s": (COUNT, "the offset from UTC that it lends to files without a zone"),
        "content_id": (TEXT, "a recording's, as in `assets`"),
        "duration_s": FACTS["duration_s"],
        "has_sound": (FLAG, "whether a recording has sound"),
        "is_readable": (FLAG, "whether a recording's original is at hand"),
    },
    subject=Subject.OWNER,
    partition="month",
    order=("key",),
    function=MERGE,
    inputs=(FRAMES,),
    version=2,
)
