"""Files that are held back. The store has only hashes of them, so `forget` asks the source."""

from contextlib import suppress

import polars as pl

from stillery.engine.store import Snapshot
from stillery.errors import BadFileError, StilleryError
from stillery.ingest.contents import picture_content_id, recording_ids
from stillery.ingest.extract import MAX_FILE_BYTES
from stillery.ingest.kinds import (
    IS_LITTER,
    IS_NAMED_AS_MEDIA,
    IS_NAMED_AS_RECORDING,
    IS_NAMED_AS_VIDEO,
    KEY,
)
from stillery.ingest.listing import list_objects
from stillery.ingest.tables import ASSETS, COMPANIONS
from stillery.ingest.versions import Version
from stillery.privacy import files
from stillery.privacy.rules import Rule, is_marked
from stillery.privacy.tables import WITHHELD
from stillery.storage.location import Location

_LEAST_SIDE = 64


def held_back(tables: Snapshot, rule: Rule) -> pl.DataFrame:
    """The files that wait in the source under the rule's keys, and their partners."""
    assert tables.run is not None
    listing = pl.DataFrame(schema={"key": pl.String, "token": pl.String, "size": pl.Int64})
    if rule.keys and tables.run["counts"].get("held_back"):
        with suppress(StilleryError, OSError):
            listing = list_objects(Location.parse(tables.run["source"]))[0].filter(~IS_LITTER)
    if listing.is_empty():
        return listing
    listing = listing.join(tables.read(ASSETS, ["key"]), "key", "anti")
    listing = listing.join(tables.read(COMPANIONS, ["key"]), "key", "anti")
    withheld = tables.read(WITHHELD, ["file"])["file"]
    listing = listing.filter(~is_marked(files.file_names(listing), "file", withheld))
    named = listing.filter(files.named(listing.with_columns(owner=pl.lit("")), [rule]))
    is_meant = is_marked(listing["key"], "key", rule.keys)
    return listing.filter((IS_NAMED_AS_MEDIA & files.is_namesake(named["key"])) | is_meant)


def source_contents(tables: Snapshot, waiting: pl.DataFrame) -> set[str]:
    """The ids that a run would give these files, by which they stay out if they are moved."""
    from stillery.media.pictures import decode
    from stillery.media.sound_ids import sound_id

    assert tables.run is not None
    source, ids = Location.parse(tables.run["source"]), set()
    kinds = waiting.select(
        KEY,
        "size",
        media=IS_NAMED_AS_MEDIA,
        recording=IS_NAMED_AS_RECORDING,
        video=IS_NAMED_AS_VIDEO,
    )
    for key, size, is_media, is_recording, is_video in kinds.iter_rows():
        # The rule keeps out by its key what cannot be read now.
        with suppress(BadFileError, OSError):
            if is_recording or not is_media:
                ids.add(recording_ids(version := Version.current(source, key)).checksum)
                with suppress(BadFileError), version.reading() as file:
                    ids.update(filter(None, [None if is_video else sound_id(file)]))
            if not is_recording and size <= MAX_FILE_BYTES:
                ids.add(picture_content_id(data := source.read(key)))
                ids.add(str(decode(data, key, _LEAST_SIDE).pixel_id))
    return ids
