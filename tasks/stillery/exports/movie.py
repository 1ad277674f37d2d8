"""Write an MP4 that browsers play, a frame at a time, and cut clips' sound to its frames."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, repeat
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray
from PIL import Image

from stillery.media.video import Video

SIZE = (1280, 720)
FRAME_RATE = 30

# Stereo: two rows.
Samples = NDArray[np.float32]

_SOUND_RATE = 48_000
_SAMPLES_PER_FRAME = _SOUND_RATE // FRAME_RATE
_SILENCE = np.zeros((2, _SAMPLES_PER_FRAME), np.float32)
# A cut in mid-wave would click.
_FADE_IN = np.linspace(0, 4, _SAMPLES_PER_FRAME, dtype=np.float32).clip(max=1)
# Sound decoders need a run-up, and some containers seek only roughly.
_RUN_UP_S = 1.0
# Containers round their times, so only a larger gap or overlap is real.
_SLACK_SAMPLES = _SOUND_RATE // 50
_BT709 = 1


class Movie:
    def __init__(self, path: Path) -> None:
        self.frames = 0
        self._container = av.open(str(path), "w", options={"movflags": "faststart"})
        options = {"preset": "veryfast", "crf": "21", "g": str(2 * FRAME_RATE)}
        self._video = self._container.add_stream("libx264", FRAME_RATE, options)
        context = self._video.codec_context
        context.width, context.height, context.pix_fmt = *SIZE, "yuv420p"
        context.colorspace = context.color_primaries = context.color_trc = _BT709
        context.color_range = ColorRange.MPEG
        self._sound = self._container.add_stream("aac", _SOUND_RATE, layout="stereo")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._container:
            self._container.mux(self._video.encode())
            self._container.mux(self._sound.encode())

    def show(self, image: Image.Image) -> None:
        """Set the picture of the frames that are added from now on."""
        self._picture = av.VideoFrame.from_ndarray(np.asarray(image), "rgb24").reformat(
            format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
        )

    def add_frame(self, samples: Samples = _SILENCE) -> None:
        self._picture.pts, self._picture.time_base = self.frames, Fraction(1, FRAME_RATE)
        self._container.mux(self._video.encode(self._picture))
        sound = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
        sound.pts, sound.sample_rate = self.frames * _SAMPLES_PER_FRAME, _SOUND_RATE
        self._container.mux(self._sound.encode(sound))
        self.frames += 1


def sound_of(video: Video, start_s: float, frames: int) -> Iterator[Samples]:
    """The samples for each of `frames` frames from a position on, silent where it has none."""
    pieces = chain(_sound_from(video, video.origin_s + start_s), repeat(_SILENCE))
    held: Samples = _SILENCE[:, :0]
    for number in range(frames):
        while held.shape[1] < _SAMPLES_PER_FRAME:
            held = np.hstack([held, next(pieces)])
        samples, held = held[:, :_SAMPLES_PER_FRAME], held[:, _SAMPLES_PER_FRAME:]
        if number == 0:
            samples = samples * _FADE_IN
        yield samples * _FADE_IN[::-1] if number == frames - 1 else samples


def _sound_from(video: Video, start_s: float) -> Iterator[Samples]:
    """Unbroken sound from a time on the container's clock, until it ends or is damaged."""
    container = video.container
    if not (streams := [stream for stream in container.streams.audio if stream.codec_context]):
        return
    resampler, given = av.AudioResampler("fltp", "stereo", _SOUND_RATE), 0
    # The resampler raises ValueError if the sound changes its format.
    with suppress(av.FFmpegError, ValueError):
        container.seek(round(max(start_s - _RUN_UP_S, 0) * av.time_base))
        for decoded in _decoded(streams[0], container):
            for frame in resampler.resample(decoded):
                due = given if frame.time is None else round((frame.time - start_s) * _SOUND_RATE)
                gap = due - given if not given or abs(due - given) > _SLACK_SAMPLES else 0
                for done in range(0, gap, _SAMPLES_PER_FRAME):
                    yield _SILENCE[:, : gap - done]
                samples = frame.to_ndarray().astype(np.float32)[:, max(-gap, 0) :]
                given += max(gap, 0) + samples.shape[1]
                yield np.nan_to_num(samples).clip(-1, 1)


def _decoded(stream: av.AudioStream, container: InputContainer) -> Iterator[av.AudioFrame]:
    for packet in container.demux(stream):
        # A seek may land in the middle of a packet.
        with suppress(av.InvalidDataError):
            yield from stream.decode(packet)
