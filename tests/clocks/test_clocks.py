"""Clock offsets: the decisions on made-up links, and whole runs on real photos."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import stillery
from archives import MORNING, by_key, encode, exif, table
from stillery import UsageError
from stillery.clocks import codes
from stillery.clocks.decision import synchronize
from stillery.clocks.evidence import DAY, HOUR, Links, Moments, Rank, link_weights
from stillery.clocks.periods import is_zone_change

YEAR = 365 * DAY
# When a party reached each of its places.
TOUR = dict(enumerate([0, 1900, 3100, 6400, 7700, 10_900, 12_300, 16_000, 17_500, 21_000]))


def tour(places=TOUR, later=0, pace=1):
    return [(place, pace * TOUR[place] + later) for place in places]


def offsets(*cameras, sure=(), trusted=(), epochs=None, seed=0, stay=60, suggested=False):
    """Each camera is its visits, as place and recorded second. Gives each one's offsets."""
    random = np.random.default_rng(seed)
    rows = sorted(
        (camera, (epochs or {}).get((camera, place), 0), second + random.uniform(0, stay), place)
        for camera, visits in enumerate(cameras)
        for place, second in visits * 3
    )
    camera, epoch, seconds, place = map(np.array, zip(*rows, strict=True))
    looks = np.random.default_rng(0).normal(size=(20, 256))[place]
    one, other = np.nonzero((place[:, None] == place) & (camera[:, None] < camera))
    moments = Moments(
        *(camera, epoch, seconds, np.arange(len(rows)), np.arange(len(rows))),
        codes.encode(1 + looks + random.normal(0, 0.3, looks.shape), 1024),
        rank=np.select(
            [np.isin(camera, sure), np.isin(camera, trusted)],
            [Rank.SURE, Rank.SETS_ITSELF],
            Rank.SET_BY_HAND,
        ),
        pinned=np.full(len(rows), np.nan),
        is_held=np.zeros(len(rows), bool),
    )
    ones = np.ones(len(one))
    links = Links(
        one, other, seconds[other] - seconds[one], 0.8 * ones, ones < 0, np.arange(len(one))
    )
    found = [[] for _ in cameras]
    for clock in synchronize(moments, links):
        if clock.is_suggested == suggested:
            found[camera[clock.rows.start]].append(clock.offset_s)
    return found


def near(*seconds):
    return [pytest.approx(one, abs=40) if one else 0 for one in seconds]


@given(
    st.one_of(st.integers(200, 19 * HOUR), st.integers(YEAR, 20 * YEAR)),
    st.sampled_from([-1, 1]),
    st.permutations(range(3)),
    st.integers(0, 1000),
)
def test_one_wrong_clock_of_three_is_the_one_that_moves(size, sign, order, seed):
    cameras, expected = [tour(), tour(), tour(later=-sign * size)], [[0], [0], near(sign * size)]
    # Two clocks that are set by hand may both have missed a change of zone.
    is_open = is_zone_change(size)
    found = offsets(*(cameras[n] for n in order), seed=seed, suggested=is_open)
    assert found == [[] if is_open and n < 2 else expected[n] for n in order]


def test_long_stays_do_not_move_right_clocks():
    found = [offsets(tour(), tour(), stay=600, seed=seed) for seed in range(20)]
    assert found == [[[0], [0]]] * 20


def test_a_camera_is_reached_through_another():
    found = offsets(tour(range(5)), tour(later=900), tour(range(5, 10), -3 * HOUR), trusted=[0])
    assert found == [[0], near(-900), near(3 * HOUR)]


def test_the_reference_is_the_surest_clock():
    cameras = tour(), tour(), tour(later=HOUR)
    assert offsets(*cameras, sure=[2]) == [near(HOUR), near(HOUR), [0]]
    assert offsets(*cameras, sure=[0, 2]) == [[0], [0], [0]]


UNPROVEN = {
    "which of two is wrong": ((tour(), tour(range(8), 5000)), [], [[], near(-5000)]),
    "a device that sets itself": ((tour(), tour(range(8), 5000)), [0, 1], [[], near(-5000)]),
    "a reset one": ((tour(later=-19 * YEAR), tour(range(8))), [0], [near(19 * YEAR), []]),
    "two that agree against it": (
        (tour(), tour(later=4500), tour(later=4500)),
        [0],
        [[], near(-4500), near(-4500)],
    ),
    "three places": ((tour(range(3)), tour(range(3), 7800)), [0], [[], near(-7800)]),
}


@pytest.mark.parametrize("name", UNPROVEN)
def test_what_is_not_proven_is_only_suggested(name):
    cameras, trusted, expected = UNPROVEN[name]
    assert offsets(*cameras, trusted=trusted, suggested=True) == expected
    assert not any(map(any, offsets(*cameras, trusted=trusted)))


def test_no_clock_is_moved_through_a_suggestion():
    cameras = tour(), tour(later=7800), tour(later=7800)
    assert not any(map(any, offsets(*cameras, trusted=[0, 1])))


NO_EVIDENCE = {
    "one place": (tour([0]), tour([0], 2 * HOUR)),
    "one room, all morning, on two days": (
        [(0, second) for second in TOUR.values()],
        [(0, second + 3 * DAY + 5 * HOUR) for second in TOUR.values()],
    ),
    "a commute, the next day": (tour(range(6)), tour(range(6), DAY + 300)),
    "a commute at another hour and pace": (tour(), tour(later=7 * HOUR, pace=1.1)),
    "a commute at another hour, with other waits": (
        tour(),
        [(place, second + 150 * (place % 2)) for place, second in tour(later=3 * HOUR)],
    ),
    "a commute that one camera made twice": (
        tour(range(6)) + tour(range(6), DAY),
        tour(range(6), 5 * HOUR),
    ),
    "a commute an hour apart, on two days": (
        tour(range(8)) + tour(range(8), DAY + 100),
        tour(range(8), HOUR) + tour(range(8), DAY + HOUR - 100),
    ),
    "the same places in another order": (tour(), [(9 - n, s + 5 * HOUR) for n, s in tour()]),
}


@pytest.mark.parametrize("name", NO_EVIDENCE)
def test_without_evidence_the_offset_is_unknown(name):
    assert offsets(*NO_EVIDENCE[name]) == offsets(*NO_EVIDENCE[name], trusted=[0]) == [[], []]


def test_a_commute_at_another_hour_does_not_outweigh_having_been_together():
    assert offsets(tour(), tour(range(2)) + tour(range(4, 10), 6 * HOUR)) == [[0], [0]]


@pytest.mark.parametrize("trusted", [[0], []])
def test_a_clock_that_was_reset_midway_has_two_periods(trusted):
    reset = tour(range(5)) + tour(range(5, 10), -15 * YEAR)
    assert offsets(tour(), reset, tour(), trusted=trusted) == [[0], near(15 * YEAR, 0), [0]]
    put_back = tour(range(5)) + tour(range(5, 10), -10_000)
    epochs = {(1, place): 1 for place in range(5, 10)}
    found = offsets(tour(), put_back, tour(), trusted=trusted, epochs=epochs)
    assert found == [[0], near(0, 10_000), [0]]


def test_positions_far_apart_undo_a_link():
    metres = np.array([*np.linspace(5, 60, 30), *np.linspace(8000, 9000, 10), np.nan])
    weights = link_weights(np.full(41, 0.95), np.zeros(41, bool), metres)
    assert weights.tolist() == [1] * 30 + [0] * 10 + [0.8]


@pytest.mark.parametrize("count", [300, 3000])
def test_neighbours_are_found_by_scan_and_by_graph(count):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(count // 2, 64)).repeat(2, 0) + random.normal(0, 0.3, (count, 64))
    rows = np.arange(count)
    found = codes.nearest(codes.encode(vectors, 1024), rows, 4)
    assert (found == (rows ^ 1)[:, None]).any(1).mean() > 0.98


def test_pinned_offsets_move_events_and_answers_but_not_the_record(archive, store, run):
    keys = archive.clip(MORNING, 4, owner="ann/") + archive.clip(
        MORNING.replace(hour=15), 2, owner="bob/"
    )
    pins = {"ann/*": [{"offset_s": -9 * HOUR, "before": MORNING + timedelta(minutes=1)}]}
    run(clock_offsets=pins)
    rows = [
        (one["owner"], one["frames"], one["offset_s"], one["source"])
        for one in table(store, "cameras")
    ]
    assert sorted(rows, key=str) == [
        ("ann", 2, -9 * HOUR, "pinned"),
        ("ann", 2, None, None),
        ("bob", 2, None, None),
    ]
    assert by_key(store)[keys[0]]["local_time"] == MORNING
    (event,) = stillery.events(store, "2015-03-31")
    assert (event["start"], event["keys"]) == ("2015-03-31T23:00:00", keys[:2])
    assert {one["key"] for one in stillery.search(store, "x", day="2015-03-31")} == set(keys[:2])

    run(clock_offsets={})
    assert stillery.events(store, "2015-03-31") == [] and table(store, "corrections") == []
    with pytest.raises(UsageError, match="Did you mean ann/unknown"):
        run(clock_offsets={"anne/unknown": 5})


def test_real_photos_set_a_clock_night_by_night(data, archive, store, scheduler):
    places = ["bark", "boat", "graf", "ubc", "wall", "leuven", "trees", "bikes"]

    def photograph(owner, view, stops, later=0, first=0, **tags):
        for number, stop in enumerate(stops, first):
            path = sorted((data / "multiview/oxford" / places[stop]).iterdir())[view]
            taken = datetime(2019, 6, 8, 9) + timedelta(seconds=TOUR[stop] + later + 7 * view)
            jpeg = encode(Image.open(path), exif=exif(taken, Model="camera", **tags))
            archive.write(f"{owner}/IMG_{number:04}.jpg", jpeg)

    def clocks(**settings):
        stillery.run(archive.root, store, scheduler=scheduler, **settings)
        rows = sorted(table(store, "cameras"), key=lambda row: (row["owner"], row["first"]))
        return rows, [row["offset_s"] for row in rows]

    photograph("ann", 0, range(8), offset="+02:00")
    photograph("bob", 1, range(1), -2 * HOUR)
    photograph("cat", 2, range(3), 3 * DAY)
    assert clocks()[1] == [None, None, None]

    photograph("bob", 1, range(1, 4), -2 * HOUR, first=1)
    photograph("bob", 1, range(4, 8), -6 * HOUR, first=4)
    (ann, late, early, cat), found = clocks()
    assert found == [0, 6 * HOUR - 7, 2 * HOUR - 7, None]
    assert (ann["source"], early["source"], cat["source"]) == ("reference", "links", None)
    assert (late["reference"], late["frames"]) == ("ann/camera", 4) and late["confidence"] > 0.8
    assert [(pair["by"], pair["apart_s"]) for pair in late["pairs"]] == [("sift", 0)] * 4
    shared = table(store, "sub_events")
    assert [sorted(one["owners"]) for one in shared] == [["ann", "bob"]] * 8

    archive.photo("ann/later.jpg", taken=datetime(2019, 6, 9), offset="+02:00", Model="camera")
    pin = {"offset_s": HOUR, "since": datetime(2019, 6, 9)}
    assert clocks(clock_offsets={"ann/*": pin})[1] == [0, HOUR, *found[1:]]
    assert clocks(clock_offsets={}, reference_camera="cat/*")[1] == [*found[:3], 0]
