"""Write an MP4 that browsers play, a frame at a time, and cut clips' sound to its frames."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from PIL import Image

from stillery.media.sound import Samples, blocks
from stillery.media.video import Video

SIZE = (1280, 720)
FRAME_RATE = 30

_SOUND_RATE = 48_000
_SAMPLES_PER_FRAME = _SOUND_RATE // FRAME_RATE
_SILENCE = np.zeros((2, _SAMPLES_PER_FRAME), np.float32)
# A cut in mid-wave would click.
_FADE_IN = np.linspace(0, 4, _SAMPLES_PER_FRAME, dtype=np.float32).clip(max=1)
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
    end_s = start_s + frames / FRAME_RATE
    for number, block in enumerate(
        blocks(video, _SOUND_RATE, start_s, end_s, _SAMPLES_PER_FRAME, "stereo")
    ):
        samples = block * _FADE_IN if number == 0 else block
        yield samples * _FADE_IN[::-1] if number == frames - 1 else samples
