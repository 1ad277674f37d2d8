"""Private zones, deleted files and other sources: what a run keeps out, and what it refuses."""

import shutil
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import GREEN, HOME, MORNING, PARK, Archive, by_key, counts, table, track
from stillery import UsageError
from stillery.support.intervals import Windows
from traces import marks_of, traces

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
AT_HOME = {"home": {"lat": HOME[0], "lon": HOME[1], "radius_m": 200}}


def test_an_area_keeps_frames_and_fixes_out(archive, store, run):
    inside = archive.photo("inside.jpg", taken=MORNING + DAY, position=(53.351, -6.26))
    outside = archive.photo("outside.jpg", taken=MORNING + DAY, position=(53.353, -6.26))
    points = [("07:00", HOME), ("07:02", HOME), ("09:00", PARK), ("09:02", PARK)]
    archive.write("walk.gpx", track(*points))
    assert run(private_zones=AT_HOME)["withheld"] == 1
    # The track is in UTC, an hour behind Dublin's clocks.
    early, late = archive.clip(MORNING, 2), archive.clip(MORNING + 2 * HOUR, 2)

    run(private_zones=AT_HOME)

    assert by_key(store, "assets").keys() == {outside, *late}
    assert {row["lat"] for row in table(store, "context")} == {PARK[0]}
    assert traces(store, [inside, *early, "53.35,", np.float64(HOME[0]).tobytes()]) == []
    assert run(private_zones=AT_HOME)["to_read"] == 0


def test_a_new_zone_erases_and_only_a_confirmed_run_lets_it_back(archive, store, run, tmp_path):
    # April 3 is a Friday.
    day, night = archive.clip(MORNING, 2), archive.clip(MORNING + 2 * DAY + 17 * HOUR, 2)
    other_night = archive.clip(MORNING + 17 * HOUR, 1)
    run()
    marks = marks_of(store, night)
    (config := tmp_path / "zones.toml").write_text(
        '[private_zones.nights]\nhours = "22-06"\nweekday = "Friday"\n'
    )

    assert run(config=config)["erased"] == 2

    assert by_key(store).keys() == {*day, *other_night}
    assert traces(store, marks) == []
    with pytest.raises(UsageError, match="private zones"):
        run()
    assert counts(run(confirm_fewer_zones=True)) == (2, 3, 0, 0)


def test_a_late_log_erases_what_it_places(archive, store, run):
    zones = {"ward": {"place": "Clinic", "owner": "ann", "allow_unmatched": True}}
    gone, kept = archive.clip(MORNING, 2, owner="ann/"), archive.clip(MORNING, 2, GREEN, "bo/")
    run(private_zones=zones)
    marks = marks_of(store, gone)
    visit = "start,end,place\n2015-04-01 08:00,2015-04-01 09:00,Clinic\n"
    archive.write("ann/diary.csv", visit)
    archive.write("bo/diary.csv", visit)

    run(private_zones=zones, confirm_fewer_zones=True)

    assert {key: row["place"] for key, row in by_key(store).items()} == dict.fromkeys(
        kept, "Clinic"
    )
    assert traces(store, marks) == []


def test_a_log_that_comes_before_its_owner_still_guards_them(archive, store, run):
    zones = {"ward": {"place": "Clinic"}}
    kept = archive.clip(MORNING, 1, owner="u1/")
    archive.write("logs/u2.csv", "start,end,place\n2015-04-01 08:00,2015-04-01 09:00,Clinic\n")
    run(private_zones=zones)
    archive.clip(MORNING, 2, GREEN, "u2/")
    run(private_zones=zones)
    assert by_key(store).keys() == set(kept)


def test_private_hours_go_by_the_corrected_clock(archive, store, run):
    kept, slow = archive.clip(MORNING, 2, owner="ann/"), archive.clip(MORNING, 2, GREEN, "bo/")
    kept += archive.clip(MORNING + 4 * HOUR, 1, GREEN, "bo/")
    settings = {"private_zones": {"noon": {"hours": "12-13"}}, "clock_offsets": {"bo/*": 4 * 3600}}
    for _ in range(2):
        assert run(**settings)["withheld"] == 2
        assert (by_key(store).keys(), traces(store, slow)) == (set(kept), [])
        kept += archive.clip(MORNING + len(kept) * DAY, 1, owner="ann/")


@pytest.mark.parametrize(
    ("zone", "message"),
    [
        ({}, "give it a place"),
        ({"lat": 53, "lon": -6}, "radius_m"),
        ({"places": "Home"}, "places"),
        ({"hours": "late"}, "Cannot read the hours"),
    ],
)
def test_a_zone_that_would_guard_nothing_is_refused(archive, run, zone, message):
    archive.clip(MORNING, 1)
    with pytest.raises(UsageError, match=message):
        run(private_zones={"home": zone})


def test_a_first_run_that_dies_while_publishing_blocks_nothing(archive, store, run, monkeypatch):
    archive.clip(MORNING, 1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("stillery.stages.publish.erase_decisions", lambda _: 1 / 0)
        run(private_zones=AT_HOME)
    assert stillery.status(store)["last_run"] is None
    assert run(private_zones=AT_HOME)["frames"] == 1
    assert stillery.verify(store)["ok"]


def test_a_deleted_file_leaves_the_history_after_the_stated_time(archive, store, run):
    keys = archive.clip(MORNING, 3)
    run()
    marks = marks_of(store, keys[:1])
    archive.remove(keys[0])
    run()
    assert {path.split("/")[1] for path in traces(store, marks)} == {"tables"}
    run(keep_days=1e-9)
    assert traces(store, marks) == []


def test_another_source_is_refused_and_a_moved_one_is_not(archive, store, run, tmp_path):
    keys = archive.clip(MORNING, 3)
    run(keep_expired=True)
    other = Archive(tmp_path / "other")
    other.clip(MORNING + DAY, 3)
    with pytest.raises(UsageError, match="lacks 3 of its 3 files"):
        run(other.root, keep_expired=True)
    with pytest.raises(UsageError, match="lacks 3 of its 3 files"):
        run(other.root, include="2015/04/02")
    assert by_key(store).keys() == set(keys)

    assert counts(run(shutil.copytree(archive.root, tmp_path / "moved"))) == (0, 3, 0, 0)
    run(other.root, keep_expired=True, confirm_source=True)
    assert stillery.status(store)["counts"]["frames"] == 6


INTERVALS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)), max_size=8)


@given(INTERVALS, INTERVALS)
def test_windows_cut_intervals_as_sets_do(covered, intervals):
    def bounds(pairs):
        starts, lengths = np.array(pairs, int).reshape(-1, 2).T
        return starts, starts + lengths

    inside = {point for start, length in covered for point in range(start, start + length)}
    windows = Windows.covering(*bounds(covered))
    for some, points in ((windows, inside), (~windows, set(range(50)) - inside)):
        parts = zip(*some.cut(*bounds(intervals)), strict=True)
        assert [(row, point) for row, start, end in parts for point in range(start, end)] == [
            (row, point)
            for row, (start, length) in enumerate(intervals)
            for point in range(start, start + length)
            if point in points
        ]
