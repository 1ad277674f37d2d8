"""A hash of a sound file's coded packets, which edits of its tags and cover leave as it is."""

from contextlib import suppress
from typing import IO

import av
from blake3 import blake3

from stillery.media.video_file import Source


def sound_id(file: IO[bytes]) -> str | None:
    """None for a file without a packet. A damaged one counts as far as it can be read."""
    source, size = Source(file), 0
    with source.open() as container, source.checked():
        tracks = tuple(container.streams.audio)
        whole = blake3(repr([one.rate for one in tracks if one.codec_context]).encode())
        with suppress(av.FFmpegError):
            for packet in container.demux(tracks) if tracks else ():
                whole.update(bytes(packet))
                size += packet.size
    return whole.hexdigest(16) if size else None
