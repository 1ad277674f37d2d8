import csv

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from stillery.classifiers import ivectors
from stillery.classifiers.ivectors import fit_sound, score_sound
from stillery.classifiers.mfcc import RATE, describe_sound
from stillery.classifiers.plda import fit_plda, score_plda


def sound(kind, seconds, random):
    """A hum, a hiss or a rattle, at any loudness."""
    times = np.arange(round(seconds * RATE)) / RATE
    noise = random.normal(size=len(times))
    hum = np.sin(2 * np.pi * random.uniform(200, 400) * times) + 0.05 * noise
    rattle = noise * (0.02 + (times * random.uniform(6, 10) % 1 < 0.2))
    return ([hum, noise, rattle][kind] * random.uniform(0.02, 0.2)).astype(np.float32)


def windows_of(kinds, seed):
    random = np.random.default_rng(seed)
    return [describe_sound(sound(kind, random.choice([0.3, 2, 10]), random)) for kind in kinds]


def fitted(labels, classes, **options):
    labels = np.array(labels)
    return fit_sound(windows_of(labels, 0), labels, np.ones(len(labels)), classes, **options)


def test_silence_is_like_no_sound_track():
    dither = np.random.default_rng(0).integers(-1, 2, RATE) / 2**15
    for samples in (np.zeros(0), np.zeros(RATE), dither, np.full(RATE, 0.1)):
        assert describe_sound(samples.astype(np.float32)) is None


def test_silent_frames_are_dropped():
    hiss = sound(1, 1, np.random.default_rng(0))
    assert describe_sound(hiss).shape == (49, 60)
    assert describe_sound(np.pad(hiss, (0, 5 * RATE))).shape == (50, 60)


@given(st.floats(0.01, 0.5))
def test_loudness_moves_only_the_first_coefficient(gain):
    hiss = np.random.default_rng(0).uniform(-1, 1, RATE // 2).astype(np.float32)
    change = describe_sound(gain * hiss).astype(float) - describe_sound(hiss)
    np.testing.assert_allclose(change[:, 0], np.sqrt(48) * np.log(gain**2), atol=0.2)
    np.testing.assert_allclose(change[:, 1:], 0, atol=0.1)


# Three hums do not cover every pitch.
@pytest.mark.parametrize(("classes", "each", "least"), [(2, 3, 0.7), (3, 3, 0.8), (3, 20, 1)])
def test_classes_are_learned_from_clips_of_any_length(classes, each, least):
    tensors, kinds = fitted([*range(classes)] * each, classes), [*range(classes)] * 10
    assert np.mean(score_sound(tensors, windows_of(kinds, 1)).argmax(axis=1) == kinds) >= least


def test_a_model_is_seeded_and_survives_storage():
    first, second = (fitted([0, 1] * 4, 2, dimensions=5) for _ in range(2))
    assert first["variability"].shape[-1] == 5
    windows = windows_of([0, 1], 1)
    np.testing.assert_allclose(
        score_sound(load(save(first)), windows), score_sound(second, windows)
    )
    assert score_sound(first, []).shape == (0, 2)


def test_a_class_may_have_no_sound():
    odds = score_sound(fitted([0, 2] * 5, 3), windows_of([0, 2], 1))
    assert odds.argmax(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize("clips", [1, 6])
def test_sound_says_nothing_when_only_one_class_has_any(clips):
    odds = score_sound(fitted([1] * clips, 2), windows_of([0, 1, 2], 1))
    np.testing.assert_allclose(odds, 0, atol=1e-4)


def test_a_rare_class_survives_subsampling(monkeypatch):
    monkeypatch.setattr(ivectors, "_MOST_WINDOWS", 8)
    odds = score_sound(fitted([0] * 40 + [1] * 3, 2), windows_of([0, 1], 1))
    assert odds.argmax(axis=1).tolist() == [0, 1]


def test_plda_finds_the_true_log_odds():
    random, labels = np.random.default_rng(0), np.arange(20_000) % 2
    vectors = random.normal(size=(len(labels), 2)) * [1, 5] + np.outer(labels, [2, 0])
    plda = fit_plda(vectors, labels, np.ones(len(labels)), 2)
    odds = score_plda(plda, np.array([[0, 5], [1, 0], [3, -5]]))
    np.testing.assert_allclose(odds[:, 1] - odds[:, 0], [-2, 0, 4], atol=0.15)


def described(path):
    with av.open(path) as container:
        resampler = av.AudioResampler("fltp", "mono", RATE)
        frames = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    return describe_sound(np.concatenate([frame.to_ndarray()[0] for frame in frames]))


def test_everyday_sounds_are_told_apart(data):
    rows = list(csv.DictReader((data / "esc10-audio/labels.csv").read_text().splitlines()))
    windows = np.fromiter((described(data / "esc10-audio" / row["path"]) for row in rows), object)
    names, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    groups, guesses = np.array([row["group"] for row in rows]), np.zeros_like(labels)
    for group in np.unique(groups):
        known = groups != group
        tensors = fit_sound(windows[known], labels[known], np.ones(known.sum()), len(names))
        guesses[~known] = score_sound(tensors, windows[~known]).argmax(axis=1)
    assert np.mean(guesses == labels) >= 0.76
