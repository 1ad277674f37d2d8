"""The tables of events, and of what follows from them."""

import pyarrow as pa

from stillery.clocks.tables import CORRECTIONS
from stillery.engine.table import (
    FLAG,
    PRECISE,
    REAL,
    SMALL,
    TEXT,
    TEXTS,
    VECTOR,
    WALL_CLOCK,
    Subject,
    Table,
)
from stillery.frames.tables import FRAMES, TIMELINE

_UPDATE_EVENTS = "stillery.events.update:update_events"
_STILL = pa.struct({"key": TEXT, "picture_id": TEXT, "day": TEXT, "position_s": PRECISE})
_WHEN = {
    "day": (TEXT, "the local day on which it starts"),
    "start": (WALL_CLOCK, "the [corrected](clocks.md) wall clock of its first frame"),
    "end": (WALL_CLOCK, "that of its last frame"),
    "start_s": (PRECISE, "its start on a clock that zone changes do not move; sort by this"),
    "duration_s": (PRECISE, "its length on that clock"),
}
_MEMBERS = {"frame_ids": (TEXTS, "its frames, in order"), "keys": (TEXTS, "their files, each once")}
_PERIOD = {
    "period": (TEXT, "the stretch that it was found in, which is normally its day"),
    "inputs": (TEXT, "a fingerprint of that stretch"),
}

EVENTS = Table(
    "events",
    "One row per event.",
    {
        "event_id": (TEXT, "follows the event's first frame"),
        "owner": (TEXT, "whose it is"),
        **_WHEN,
        "time_known": (TEXT, "as for its frames"),
        "label": (TEXT, "its name"),
        "place_label": (TEXT, "the [place in that name](names.md), if it has one"),
        "place_label_confidence": (REAL, "how sure that is, from 0 to 1, if it is from pictures"),
        "activity_label": (TEXT, "the activity in that name, if it has one"),
        "event_type": (TEXT, "the [kind of occasion](event-types.md), or `none`"),
        "event_type_confidence": (REAL, "how sure that is, from 0 to 1"),
        "place": (TEXT, "the commonest among its frames"),
        "town": (TEXT, "the commonest among its frames"),
        "country": (TEXT, "the commonest among its frames"),
        "scene_id": (TEXT, "its [scene](themes.md#scenes)"),
        "theme_id": (TEXT, "its [theme](themes.md#themes)"),
        "frame_count": (SMALL, "how many frames it has"),
        **_MEMBERS,
        "keyframes": (TEXTS, "the keys of the frames that stand for it"),
        "stills": (pa.list_(_STILL), "those frames' positions, and where their thumbnails are"),
        "cover": (SMALL, "the index of the best of them"),
        "merit": (
            REAL,
            "0 to 1: how good a [cover](names.md#frame-scores) that one is",
        ),
        "embedding": (VECTOR, "its frames' mean, weighted by quality, at unit length"),
        "is_edited": (FLAG, "whether it was [split, merged or renamed](review.md)"),
        "breaks": (pa.list_(SMALL), "at which of its frames events were found to start"),
        "stream": (SMALL, "its sequence of frames within the period"),
        "first": (SMALL, "its first frame's place in that sequence"),
        **_PERIOD,
    },
    subject=Subject.OWNER,
    partition="month",
    order=("period", "start_s", "event_id"),
    function=_UPDATE_EVENTS,
    inputs=(FRAMES, CORRECTIONS),
    settings=(
        *("event_gap_minutes", "event_detail", "keyframes"),
        *("places", "activities", "event_types"),
    ),
)
SCENES = Table(
    "scenes",
    "One row per scene. A scene recurs if it has more than one visit.",
    {
        "scene_id": (TEXT, "stays with most of its events"),
        "label": (TEXT, "the name that its events share"),
        "events": (SMALL, "how many events it has"),
        "days": (SMALL, "on how many known days"),
        "visits": (SMALL, "on how many [separate visits](themes.md#scenes)"),
        "similarity": (PRECISE, "the `scene_similarity` that it was made with"),
        "embedding": (VECTOR, "its events' mean, not normalised"),
    },
    subject=Subject.STORE,
    owners_view="stillery.events.scenes:scenes_of_owners",
    partition="part",
    function=_UPDATE_EVENTS,
    inputs=(EVENTS,),
    settings=("scene_similarity",),
    version=2,
)
THEMES = Table(
    "themes",
    "One row per [theme](themes.md#themes), which is a kind of event.",
    {
        "theme_id": (TEXT, "stays with most of its events"),
        "label": (TEXT, "the name that its events share"),
        "events": (SMALL, "how many events it has"),
        "days": (SMALL, "on how many known days"),
        "minutes": (PRECISE, "those events' time, counted as in `time_use`, where it is known"),
        "typical_events": (TEXTS, "the ids of the events nearest to its mean, the nearest first"),
        "keyframes": (TEXTS, "the key of each of those events' best frame"),
        "routine": (TEXT, "[when in the week](themes.md#routines) it happens, if that is clear"),
    },
    subject=Subject.STORE,
    owners_view="stillery.events.themes:themes_of_owners",
    partition="part",
    function=_UPDATE_EVENTS,
    inputs=(EVENTS,),
)
SUB_EVENTS = Table(
    "sub_events",
    "One row per stretch in which cameras were [together](clocks.md#sub-events).",
    {
        "sub_event_id": (TEXT, "follows its first frame"),
        **_WHEN,
        "cameras": (TEXTS, "the cameras that were there"),
        "owners": (TEXTS, "their owners"),
        "event_ids": (TEXTS, "the events that it links"),
        **_MEMBERS,
        **_PERIOD,
    },
    subject=Subject.EVENT,
    subject_columns=("event_ids",),
    mixes_owners=True,
    partition="month",
    function=_UPDATE_EVENTS,
    inputs=(EVENTS,),
    settings=("sub_events",),
)
TIME_USE = Table(
    "time_use",
    "One row per owner, day and event name. The names are the model's, so check them on your own "
    "data before you report on them.",
    {
        "owner": (TEXT, "whose time it is"),
        "day": (TEXT, "the local day"),
        "label": (TEXT, "the events' name"),
        "minutes": (PRECISE, "the time that those events span, pauses inside them included"),
        "wear_minutes": (PRECISE, "that owner's total for the day"),
    },
    subject=Subject.OWNER,
    partition="month",
    function="stillery.events.time_use:update_time_use",
    inputs=(EVENTS,),
)
TRIPS = Table(
    "trips",
    "One row per owner and [trip](trips.md).",
    {
        "trip_id": (TEXT, "kept while the trip keeps any of its events or days"),
        "owner": (TEXT, "whose it is"),
        "title": (TEXT, "where and when it was"),
        "start": (WALL_CLOCK, "the [corrected](clocks.md) wall clock of its first position"),
        "end": (WALL_CLOCK, "that of its last position"),
        "days": (SMALL, "the calendar days from start to end, both included"),
        "home": (TEXT, "the town that the owner lived in then, if that is known"),
        "towns": (TEXTS, "those that it went to, in order"),
        "regions": (TEXTS, "the same for regions"),
        "countries": (TEXTS, "the same for countries"),
        "frame_count": (SMALL, "how many frames its events have"),
        "event_ids": (TEXTS, "its events, in order"),
    },
    subject=Subject.OWNER,
    partition="part",
    function="stillery.events.trips:update_trips",
    inputs=(TIMELINE, EVENTS),
)
