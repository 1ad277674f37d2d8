"""Every declaration, by the stage that brings it up to date."""

from stillery.classifiers.tables import CLIP_FEATURES, CLIP_SCORES, SCORES
from stillery.clocks.tables import ALIGNMENTS, ANCHORS, CAMERAS, CORRECTIONS, LINKS, SOUNDPRINTS
from stillery.engine.table import Catalog, Table
from stillery.events.tables import EVENTS, SCENES, SUB_EVENTS, THEMES, TIME_USE, TRIPS
from stillery.features.tables import Records, feature_tables
from stillery.frames.tables import FRAMES, PICTURES, TIMELINE
from stillery.ingest.tables import ASSETS, COMPANIONS, CONTEXT, TAGS
from stillery.privacy.tables import BLACKOUTS, SETTINGS, WITHHELD
from stillery.recognition.tables import DETECTIONS
from stillery.video.tables import KEYFRAMES, SHOTS, SUBTITLES
from stillery.words.speech.tables import SPEECH, SPEECH_TABLES

BY_STAGE = {
    "plan": (SETTINGS,),
    "merge": (
        *(ASSETS, COMPANIONS, TAGS, CONTEXT, PICTURES, FRAMES, TIMELINE),
        *(SHOTS, KEYFRAMES, SUBTITLES, WITHHELD, BLACKOUTS),
    ),
    "analyze": (
        *(ANCHORS, LINKS, SOUNDPRINTS, ALIGNMENTS, CAMERAS, CORRECTIONS),
        *(EVENTS, SCENES, THEMES, SUB_EVENTS, TIME_USE, TRIPS),
    ),
    "export": (CLIP_SCORES, SCORES, DETECTIONS),
}
CATALOG = Catalog(tuple(table for some in BY_STAGE.values() for table in some), (CLIP_FEATURES,))


def catalog_of(features: Records) -> Catalog:
    """The built-in declarations, and the tables of a store's or a run's features."""
    own = feature_tables(features) + speech_tables(features)
    return Catalog(CATALOG.tables + own, CATALOG.file_caches)


def speech_tables(features: Records) -> tuple[Table, ...]:
    return SPEECH_TABLES if SPEECH.name in features else ()
