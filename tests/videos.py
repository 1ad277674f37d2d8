"""Make small videos and sound files whose content is known."""

import os
import sys
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain

import av
import numpy as np
from PIL import Image

SOUND_RATE = 48000
_QUICK = {
    "libx264": {"preset": "veryfast", "crf": "18"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=1"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12"},
}


def shot_frames(seed, count, colour=None, size=(160, 96)):
    """RGB frames of a texture that drifts to and fro, around `colour` or a seeded one."""
    random, (width, height) = np.random.default_rng(seed), size
    colour = random.integers(60, 196, 3) if colour is None else np.array(colour)
    patches = colour + random.normal(0, 32, (7, 11, 1)) + random.normal(0, 8, (7, 11, 3))
    coarse = Image.fromarray(patches.clip(0, 255).astype(np.uint8))
    texture = np.asarray(coarse.resize((width + 16, height), Image.Resampling.BICUBIC))
    lefts = (abs(number // 2 % 32 - 16) for number in range(count))
    return [np.ascontiguousarray(texture[:, left : left + width]) for left in lefts]


def joined_shots(lengths, seed=0, size=(160, 96)):
    """Shots of these numbers of frames, one after the other."""
    shots = (shot_frames(seed + number, count, size=size) for number, count in enumerate(lengths))
    return list(chain.from_iterable(shots))


def write_video(
    path,
    frames,
    *,
    rate=25,
    codec="libx264",
    times=None,
    metadata=None,
    rotation=0,
    mirror=False,
    sound=False,
    sound_codec=None,
    options=None,
    format=None,
    format_options=None,
    stream_metadata=None,
    pix_fmt="yuv420p",
    **settings,
):
    """Encode RGB arrays (or PyAV frames), at `times` in seconds or else evenly.

    A player turns the frames by `rotation` degrees anticlockwise. `sound` is True or a length in
    seconds. `options` go to the encoder, and `settings` are attributes of its context.
    """
    frames = (_as_frame(frame) for frame in frames)
    first = next(frames)
    with (
        _usual_priority(),
        av.open(str(path), "w", format, container_options=format_options or {}) as container,
    ):
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, rate, _QUICK.get(codec, {}) | (options or {}))
        stream.metadata.update(stream_metadata or {})
        tick = settings.get("time_base", 1 / Fraction(rate) if times is None else Fraction(1, 1000))
        shape = {"width": first.width, "height": first.height, "pix_fmt": pix_fmt}
        for name, value in (shape | {"time_base": tick, "thread_count": 1} | settings).items():
            setattr(stream.codec_context, name, value)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        tone = _add_sound(container, sound_codec) if sound else None
        for number, frame in enumerate(chain([first], frames)):
            frame.pts, frame.time_base = (
                number if times is None else round(times[number] / tick),
                tick,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if tone:
            start_s = 0 if times is None else times[0]
            seconds = frame.time + 1 / rate - start_s if sound is True else sound
            _write_tone(container, tone, seconds, start_s)
    return path


@contextmanager
def _usual_priority():
    """As root, SVT-AV1 makes its caller a real-time thread, and so every program started later."""
    try:
        yield
    finally:
        if sys.platform == "linux":
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def write_sound(path, seconds, *, codec=None, metadata=None):
    with av.open(str(path), "w") as container:
        container.metadata.update(metadata or {})
        _write_tone(container, _add_sound(container, codec), seconds)
    return path


def _as_frame(frame):
    if isinstance(frame, av.VideoFrame):
        return frame
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")


def _add_sound(container, codec):
    codec = codec or container.default_audio_codec
    return container.add_stream("libopus" if "vorbis" in codec else codec, SOUND_RATE, {"b": "96k"})


def _write_tone(container, stream, seconds, start_s=0):
    wave = 8000 * np.sin(np.arange(round(seconds * SOUND_RATE)) * 2 * np.pi * 440 / SOUND_RATE)
    frame = av.AudioFrame.from_ndarray(wave.astype(np.int16)[None], "s16", "mono")
    frame.sample_rate, frame.pts = SOUND_RATE, round(start_s * SOUND_RATE)
    container.mux(stream.encode(frame))
    container.mux(stream.encode())


def video(archive, key, instant, seed=0):
    tags = {"creation_time": f"{instant:%Y-%m-%dT%H:%M:%S}Z"}
    write_video(archive.root / key, joined_shots([10], seed), metadata=tags)
    return key
