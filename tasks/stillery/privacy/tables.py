"""The tables that record what is kept out of a store, and the settings that it keeps."""

from stillery.engine.table import COUNT, FLAG, PRECISE, TEXT, WALL_CLOCK, Subject, Table
from stillery.ingest.tables import MERGE

_IS_ZONE = {"is_zone": (FLAG, "whether a private zone did it, and not `forget`")}

WITHHELD = Table(
    "withheld",
    "One row per file that is [kept out or held back](privacy.md), per renamed or copied owner, "
    "and per name that a zone has matched.",
    {
        "file": (TEXT, "a hash of the file's key and token, or of the name that was matched"),
        "size": (COUNT, "its size"),
        "content_id": (TEXT, "its content"),
        "picture_id": (TEXT, "its picture"),
        "pixel_id": (TEXT, "a hash of its pixels, or its content if it has no such hash"),
        "sound_id": (TEXT, "a hash of a sound file without its tags"),
        "likeness": (TEXT, "a hash of the measures of a video, or of a photo of format 3"),
        "name": (TEXT, "a hash of its name"),
        "shot": (TEXT, "a hash that its RAW or Live Photo partners share"),
        "extension": (TEXT, "its extension"),
        **_IS_ZONE,
        "owner": (TEXT, "a hash of its owner"),
        "hour": (WALL_CLOCK, "the hour of a file that lends its time zone to its neighbours"),
        "utc_offset_s": (COUNT, "that zone's offset"),
        "zone_source": (TEXT, "where that zone is from"),
        "camera": (TEXT, "a hash of the camera of a file in a zone"),
        "clock": (TEXT, "a hash of what was known of that clock; if it changes, the file is read"),
        "pin_s": (PRECISE, "the offset that the file was pinned to"),
        "former_owner": (TEXT, "a hash of the name that the owner had before"),
        "copied_owner": (TEXT, "a hash of the owner whose folder this owner's began as a copy of"),
        "files_to_copy": (COUNT, "how many files that folder had; 0 once the copy is complete"),
        "waiting": (TEXT, "a hash of a file that was read and held back"),
    },
    subject=Subject.STORE,
    partition="part",
    function=MERGE,
)
BLACKOUTS = Table(
    "blackouts",
    "One row per stretch in which an owner was in a private place.",
    {
        "owner": (TEXT, "a hash of the owner"),
        "offset_s": (COUNT, "the offset from UTC of its times, if known"),
        **_IS_ZONE,
        "start": (WALL_CLOCK, "its start"),
        "end": (WALL_CLOCK, "its end"),
        "place_id": (TEXT, "for a position, the id of the rule that it lies within"),
    },
    subject=Subject.STORE,
    partition="part",
    function=MERGE,
)
SETTINGS = Table(
    "settings",
    "One row per [setting](settings.md) that is not at its default.",
    {
        "name": (TEXT, "the setting"),
        "value": (TEXT, "its value as JSON; private zones are hashes"),
        "is_partial": (FLAG, "whether some of the value may not be stored"),
    },
    subject=Subject.STORE,
    partition="part",
    function="stillery.privacy.remembered:keep_settings",
)
