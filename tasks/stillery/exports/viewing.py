"""Show a frame's original in a browser: large, as it is, or as a short preview."""

import io
import logging
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stillery.engine.store import Snapshot
from stillery.errors import BadFileError, UsageError
from stillery.exports.excerpts import Excerpt
from stillery.exports.movie import FRAME_RATE, Movie
from stillery.exports.skim import NUDGE_S, play
from stillery.ingest.originals import Originals
from stillery.ingest.recordings import Hashed, hashed_recordings
from stillery.ingest.tables import ASSETS
from stillery.media.video import Video
from stillery.privacy.blur import NO_BLUR
from stillery.privacy.pictures import encoded, outgoing
from stillery.search.library import Library
from stillery.search.thumbnails import thumbnails
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location

LARGE_SIDE = 1600
PREVIEW_S = 8

# What every current browser plays: by file ending, FFmpeg's format, a media type and codecs.
_MP4 = ("mp4", "video/mp4", {"h264", "aac", "mp3"})
_WEBM = ("webm", "video/webm", {"vp8", "vp9", "opus", "vorbis"})
_PLAYABLE = {".mp4": _MP4, ".m4v": _MP4, ".mov": _MP4, ".webm": _WEBM}
_PLAIN_PIXELS = {"yuv420p", "yuvj420p"}

log = logging.getLogger(__name__)


def large_picture(library: Library, source: Location, frame_id: str) -> bytes:
    """A JPEG without metadata. The thumbnail stands in for a file that is gone or has changed."""
    frame, least_side = _frame(library, frame_id), LARGE_SIDE * 3 // 4
    try:
        if frame["position_s"] is None:
            pixels = Originals(source).photo(frame, least_side)
        else:
            with _originals(library, source).video(frame) as video:
                pixels = video.upright(video.frame_at(frame["position_s"] + NUDGE_S), least_side)
    except BadFileError as error:
        log.warning("The thumbnail of %r stands in for it: %s", frame["key"], error)
        return thumbnails(library, [frame_id])[frame_id]
    (image := outgoing(pixels, NO_BLUR)).thumbnail((LARGE_SIDE, LARGE_SIDE))
    return encoded(image, "JPEG")


@storage_errors()
def playable(library: Library, source: Location, frame_id: str) -> dict[str, Any] | None:
    """The frame's video, if it is unchanged and a browser can play it as it is."""
    frame = _frame(library, frame_id)
    kind = _PLAYABLE.get(Path(key := frame["key"]).suffix.lower())
    if frame["position_s"] is None or not kind:
        return None
    format, media_type, codecs = kind
    try:
        with _originals(library, source).video(frame) as video:
            if not _holds_only(video, format, codecs):
                return None
    except BadFileError:
        return None
    with source.reading(key) as file:
        return {"key": key, "size": file.seek(0, io.SEEK_END), "media_type": media_type}


@storage_errors()
def preview(library: Library, source: Location, frame_id: str) -> bytes:
    """An H.264 MP4 with sound of the frame's shot, or of its first seconds."""
    frame = _frame(library, frame_id)
    if frame["position_s"] is None:
        raise UsageError(f"{frame['key']!r} is not a video.")
    shot = library.shot_of(frame_id)
    frames = max(int(min(shot["end_s"] - shot["start_s"], PREVIEW_S) * FRAME_RATE), 1)
    with TemporaryDirectory() as folder:
        try:
            with Movie(path := Path(folder, "preview.mp4")) as movie:
                excerpt = Excerpt(frames, frames, shot["start_s"])
                play(movie, _originals(library, source), frame, excerpt, NO_BLUR)
        except BadFileError as error:
            raise UsageError(f"Cannot play {frame['key']!r}: {error}") from error
        return path.read_bytes()


def _originals(library: Library, source: Location) -> Originals:
    tables = library.tables
    return Originals(source, _hashed(tables.location, tables.versions[ASSETS.name]))


@lru_cache(maxsize=1)
def _hashed(store: Location, version: int) -> dict[str, Hashed]:
    """A player asks for its video many times."""
    return hashed_recordings(Snapshot(store, {ASSETS.name: version}))


def _frame(library: Library, frame_id: str) -> dict[str, Any]:
    return library.frames.row(library.rows_of([frame_id])[0], named=True)


def _holds_only(video: Video, format: str, codecs: set[str]) -> bool:
    assert video.stream
    pictures = video.stream.codec_context
    tracks = [pictures, *(track.codec_context for track in video.container.streams.audio[:1])]
    return (
        format in video.container.format.name.split(",")
        and pictures.pix_fmt in _PLAIN_PIXELS
        and all(track and track.codec.canonical_name in codecs for track in tracks)
    )
