"""What a video or sound file says about when, where and how it was recorded."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from stillery.errors import BadFileError
from stillery.media import stamps
from stillery.media.tags import Field, Tag, as_json, keywords
from stillery.media.video import Video
from stillery.media.xmp import read_xmp

_APPLE, _ANDROID = "com.apple.quicktime.", "com.android."
_ISO_6709 = re.compile(r"\s*([+-]\d+(?:\.\d+)?)([+-]\d+(?:\.\d+)?)")
# Cameras that name no maker can still be told by their brand or their handlers.
_MAKERS = {"gopro": "GoPro", "niko": "NIKON", "caep": "Canon", "pana": "Panasonic", "dji": "DJI"}
_FIELDS: dict[str, Field] = {
    **dict.fromkeys(("title", "displayname"), "title"),
    **dict.fromkeys(("description", "synopsis", "comment", "subject"), "description"),
}
_TIME_OF_DAY = re.compile(r"\d\d[:.]\d\d[:.]\d\d")
_TIMECODE = re.compile(r"[0-2]\d:[0-5]\d:[0-5]\d[:;]\d{2,3}", re.ASCII)
# One byte counts the five-byte entries, so there are at most 255.
_AVCHD_TIME = re.compile(rb"MDPM.(?:.{5}){0,255}?\x18.(.{3})\x19(.{4})", re.DOTALL)
_HEADER_BYTES = 128 << 10
_DV_TIME = re.compile(rb"\x62.(.{3})\x63.(.{3})", re.DOTALL)
_DV_SECTION = re.compile(rb"\x1f\x07\x00.{237}(.{240})", re.DOTALL)


def read_facts(video: Video, head: bytes) -> dict[str, Any]:
    """Each tag's own claim. Choosing between them is left to the merge stage."""
    container, stream = video.container, video.stream
    parts = [container.metadata, *(track.metadata for track in container.streams)]
    tags = {
        # PyAV escapes bytes that are not UTF-8, and no table could hold those.
        name.lower(): value.encode(errors="surrogateescape").decode(errors="replace")
        for part in reversed(parts)
        for name, value in part.items()
    }
    place = _first(tags, f"{_APPLE}location.iso6709", "location", "location-eng")
    degrees = _ISO_6709.match(place or "")
    lat, lon = stamps.position(*map(float, degrees.groups())) if degrees else (None, None)
    width, height = video.size if stream else (None, None)
    sound = next((track.codec_context for track in container.streams.audio), None)
    codec = stream.codec_context.codec.canonical_name if stream else None
    make = _first(tags, f"{_APPLE}make", f"{_ANDROID}manufacturer", "make") or _maker(tags)
    model = _first(tags, f"{_APPLE}model", f"{_ANDROID}model", "model")
    # The title of a video's track is such as "Stereo". Ogg has a sound's tags in its track.
    described = {name.lower() for name in container.metadata} if stream else tags.keys()
    return {
        "kind": "video" if stream else "sound",
        "width": width,
        "height": height,
        "duration_s": video.duration_s,
        "frame_rate": video.frame_rate,
        "codec": codec,
        "sound_codec": sound.codec.canonical_name if sound else None,
        "timecode": timecode if _TIMECODE.fullmatch(timecode := tags.get("timecode", "")) else None,
        **_times(tags, _dv_time(head) if codec == "dvvideo" else _avchd_time(head)),
        "file_lat": lat,
        "file_lon": lon,
        "make": make,
        "model": model,
        "tags": as_json(_tags({name: tags[name] for name in sorted(described)}), (make, model)),
    }


def _tags(tags: Mapping[str, str]) -> Iterator[Tag]:
    with suppress(BadFileError):
        if packet := tags.get("xmp"):
            yield from read_xmp(packet.encode()).tags
    for whole_name, text in tags.items():
        # A translation has its language after a hyphen.
        name = whole_name.removeprefix(_APPLE).partition("-")[0]
        if name == "keywords":
            yield from keywords(text, ",;")
        elif name in _FIELDS:
            yield _FIELDS[name], text


def _first(tags: Mapping[str, str], *names: str) -> str | None:
    return next(filter(None, (stamps.as_text(tags.get(name)) for name in names)), None)


def _maker(tags: Mapping[str, str]) -> str | None:
    hints = " ".join(
        tags.get(name, "") for name in ("compatible_brands", "handler_name", "encoder")
    ).lower()
    return next((maker for hint, maker in _MAKERS.items() if hint in hints), None)


def _times(tags: Mapping[str, str], in_stream: datetime | None) -> dict[str, Any]:
    created = tags.get("creation_time", "")
    claims = [
        stamps.parse_stamp(text)
        for text in (
            *map(tags.get, (f"{_APPLE}creationdate", "date_recorded", "date")),
            # Broadcast WAV has the date and the time of day in separate tags.
            f"{tags.get('date')} {created}" if _TIME_OF_DAY.fullmatch(created) else created,
            tags.get("modification_date"),  # MXF
        )
    ]
    claims = [claim for claim in claims if claim.wall_clock]
    # A tag in UTC says nothing of the wall clock, unlike one with any other offset or with none.
    is_zoned = f"{_APPLE}creationdate" in tags and not tags[f"{_APPLE}creationdate"].endswith("Z")
    local = claims[:1] if is_zoned else [claim for claim in claims if claim.offset_s != 0]
    time, offset_s = (in_stream, None) if in_stream else next(iter(local), stamps.NO_STAMP)
    utc = next((claim.wall_clock for claim in claims if claim.offset_s == 0), None)
    return {"container_time": time, "container_offset_s": offset_s, "container_utc": utc}


def _avchd_time(head: bytes) -> datetime | None:
    """Camcorders write the time into the H.264 stream, in binary-coded decimal."""
    with suppress(ValueError):
        if match := _AVCHD_TIME.search(head[:_HEADER_BYTES].replace(b"\0\0\3", b"\0\0")):
            return datetime.strptime((match[1] + match[2]).hex(), "%Y%m%d%H%M%S")
    return None


def _dv_time(head: bytes) -> datetime | None:
    """DV has it in each frame's auxiliary blocks, with flags in the unused high bits."""
    with suppress(ValueError):
        if (section := _DV_SECTION.search(head)) and (match := _DV_TIME.search(section[1])):
            masked = zip(match[1] + match[2], b"\x3f\x1f\xff\x7f\x7f\x3f", strict=True)
            digits = bytes(byte & mask for byte, mask in masked).hex()
            return datetime.strptime(digits, "%d%m%y%S%M%H")
    return None
