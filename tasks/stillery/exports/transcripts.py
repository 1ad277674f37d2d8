"""What is said in each recording, as a WebVTT file."""

from html import escape
from typing import Any

import polars as pl

from stillery.config.filters import Filters
from stillery.errors import UsageError
from stillery.exports.destination import Destination
from stillery.exports.shot_lists import as_vtt, file_name
from stillery.search.filters import passing_rows
from stillery.search.library import Library
from stillery.search.sounds import passing_sounds
from stillery.support.threads import ahead
from stillery.words.speech.tables import SPEECH


def write_transcripts(out: Destination, library: Library, filters: Filters) -> dict[str, Any]:
    """Of the videos with a key frame within the filters, and of the sound files within them."""
    if SPEECH.name not in library.tables.versions:
        raise UsageError("The store has no transcripts. Run with `--features speech` first.")
    words = library.tables.read(SPEECH)
    if filters.model_dump(exclude_defaults=True):
        rows, keys = passing_rows(filters, library), library.frames["key"]
        sounds = passing_sounds(library, words.select("key").unique(), filters)
        wanted = pl.concat([keys if rows is None else keys.gather(rows), sounds["key"]])
        words = words.filter(pl.col("key").is_in(wanted.implode()))

    def write(own: pl.DataFrame) -> tuple[str, str]:
        key, texts = own["key"][0], (escape(text, quote=False) for text in own["text"])
        data = as_vtt(key, zip(own["start_s"], own["end_s"], texts, strict=True))
        return key, out.write(file_name(key, "speech.vtt"), data)

    files = dict(ahead(write, words.sort("key", "start_s").partition_by("key")))
    return {"file": str(out.folder), "recordings": len(files), "rows": len(words), "files": files}
