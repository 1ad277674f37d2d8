"""The export task: write day pages, each with one sheet of its events' covers."""

import base64
import io
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, time
from typing import Any

from PIL import Image, ImageOps

from stillery.exports.render import COVER_SIZE, COVERS_PER_ROW, render
from stillery.location import Location
from stillery.store.files import read_thumbnails

Event = dict[str, Any]

_MOST_HOUR_MARKS = 8


def write_day_pages(
    store: Location, pages: Sequence[list[Event]], picture_files: Mapping[str, str]
) -> int:
    for events in pages:
        stills = [still for event in events for still in event["stills"]]
        wanted = defaultdict(list)
        for still in stills:
            wanted[picture_files[still["day"]]].append(still["picture_id"])
        thumbnails = read_thumbnails(store, wanted)
        for still in stills:
            jpeg = thumbnails[still["picture_id"]]
            width, height = Image.open(io.BytesIO(jpeg)).size
            still.update(data=base64.b64encode(jpeg).decode(), shape=round(width / height, 2))
        for event in events:
            # One colour per kind of place, on every page.
            event["hue"] = zlib.crc32(event["place_label"].encode()) % 360
        covers = [thumbnails[event["stills"][event["cover"]]["picture_id"]] for event in events]
        name = f"site/days/{events[0]['page']}"
        store.write(f"{name}.jpg", _sheet(covers))
        store.write(f"{name}.html", render("day.html", events=events, **_ribbon(events)))
    return len(pages)


def _sheet(covers: Sequence[bytes]) -> bytes:
    width, height = COVER_SIZE
    rows = -(-len(covers) // COVERS_PER_ROW)
    sheet = Image.new("RGB", (COVERS_PER_ROW * width, rows * height))
    for tile, jpeg in enumerate(covers):
        row, column = divmod(tile, COVERS_PER_ROW)
        cover = ImageOps.fit(Image.open(io.BytesIO(jpeg)), COVER_SIZE)
        sheet.paste(cover, (column * width, row * height))
    sheet.save(encoded := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    return encoded.getvalue()


def _ribbon(events: Sequence[Event]) -> dict[str, Any]:
    """Place the timed events and some hour marks along one axis, in percent."""
    timed = [event for event in events if event["time_known"] == "full"]
    if not timed:
        return {"timed": [], "marks": []}
    midnight = datetime.combine(timed[0]["start"].date(), time())
    starts = [(event["start"] - midnight).total_seconds() / 3600 for event in timed]
    lengths = [event["duration_s"] / 3600 for event in timed]
    first = int(min(starts))
    hours = int(max(map(sum, zip(starts, lengths, strict=True)))) + 1 - first
    for event, start, length in zip(timed, starts, lengths, strict=True):
        event.update(left=100 * (start - first) / hours, width=100 * length / hours)
    step = -(-hours // _MOST_HOUR_MARKS)
    marks = [(100 * hour / hours, f"{(first + hour) % 24:02}:00") for hour in range(0, hours, step)]
    return {"timed": timed, "marks": marks}
