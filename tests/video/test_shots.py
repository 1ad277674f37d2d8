import csv
from functools import cache
from itertools import pairwise

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from stillery.video.dictionary import choose_in_shot, describe, salient_dictionary
from stillery.video.sequence import Transition
from stillery.video.shots import REACH_S, find_transitions

FPS = 30
BLACK = np.array([16, 128, 128], np.float32)[:, None, None]
WHITE = np.array([235, 128, 128], np.float32)[:, None, None]


@cache
def panorama(seed):
    """YUV noise with detail at every scale, as in a photo."""
    rng = np.random.default_rng(seed)
    layers = (rng.normal(size=(rows, 8 * rows, 3)).astype(np.float32) for rows in (6, 12, 24, 48))
    texture = sum(cv2.resize(layer, (768, 96), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return np.float32(texture * (18, 3, 3) + rng.uniform((90, 110, 110), (150, 146, 146)))


def film(seed, frames, x=0.0, y=0.0, zoom=1.0):
    """A camera at these offsets in pixels, each one number or one per frame."""
    views = [
        cv2.warpAffine(
            panorama(seed),
            np.array([[scale, 0, 100 + left - 32 * scale], [0, scale, 48 + top - 18 * scale]]),
            (64, 36),
            flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_WRAP,
        )
        for left, top, scale in zip(*np.broadcast_arrays(x, y, zoom * np.ones(frames)), strict=True)
    ]
    return np.array(views).transpose(0, 3, 1, 2)


def pan(seed, frames, speed=0.1):
    return film(seed, frames, x=speed * np.arange(frames))


def blend(old, new, frames):
    weights = np.linspace(0, 1, frames + 2)[1:-1, None, None, None]
    return old * (1 - weights) + new * weights


def held(colour, frames):
    return np.broadcast_to(colour, (frames, 3, 36, 64))


def record(*clips, noise=0.7):
    frames = np.concatenate(clips)
    frames = frames + np.random.default_rng(0).normal(0, noise, frames.shape)
    return frames.clip(0, 255).round().astype(np.uint8)


@cache
def edit():
    """A film, and the kind, first and last frame of its transitions."""
    a, b, c, d = (pan(seed, 120) for seed in range(4))
    clips = [
        (None, pan(4, 60)),
        ("cut", pan(5, 10)),
        ("cut", a[:90]),
        ("gradual", blend(a[90:], b[:30], 30)),
        (None, b[30:100]),
        ("gradual", blend(b[100:], BLACK, 20)),
        (None, held(BLACK, 40)),
        ("gradual", blend(BLACK, c[:20], 20)),
        (None, c[20:105]),
        (
            "gradual",
            np.concatenate([blend(c[105:], BLACK, 15), held(BLACK, 3), blend(BLACK, d[:15], 15)]),
        ),
        (None, d[15:]),
        ("cut", BLACK + 0.15 * (pan(6, 60) - BLACK)),
        ("cut", BLACK + 0.15 * (pan(7, 60) - BLACK)),
    ]
    starts = np.cumsum([0] + [len(clip) for _, clip in clips])
    expected = [
        (kind, start, start if kind == "cut" else start + len(clip) - 1)
        for (kind, clip), start in zip(clips, starts, strict=False)
        if kind
    ]
    return record(*(clip for _, clip in clips)), expected


def transitions(glimpses):
    return find_transitions(glimpses, np.arange(len(glimpses)) / FPS)


# For each frame as it is stored: the frame of the film that it shows, and its time in film frames.
SAMPLINGS = {
    "all": lambda n: (np.arange(n),) * 2,
    "irregular": lambda n: (
        (np.cumsum(np.random.default_rng(0).integers(1, 5, n // 3 * 2))[: n * 3 // 8],) * 2
    ),
    "10 fps": lambda n: (np.arange(0, n, 3),) * 2,
    "on twos": lambda n: (np.arange(n) // 2 * 2, np.arange(n)),
    "240 fps": lambda n: (np.arange(8 * n) // 8, np.arange(8 * n) / 8),
}


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("has_bars", [False, True])
def test_finds_each_transition_once(sampling, has_bars):
    glimpses, expected = edit()
    shown, clock = SAMPLINGS[sampling](len(glimpses))
    glimpses = glimpses[shown]
    if has_bars:
        glimpses[:, :, :5] = glimpses[:, :, -5:] = BLACK
    found = find_transitions(glimpses, clock / FPS)
    assert [transition.kind for transition in found] == [kind for kind, _, _ in expected]
    for transition, (kind, first, last) in zip(found, expected, strict=True):
        if kind == "cut":
            assert transition.start_s == transition.end_s == clock[shown >= first][0] / FPS
        else:
            assert first < transition.at_s * FPS < last
            assert transition.start_s * FPS == pytest.approx(first, abs=7)
            assert transition.end_s * FPS == pytest.approx(last, abs=7)


def test_finds_cuts_at_one_frame_a_second():
    glimpses = record(*(pan(seed, 6, speed=3) for seed in range(3)))
    assert [cut.at_s for cut in find_transitions(glimpses, np.arange(18.0))] == [6, 12]


def test_finds_shots_of_three_frames():
    glimpses = record(pan(0, 30, 2), pan(1, 3, 2), pan(2, 3, 2), pan(3, 30, 2))
    assert [round(cut.at_s * FPS) for cut in transitions(glimpses)] == [30, 33, 36]


def test_a_cut_with_a_mixed_frame_is_one_cut():
    old, new = pan(0, 30), pan(1, 30)
    (cut,) = transitions(record(old, blend(old[-1:], new[:1], 1), new))
    assert round(cut.at_s * FPS) in (30, 31)


def test_opening_and_closing_fades_part_no_shots():
    clip = pan(0, 100)
    fade_in, fade_out = blend(BLACK, clip[:20], 20), blend(clip[80:], BLACK, 20)
    assert transitions(record(held(BLACK, 3), fade_in, clip[20:80], fade_out)) == []


def flashed(clip, strength):
    clip[45:47] += strength * (WHITE - clip[45:47])
    return clip


def passed(clip):
    for step in range(12):
        clip[40 + step, :, :, max(0, 10 * step - 50) : 10 * step] = film(9, 1)[0, :, :1, :1] / 2
    return clip


TICKS = np.arange(90)
UNCUT = {
    "flash": lambda: flashed(pan(0, 90), 0.7),
    "blinding flash": lambda: flashed(pan(0, 90), 1),
    "flash in the dark": lambda: np.where(TICKS[:, None, None, None] == 45, pan(0, 90), BLACK),
    "fast pan": lambda: pan(0, 90, speed=6),
    "whip pan": lambda: film(0, 90, x=60 * np.tanh((TICKS - 45) / 5)),
    "zoom": lambda: film(0, 90, zoom=1 + np.tanh((TICKS - 45) / 10) / 2),
    "shake": lambda: film(0, 90, *np.random.default_rng(0).normal(0, 3, (2, 90))),
    "exposure": lambda: np.concatenate([pan(0, 45), BLACK + 0.4 * (pan(0, 90)[45:] - BLACK)]),
    "passer-by": lambda: passed(pan(0, 90)),
    "noise": lambda: record(held(BLACK + 10, 90), noise=3),
}


@pytest.mark.parametrize("name", UNCUT)
def test_uncut_footage_has_no_transitions(name):
    assert transitions(record(UNCUT[name]())) == []


def test_the_shortest_videos():
    glimpses = record(pan(0, 1), pan(1, 1))
    assert transitions(glimpses[:0]) == transitions(glimpses[:1]) == []
    assert transitions(glimpses) == [Transition(1 / FPS, 1 / FPS, "cut")]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([1, 5, 12, 30, 60]), st.floats(0, 1e5))
def test_pieces_give_the_same_transitions_as_the_whole(seed, fps, offset_s):
    rng = np.random.default_rng(seed)
    glimpses, _ = edit()
    # The film played at changing speeds, forwards and backwards, with jumps and stalls.
    speeds = np.repeat(rng.choice([-2, -1, 0, 0.5, 1, 3], 20), 30) + 99 * (rng.random(600) < 0.01)
    glimpses = glimpses[np.cumsum(speeds).astype(int) % len(glimpses)]
    gaps = rng.integers(1, 4, 600) / fps + rng.uniform(0, 6, 600) * (rng.random(600) < 0.01)
    times = offset_s + np.cumsum(gaps)
    whole = find_transitions(glimpses, times)
    # The hardest piece for a transition is one that holds nothing else.
    seams = [*np.linspace(times[0], times[-1] + 1, 5), *(found.at_s for found in whole[::3])]
    seams = sorted({*seams, *(np.nextafter(found.at_s, np.inf) for found in whole[::3])})
    pieces = []
    for start_s, end_s in pairwise(seams):
        seen = (times >= start_s - REACH_S) & (times <= end_s + REACH_S)
        piece = find_transitions(glimpses[seen], times[seen])
        pieces += [found for found in piece if start_s <= found.at_s < end_s]
    assert pieces == whole


def read(path):
    with av.open(path) as container:
        frames = [
            (frame.reformat(64, 36, "yuv444p", interpolation="AREA").to_ndarray(), frame.time)
            for frame in container.decode(video=0)
        ]
    return [np.array(column) for column in zip(*frames, strict=True)]


def test_f1_on_labelled_videos(data):
    with (data / "shots/labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    matches = detections = 0
    for name in {row["path"] for row in rows}:
        glimpses, times = read(data / "shots" / name)
        free = [times.searchsorted(found.at_s) for found in find_transitions(glimpses, times)]
        detections += len(free)
        for row in (row for row in rows if row["path"] == name):
            span = range(int(row["start_frame"]) - 2, int(row["end_frame"]) + 3)
            if near := [frame for frame in free if frame in span]:
                free.remove(near[0])
                matches += 1
    assert 2 * matches / (detections + len(rows)) >= 0.88


def test_a_short_shot_gets_one_sharp_typical_frame():
    clip = film(0, 7)
    clip[0], clip[2] = BLACK, (clip[2] + WHITE) / 2
    assert choose_in_shot(record(clip), np.array([90, 10, 80, 10, 30, 20, 10.0]), 7) == [4]


@pytest.mark.parametrize("frames", [1, 2, 40])
def test_a_black_shot_still_gets_a_frame(frames):
    assert len(choose_in_shot(record(held(BLACK, frames), noise=0), np.ones(frames), frames)) == 1


def test_a_still_scene_gets_few_frames():
    flicker = np.random.default_rng(0).normal(1, 0.003, (200, 1, 1, 1))
    assert len(choose_in_shot(record(film(0, 200) * flicker, noise=2), np.ones(200), 200)) <= 2


def test_a_long_shot_gets_a_sharp_frame_of_each_part():
    lengths = [70, 5, 30, 8]
    glimpses = record(*(film(seed, length) for seed, length in enumerate(lengths)))
    sharpness = np.where(np.arange(len(glimpses)) % 3, 1.0, 10.0)
    chosen = choose_in_shot(glimpses, sharpness, len(glimpses))
    assert np.repeat(range(4), lengths)[chosen].tolist() == [0, 1, 2, 3]
    assert (sharpness[chosen] == 10).all()


def test_key_frames_cover_more_segments_than_uniform_sampling_and_k_means():
    lengths = [90, 3, 50, 4, 3, 6]
    owners, count = np.repeat(range(len(lengths)), lengths), len(lengths)
    covered = np.zeros(3)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        clips = [
            film(10 * seed + n, size, x=rng.normal(0, 20, size)) for n, size in enumerate(lengths)
        ]
        exposure = rng.normal(0, 6, (len(owners), 1, 1, 1)) * np.array([1, 0, 0])[:, None, None]
        descriptors = describe(record(np.concatenate(clips) + exposure))
        choices = (
            salient_dictionary(descriptors, count),
            KMeans(count, n_init=10, random_state=0).fit_transform(descriptors).argmin(0),
            ((np.arange(count) + 0.5) * len(owners) / count).astype(int),
        )
        covered += [len(set(owners[chosen])) for chosen in choices]
    assert covered[0] > max(covered[1:])
