"""Time shot detection on 1080p H.264 beside PySceneDetect's adaptive detector, on the same cores.

The videos are pans over real photos from STILLERY_DATA, with grain and known cuts.
"""

import argparse
import math
import os
import time
from pathlib import Path

import av
import cv2
import numpy as np
from scenedetect import AdaptiveDetector, detect
from threadpoolctl import threadpool_limits

from stillery.media.video import Video
from stillery.support.threads import usable_cores
from stillery.video.scan import scan

LEAST_SPEED_UP = 2
RATE, WIDTH, HEIGHT, BIT_RATE = 25, 1920, 1080, 6_000_000
KEPT_SIDE = 336
# Changes to x264's defaults, and whether the target applies.
VARIANTS = {
    "key frames at cuts": ("", True),
    "fixed GOP": ("keyint=50:scenecut=0", True),
    "no B-frames": ("bframes=0", False),
}


def shot_lengths(seconds, seed):
    random, lengths = np.random.default_rng(seed), []
    while sum(lengths) < seconds * RATE:
        lengths.append(int(random.integers(2 * RATE, 6 * RATE)))
    return lengths


def footage(photos, lengths, seed):
    random = np.random.default_rng(seed)
    grain = random.normal(0, 3, (HEIGHT + 64, WIDTH + 64, 1)).astype(np.int8).repeat(3, axis=2)
    for length, path in zip(lengths, random.choice(photos, len(lengths), False), strict=True):
        photo = cv2.imread(str(path))
        room = min(photo.shape[1] / WIDTH, photo.shape[0] / HEIGHT)
        start, end = random.uniform((0.75, 0, 0), (0.9, 1, 1), (2, 3))
        for zoom, across, down in np.linspace(start, end, length):
            scale = zoom * room
            left = across * (photo.shape[1] - scale * WIDTH)
            top = down * (photo.shape[0] - scale * HEIGHT)
            view = np.array([[scale, 0, left], [0, scale, top]])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            pixels = cv2.warpAffine(photo, view, (WIDTH, HEIGHT), flags=flags)
            y, x = random.integers(0, 64, 2)
            yield cv2.add(pixels, grain[y : y + HEIGHT, x : x + WIDTH], dtype=cv2.CV_8U)


def encode(path, frames, x264_params):
    unfinished = path.with_suffix(".part")
    with av.open(str(unfinished), "w", "mp4") as container:
        stream = container.add_stream("libx264", RATE, {"x264-params": x264_params})
        stream.width, stream.height, stream.bit_rate = WIDTH, HEIGHT, BIT_RATE
        stream.thread_type = "FRAME"  # As x264 itself does; PyAV's default cuts frames into slices.
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        container.mux(stream.encode())
    unfinished.rename(path)


def our_cuts(path):
    with path.open("rb") as file, Video(file, threads=usable_cores()) as video:
        found = scan(video, 0, math.inf, KEPT_SIDE)
    return [int(found.frame_times.searchsorted(one.at_s)) for one in found.transitions]


def their_cuts(path):
    return [start.frame_num for start, _ in detect(str(path), AdaptiveDetector())[1:]]


def race(path, repeats):
    """For each detector, its best wall-clock and CPU seconds and its cuts. They take turns."""
    runs = {our_cuts: [], their_cuts: []}
    for _ in range(repeats):
        for find, results in runs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            cuts = find(path)
            results.append((time.perf_counter() - wall, time.process_time() - cpu, cuts))
    return [min(results) for results in runs.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=Path, required=True, help="a folder to cache them in")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    photos = sorted(Path(os.environ["STILLERY_DATA"], "coco-val").rglob("*.jpg"))
    lengths = shot_lengths(options.seconds, options.seed)
    *true_cuts, count = np.cumsum(lengths).tolist()
    options.videos.mkdir(parents=True, exist_ok=True)

    threadpool_limits(1, "blas")  # As in a Dask worker.
    failures = []
    for name, (x264_params, has_target) in VARIANTS.items():
        path = options.videos / f"{name.replace(' ', '-')}-{options.seconds}s-{options.seed}.mp4"
        if not path.exists():
            encode(path, footage(photos, lengths, options.seed), x264_params)
        (ours, our_cpu, cuts), (theirs, their_cpu, peer_cuts) = race(path, options.repeats)
        print(
            f"{name}: Stillery {count / ours:.0f} frames/s, PySceneDetect {count / theirs:.0f}: "
            f"{theirs / ours:.2f}x ({their_cpu / our_cpu:.2f}x in CPU time). "
            f"Exact cuts: {len({*cuts} & {*true_cuts})} and {len({*peer_cuts} & {*true_cuts})} "
            f"of {len(true_cuts)}",
            flush=True,
        )
        if cuts != true_cuts:
            failures.append(f"{name}: found cuts {cuts}, not {true_cuts}")
        if has_target and theirs / ours < LEAST_SPEED_UP:
            failures.append(f"{name}: less than {LEAST_SPEED_UP}x as fast")
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
