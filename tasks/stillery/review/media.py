"""Pictures, video and sound. Only what the tables name is served."""

import re
import threading
from collections.abc import Callable
from typing import Annotated
from weakref import WeakKeyDictionary

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from stillery.errors import UsageError
from stillery.exports.listening import Wave
from stillery.exports.viewing import large_picture, playable, preview
from stillery.ingest.versions import Version
from stillery.privacy.pictures import as_base64
from stillery.review.reviewed import MOST_FRAMES, Body, OneFrame, Served, Text
from stillery.search.library import Library
from stillery.search.thumbnails import thumbnails
from stillery.storage.location import Location

router = APIRouter()

_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))")
_CHUNK_BYTES = 2 << 20
# A player that asks for all the rest gets this much, and must ask again while the frame exists.
_OPEN_RANGE_BYTES = 16 << 20
_PREVIEWS_KEPT = 4

# A library stands for one published run as some owners see it, and its previews go with it.
_previews: WeakKeyDictionary[Library, dict[str, bytes]] = WeakKeyDictionary()
_encoding = threading.Lock()

Wanted = Annotated[OneFrame, Query()]
Range = Annotated[str, Header()]


class Screen(Body):
    frame_ids: Annotated[list[Text], Field(max_length=MOST_FRAMES)]


class OneFile(Body):
    key: str


@router.post("/api/thumbnails")
def screen_of_thumbnails(reviewed: Served, body: Screen) -> dict[str, str]:
    with reviewed.querying() as ask:
        return as_base64(thumbnails(ask.library, body.frame_ids))


@router.get("/media/picture")
def picture(reviewed: Served, wanted: Wanted) -> Response:
    with reviewed.querying() as ask:
        data = large_picture(ask.library, reviewed.archive(ask.library), wanted.frame_id)
    return Response(data, media_type="image/jpeg")


@router.get("/media/preview")
def short_preview(reviewed: Served, wanted: Wanted, range: Range = "") -> Response:
    with reviewed.querying() as ask:
        data = _preview(ask.library, reviewed.archive(ask.library), wanted.frame_id)
    return _ranged(range, len(data), "video/mp4", lambda length, start: data[start:][:length])


@router.get("/media/original")
def original(reviewed: Served, wanted: Wanted, range: Range = "") -> Response:
    with reviewed.querying() as ask:
        source = reviewed.archive(ask.library)
        if (video := playable(ask.library, source, wanted.frame_id)) is None:
            raise UsageError("This frame has no original that a browser can play.")
        version = Version.current(source, video["key"])
    return _ranged(range, video["size"], video["media_type"], version.read)


@router.get("/media/sound")
def sound(reviewed: Served, wanted: Annotated[OneFile, Query()], range: Range = "") -> Response:
    with reviewed.querying() as ask:
        wave = Wave.of(ask.library.tables, reviewed.archive(ask.library), wanted.key)
    return _ranged(range, wave.size, "audio/wav", wave.read)


def _preview(library: Library, source: Location, frame_id: str) -> bytes:
    """A player asks for several ranges, which must all be of one encoding."""
    with _encoding:
        held = _previews.setdefault(library, {})
        held[frame_id] = held.pop(frame_id, b"") or preview(library, source, frame_id)
        if len(held) > _PREVIEWS_KEPT:
            del held[next(iter(held))]
        return held[frame_id]


def _ranged(asked: str, size: int, media_type: str, read: Callable[[int, int], bytes]) -> Response:
    """The bytes that a Range header names, or all of them. `read` takes a length and a start."""
    start, stop, headers = 0, size, {"Accept-Ranges": "bytes"}
    if match := _RANGE.fullmatch(asked):
        first, last, tail = match.groups()
        start = max(0, size - int(tail)) if tail else int(first)
        if not tail:
            stop = min(size, int(last) + 1 if last else start + _OPEN_RANGE_BYTES)
        if start >= stop:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    chunks = (read(min(_CHUNK_BYTES, stop - at), at) for at in range(start, stop, _CHUNK_BYTES))
    headers["Content-Length"] = str(stop - start)
    return StreamingResponse(chunks, 206 if match else 200, headers, media_type)
