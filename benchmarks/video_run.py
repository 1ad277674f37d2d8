"""Whole runs on video: hours per hour at 1080p, and peak memory for 12 minutes and for 2 hours.

The videos loop half a minute of the footage of `shot_speed.py`. Every pass is decoded and embedded.
"""

import argparse
import json
import os
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import cv2

from measure import timed
from shot_speed import RATE, footage, shot_lengths

MOST_GROWTH = 1.2
# Height, bit rate and minutes.
CASES = [(1080, 6_000_000, 12), (360, 800_000, 12), (360, 800_000, 120)]


def write_clip(path, frames, height, bit_rate):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE)
        stream.width, stream.height, stream.bit_rate = height * 16 // 9, height, bit_rate
        stream.thread_type = "FRAME"
        for pixels in frames:
            pixels = cv2.resize(pixels, (stream.width, height), interpolation=cv2.INTER_AREA)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode())


def write_loop(clip, path, seconds):
    """Returns the number of passes."""
    with av.open(str(clip)) as source, av.open(str(path), "w") as target:
        video = source.streams.video[0]
        stream = target.add_stream_from_template(video)
        passes = round(seconds / Fraction(video.frames, RATE))
        for number in range(passes):
            source.seek(0)
            for packet in source.demux(video):
                if packet.size:
                    packet.pts += number * video.duration
                    packet.dts += number * video.duration
                    packet.stream = stream
                    target.mux(packet)
    return passes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a folder to keep the encoded clips in")
    options = parser.parse_args()
    photos = sorted(Path(os.environ["STILLERY_DATA"], "sun-scenes").rglob("*.jpg"))
    lengths, peaks = shot_lengths(30, options.seed), []
    for height, bit_rate, minutes in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            clip = Path(options.cache or scratch, f"{height}p-{options.seed}.mp4")
            if not clip.exists():
                write_clip(clip, footage(photos, lengths, options.seed), height, bit_rate)
            (source := Path(scratch, "archive")).mkdir()
            passes = write_loop(clip, source / "video.mp4", 60 * minutes)
            command = [sys.executable, "-m", "stillery", "run", source, "--device", "cpu"]
            seconds, output, peak = timed([*command, "--store", f"{scratch}/store", "--json"])
        peaks.append(peak)
        print(
            f"{height}p, {minutes} min: {seconds:.1f} s, "
            f"{passes * sum(lengths) / RATE / seconds:.1f} hours an hour, {peak} MiB, "
            f"{json.loads(output)['frames']} key frames for {passes * len(lengths)} shots",
            flush=True,
        )
    sys.exit("Memory grows with a video's length." if peaks[-1] > MOST_GROWTH * peaks[-2] else 0)


if __name__ == "__main__":
    main()
