"""The columns of every table. docs/tables.md says what they mean."""

import pyarrow as pa

from stillery.clocks.tables import ALIGNMENTS, ANCHORS, CAMERAS, CORRECTIONS, LINKS, SOUNDPRINTS
from stillery.engine.table import (
    COUNT,
    INSTANT,
    PRECISE,
    REAL,
    SMALL,
    TEXT,
    TEXTS,
    VECTOR,
    WALL_CLOCK,
    Table,
)
from stillery.privacy.tables import BLACKOUTS, WITHHELD

CAMERA_SETTINGS = {
    "lens": TEXT,
    "exposure_s": REAL,
    "f_number": REAL,
    "iso": REAL,
    "focal_length_mm": REAL,
    "flash": pa.bool_(),
}
# What only video and sound have.
RECORDING = {
    "duration_s": PRECISE,
    "readable_s": PRECISE,
    "frame_rate": PRECISE,
    "codec": TEXT,
    "sound_codec": TEXT,
    "timecode": TEXT,
    "container_time": WALL_CLOCK,
    "container_offset_s": SMALL,
    "container_utc": WALL_CLOCK,
}
# What a file's bytes say, apart from its pixels and samples.
FACTS = {
    "kind": TEXT,
    "generation": SMALL,
    "width": SMALL,
    "height": SMALL,
    "exif_time": WALL_CLOCK,
    "exif_offset_s": SMALL,
    "xmp_time": WALL_CLOCK,
    "xmp_offset_s": SMALL,
    "gps_time": WALL_CLOCK,
    "edit_time": WALL_CLOCK,
    "file_lat": PRECISE,
    "file_lon": PRECISE,
    "make": TEXT,
    "model": TEXT,
    "serial": TEXT,
    **CAMERA_SETTINGS,
    **RECORDING,
}
FEATURES = {
    "quality": REAL,
    "modified_laplacian": REAL,
    "laplacian_variance": REAL,
    "colour_diversity": REAL,
    "brightness": REAL,
    "exposure": REAL,
    "colour": VECTOR,
    "embedding": VECTOR,
}
OUTCOME = {"content_id": TEXT, "checksum": TEXT, "state": TEXT, "error": TEXT, "retry": pa.bool_()}
FRAME_METADATA = {
    "frame_id": TEXT,
    "key": TEXT,
    "content_id": TEXT,
    "picture_id": TEXT,
    "owner": TEXT,
    "camera": TEXT,
    "local_time": WALL_CLOCK,
    "utc_time": INSTANT,
    "time_source": TEXT,
    "time_known": TEXT,
    "zone_source": TEXT,
    "width": SMALL,
    "height": SMALL,
    "position_s": PRECISE,
    "lat": PRECISE,
    "lon": PRECISE,
    "place": TEXT,
    "activity": TEXT,
    "town": TEXT,
    "country": TEXT,
    "heart_rate": PRECISE,
    "steps": PRECISE,
    "context": TEXT,
    **CAMERA_SETTINGS,
}


ASSETS = Table(
    "assets",
    "month",
    {
        "key": TEXT,
        "size": COUNT,
        "token": TEXT,
        "modified": INSTANT,
        **OUTCOME,
        "owner": TEXT,
        "frame_id": TEXT,
        "day": TEXT,
        **FACTS,
    },
)
PICTURES = Table("pictures", "day", {"picture_id": TEXT, **FEATURES, "thumbnail": pa.binary()})
FRAMES = Table("frames", "day", {**FRAME_METADATA, **FEATURES, "embedding_f16": pa.binary()})
SHOTS = Table(
    "shots",
    "month",
    {
        "key": TEXT,
        "content_id": TEXT,
        "number": SMALL,
        "start_s": PRECISE,
        "end_s": PRECISE,
        "start_frame": COUNT,
        "end_frame": COUNT,
        "transition": TEXT,
        "colours": pa.binary(),
        "signature": pa.binary(),
    },
)
KEYFRAMES = Table(
    "keyframes",
    "month",
    {
        "key": TEXT,
        "content_id": TEXT,
        "shot": SMALL,
        "position_s": PRECISE,
        "picture_id": TEXT,
        "frame_id": TEXT,
        "day": TEXT,
    },
)
CUE = {"start_s": PRECISE, "end_s": PRECISE, "text": TEXT, "track": COUNT}
SUBTITLES = Table("subtitles", "month", {"key": TEXT, "content_id": TEXT, "sidecar": TEXT, **CUE})
EVENTS = Table(
    "events",
    "month",
    {
        "event_id": TEXT,
        "owner": TEXT,
        "day": TEXT,
        "start": WALL_CLOCK,
        "end": WALL_CLOCK,
        "start_s": PRECISE,
        "duration_s": PRECISE,
        "time_known": TEXT,
        "label": TEXT,
        "place_label": TEXT,
        "activity_label": TEXT,
        "event_type": TEXT,
        "event_type_confidence": REAL,
        "place": TEXT,
        "town": TEXT,
        "country": TEXT,
        "scene_id": TEXT,
        "frame_count": SMALL,
        "frame_ids": TEXTS,
        "keys": TEXTS,
        "keyframes": TEXTS,
        "stills": pa.list_(
            pa.struct({"key": TEXT, "picture_id": TEXT, "day": TEXT, "position_s": PRECISE})
        ),
        "cover": SMALL,
        "embedding": VECTOR,
        "is_edited": pa.bool_(),
        "breaks": pa.list_(SMALL),
        "stream": SMALL,
        "first": SMALL,
        "period": TEXT,
        "inputs": TEXT,
    },
)
SUB_EVENTS = Table(
    "sub_events",
    "month",
    {
        "sub_event_id": TEXT,
        "day": TEXT,
        "start": WALL_CLOCK,
        "end": WALL_CLOCK,
        "start_s": PRECISE,
        "duration_s": PRECISE,
        "cameras": TEXTS,
        "owners": TEXTS,
        "event_ids": TEXTS,
        "frame_ids": TEXTS,
        "keys": TEXTS,
        "period": TEXT,
        "inputs": TEXT,
    },
)
SCENES = Table(
    "scenes",
    "part",
    {
        "scene_id": TEXT,
        "label": TEXT,
        "events": SMALL,
        "days": SMALL,
        "similarity": PRECISE,
        "embedding": VECTOR,
    },
)
COMPANIONS = Table(
    "companions",
    "part",
    {
        "key": TEXT,
        "token": TEXT,
        "kind": TEXT,
        "time": WALL_CLOCK,
        "offset_s": SMALL,
        "lat": PRECISE,
        "lon": PRECISE,
        "error": TEXT,
        "retry": pa.bool_(),
        "note": TEXT,
    },
)
CONTEXT = Table(
    "context",
    "month",
    {
        "key": TEXT,
        "user": TEXT,
        "owner": TEXT,
        "local_start": WALL_CLOCK,
        "utc_start": WALL_CLOCK,
        "duration_s": PRECISE,
        "zone": TEXT,
        "place": TEXT,
        "activity": TEXT,
        **dict.fromkeys(("lat", "lon", "end_lat", "end_lon", "heart_rate", "steps"), PRECISE),
        "context": TEXT,
    },
)
TIME_USE = Table(
    "time_use",
    "month",
    {"owner": TEXT, "day": TEXT, "label": TEXT, "minutes": PRECISE, "wear_minutes": PRECISE},
)
SCORES = Table(
    "scores",
    "day",
    {
        "frame_id": TEXT,
        "key": TEXT,
        "position_s": PRECISE,
        "start_s": PRECISE,
        "end_s": PRECISE,
        "classifier": TEXT,
        "label": TEXT,
        "labels": TEXTS,
        "probabilities": VECTOR,
        "own_label": TEXT,
        "own_probabilities": VECTOR,
        "event_id": TEXT,
        "collection_label": TEXT,
        "collection_probabilities": VECTOR,
    },
)
SETTINGS = Table("settings", "part", {"name": TEXT, "value": TEXT, "is_partial": pa.bool_()})
DETECTIONS = pa.schema({"picture_id": TEXT, "detector": TEXT, "labels": TEXTS, "scores": VECTOR})
CLIP_SCORES = pa.schema(
    {"content_id": TEXT, "start_s": PRECISE, "end_s": PRECISE, "scorer": TEXT, "odds": VECTOR}
)
RUNS = pa.schema(
    {
        "number": COUNT,
        "run_id": TEXT,
        "started": INSTANT,
        "finished": INSTANT,
        "stillery_version": TEXT,
        "source": TEXT,
        "model": TEXT,
        "revision": TEXT,
        "preprocessing": SMALL,
        "inputs": TEXT,
        "versions": TEXT,
        "counts": TEXT,
        "skipped": TEXT,
        "seconds": TEXT,
    }
)
SHARD = pa.schema(
    {"key": TEXT, "token": TEXT, "sample_id": TEXT, **OUTCOME, **FACTS} | PICTURES.columns
)

_STRETCH = {
    "start_s": PRECISE,
    "end_s": PRECISE,
    "frames": COUNT,
    "transition": TEXT,
    "colours": pa.binary(),
    "signature": pa.binary(),
    "keyframes": pa.list_(pa.struct({"position_s": PRECISE, "picture_id": TEXT})),
}
PIECE = pa.schema(
    {
        "content_id": TEXT,
        "piece": COUNT,
        "error": TEXT,
        "retry": pa.bool_(),
        "is_damaged": pa.bool_(),
        "stretches": pa.list_(pa.struct(_STRETCH)),
        "cues": pa.list_(pa.struct(CUE)),
        "pictures_file": TEXT,
    }
)
MERGED_TABLES = (
    *(ASSETS, COMPANIONS, CONTEXT, PICTURES, FRAMES, SHOTS, KEYFRAMES, SUBTITLES),
    *(WITHHELD, BLACKOUTS),
)
CLOCK_TABLES = (ANCHORS, LINKS, SOUNDPRINTS, ALIGNMENTS, CAMERAS, CORRECTIONS)
ANALYZED_TABLES = (*CLOCK_TABLES, EVENTS, SUB_EVENTS, SCENES, TIME_USE)
TABLES = (SETTINGS, *MERGED_TABLES, *ANALYZED_TABLES, SCORES)
