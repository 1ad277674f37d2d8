"""The samples of a recording's sound, by position. Where it has none, it is silent."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby
from typing import Literal

import av
import numpy as np
from numpy.typing import NDArray

from stillery.media.video import Video

Samples = NDArray[np.float32]
Layout = Literal["mono", "stereo"]

# Decoders need a run-up, and containers store sound a little before or after its pictures.
_MARGIN_S = 2.0
# Containers round their times, so only a larger gap or overlap is real.
_SLACK_S = 0.02


def mono(video: Video, rate: int, start_s: float, end_s: float) -> Samples:
    """A range that is short enough to hold. It may reach beyond either end of the recording."""
    count = max(round((end_s - start_s) * rate), 0)
    whole = blocks(video, rate, start_s, end_s, max(count, 1))
    return next(whole, np.zeros((1, 0), np.float32)).ravel()


def blocks(
    video: Video, rate: int, start_s: float, end_s: float, size: int, layout: Layout = "mono"
) -> Iterator[Samples]:
    """The whole range, `size` samples at a time but for the last, with a row for each channel."""
    total, channels = round((end_s - start_s) * rate), av.AudioLayout(layout).nb_channels
    pieces = _placed(video, rate, start_s, end_s, layout)
    piece = next(pieces, None)
    for first in range(0, total, size):
        stop = min(first + size, total)
        block = np.zeros((channels, stop - first), np.float32)
        while piece and piece[0] < stop:
            at, samples = piece
            low, high = max(at, first), min(at + samples.shape[1], stop)
            if low < high:
                block[:, low - first : high - first] = samples[:, low - at : high - at]
            if at + samples.shape[1] > stop:
                break
            piece = next(pieces, None)
        yield np.nan_to_num(block, copy=False).clip(-1, 1)


def _placed(
    video: Video, rate: int, start_s: float, end_s: float, layout: Layout
) -> Iterator[tuple[int, Samples]]:
    """Runs of samples, each with the number of its first, counted from `start_s`."""
    at, zero_s = None, video.origin_s + start_s
    for frame in _resampled(_decoded(video, start_s, end_s), rate, layout):
        due = (at or 0) if frame.time is None else round((frame.time - zero_s) * rate)
        if at is None or abs(due - at) > _SLACK_S * rate:
            at = due
        yield at, np.asarray(frame.to_ndarray(), np.float32)
        at += frame.samples


def _resampled(
    frames: Iterator[av.AudioFrame], rate: int, layout: Layout
) -> Iterator[av.AudioFrame]:
    """Broadcasts change their format midway, and a resampler takes only one."""
    for _, alike in groupby(frames, lambda one: (one.format.name, one.layout.name, one.rate)):
        resampler = av.AudioResampler("fltp", layout, rate)
        with suppress(av.FFmpegError):
            for frame in chain(alike, [None]):
                yield from resampler.resample(frame)


def _decoded(video: Video, start_s: float, end_s: float) -> Iterator[av.AudioFrame]:
    if not (tracks := [track for track in video.container.streams.audio if track.codec_context]):
        return
    for packet in video.packets_of(tracks[:1], start_s - _MARGIN_S, end_s + _MARGIN_S):
        # It may be damaged, or a seek may have landed in the middle of it.
        with suppress(av.FFmpegError):
            yield from tracks[0].decode(packet)
