"""Set up a video's decoders: an exact one, and faster ones that will do for small copies."""

import threading
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice

import av
from av.codec.context import ThreadType
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from stillery.media.video_file import MAX_PIXELS, Packet

# In frames this large, the block edges that the loop filter smooths vanish in a small copy.
_UNFILTERED_PIXELS = 1_500_000
_MPEG_CODECS = {"h264", "hevc"}
_GPU_CODECS = {*_MPEG_CODECS, "vp9", "av1", "mpeg2video"}
_COPIED = "extradata width height colorspace color_range color_primaries color_trc".split()
_WARM_UP_PACKETS, _RACE_PACKETS = 8, 48
_gpu_wins: dict[tuple[object, ...], bool] = {}


class Decoders:
    """With `sample`, the GPU's decoder is used if it wins a race on the first of those packets."""

    def __init__(
        self, stream: av.VideoStream, threads: int, sample: Callable[[], Iterable[Packet]] | None
    ) -> None:
        self._threads, self._sample = threads, sample
        self._exact = _limited(stream.codec_context, threads)
        self.codec = self._exact.codec.canonical_name
        is_large = self._exact.width * self._exact.height >= _UNFILTERED_PIXELS
        self._is_unfiltered = is_large and self.codec in _MPEG_CODECS
        self._own = threading.local()

    def exact(self) -> VideoCodecContext:
        return self._exact

    def hasty(self) -> VideoCodecContext:
        """The first call may read packets for the race."""
        return self._gpu or self._hasty_cpu

    def give_up_gpu(self) -> bool:
        """Returns whether it was in use."""
        was_used, self._gpu = self._gpu is not None, None
        return was_used

    @property
    def can_share(self) -> bool:
        """Whether each thread may as well have a decoder of its own."""
        return self._threads > 1 and self.codec in _MPEG_CODECS and self._gpu is None

    def of_this_thread(self) -> VideoCodecContext:
        if not hasattr(self._own, "decoder"):
            self._own.decoder = self._like(1)
        decoder: VideoCodecContext = self._own.decoder
        return decoder

    def _like(self, threads: int, gpu: HWAccel | None = None) -> VideoCodecContext:
        decoder = av.CodecContext.create(self.codec, "r", gpu)
        assert isinstance(decoder, VideoCodecContext)
        for name in _COPIED:
            setattr(decoder, name, getattr(self._exact, name))
        _limited(decoder, threads)
        if self._is_unfiltered:
            decoder.options["skip_loop_filter"] = "all"
        return decoder

    @cached_property
    def _hasty_cpu(self) -> VideoCodecContext:
        return self._like(self._threads) if self._is_unfiltered else self._exact

    @cached_property
    def _gpu(self) -> VideoCodecContext | None:
        exact = self._exact
        kind = (self.codec, exact.profile, exact.pix_fmt, exact.width, exact.height, self._threads)
        if not (self._sample and self.codec in _GPU_CODECS and _gpu_wins.get(kind, True)):
            return None
        # After the race, a few packets still show that the GPU has memory to spare just now.
        count = _WARM_UP_PACKETS + (0 if kind in _gpu_wins else _RACE_PACKETS)
        sample = list(islice(self._sample(), count))
        try:
            decoder = self._like(1, HWAccel("cuda", allow_software_fallback=False))
            seconds = _seconds(decoder, sample)
            if kind not in _gpu_wins:
                _gpu_wins[kind] = seconds < _seconds(self._hasty_cpu, sample)
        except (av.FFmpegError, RuntimeError):
            _gpu_wins.setdefault(kind, False)
            return None
        return decoder if _gpu_wins[kind] else None


def _limited(decoder: VideoCodecContext, threads: int) -> VideoCodecContext:
    decoder.thread_count, decoder.thread_type = threads, ThreadType.AUTO
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    return decoder


def _seconds(decoder: VideoCodecContext, packets: list[Packet]) -> float:
    decoder.flush_buffers()
    for packet in packets[:_WARM_UP_PACKETS]:
        decoder.decode(packet)
    started = time.perf_counter()
    for timed in [*packets[_WARM_UP_PACKETS:], None]:
        decoder.decode(timed)
    return time.perf_counter() - started
