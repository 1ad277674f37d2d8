"""The export task: write day pages, each with one sheet of its events' covers."""

import base64
import io
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, time
from typing import Any

from PIL import Image, ImageOps

from stillery.pages.render import COVER_SIZE, COVERS_PER_ROW, render
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import outgoing_thumbnails
from stillery.recognition.event_types import stated_type
from stillery.storage.files import Paths
from stillery.storage.location import Location
from stillery.support.threads import ahead

Event = dict[str, Any]

# A page holds this many key frames. Further ones are files, which a change to the day leaves alone.
MOST_INLINE = 40

_MOST_HOUR_MARKS = 8
_MOST_LANES = 30
# Sub-events that follow each other get hues this far apart, so that they never look alike.
_GOLDEN_ANGLE = 137


def write_day_pages(
    store: Location,
    pages: Sequence[list[Event]],
    sub_events: Sequence[list[Event]],
    picture_files: Mapping[str, Paths],
    blur: Blur,
    stills_folder: str,
    missing: Collection[str],
) -> int:
    """Of the site's `stills_folder`, only the `missing` files are written."""
    for events, shared in zip(pages, sub_events, strict=True):
        stills = [still for event in events for still in event["stills"]]
        wanted = defaultdict(list)
        for still in stills:
            wanted[picture_files[still["day"]]].append(still["picture_id"])
        thumbnails = outgoing_thumbnails(store, wanted, blur)
        files = {}
        for number, still in enumerate(stills):
            jpeg = thumbnails[still["picture_id"]]
            width, height = Image.open(io.BytesIO(jpeg)).size
            if number < MOST_INLINE:
                source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
            else:
                name = f"{stills_folder}{still['picture_id']}.jpg"
                source, files[name] = f"../{name}", jpeg
            still.update(source=source, shape=round(width / height, 2))
        new = {f"site/{name}": jpeg for name, jpeg in files.items() if name in missing}
        list(ahead(lambda file: store.write(*file), new.items()))
        for event in events:
            # One colour per kind of place, on every page.
            event["hue"] = zlib.crc32((event["place_label"] or "").encode()) % 360
            event["event_type"] = stated_type(event)
        covers = [thumbnails[event["stills"][event["cover"]]["picture_id"]] for event in events]
        name = f"site/days/{events[0]['page']}"
        store.write(f"{name}.jpg", _sheet(covers))
        timed = [event for event in events if event["time_known"] == "full"]
        page = render(
            "day.html", events=events, timed=timed, marks=_on_axis(timed), **_lanes(shared)
        )
        store.write(f"{name}.html", page)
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


def _lanes(sub_events: Sequence[Event]) -> dict[str, Any]:
    """The cameras that were most often in company, and the first sub-event of each event."""
    for number, shared in enumerate(sub_events):
        shared["hue"] = (40 + number * _GOLDEN_ANGLE) % 360
    counts = Counter(camera for shared in sub_events for camera in shared["cameras"])
    return {
        "sub_events": sub_events,
        "shared_marks": _on_axis(sub_events),
        "cameras": sorted(camera for camera, _ in counts.most_common(_MOST_LANES)),
        "more_cameras": max(len(counts) - _MOST_LANES, 0),
        "shared_by": {own: shared for shared in sub_events[::-1] for own in shared["event_ids"]},
    }


def _on_axis(timed: Sequence[Event]) -> list[tuple[float, str]]:
    """Place events along one axis, in percent, and return some hour marks on it."""
    if not timed:
        return []
    midnight = datetime.combine(timed[0]["start"].date(), time())
    starts = [(event["start"] - midnight).total_seconds() / 3600 for event in timed]
    lengths = [event["duration_s"] / 3600 for event in timed]
    first = int(min(starts))
    hours = int(max(map(sum, zip(starts, lengths, strict=True)))) + 1 - first
    for event, start, length in zip(timed, starts, lengths, strict=True):
        event.update(left=100 * (start - first) / hours, width=100 * length / hours)
    step = -(-hours // _MOST_HOUR_MARKS)
    return [(100 * hour / hours, f"{(first + hour) % 24:02}:00") for hour in range(0, hours, step)]
