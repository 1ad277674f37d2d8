"""A video's shots as text: WebVTT chapters, a CMX 3600 edit list, and V3C's boundary table."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import polars as pl

from stillery.exports.destination import Destination
from stillery.support.hashing import digest
from stillery.support.threads import ahead
from stillery.video.index import Row, VideoIndex

_LONGEST_STEM = 48
_USUAL_RATE = 25
_NTSC_RATES = (23.98, 29.97, 47.95, 59.94, 119.88)


def write_lists(out: Destination, footage: VideoIndex, format: str) -> dict[str, str]:
    """Write a file per video, and give each key's file."""

    def write(parts: tuple[Row, pl.DataFrame, pl.DataFrame]) -> tuple[str, str]:
        video, shots, _ = parts
        text = WRITERS[format](video, shots.to_dicts())
        return video["key"], out.write(file_name(video["key"], format), text)

    return dict(ahead(write, footage))


def file_name(key: str, suffix: str) -> str:
    """A plain name, whatever the key. The hash keeps videos of one name apart."""
    stem = re.sub(r"\W+", "-", PurePosixPath(key).stem)[:_LONGEST_STEM].strip("-")
    return f"{stem or 'video'}-{digest(key)}.{suffix}"


def as_vtt(key: str, cues: Iterable[tuple[float, float, str]]) -> bytes:
    blocks = (
        f"{number}\n{_stamp(start_s)} --> {_stamp(end_s)}\n{text}\n"
        for number, (start_s, end_s, text) in enumerate(cues, 1)
    )
    note = _one_line(key).replace("-->", "--&gt;")
    return "\n".join(["WEBVTT\n", f"NOTE {note}\n", *blocks]).encode()


def _as_chapters(video: Row, shots: Sequence[Row]) -> bytes:
    cues = ((shot["start_s"], shot["end_s"], f"Shot {shot['number']}") for shot in shots)
    return as_vtt(video["key"], cues)


def _as_edl(video: Row, shots: Sequence[Row]) -> bytes:
    """Every event is a cut, since a dissolve is already in the pictures."""
    rate, first = video["frame_rate"] or _USUAL_RATE, video["timecode"] or "00:00:00:00"
    # A variable rate is a mean, such as 24.7, which timecodes count as 25.
    is_ntsc = round(rate, 2) in _NTSC_RATES
    rate = rate if is_ntsc else max(round(rate), 1)
    base = round(rate)
    dropped = base // 15 if is_ntsc and ";" in first and base % 30 == 0 else 0
    hours, minutes, seconds, frames = map(int, re.findall(r"\d+", first))
    minutes += 60 * hours
    start = (60 * minutes + seconds) * base + frames - dropped * (minutes - minutes // 10)
    name = _one_line(PurePosixPath(video["key"]).name)
    lines = [f"TITLE: {name}", f"FCM: {'' if dropped else 'NON-'}DROP FRAME", ""]
    tracks = "B" if video["sound_codec"] else "V"
    for shot in shots:
        times = " ".join(
            _timecode(origin + round(shot[edge] * rate), base, dropped)
            for origin in (start, 0)
            for edge in ("start_s", "end_s")
        )
        event = f"{shot['number']:03}  {'AX':8} {tracks:5} {'C':8} {times}"
        lines += [event, f"* FROM CLIP NAME: {name}", ""]
    return "\r\n".join(lines).encode()


def _timecode(frame: int, base: int, dropped: int) -> str:
    """Drop-frame timecodes skip the first numbers of each minute but every tenth."""
    tens, rest = divmod(frame, 600 * base - 9 * dropped)
    frame += dropped * (9 * tens + max(rest - dropped, 0) // (60 * base - dropped))
    minutes, seconds = divmod(frame // base, 60)
    clock = f"{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}"
    return f"{clock}{';' if dropped else ':'}{frame % base:02}"


def as_msb(shots: Sequence[Row]) -> bytes:
    """V3C's end time is when the shot's last frame starts."""
    lines = ["startframe\tstarttime\tendframe\tendtime\n"]
    for shot in shots:
        first, last, start_s = shot["start_frame"], shot["end_frame"], shot["start_s"]
        end_s = shot["end_s"] - (shot["end_s"] - start_s) / (last - first + 1)
        lines.append(f"{first}\t{round(start_s, 6)}\t{last}\t{round(end_s, 6)}\n")
    return "".join(lines).encode()


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _one_line(text: str) -> str:
    return " ".join(text.split())


WRITERS = {"vtt": _as_chapters, "edl": _as_edl}
