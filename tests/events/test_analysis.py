from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import HOME, MORNING
from stillery.events.clustering import Views, find_scenes
from stillery.events.global_clustering import _lasting_ids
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


def events_in(minutes, places, metres=None):
    embeddings = views(np.random.default_rng(0), np.array(places))
    seconds, points = 60.0 * np.array(minutes), metres and np.array(metres, float)[:, None]
    return event_starts(embeddings, np.zeros((len(places), 4)), seconds, None, points=points)


def test_the_pause_that_ends_an_event_follows_the_rhythm():
    now_and_then = 33 * np.arange(16)
    assert events_in(now_and_then, [0] * 16) == [0]
    assert events_in(np.add.outer(now_and_then, [0, 1, 2]).ravel(), [0] * 48) == [0]
    assert events_in(now_and_then + 70 * (np.arange(16) > 9), [0] * 16) == [0, 10]
    worn = np.add.outer([0, 40, 80], np.arange(20) / 2).ravel()
    assert events_in(worn, [0] * 60, [0] * 60) == [0, 20, 40]


def test_only_position_or_looks_carry_an_event_over_a_long_pause():
    often, seldom, each = 33 * np.arange(6), 90 * np.arange(6), list(range(6))
    assert events_in(often, each) == each
    assert events_in(often, [0, 0, 0, 1, 1, 1]) == [0, 3]
    assert events_in(often, each, [0, 90, np.nan, 200, 0, 50]) == [0]
    assert events_in(often, [0] * 6, [0, 0, 0, 0, 5000, 5000]) == [0, 4]
    assert events_in(seldom, each, [0] * 6) == each


@given(seeds, st.lists(st.sampled_from([0, 0.5, 20, 33, 90, 120]), min_size=1, max_size=40))
def test_by_default_nothing_reaches_back_over_two_hours(seed, pauses):
    minutes, places = np.cumsum(pauses), np.random.default_rng(seed).integers(0, 2, len(pauses))
    found = events_in(minutes, places)
    for index in np.flatnonzero(np.array(pauses[1:]) == 120) + 1:
        assert events_in(minutes[:index], places[:index]) == found[: found.index(index)]


def test_a_day_out_is_one_event_however_it_arrives(archive, store, run):
    def add(*steps, position=HOME):
        for step in steps:
            taken = MORNING + timedelta(hours=13, minutes=33 * step)
            archive.photo(f"{step}.jpg", taken=taken, position=position)

    def sizes():
        return [event["frame_count"] for event in stillery.events(store)]

    add(0, 1)
    run()
    add(*range(2, 9))
    run()
    assert sizes() == [9]
    add(7, 8, position=(HOME[0] + 0.025, HOME[1]))
    run()
    assert sizes() == [7, 2]
    run(event_gap_minutes=30)
    assert sizes() == [1] * 9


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
    chosen = choose_keyframes(views(rng, places, 0.1), quality, *np.ones((2, 100)), most=5)
    assert places[chosen].tolist() == [0, 1, 2]
    assert quality[chosen].min() >= 0.7


def test_an_event_of_blank_frames_still_has_a_keyframe():
    assert len(choose_keyframes(np.ones((9, 4)) / 2, *np.zeros((3, 9)), most=5)) == 1


@given(seeds)
def test_one_telling_frame_beats_much_sharper_sky(seed):
    rng = np.random.default_rng(seed)
    is_sky = np.arange(40) > 0
    quality, interest = np.where(is_sky, 0.9, 0.5), np.where(is_sky, 0.1, 0.9)
    assert choose_keyframes(
        views(rng, is_sky * 1, 0.1), quality, interest, np.ones(len(quality)), most=5
    ) == [0]


@given(seeds, st.integers(1, 30))
def test_new_events_join_their_scene_or_found_one(seed, count):
    rng = np.random.default_rng(seed)
    places = np.r_[np.repeat(range(3), 5), rng.integers(0, 6, count)]
    unknown = np.zeros(len(places), int)
    events = Views(views(rng, places, 0.1), unknown + 1, unknown[:, None], unknown)
    numbers = find_scenes(events, np.r_[places[:15], np.full(count, -1)], 0.9)
    old = [*map(str, places[:15]), *[None] * count]
    rows = pl.DataFrame({"event_id": [f"e{row}" for row in range(len(old))], "scene_id": old})
    ids = _lasting_ids(rows, "scene_id", numbers).to_numpy()
    assert (ids[places < 3] == places[places < 3].astype(str)).all()
    assert ((numbers[:, None] == numbers) == (places[:, None] == places)).all()
