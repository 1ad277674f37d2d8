"""What the stages hand on about the archive's files."""

import polars as pl

from stillery.engine.work import WorkFile
from stillery.ingest.logs.spans import SPANS
from stillery.ingest.subtitles import CUES
from stillery.ingest.tables import COMPANIONS

_KEY, _CONTENT = {"key": pl.String}, {"content_id": pl.String}
_FILE = {**_KEY, "size": pl.Int64, "token": pl.String, "modified": pl.Datetime("us", "UTC")}
_FILE |= {"cold": pl.Boolean, "is_recording": pl.Boolean}

# From plan: the media, those to read, and the contents that need no decoding or need it anew.
LISTED = WorkFile("listed", {**_FILE, "due": pl.Boolean})
TO_READ = WorkFile("to_read", {**_FILE, "cannot_wait": pl.Boolean})
# Three lists in one: those contents, the ids that are `held`, and files with an id from format 3.
KNOWN_CONTENTS = WorkFile(
    "known_contents",
    {
        **_CONTENT,
        "held": pl.Int64,
        **dict.fromkeys(("key", "old_content_id", "pixel_id", "picture_id"), pl.String),
        "source": pl.List(pl.String),
        **dict.fromkeys(("width", "height"), pl.Int32),
        "exif_time": pl.Datetime("us"),
        "is_missing": pl.Boolean,
    },
    is_for_workers=True,
)
REDONE = WorkFile("redone", _CONTENT)
OWNERS = WorkFile("owners", {"owner": pl.String})
# Sidecars and logs, and the rows of those that plan has `reread`.
OPENED = WorkFile("opened", {**pl.Schema(COMPANIONS.file_schema), "reread": pl.Boolean})
NEW_SPANS = WorkFile("new_spans", {**SPANS, **_KEY})
NEW_CUES = WorkFile("new_cues", {**CUES, **_KEY})
# From extract: the files that the budget has let it start on.
BEGUN = WorkFile("begun", _KEY)
