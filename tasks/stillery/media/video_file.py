"""Open a video or sound file, and tell bad content from trouble with the storage."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import av
from av.container import InputContainer

from stillery.errors import BadFileError

type Packet = av.Packet[Any]

MAX_PIXELS = 2 * 8192 * 4320

# FFmpeg knows more formats, but playlists and scripts among them open other files and URLs.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mxf,dv,asf,flv,ogg,rm,"
    "wav,w64,aiff,caf,mp3,aac,ac3,eac3,flac,amr,amrnb,amrwb"
)
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
# Only the reader of MP4 and MOV knows this option, and PyAV warns if another is given it.
_MP4_OPTIONS = _OPTIONS | {"export_xmp": "1"}


class Source:
    """A file as FFmpeg sees it. FFmpeg may take a failed read for the end, so it is remembered."""

    def __init__(self, file: IO[bytes]) -> None:
        file.seek(0, io.SEEK_END)
        self.size = file.tell()
        self._file = file
        self._offset = 0
        self._trouble: BaseException | None = None

    def read(self, count: int) -> bytes:
        if self._trouble or self._offset >= self.size:
            return b""
        try:
            self._file.seek(self._offset)
            data = self._file.read(count)
        except BaseException as trouble:
            self._trouble = trouble
            return b""
        self._offset += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = max(0, offset + (0, self._offset, self.size)[whence])
        return self._offset

    def tell(self) -> int:
        return self._offset

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Whatever FFmpeg made of a failed read, raise the file's own error."""
        try:
            yield
        finally:
            self.check()

    def check(self) -> None:
        if self._trouble:
            raise self._trouble

    def peek(self, offset: int, count: int) -> bytes:
        """Read without moving FFmpeg's place in the file."""
        place, self._offset = self._offset, max(offset, 0)
        data, self._offset = self.read(count), place
        self.check()
        return data

    def open(self) -> InputContainer:
        if not self.size:
            raise BadFileError("the file is empty")
        is_mp4 = self.peek(4, 4) in {b"ftyp", b"mdat", b"wide"}
        try:
            with self.checked():
                container: InputContainer = av.open(
                    self,
                    "r",
                    options={"max_pixels": str(MAX_PIXELS)},
                    container_options=_MP4_OPTIONS if is_mp4 else _OPTIONS,
                )
        except av.FFmpegError as error:
            raise BadFileError(
                "its index (moov) is missing or damaged: the recording or the copy was cut short"
                if is_mp4
                else "not video or sound in a known format, or its header is damaged"
            ) from error
        return container
