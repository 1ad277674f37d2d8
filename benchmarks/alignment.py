"""How well sound tracks are aligned, on scenes mixed from ESC-10's clips. Needs STILLERY_DATA.

Each scene is recorded twice, with its own noise, echoes, gain, rate and codec, and no clip is in
two scenes of a round. Fails if a shift is over 50 ms wrong or unrelated recordings are aligned,
or if more pairs of them are compared than there are recordings.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import polars as pl
from scipy.signal import fftconvolve, lfilter

from stillery.clocks.aligning import likeliest
from stillery.clocks.alignment_tasks import confirm_sounds, print_sounds, vote
from stillery.media.sound import mono
from stillery.media.video import Video
from stillery.storage.location import Location

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from sounds import scene as chirps

RATE, TARGET_S = 16_000, 0.05
FORMATS = [("m4a", "aac", 44_100), ("mp3", "mp3", 22_050), ("ogg", "libopus", 48_000)]
ENCODING = {"b": "48k", "aac_coder": "fast"}
# How many scenes, of how many clips in a row, and how many at once.
ROUNDS = [(40, 1, 1), (40, 1, 2), (15, 4, 1), (5, 12, 2)]
# FireBurning_v2.wav is FireBurning.wav again: their clips' samples correlate at 0.98.
SAME_UPLOADS = {"30322": "28314"}
CROWDS = (100, 1000)
random = np.random.default_rng(0)


def read(path):
    with path.open("rb") as file, Video(file) as video:
        return mono(video, RATE, 0, 5)


def write(path, samples, codec="pcm_s16le", rate=RATE):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, ENCODING, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return {"key": path.name, "content_id": path.name, "heard_s": len(samples) / RATE}


def record(folder, name, samples):
    """At 0 to 5 dB above the noise, in a room whose echoes are as loud as the direct sound."""
    echoes = random.normal(size=RATE // 2) * np.logspace(0, -3, RATE // 2)
    echoes /= np.linalg.norm(echoes)
    echoes[0] = 1
    heard = fftconvolve(samples, echoes)[: len(samples)]
    noise = lfilter([1], [1, -random.uniform(0, 0.95)], random.normal(size=len(heard)))
    heard += noise * heard.std() / noise.std() * 10 ** (-random.uniform(0, 5) / 20)
    suffix, codec, rate = FORMATS[random.integers(len(FORMATS))]
    heard *= random.uniform(0.05, 0.9) / abs(heard).max()
    return write(folder / f"{name}.{suffix}", heard, codec, rate)


def align(folder, recordings):
    source, by_id = Location.parse(folder), {one["content_id"]: one for one in recordings}
    prints = [by_id[row["content_id"]] | row for row in print_sounds(source, recordings)]
    voted = vote(prints, prints)
    pairs = [
        pair
        | by_id[pair["content_id"]]
        | {f"{name}_other": value for name, value in by_id[pair["other_id"]].items()}
        for pair in (likeliest(pl.DataFrame(voted)).to_dicts() if voted else [])
    ]
    return [row for row in confirm_sounds(source, pairs) if row["strength"]], len(pairs), len(voted)


def scenes(folder, clips, in_a_row, layers):
    """Returns whether all is well. The second recording starts up to a third of the way in."""
    recordings, shifts = [], {}
    for number, group in enumerate(clips.reshape(-1, layers, in_a_row * clips.shape[1])):
        scene = (group / group.std(1, keepdims=True)).sum(0)
        late = random.integers(len(scene) // 3 if in_a_row > 1 else RATE // 4)
        pair = record(folder, f"{number}-a", scene), record(folder, f"{number}-b", scene[late:])
        recordings += pair
        shifts[pair[0]["key"], pair[1]["key"]] = late / RATE
    found, candidates, _ = align(folder, recordings)
    results = {(row["content_id"], row["other_id"]): row["shift_s"] for row in found}
    errors = [abs(results[pair] - shifts[pair]) for pair in results.keys() & shifts.keys()]
    false = len(results) - len(errors)
    print(
        f"{5 * in_a_row} s, {layers} at once: {len(errors)} of {len(shifts)} found,"
        f" {candidates} candidates, {false} false,"
        f" worst error {1000 * max(errors, default=0):.1f} ms"
    )
    return bool(errors) and max(errors) <= TARGET_S and not false


def unrelated(folder, paths, clips):
    """Clips cut from one original recording may well overlap, and are counted apart."""
    recordings = [
        write(folder / f"{path.stem}.wav", clip) for path, clip in zip(paths, clips, strict=True)
    ]
    for count in (len(paths) // 4, len(paths) // 2, len(paths)):
        started = time.process_time()
        found, candidates, _ = align(folder, recordings[:count])
        print(
            f"{count} clips: {time.process_time() - started:.1f} s of CPU, {candidates} candidates"
        )
    false = [row for row in found if origin(row["content_id"]) != origin(row["other_id"])]
    print(f"{len(false)} false pairs, and {len(found) - len(false)} within one original")
    return not false


def crowded(folder):
    """Made-up clips of 10 s, since ESC-10 has too few. A pair that is compared is two fetches."""
    recordings = [write(folder / f"made-{n:04}.wav", chirps(n, 10)) for n in range(max(CROWDS))]
    is_met = True
    for count in CROWDS:
        found, compared, voted = align(folder, recordings[:count])
        print(
            f"{count:,} unrelated clips: {voted:,} pairs match by chance, {compared:,} are"
            f" compared, {2 * compared:,} fetches, {len(found)} false"
        )
        is_met &= not found and compared <= count
    return is_met


def origin(name):
    upload = name.split("-")[1]
    return SAME_UPLOADS.get(upload, upload)


def main():
    paths = sorted(Path(os.environ["STILLERY_DATA"], "esc10-audio").glob("*/*.ogg"))
    clips = np.array([read(path) for path in paths])
    distinct = list({origin(path.name): n for n, path in enumerate(paths)}.values())
    with tempfile.TemporaryDirectory() as folder:
        results = [unrelated(Path(folder), paths, clips)]
        for count, in_a_row, layers in ROUNDS:
            chosen = random.permutation(distinct)[: count * in_a_row * layers]
            results.append(scenes(Path(folder), clips[chosen], in_a_row, layers))
        results.append(crowded(Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
