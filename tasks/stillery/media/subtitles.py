"""Timed words, from SRT and VTT files and from a video's own tracks."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from stillery.errors import BadFileError
from stillery.media.text import decoded

if TYPE_CHECKING:
    from stillery.media.video import Video

_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[.,:](\d{1,3}))?"
_TIMING = re.compile(rf"(?m)^{_TIME} ?-+> ?{_TIME}.*$")
# What stands between a cue's text and the next cue's times: notes, and that cue's name or number.
_UNSAID = re.compile(r"\n\n(?:NOTE|STYLE|REGION)\b(?s:.*)|(?:\n\n.+|\n\d+)\n\Z")
# Drones write their telemetry as a cue for every frame.
_SHORTEST_CUE_S = 0.1
_MARKUP = re.compile(r"\{\\[^{}]*\}|</?[a-zA-Z\d][^<>]*>")
# No character has such a number, and Python refuses to read one of thousands of digits.
_NO_CHARACTER = re.compile(r"&#[0-9]{20,};?")
# A muxer may put a cue this far from the frames that it belongs to.
_INTERLEAVE_S = 10
_FIELDS_BEFORE_TEXT = 8


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str
    track: int = 0


def read_subtitles(data: bytes) -> list[Cue]:
    """FFmpeg's readers stop silently at the first odd line, which real files are full of."""
    lines = decoded(data).replace("\r\r\n", "\n").replace("\0", "").splitlines()
    text = "\n".join(" ".join(line.split()) for line in lines).strip()
    timings = list(_TIMING.finditer(text))
    if not timings and ("-->" in text or (text and not text.startswith("WEBVTT"))):
        raise BadFileError("no line with times such as 00:01:02,500 --> 00:01:04,000")
    cues = []
    for timing, stop in zip(timings, [*(one.start() for one in timings[1:]), None], strict=False):
        start_s, end_s = _seconds(*timing.groups("0")[:4]), _seconds(*timing.groups("0")[4:])
        words = _plain(_UNSAID.sub("", text[timing.end() : stop]))
        if words and not 0 < end_s - start_s < _SHORTEST_CUE_S:
            cues.append(Cue(start_s, end_s, words))
    return cues


def track_cues(video: "Video", start_s: float, end_s: float) -> Iterator[Cue]:
    """The cues of the text tracks that start in this range."""
    import av

    tracks = [
        track
        for track in video.container.streams.subtitles
        if track.codec_context and track.codec_context.codec.text_sub
    ]
    if not tracks:
        return
    for packet in video.packets_of(tracks, start_s - _INTERLEAVE_S, end_s + _INTERLEAVE_S):
        at_s, length_s = (float((n or 0) * packet.time_base) for n in (packet.pts, packet.duration))
        at_s = max(round(at_s - video.origin_s, 3), 0)
        # A damaged cue must not cost the video.
        with suppress(av.FFmpegError):
            lines = (decoded(getattr(part, "ass", b"")) for part in packet.decode())
            text = " ".join(line.split(",", _FIELDS_BEFORE_TEXT)[-1] for line in lines)
            if (text := _plain(re.sub(r"\\[Nnh]", " ", text))) and start_s <= at_s < end_s:
                yield Cue(at_s, round(at_s + length_s, 3), text, packet.stream_index)


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return round(3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), 3)


def _plain(text: str) -> str:
    text = _MARKUP.sub("", re.sub(r"(?i)<br ?/?>", " ", text))
    return " ".join(html.unescape(_NO_CHARACTER.sub("\ufffd", text)).split())
