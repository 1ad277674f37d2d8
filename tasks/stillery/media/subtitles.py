"""Timed words, from SRT and VTT files and from a video's own tracks."""

import html
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import av

from stillery.errors import BadFileError
from stillery.media.text import decoded
from stillery.media.video import Video
from stillery.media.video_file import Packet

_MARKUP = re.compile(r"\{\\[^{}]*\}|</?[a-zA-Z\d][^<>]*>")
# A muxer may put a cue this far from the frames that it belongs to.
_INTERLEAVE_S = 10
_FIELDS_BEFORE_TEXT = 8


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str


def read_subtitles(data: bytes) -> list[Cue]:
    lines = decoded(data).strip().replace("\r\r\n", "\n").splitlines()
    text = "".join(f"{line.rstrip()}\n" for line in lines)
    format = "webvtt" if text.startswith("WEBVTT") else "srt"
    cues = []
    with suppress(av.FFmpegError), av.open(io.BytesIO(text.encode()), "r", format) as file:
        cues = [_cue(packet, bytes(packet).decode()) for packet in file.demux() if packet.size]
    if not cues and format == "srt" and text.strip():
        raise BadFileError("no line with times such as 00:01:02,500 --> 00:01:04,000")
    return [cue for cue in cues if cue.text]


def track_cues(video: Video, start_s: float, end_s: float) -> Iterator[Cue]:
    """The cues of the text tracks that start in this range."""
    tracks = [
        track
        for track in video.container.streams.subtitles
        if track.codec_context and track.codec_context.codec.text_sub
    ]
    if not tracks:
        return
    for packet in video.packets_of(tracks, start_s - _INTERLEAVE_S, end_s + _INTERLEAVE_S):
        # A damaged cue must not cost the video.
        with suppress(av.FFmpegError):
            lines = (decoded(getattr(part, "ass", b"")) for part in packet.decode())
            text = " ".join(line.split(",", _FIELDS_BEFORE_TEXT)[-1] for line in lines)
            if (cue := _cue(packet, text, video.origin_s)).text and start_s <= cue.start_s < end_s:
                yield cue


def _cue(packet: Packet, text: str, origin_s: float = 0) -> Cue:
    start_s, length_s = (float((n or 0) * packet.time_base) for n in (packet.pts, packet.duration))
    words = html.unescape(re.sub(r"\\[Nnh]", " ", _MARKUP.sub("", text))).split()
    start_s -= origin_s
    return Cue(max(round(start_s, 3), 0), round(start_s + length_s, 3), " ".join(words))
