"""Set up a video's decoders: an exact one, and the fastest that is good enough for small copies."""

import time
from collections.abc import Callable, Iterable
from itertools import islice

import av
from av.codec.hwaccel import HWAccel
from av.video.codeccontext import VideoCodecContext

from stillery.media.video_file import MAX_PIXELS, Packet

# In frames this large, the block edges that the loop filter smooths vanish in a small copy.
_UNFILTERED_PIXELS = 1_500_000
_FILTERED_CODECS = {"h264", "hevc"}
_GPU_CODECS = {"h264", "hevc", "vp9", "av1", "mpeg2video"}
_COPIED = "extradata width height colorspace color_range color_primaries color_trc".split()
_WARM_UP_PACKETS, _RACE_PACKETS = 8, 48
_gpu_wins: dict[tuple[object, ...], bool] = {}


def hasty_decoder(
    plain: VideoCodecContext, gpu: bool, packets: Callable[[], Iterable[Packet]]
) -> VideoCodecContext:
    """The GPU's decoder is used if it wins a race on the first `packets` of such a video."""
    codec = plain.codec.canonical_name
    on_cpu = plain
    if codec in _FILTERED_CODECS and plain.width * plain.height >= _UNFILTERED_PIXELS:
        on_cpu = _like(plain, plain.thread_count)
        on_cpu.options["skip_loop_filter"] = "all"
    kind = (codec, plain.profile, plain.pix_fmt, plain.width, plain.height, plain.thread_count)
    if not (gpu and codec in _GPU_CODECS and _gpu_wins.get(kind, True)):
        return on_cpu
    try:
        on_gpu = _like(plain, 1, HWAccel("cuda", allow_software_fallback=False))
        sample = list(islice(packets(), _WARM_UP_PACKETS + _RACE_PACKETS))
        # Decoding a few packets also shows that the GPU has memory to spare just now.
        gpu_s = _seconds(on_gpu, sample[: _WARM_UP_PACKETS if kind in _gpu_wins else None])
        if kind not in _gpu_wins:
            _gpu_wins[kind] = gpu_s < _seconds(on_cpu, sample)
    except (av.FFmpegError, RuntimeError, NotImplementedError):
        _gpu_wins[kind] = False
        return on_cpu
    return on_gpu if _gpu_wins[kind] else on_cpu


def limited(decoder: VideoCodecContext, threads: int) -> VideoCodecContext:
    decoder.thread_count, decoder.thread_type = threads, av.codec.context.ThreadType.AUTO
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    return decoder


def _like(plain: VideoCodecContext, threads: int, gpu: HWAccel | None = None) -> VideoCodecContext:
    decoder = av.CodecContext.create(plain.codec.canonical_name, "r", gpu)
    assert isinstance(decoder, VideoCodecContext)
    for name in _COPIED:
        setattr(decoder, name, getattr(plain, name))
    return limited(decoder, threads)


def _seconds(decoder: VideoCodecContext, packets: list[Packet]) -> float:
    decoder.flush_buffers()
    for packet in packets[:_WARM_UP_PACKETS]:
        decoder.decode(packet)
    started = time.perf_counter()
    for timed in [*packets[_WARM_UP_PACKETS:], None]:
        decoder.decode(timed)
    return time.perf_counter() - started
