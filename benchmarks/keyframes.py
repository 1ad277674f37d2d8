"""How many segments of uncut footage the key frames cover, against uniform sampling and k-means.

Each seed makes four minutes of footage, a frame a second, from segments of very uneven length. The
wearable camera looks around one photo of `sun-scenes` per segment. The fixed camera shows clips of
`surveillance-fight` that share a background, one per segment. Every method picks as many frames as
there are segments, from the same descriptors. Needs STILLERY_DATA.
"""

import argparse
import os
import sys
from pathlib import Path

import av
import cv2
import numpy as np
from sklearn.cluster import KMeans

from stillery.video.dictionary import describe, salient_dictionary

FRAMES, SHORTEST, NOISE = 240, 3, 1.0
SEGMENTS = range(5, 13)
# Clips are from one camera if their median frames differ by less than this, in grey levels.
SAME_BACKGROUND = 12


def uneven_lengths(rng, count):
    shares = rng.dirichlet(np.full(count, 0.6))
    return SHORTEST + rng.multinomial(FRAMES - SHORTEST * count, shares)


def look_around(rng, path, length):
    photo = cv2.cvtColor(cv2.resize(cv2.imread(path), (320, 240)), cv2.COLOR_BGR2YUV)
    gaze = rng.normal(size=3)
    for _ in range(length):
        gaze = 0.8 * gaze + 0.6 * rng.normal(size=3)
        left, top = ((1 + np.tanh(gaze[:2] / 2)) * (56, 56)).astype(int)
        view = cv2.resize(photo[top:, left:][:117, :208], (64, 36), interpolation=cv2.INTER_AREA)
        yield view.transpose(2, 0, 1) * np.array([1 + 0.05 * gaze[2], 1, 1])[:, None, None]


def wearable(rng, photos):
    paths = rng.choice(photos, rng.choice(SEGMENTS), replace=False)
    lengths = uneven_lengths(rng, len(paths))
    return [list(look_around(rng, *segment)) for segment in zip(paths, lengths, strict=True)]


def read_clip(path):
    with av.open(path) as container:
        frames = container.decode(video=0)
        return np.array(
            [
                frame.reformat(64, 36, "yuv444p", interpolation="AREA").to_ndarray()
                for frame in frames
            ]
        )


def by_camera(clips):
    """Groups of enough clips with one background."""
    left = [(np.median(clip[:, 0], axis=0), clip) for clip in clips]
    while left:
        is_same = [np.abs(other - left[0][0]).mean() < SAME_BACKGROUND for other, _ in left]
        if sum(is_same) >= SEGMENTS.start:
            yield [clip for (_, clip), same in zip(left, is_same, strict=True) if same]
        left = [entry for entry, same in zip(left, is_same, strict=True) if not same]


def fixed(rng, cameras):
    clips = cameras[rng.integers(len(cameras))]
    chosen = [clips[number] for number in rng.permutation(len(clips))[: rng.choice(SEGMENTS)]]
    lengths = uneven_lengths(rng, len(chosen))
    return [rng.choice(clip, length) for clip, length in zip(chosen, lengths, strict=True)]


def uniform(descriptors, count):
    return ((np.arange(count) + 0.5) * len(descriptors) / count).astype(int)


def k_means(descriptors, count):
    return KMeans(count, n_init=10, random_state=0).fit_transform(descriptors).argmin(0)


METHODS = {"salient dictionary": salient_dictionary, "k-means": k_means, "uniform": uniform}


def coverage(rng, segments):
    """For each method, the share of the segments that hold a key frame."""
    frames = np.concatenate(segments)
    descriptors = describe((frames + rng.normal(0, NOISE, frames.shape)).clip(0, 255).astype("u1"))
    count = len(segments)
    owners = np.repeat(np.arange(count), [len(segment) for segment in segments])
    return [len(set(owners[choose(descriptors, count)])) / count for choose in METHODS.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    data = Path(os.environ["STILLERY_DATA"])
    photos = sorted(map(str, data.glob("sun-scenes/*/*.jpg")))
    cameras = list(by_camera(map(read_clip, sorted(data.glob("surveillance-fight/*/*.mp4")))))
    print(f"{'segments covered':<18}", *(f"{name:>18}" for name in METHODS))
    is_best = True
    for name, make, material in ("wearable", wearable, photos), ("fixed camera", fixed, cameras):
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        rngs = map(np.random.default_rng, seeds)
        ours, *others = np.mean([coverage(rng, make(rng, material)) for rng in rngs], axis=0)
        print(f"{name:<18}", *(f"{share:>18.1%}" for share in (ours, *others)))
        is_best &= ours > max(others)
    sys.exit(0 if is_best else "The key frames do not cover the most segments.")


if __name__ == "__main__":
    main()
