from datetime import timedelta
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archives import BLUE, MORNING, RED, encode, exif, table, view
from stillery.errors import UsageError
from stillery.evaluation.synchronization import score_synchronization
from stillery.events import sub_events as stage
from stillery.events.grouping import Frames, sub_events
from stillery.events.meetings import Witness
from stillery.events.sub_event_tasks import group_periods
from stillery.support.metrics import clustering_scores

METHODS = ("stages", "affinity")
HERE, THERE = (50, 8), (50, 9)


def visit(cameras, place, minutes, metres=np.nan):
    """Rows of time, camera, place and position, for cameras that each shoot at these minutes."""
    return [(60 * at + camera, camera, place, metres) for camera in cameras for at in minutes]


def found(rows, method="stages"):
    """The cameras, places and number of frames of each sub-event."""
    seconds, cameras, places, metres = map(np.array, zip(*sorted(rows), strict=True))
    rng = np.random.default_rng(0)
    looks = rng.normal(size=(40, 128))[places] + 0.35 * rng.normal(size=(len(rows), 128))
    looks /= np.linalg.norm(looks, axis=1, keepdims=True)
    frames = Frames(cameras, seconds.astype(float), np.outer(metres, [1.0, 0, 0]), looks)
    return [
        (set(cameras[members]), set(places[members]), len(members))
        for members in sub_events(frames, method)
    ]


@pytest.mark.parametrize("method", METHODS)
def test_groups_at_different_places_share_nothing(method):
    at_once = visit([0, 1], 0, [0, 1, 3]) + visit([2, 3], 1, [0, 2, 3]) + visit([4], 2, [1, 2])
    assert found(at_once + visit([0, 1], 0, [60, 61]), method) == [
        ({0, 1}, {0}, 6),
        ({2, 3}, {1}, 6),
        ({0, 1}, {0}, 4),
    ]


@pytest.mark.parametrize("method", METHODS)
def test_position_outweighs_looks(method):
    assert not found(visit([0], 0, [0, 1], 0) + visit([1], 0, [0, 1], 5000), method)
    facing = visit([0], 0, [0, 1], 0) + visit([1], 1, [0, 1], 20)
    assert found(facing, method) == [({0, 1}, {0, 1}, 4)]


def test_two_cameras_in_one_car_share_the_ride():
    rows = [(15 * step, step % 2, 0, 400.0 * step) for step in range(80)]
    ((cameras, _, frames),) = found(rows)
    assert cameras == {0, 1}
    assert frames >= 76


def test_a_short_call_does_not_take_in_the_whole_day():
    rows = visit([0], 0, range(480)) + visit([1], 0, range(100, 105))
    assert found(rows) == [({0, 1}, {0}, 5 + 24)]


def test_a_crowd_that_never_pauses_is_followed_from_place_to_place():
    rows = [
        row for at in range(30) for row in visit(range(20), at, np.arange(10 * at, 10 * at + 9.5))
    ]
    assert found(rows) == [(set(range(20)), {place}, 200) for place in range(30)]


def meet(archive, start, colour=RED, **positions):
    return [
        archive.photo(f"{owner}/{taken:%d%H%M}.jpg", colour, taken=taken, position=position)
        for taken in (start + timedelta(minutes=minute) for minute in range(3))
        for owner, position in positions.items()
    ]


def test_only_changed_stretches_are_redone(archive, store, run, tmp_path, monkeypatch):
    first = meet(archive, MORNING, alice=HERE, bob=HERE)
    meet(archive, MORNING + timedelta(days=1), BLUE, alice=HERE, bob=THERE)
    run(owner_level=1)
    (row,) = table(store, "sub_events")
    assert (row["owners"], sorted(row["keys"])) == (["alice", "bob"], sorted(first))
    assert (row["day"], row["start"], row["duration_s"]) == ("2015-04-01", MORNING, 120)
    events = [event for event in table(store, "events") if event["day"] == row["day"]]
    assert set(row["event_ids"]) == {event["event_id"] for event in events}

    redone = []

    def noting(function, *arguments):
        if function is group_periods:
            redone.extend(arguments[2]["period"].unique().to_pylist())
        return partial(function, *arguments)

    partial = stage.partial
    monkeypatch.setattr(stage, "partial", noting)
    meet(archive, MORNING + timedelta(days=2), alice=THERE, bob=THERE)
    archive.remove(*first[::2])
    run(owner_level=1)
    assert redone == ["2015-04-03"]
    run(store=tmp_path / "fresh", owner_level=1)
    assert table(store, "sub_events") == table(tmp_path / "fresh", "sub_events")
    assert [row["day"] for row in table(store, "sub_events")] == ["2015-04-03"]


def test_a_camera_without_a_zone_meets_others_by_the_wall_clock(archive, store, run):
    for step, (owner, position) in enumerate([("alice", HERE), ("bob", None)] * 3):
        tags = exif(MORNING + timedelta(minutes=step // 2), position=position)
        archive.write(f"{owner}/{step}.jpg", encode(view(step), exif=tags))
    run(owner_level=1)
    assert [row["owners"] for row in table(store, "sub_events")] == [["alice", "bob"]]


def test_similar_looks_alone_are_no_meeting(archive, store, run):
    meet(archive, MORNING, alice=HERE, bob=None)
    meet(archive, MORNING + timedelta(days=1), alice=HERE, bob=HERE, carol=None)
    run(owner_level=1)
    found = [(row["day"], row["owners"]) for row in table(store, "sub_events")]
    assert found == [("2015-04-02", ["alice", "bob"])]


@pytest.mark.parametrize(("heard", "found"), [(("a", "b"), [[0, 1]]), (("a", "x"), [])])
def test_a_common_sound_is_a_meeting_and_a_copy_is_not(heard, found):
    frames = Frames(np.arange(3), np.zeros(3), np.full((3, 3), np.nan), np.ones((3, 4)) / 2)
    ids = pl.DataFrame({"content_id": list("abc"), "picture_id": list("ppp")})
    ids = ids.with_columns(sounds_like=pl.when(content_id=heard[0]).then([heard[1]]))
    witness = Witness(frames, ids, lambda _: encode(view(0)))
    assert [members.tolist() for members in witness.vouched(np.arange(3))] == found


def test_a_store_is_scored(archive, store, run):
    shared = meet(archive, MORNING, alice=HERE, bob=HERE)
    alone = meet(archive, MORNING + timedelta(hours=3), alice=HERE)
    run(owner_level=1)
    rows = [f"{key},a" for key in shared] + [f"{key},b" for key in alone]
    (truth := store.parent / "truth.csv").write_text("\n".join(["item,cluster", *rows]))
    scores = score_synchronization(store, truth)
    assert (scores["jaccard"], scores["missing"]) == (15 / 18, 0)
    truth.write_text("gallery,offset_s\nalice,100\nBob,280\ncarol,0\n")
    scores = score_synchronization(store, truth)
    assert (scores["precision"], scores["accuracy"]) == (0.5, 0.9)


def test_offsets_are_scored_against_the_first_gallery(tmp_path):
    run, truth = tmp_path / "run.csv", tmp_path / "truth.csv"
    run.write_text("gallery,offset_s\n4,5010\n3,-290\n2,170.5\n1,10\n")
    truth.write_text("\ufeffOffset_s;Camera\r\n0;1\r\n100,5;2\r\n0;3\r\n0;4\r\n")
    scores = score_synchronization(run, truth)
    assert (scores["precision"], scores["accuracy"]) == pytest.approx((2 / 3, 0.9))
    truth.write_text("gallery,offset_s\n1,0\n2,soon\n")
    with pytest.raises(UsageError, match="not seconds"):
        score_synchronization(run, truth)
    for other_task in ("path,label\na.jpg,1\n", "topic,image,cluster\n1,a,1\n"):
        truth.write_text(other_task)
        assert score_synchronization(run, truth) is None


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=5, max_size=20))
def test_clustering_scores_equal_a_count_of_all_pairs(items):
    pairs = [(a[0] == b[0], a[1] == b[1]) for a, b in combinations(items, 2)]
    both, neither = pairs.count((True, True)), pairs.count((False, False))
    wrong = len(pairs) - both - neither
    assert clustering_scores(*zip(*items, strict=True)) == pytest.approx(
        {
            "f1": 2 * both / (2 * both + wrong),
            "jaccard": both / (both + wrong),
            "rand": (both + neither) / len(pairs),
        }
    )
