"""`forget` removes a thing from every object of the store, and keeps it out."""

import json
import shutil
from datetime import datetime, timedelta

import pytest

import stillery
from archives import (
    BLUE,
    GREEN,
    MORNING,
    by_key,
    cli,
    counts,
    exif,
    files_in,
    picture,
    raw_file,
    table,
)
from stillery import StilleryError, UsageError
from stillery.api import STAGES
from stillery.commands.query import querying
from stillery.engine.decisions import read_journals
from stillery.stages import publish
from stillery.storage.location import Location
from stillery.summaries import corrected
from traces import marks_of, traces
from videos import joined_shots, write_video

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
DIARY = """start,end,place
2015-04-01 07:00,2015-04-01 09:00,Office
2015-04-01 12:00,2015-04-01 13:00,Hollybank Clinic
"""


@pytest.fixture
def forget(store, scheduler):
    def forget(store=store, **what):
        return stillery.forget(store, yes=True, scheduler=scheduler, **what)

    return forget


def spans(store):
    rows = sorted(table(store, "context"), key=lambda row: row["local_start"])
    return [(f"{row['local_start']:%H:%M}", row["duration_s"] / 60, row["place"]) for row in rows]


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_no_object_keeps_a_trace_of_a_key(archive, store, run, forget, place, request):
    store = store if place == "disk" else request.getfixturevalue("bucket")
    kept = archive.clip(MORNING, 5, owner="ann/") + archive.clip(MORNING, 3, GREEN, "bo/")
    secret = archive.photo("ann/Rash_0417.jpg", BLUE, taken=MORNING + timedelta(seconds=45))
    archive.write(f"{secret}.xmp", '<x GPSLatitude="53,20.5N" GPSLongitude="6,15.5W"/>')
    archive.write("ann/log.csv", "time,steps,photo\n2015-04-01 08:00,7,Rash_0417.jpg\n")
    run(store=store)
    kept += archive.clip(MORNING + HOUR, 2, owner="ann/")
    run(store=store)
    marks = {*marks_of(store, [secret]), "Rash_0417"}
    assert len(marks) == 5
    assert all(traces(store, [mark]) for mark in marks)
    source = files_in(archive.root)

    report = forget(store, key=secret)

    assert (report["keys"], report["companions"]) == ([secret], [f"{secret}.xmp"])
    assert traces(store, marks) == []
    assert sorted(key for event in stillery.events(store) for key in event["keys"]) == sorted(kept)
    assert files_in(archive.root) == source
    archive.write("ann/log.csv", "time,steps,photo\n2015-04-01 08:00,8,Rash_0417.jpg\n")
    report = run(store=store)
    assert (counts(report), report["withheld"]) == ((0, len(kept), 0, 0), 1)
    archive.remove(secret)
    rows = "2015-04-01 08:00,9,Rash_0417.jpg\n2015-04-01 09:00,3,090000.jpg\n"
    archive.write("ann/log.csv", "time,steps,photo\n" + rows)
    run(store=store)
    assert [row["steps"] for row in table(store, "context")] == [3]
    assert traces(store, marks) == []


def test_copies_partners_and_later_names_go_too(archive, store, run, forget, tmp_path):
    kept = archive.clip(MORNING + HOUR, 2, owner="ann/")
    photo = archive.photo("ann/IMG_7.JPG", taken=MORNING)
    data = (archive.root / photo).read_bytes()
    raw = raw_file(picture("raw"), exif(MORNING))
    tags = {"creation_time": f"{MORNING:%Y-%m-%dT%H:%M:%S}Z"}
    clip = write_video(tmp_path / "clip.mov", joined_shots([30]), metadata=tags).read_bytes()
    others = [archive.write("bo/copy.jpg", data), archive.write("ann/IMG_7.MOV", clip)]
    others.append(archive.write("ann/IMG_7.NEF", b"damaged"))
    run()
    marks = marks_of(store, [photo, *others])

    assert forget(key=photo)["keys"] == sorted([photo, *others])

    archive.move(photo, "ann/renamed.jpg")
    archive.move("ann/IMG_7.MOV", "ann/moved.mov")
    archive.write("ann/raw/IMG_7.RAW-02.ORIGINAL.dng", raw)
    report = run()
    assert (by_key(store, "assets").keys(), report["withheld"]) == (set(kept), 5)
    assert traces(store, [*marks, "renamed", "moved.mov", "IMG_7"]) == []
    assert run()["to_read"] == 0


def test_a_video_goes_with_its_shots_and_subtitles(archive, store, run, forget):
    archive.clip(MORNING, 2)
    write_video(archive.root / "consultation.mp4", joined_shots([40, 40]))
    archive.write("consultation.en.srt", "1\n00:00:00,500 --> 00:00:01,500\nIt is benign\n")
    run()
    marks = {*marks_of(store, ["consultation.mp4"]), "consultation", "benign"}
    assert traces(store, ["benign"])

    forget(key="consultation.mp4")

    assert traces(store, marks) == []
    assert [page.name for page in (store / "site/videos").iterdir()] == ["index.html"]


def test_a_time_range_cuts_logs_and_holds_for_later_uploads(archive, store, run, forget):
    first = archive.clip(MORNING, 6)
    archive.write("diary.csv", DIARY)
    undated = archive.photo("2015-04-01/scan.jpg")
    run()

    report = forget(since="2015-04-01 08:01", until=datetime(2015, 4, 1, 8, 1, 59))

    assert report["keys"] == first[2:4]
    expected = [("07:00", 61, "Office"), ("08:02", 58, "Office"), ("12:00", 60, "Hollybank Clinic")]
    assert spans(store) == expected
    archive.photo("late.jpg", taken=MORNING + timedelta(seconds=100))
    archive.write("diary.csv", DIARY + "\n")
    run()
    assert spans(store) == expected
    assert by_key(store).keys() == {*first[:2], *first[4:], undated}
    assert {by_key(store)[key]["place"] for key in (first[0], first[5])} == {"Office"}
    assert undated in forget(day="2015/4/1")["keys"]
    assert (table(store, "frames"), stillery.events(store), spans(store)) == ([], [], [])
    assert run()["withheld"] == 8


def test_a_place_holds_for_uploads_that_only_the_erased_log_placed(archive, store, run, forget):
    kept = archive.clip(MORNING, 2)
    there = archive.clip(MORNING + 4 * HOUR, 2)
    archive.write("diary.csv", DIARY)
    archive.write("pulse.csv", "time,heart_rate\n2015-04-01 08:00,61\n2015-04-01 12:30,140\n")
    run()

    assert forget(place="hollybank CLINIC")["keys"] == there

    assert traces(store, ["Hollybank", "hollybank", *there]) == []
    assert spans(store) == [("07:00", 120, "Office"), ("08:00", 1, None)]
    for minutes in (20, 40):
        archive.clip(MORNING + 4 * HOUR + timedelta(minutes=minutes), 1)
        run()
        assert by_key(store, "assets").keys() == set(kept)
    assert traces(store, ["Hollybank"]) == []


def test_an_owner_leaves_no_name_behind(archive, store, run, forget):
    kept = archive.clip(MORNING, 3, owner="bo/")
    gone = archive.clip(MORNING, 3, GREEN, "philippa/")
    archive.write("philippa/broken.jpg", b"no picture")
    archive.write("philippa/README", "Nothing here")
    archive.write("logs/philippa.csv", DIARY)
    archive.write("nobodys.csv", "start,end,place\n2015-04-01 07:00,2015-04-01 09:00,Moon\n")
    shared = "user,time,steps\nphilippa,2015-04-01 08:00,5\nbo,2015-04-01 08:00,9\n"
    archive.write("steps.csv", shared)
    run(clock_offsets={"philippa/*": 60})
    marks = {*marks_of(store, gone), "philippa", "Hollybank"}

    forget(owner="Philippa")

    assert traces(store, marks) == []
    archive.clip(MORNING + DAY, 1, owner="philippa/")
    archive.write("steps.csv", shared + "\n")
    assert counts(run(clock_offsets={"philippa/*": 60})) == (0, 3, 0, 0)
    assert traces(store, marks) == []
    forget(key=kept[1])
    assert (by_key(store)[kept[0]]["steps"], by_key(store)[kept[0]]["place"]) == (9, None)


def test_the_rest_stays_as_it_was_without_source_or_settings(archive, store, run, forget):
    keys = archive.clip(MORNING, 3) + archive.clip(MORNING + timedelta(minutes=10), 3)
    expired = archive.clip(MORNING + DAY, 1)
    archive.write("broken.jpg", b"no picture")
    settings = {"timezone": "Asia/Tokyo", "owner": "kim", "event_gap_minutes": 5}
    run(**settings)
    archive.remove(*expired)
    run(keep_expired=True, **settings)
    frames, assets = by_key(store), by_key(store, "assets")
    shutil.rmtree(archive.root)

    forget(key=keys[1])

    del frames[keys[1]], assets[keys[1]]
    assert (by_key(store), by_key(store, "assets")) == (frames, assets)
    assert [event["keys"] for event in stillery.events(store)] == [keys[:3:2], keys[3:], expired]


def test_decisions_go_and_trained_models_are_named(archive, store, run, forget, tmp_path):
    reds, blues = archive.clip(MORNING, 6), archive.clip(MORNING + DAY, 6, BLUE)
    run()
    rows = [f"{key},{label}" for label, keys in (("r", reds), ("b", blues)) for key in keys]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    stillery.train(store, name="colours", labels=labels)
    run()
    with querying(store, 3, None, {}, has_text=False) as ask:
        for key in reds[:2]:
            frame = by_key(store)[key]["frame_id"]
            corrected.decide(ask, *ask.topics(None, None, None), "add", frame)
    marks = marks_of(store, reds[:1])

    assert forget(key=reds[0])["classifiers"] == ["colours"]

    ((entry,),) = read_journals(Location.parse(store))
    assert entry["frame_id"] == by_key(store)[reds[1]]["frame_id"]
    assert traces(store, marks) == []


@pytest.mark.parametrize("step", ["erase_decisions", "clear_scratch", "remove_history"])
def test_the_next_command_finishes_an_interrupted_one(
    archive, store, run, forget, scheduler, step, monkeypatch
):
    keys = archive.clip(MORNING, 3)
    run()
    marks = marks_of(store, keys[:1])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(publish, step, lambda *_, **__: 1 / 0)
        forget(key=keys[0])
    assert traces(store, marks)

    monkeypatch.setenv("STILLERY_SCHEDULER", scheduler)
    assert stillery.status(store)["counts"]["assets"] == 2
    assert traces(store, marks) == []


def test_a_rule_given_during_a_run_is_kept_for_later(archive, store, run, forget, options):
    keys = archive.clip(MORNING, 3)
    run()
    archive.move(keys[0], "renamed.jpg")
    stillery.run_stage("plan", "nightly", archive.root, store, **options)
    with pytest.raises(StilleryError, match="recorded, but the erasure is not finished"):
        forget(key=keys[0])
    assert stillery.status(store)["counts"]["assets"] == 3
    assert [problem["table"] for problem in stillery.verify(store)["problems"]] == ["forgotten"]
    for stage in STAGES[1:]:
        stillery.run_stage(stage, "nightly", archive.root, store, **options)
    run()
    assert traces(store, [keys[0], "renamed"]) == []


def test_a_folder_stays_forgotten(archive, store, run, forget):
    kept = [*archive.clip(MORNING, 1), archive.photo("ward rounds/a.jpg")]
    archive.photo("ward/a.jpg")
    run()
    forget(key="ward")
    archive.photo("ward/later/b.jpg")
    run()
    assert by_key(store).keys() == set(kept)


def test_a_log_in_utc_keeps_the_zone_of_the_frames_that_went(archive, store, run, forget):
    archive.photo("tokyo.jpg", taken=datetime(2015, 4, 1, 12), offset="+09:00")
    archive.photo("accra.jpg", taken=datetime(2015, 4, 6, 12), offset="+00:00")
    pulse = "time,heart_rate\n2015-04-01T03:00:00Z,140\n2015-04-01T12:00:00Z,60\n"
    archive.write("pulse.csv", pulse)
    run()
    forget(since="2015-04-01 11:30", until="2015-04-01 12:30")
    run()
    assert [row["heart_rate"] for row in table(store, "context")] == [60]


def test_the_command_shows_first_and_refuses_what_is_misspelt(archive, store, run, scheduler):
    keys = archive.clip(MORNING, 2, owner="ann/") + archive.clip(MORNING + DAY, 2, owner="ann/")
    run()
    before = files_in(store)
    for wrong, message in [
        ({"key": "080030.JPG"}, f"Did you mean {keys[1]}"),
        ({"owner": "anne"}, "Did you mean ann"),
        ({"place": "Home"}, "no place 'Home'"),
        ({}, "Say what to forget"),
        ({"key": keys[0], "owner": "ann"}, "Say what to forget"),
        ({"owner": ""}, "at least 1"),
        ({"since": "01/04/2015"}, "year first"),
        ({"since": "2015-04-02", "until": "2015-04-01"}, "is after"),
    ]:
        with pytest.raises(UsageError, match=message):
            stillery.forget(store, yes=True, **wrong)
    shown = cli("forget", store, "--key", "ann/2015/04/01")
    assert (shown.returncode, files_in(store)) == (2, before)
    assert all(text in shown.stdout for text in (*keys[:2], "the originals in the source"))

    done = cli("forget", store, "--key", keys[0], "--yes", "--json", "--scheduler", scheduler)

    assert (json.loads(done.stdout)["keys"], done.returncode) == (keys[:1], 0)
    assert by_key(store).keys() == set(keys[1:])
    assert stillery.forget(store, key=keys[0])["keys"] == []


def test_a_file_that_left_the_source_is_erased_from_the_history(archive, store, run, forget):
    kept = archive.clip(MORNING + HOUR, 4, owner="ann/")
    secret = archive.photo("ann/Rash_0417.jpg", BLUE, taken=MORNING)
    data = (archive.root / secret).read_bytes()
    copy = archive.write("ann/copy.jpg", data)
    sidecar = archive.write(f"{secret}.xmp", '<x GPSLatitude="53,20.5N" GPSLongitude="6,15.5W"/>')
    archive.write("ann/log.csv", "time,steps,photo\n2015-04-01 08:00,7,Rash_0417.jpg\n")
    run()
    marks = {*marks_of(store, [secret, copy]), "Rash_0417"}
    archive.remove(secret, sidecar)
    run()
    assert traces(store, [secret])
    with pytest.raises(UsageError, match=f"Did you mean {secret}"):
        forget(key="Rash_0417.jpg")

    assert stillery.forget(store, key=secret)["keys"] == [secret, copy]
    assert forget(key=secret)["keys"] == [secret, copy]

    assert traces(store, marks) == []
    archive.write("bo/back.jpg", data)
    archive.write("ann/raw/Rash_0417.dng", raw_file(picture("raw"), exif(MORNING)))
    run()
    assert by_key(store, "assets").keys() == set(kept)
    assert traces(store, marks) == []


def test_a_file_that_only_an_unfinished_run_holds(archive, store, run, forget, options):
    kept = archive.clip(MORNING, 3)
    run()
    secret = archive.photo("Rash_0417.jpg", BLUE, taken=MORNING + HOUR)
    for stage in STAGES[:2]:
        stillery.run_stage(stage, "nightly", archive.root, store, **options)
    shutil.rmtree(store / "lease")
    archive.move(secret, "renamed.jpg")

    assert forget(key=secret)["keys"] == [secret]

    assert traces(store, [secret]) == []
    run()
    assert by_key(store, "assets").keys() == set(kept)


@pytest.mark.parametrize("what", [{"owner": "philippa"}, {"place": "Hollybank Clinic"}])
def test_an_owner_or_place_that_only_the_history_holds(archive, store, run, forget, what):
    kept = archive.clip(MORNING, 4, owner="bo/")
    (gone,) = archive.clip(MORNING + 4 * HOUR, 1, GREEN, "philippa/")
    diary = archive.write("philippa/diary.csv", DIARY)
    run()
    marks, data = {*marks_of(store, [gone]), "Hollybank"}, (archive.root / gone).read_bytes()
    archive.remove(gone, diary)
    run(confirm_removals=True)

    assert forget(**what)["keys"] == [gone]

    assert traces(store, marks) == []
    archive.write("bo/copy.jpg", data)
    run()
    assert by_key(store, "assets").keys() == set(kept)


def test_what_was_moved_out_of_a_folder_is_not_forgotten_with_it(archive, store, run, forget):
    secret, keeper, deleted = (archive.photo(f"ward/{name}.jpg") for name in "abc")
    run()
    archive.move(keeper, "album/b.jpg")
    archive.remove(deleted)
    run(confirm_removals=True)

    assert {secret, deleted} <= set(forget(key="ward")["keys"])

    assert by_key(store).keys() == {"album/b.jpg"}
    assert traces(store, ["ward/"]) == []


@pytest.mark.parametrize("has_left", [False, True])
def test_a_key_that_a_zone_withholds_stays_out_without_the_zone(
    archive, store, run, forget, has_left
):
    kept = archive.clip(MORNING, 2)
    secret, other = (archive.photo(f"{name}.jpg", taken=MORNING + DAY) for name in ("rash", "tea"))
    run(private_zones={"day": {"since": "2015-04-02"}})
    with pytest.raises(UsageError, match="has no file"):
        forget(key="elsewhere/rash.jpg")
    archive.write("copy.jpg", (archive.root / secret).read_bytes())
    if has_left:
        archive.remove(secret)

    forget(key=secret)

    run(private_zones={}, confirm_fewer_zones=True)
    assert by_key(store).keys() == {*kept, other}
