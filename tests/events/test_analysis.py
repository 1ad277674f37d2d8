import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillery.events.clustering import assign_scenes
from stillery.events.keyframes import choose_keyframes
from stillery.events.segmentation import event_starts
from stillery.support.metrics import boundary_f1

seeds = st.integers(0, 2**32 - 1)


def views(rng, places, noise=0.3, width=64):
    """Unit vectors scattered around one direction per place."""
    vectors = np.eye(width)[places] + rng.normal(0, noise / width**0.5, (len(places), width))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def starts_of(embeddings, seconds):
    return event_starts(embeddings, np.zeros((len(seconds), 4)), np.asarray(seconds, float), 1800)


@given(seeds, st.lists(st.integers(5, 700), min_size=1, max_size=6))
def test_clear_events_of_any_length_are_found_exactly(seed, lengths):
    places = np.repeat(np.arange(len(lengths)), lengths)
    found = starts_of(views(np.random.default_rng(seed), places), 30 * np.arange(len(places)))
    assert found == [0, *np.cumsum(lengths)[:-1]]


@given(seeds, st.lists(st.sampled_from([0, 1, 30, 600, 1800, 9000]), min_size=1, max_size=60))
def test_a_long_pause_always_splits_and_later_frames_change_nothing_before_it(seed, pauses):
    rng = np.random.default_rng(seed)
    embeddings, seconds = views(rng, rng.integers(0, 3, len(pauses))), np.cumsum(pauses)
    found = starts_of(embeddings, seconds)
    assert found == sorted({0, *found})
    for index in np.flatnonzero(np.array(pauses[1:]) >= 1800) + 1:
        assert starts_of(embeddings[:index], seconds[:index]) == found[: found.index(index)]


def test_one_odd_frame_is_no_event():
    places = np.array([0] * 40 + [1] + [0] * 40)
    assert starts_of(views(np.random.default_rng(0), places, 0.6), 30 * np.arange(81)) == [0]


def test_boundaries_match_one_to_one():
    assert boundary_f1([10, 12, 50], [11, 80]) == pytest.approx(2 * 1 / 5)


@given(seeds)
def test_keyframes_are_sharp_and_show_each_view_once(seed):
    rng = np.random.default_rng(seed)
    places = np.repeat([0, 1, 2], [60, 25, 15])
    quality = np.where(np.arange(100) % 2, 0.1, rng.uniform(0.7, 0.9, 100))
    chosen = choose_keyframes(views(rng, places, 0.1), quality, np.ones(100), most=5)
    assert places[chosen].tolist() == [0, 1, 2]
    assert quality[chosen].min() >= 0.7


def test_an_event_of_blank_frames_still_has_a_keyframe():
    assert len(choose_keyframes(np.ones((9, 4)) / 2, np.zeros(9), np.zeros(9), most=5)) == 1


@given(seeds)
def test_one_telling_frame_beats_much_sharper_sky(seed):
    rng = np.random.default_rng(seed)
    is_sky = np.arange(40) > 0
    quality, interest = np.where(is_sky, 0.9, 0.5), np.where(is_sky, 0.1, 0.9)
    assert choose_keyframes(views(rng, is_sky * 1, 0.1), quality, interest, most=5) == [0]


@given(seeds, st.integers(1, 30))
def test_new_events_join_their_scene_or_found_one(seed, count):
    rng = np.random.default_rng(seed)
    places = rng.integers(0, 6, count)
    numbers = assign_scenes(views(rng, places, 0.1), np.eye(64)[:3], np.full(3, 5.0), 0.9)
    assert (numbers[places < 3] == places[places < 3]).all()
    assert ((numbers[:, None] == numbers) == (places[:, None] == places)).all()
