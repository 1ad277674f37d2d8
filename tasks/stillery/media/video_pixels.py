"""Turn decoded frames into pixels as a player shows them, or into tiny glimpses."""

from dataclasses import dataclass
from typing import Any

import av
import av.filter
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import (
    ColorPrimaries,
    Colorspace,
    ColorTrc,
    Interpolation,
    VideoReformatter,
)
from numpy.typing import NDArray

from stillery.errors import BadFileError

Floats = NDArray[np.floating[Any]]

GLIMPSE_SHAPE = (3, 36, 64)

# A glimpse of a large frame averages this many samples a side for each of its pixels.
_GLIMPSE_SAMPLES = 6
# FFmpeg's codes for the YUV matrices that it can convert.
_KNOWN_MATRICES = {1, 4, 5, 6, 7, 9}
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_WHITE_NITS = 203  # Diffuse white in HDR, by ITU-R BT.2408.
_KNEE = 0.6  # Light above this share of white is compressed to make room for highlights.
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_SRGB = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


@dataclass(frozen=True)
class Kept:
    """A small progressive frame with square pixels, not yet turned or converted to RGB."""

    frame: av.VideoFrame


class Display:
    """How a video's frames are shown, learnt from its first."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: av.AVRational) -> None:
        self._pixel_aspect = pixel_aspect or av.AVRational(1, 1)
        self._aspect = self._pixel_aspect * first.width / first.height
        matrix = first.side_data.get(Type.DISPLAYMATRIX)
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._is_transposed = abs(b) > abs(a)
        across, down = (c, b) if self._is_transposed else (a, d)
        self._steps = (-1 if down < 0 else 1, -1 if across < 0 else 1)
        width, height = self._square_size(first)
        self.size = (height, width) if self._is_transposed else (width, height)
        self._painter = VideoReformatter()
        try:
            self.shrink(first, GLIMPSE_SHAPE[1])
        except av.FFmpegError as error:
            raise BadFileError(f"its pixel format ({first.format.name}) cannot be read") from error

    def shrink(self, frame: av.VideoFrame, least_side: int) -> Kept:
        return Kept(self._scaled(frame, least_side, "yuv420p10le" if _is_hdr(frame) else "yuv420p"))

    def upright(self, frame: av.VideoFrame | Kept, least_side: int | None) -> NDArray[np.uint8]:
        if isinstance(frame, Kept):
            frame = frame.frame
        else:
            frame = self._scaled(frame, least_side, "yuv444p16le" if _is_hdr(frame) else "yuv444p")
        width, height = _fitted((frame.width, frame.height), least_side)
        is_wide = _is_hdr(frame) or frame.color_primaries == ColorPrimaries.BT2020
        how = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
        rgb = self._painter.reformat(
            frame, width, height, "rgb48le" if is_wide else "rgb24", interpolation=how, threads=1
        ).to_ndarray()
        pixels = _as_srgb(rgb / np.float32(65535), frame.color_trc) if is_wide else rgb
        pixels = pixels.swapaxes(0, 1) if self._is_transposed else pixels
        return np.ascontiguousarray(pixels[:: self._steps[0], :: self._steps[1]], np.uint8)

    def _square_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        # When anamorphic video changes its resolution, the picture keeps its shape.
        width = frame.width if self._pixel_aspect == 1 else round(frame.height * self._aspect)
        return max(width, 1), frame.height

    def _scaled(self, frame: av.VideoFrame, least_side: int | None, format: str) -> av.VideoFrame:
        width, height = _fitted(self._square_size(frame), least_side)
        matrix = _assumed_matrix(frame)
        # A reformatter of its own lets several threads shrink frames at once.
        return VideoReformatter().reformat(
            _top_field(frame) if frame.interlaced_frame else frame,
            width,
            height,
            format,
            src_colorspace=matrix,
            dst_colorspace=matrix,
            interpolation="AREA",
            threads=1,
        )


class Glimpser:
    """Averages frames down to GLIMPSE_SHAPE: Y, U and V as they are stored."""

    def __init__(self) -> None:
        self._sampler, self._averager = VideoReformatter(), VideoReformatter()

    def __call__(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        _, height, width = GLIMPSE_SHAPE
        across, down = _GLIMPSE_SAMPLES * width, _GLIMPSE_SAMPLES * height
        if frame.width * frame.height > 4 * across * down:
            frame = self._sampler.reformat(frame, across, down, interpolation="POINT", threads=1)
        matrix = _assumed_matrix(frame)
        small = self._averager.reformat(
            frame, width, height, "yuv444p", matrix, matrix, interpolation="AREA", threads=1
        )
        return np.array(small.to_ndarray(), np.uint8)


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in _HDR


def _assumed_matrix(frame: av.VideoFrame) -> Colorspace | None:
    """What players assume for a frame that names no known YUV matrix."""
    if frame.colorspace in _KNOWN_MATRICES:
        return None
    if _is_hdr(frame):
        return Colorspace.BT2020
    return Colorspace.ITU709 if min(frame.width, frame.height) > 576 else Colorspace.ITU601


def _fitted(size: tuple[int, int], least_side: int | None) -> tuple[int, int]:
    scale = min(1, least_side / min(size)) if least_side else 1
    return round(size[0] * scale), round(size[1] * scale)


def _top_field(frame: av.VideoFrame) -> av.VideoFrame:
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    graph.link_nodes(source, graph.add("field"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def _as_srgb(signal: Floats, transfer: int) -> Floats:
    """From BT.2020 primaries, and from HDR where the transfer function says so."""
    light = np.maximum(_light(signal, transfer) @ _BT2020_TO_SRGB.T, 0)
    if transfer in _HDR:
        # Scaling all three channels by the brightest one's curve keeps the hue.
        peak = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
        excess = (peak - _KNEE) / (1 - _KNEE)
        light *= (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray(255 * encoded + 0.5).clip(0, 255)


def _light(signal: Floats, transfer: int) -> Floats:
    """Linear light, with white at 1. The constants are those of ITU-R BT.2100."""
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        return ratio ** (1 / 0.1593017578125) * (10_000 / _WHITE_NITS)
    if transfer == ColorTrc.ARIB_STD_B67:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, bright)
        gain: Floats = (scene @ _BT2020_LUMA)[..., None] ** 0.2 * (1000 / _WHITE_NITS)
        return np.asarray(scene * gain)
    return signal**2.2
