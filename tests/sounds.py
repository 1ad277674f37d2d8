"""Make sounds that can be aligned, and recordings of them."""

import av
import numpy as np

RATE = 16_000


def scene(seed, seconds):
    """Short notes and chirps, ten a second."""
    random, samples = np.random.default_rng(seed), np.zeros((seconds + 1) * RATE)
    for start in random.integers(0, seconds * RATE, 10 * seconds):
        times = np.arange(random.integers(RATE // 30, RATE // 5)) / RATE
        hertz = random.uniform(300, 4000) + random.normal(0, 500) * times
        note = np.sin(2 * np.pi * hertz * times) * np.exp(-4 * times / times[-1])
        samples[start : start + len(times)] += note
    return samples[: seconds * RATE] / 8


def noisy(samples, seed):
    """At 3 dB above the noise."""
    return samples + np.random.default_rng(seed).normal(0, 0.7 * samples.std(), len(samples))


def write(path, samples, rate=RATE, codec=None, pictures=None, tags=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"movflags": "use_metadata_tags"} if tags else {}
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec or container.default_audio_codec, rate, layout="mono")
        frames = []
        if pictures:
            video = container.add_stream("libx264", 5, width=160, height=96)
            frames = [(video, av.VideoFrame.from_ndarray(rgb, "rgb24")) for rgb in pictures]
            frames.append((video, None))
        sound = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        sound.sample_rate, sound.pts = RATE, 0
        packets = [
            packet
            for track, frame in [*frames, (stream, sound), (stream, None)]
            for packet in track.encode(frame)
        ]
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return {"key": path.name, "content_id": path.name, "heard_s": len(samples) / RATE}
