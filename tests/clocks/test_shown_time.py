"""Logs, zones and `forget` go by the time that the user is shown."""

from datetime import datetime, timedelta

import pytest
from PIL import Image
from test_clocks import TOUR

import stillery
from archives import BLUE, GREEN, HOME, MORNING, PARK, by_key, encode, exif, table, track
from stillery.errors import UsageError
from stillery.stages import analyze
from traces import traces
from videos import video, write_sound

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
EVENING = datetime(2015, 4, 1, 20)
DIARY = """start,end,place
2015-04-01 08:00,2015-04-01 09:00,Clinic
2015-04-01 10:00,2015-04-01 11:00,Wedding
"""


@pytest.fixture
def merges(monkeypatch):
    """Those after a run's first."""
    repeated, merge = [], analyze.merge
    monkeypatch.setattr(analyze, "merge", lambda run: repeated.append(merge(run)))
    return repeated


@pytest.fixture
def photograph(data, archive):
    def photograph(owner, view, later, **tags):
        for stop, place in enumerate(["bark", "boat", "graf", "ubc", "wall", "leuven"]):
            path = sorted((data / "multiview/oxford" / place).iterdir())[view]
            taken = MORNING + timedelta(seconds=TOUR[stop]) + later
            jpeg = encode(Image.open(path), exif=exif(taken, Model="camera", **tags))
            yield archive.write(f"{owner}/IMG_{stop:04}.jpg", jpeg)

    return photograph


def test_a_pinned_camera_is_where_the_log_has_it_at_the_shown_time(
    archive, store, run, forget, merges
):
    (wedding,) = archive.clip(MORNING, 1)
    clinic = archive.photo("phone.jpg", GREEN, taken=MORNING, Model="Phone")
    archive.write("diary.csv", DIARY)
    for hours, place in ((0, "Clinic"), (2, "Wedding"), (None, "Clinic"), (2, "Wedding")):
        run(clock_offsets={} if hours is None else {"*/unknown": hours * 3600})
        frame = by_key(store)[wedding]
        assert (frame["place"], frame["local_time"]) == (place, MORNING)
    assert merges == []

    assert forget(place="Clinic") == [clinic]


def test_a_pin_frees_what_a_zone_withheld_by_the_wrong_time(archive, store, run):
    wedding = [archive.photo("a.jpg", taken=MORNING, Model="Slow")]
    wedding.append(video(archive, "b.mp4", MORNING + HOUR / 2))
    clinic = archive.photo("phone.jpg", GREEN, taken=MORNING, Model="Phone")
    archive.write("diary.csv", DIARY)
    zones = {"ward": {"place": "Clinic"}}
    assert run(private_zones=zones)["withheld"] == 3
    archive.remove("diary.csv")

    cameras = ("*/Slow", "*/unknown")
    for hours, expected in ((2, wedding), (0.25, []), (2, wedding)):
        run(private_zones=zones, clock_offsets=dict.fromkeys(cameras, hours * 3600))
        assert (sorted(by_key(store)), traces(store, [clinic])) == (expected, [])
    assert run(private_zones=zones)["to_read"] == 0


def test_a_pin_may_name_a_camera_that_is_wholly_in_a_zone(archive, store, run):
    archive.photo("a.jpg", taken=MORNING - 2 * HOUR, Model="Slow")
    kept = archive.photo("phone.jpg", GREEN, taken=EVENING, Model="Phone")
    archive.write("diary.csv", DIARY)
    for pattern in ("*/Slow", "*/Sl*"):
        run(private_zones={"ward": {"place": "Clinic"}}, clock_offsets={pattern: 7200})
        assert by_key(store).keys() == {kept}


@pytest.mark.parametrize("zones", [{}, {"ward": {"hours": "08-09"}}])
def test_a_pin_that_names_a_renamed_owner_stops_the_run(archive, store, run, zones):
    archive.photo("ann/a.jpg", taken=MORNING - 2 * HOUR, Model="Slow")
    archive.photo("bo/b.jpg", GREEN, taken=EVENING)
    run(private_zones=zones, clock_offsets={"ann/Slow": 7200})
    archive.move("ann", "mother")
    with pytest.raises(UsageError, match=r"clock_offsets names 'ann/Slow'.* 'mother"):
        run(private_zones=zones)
    assert run(private_zones=zones, clock_offsets={"mother/Slow": 7200})["withheld"] == len(zones)
    assert [row["offset_s"] for row in table(store, "corrections")] == ([] if zones else [7200])


def test_a_first_run_says_how_to_drop_its_bad_pin(archive, store, run):
    (key,) = archive.clip(MORNING, 1)
    for pins in ({"clock_offsets": {"nobody/*": 60}}, {}):
        with pytest.raises(UsageError, match=r"No camera.*--reset clock_offsets"):
            run(**pins)
    run(reset="clock_offsets")
    assert by_key(store).keys() == {key}


@pytest.mark.parametrize(("is_late", "eraser"), [(True, "forget"), (False, "zone")])
def test_a_measured_offset_frees_files_and_outlasts_its_erased_evidence(
    photograph, archive, store, scheduler, forget, is_late, eraser
):
    zones = {"ward": {"since": "2015-04-01 18:00", "until": "2015-04-01 18:30"}}

    def run(**settings):
        report = stillery.run(
            archive.root, store, scheduler=scheduler, private_zones=zones, **settings
        )
        return report["to_read"], shown()

    def shown():
        offsets = {row["frame_id"]: row["offset_s"] for row in table(store, "corrections")}
        return {
            key: round(offsets.get(frame["frame_id"], 0) / 3600)
            for key, frame in by_key(store).items()
        }

    list(photograph("bob", 1, 0 * HOUR))
    # By their recorded times, one is in the zone, and the other is in what will be erased.
    dinner = archive.photo("bob/a.jpg", taken=MORNING + 10 * HOUR, Model="camera")
    lunch = archive.photo("bob/b.jpg", BLUE, taken=MORNING + 4 * HOUR, Model="camera")
    if is_late:
        assert dinner not in run()[1]
    list(photograph("ann", 0, 2 * HOUR, offset="+01:00"))
    run()
    assert (run()[1] if is_late else shown())[dinner] == 2

    tour, rest = {"since": "2015-04-01 09:30", "until": "2015-04-01 13:30"}, {dinner: 2, lunch: 2}
    if eraser == "forget":
        forget(**tour)
    else:
        zones["tour"] = tour
        run()
    assert shown() == rest
    run()
    later = archive.photo("bob/c.jpg", GREEN, taken=MORNING + 6 * HOUR, Model="camera")
    assert run() == (1, rest | {later: 2})
    if eraser == "forget":
        archive.move("bob", "rob")
        assert run()[1] == {key.replace("bob", "rob"): 2 for key in (dinner, lunch, later)}
        archive.move("rob", "bob")
    assert run(clock_offsets={"bob/*": 3 * 3600})[1].items() >= {dinner: 3, lunch: 3}.items()


def test_a_measured_offset_counts_in_the_run_that_finds_or_loses_it(
    photograph, archive, store, scheduler, merges
):
    def run(**settings):
        zones = {"ward": {"place": "Clinic"}}
        return stillery.run(
            archive.root, store, scheduler=scheduler, private_zones=zones, **settings
        )

    anns = list(photograph("ann", 0, 2 * HOUR, offset="+01:00"))
    wedding, *others = photograph("bob", 1, 0 * HOUR)
    archive.write(
        "bob/diary.csv", DIARY.replace("08:00,2015-04-01 09:00", "07:55,2015-04-01 08:10")
    )
    clinic = archive.photo("bob/a.jpg", taken=MORNING - 2 * HOUR, Model="camera")

    assert run()["withheld"] == 1

    assert by_key(store).keys() == {*anns, wedding, *others}
    assert (by_key(store)[wedding]["place"], traces(store, [clinic])) == ("Wedding", [])
    merges.clear()
    speech = archive.photo("bob/b.jpg", taken=MORNING + timedelta(minutes=5), Model="camera")
    run()
    assert (by_key(store)[speech]["place"], merges) == ("Wedding", [])
    archive.remove(*anns)
    assert run(confirm_removals=True)["erased"] == 2
    assert by_key(store).keys() == set(others)


def test_classifiers_learn_and_score_the_shown_hour(archive, store, run, tmp_path):
    def photos(name, hour, **tags):
        days = [MORNING.replace(day=day, hour=hour) for day in range(1, 9)]
        return [archive.photo(f"{day:%d} {name}.jpg", taken=day, **tags) for day in days]

    # By their recorded hours, the two classes cannot be told apart.
    labels = {"breakfast": photos("a", 8), "dinner": photos("b", 8, Model="Slow")}
    (unsure, *_) = photos("c", 8, Model="Other")
    rows = [f"{key},{label}" for label, keys in labels.items() for key in keys]
    (file := tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    pins = {"*/Slow": 12 * 3600}
    run(clock_offsets=pins)
    stillery.train(store, name="meals", labels=file, parts=["metadata"])
    for more, label in (({}, "breakfast"), ({"*/Other": 12 * 3600}, "dinner")):
        run(clock_offsets=pins | more)
        assert by_key(store, "scores")[unsure]["own_label"] == label
        found = {row["key"]: row["own_label"] for row in stillery.classify(store, name="meals")}
        assert found[unsure] == label


def test_a_pinned_sound_goes_by_its_shown_time(archive, store, run, forget):
    archive.photo("phone.jpg", taken=MORNING + DAY, Model="Phone")
    write_sound(archive.root / "20150401_080000.wav", 1)
    run(clock_offsets={"*/unknown": 7200})
    assert forget(since="2015-04-01 07:30", until="2015-04-01 08:30") == []
    assert forget(since="2015-04-01 09:30", until="2015-04-01 10:30") == ["20150401_080000.wav"]


def test_a_clock_left_on_home_time_is_placed_on_the_track(archive, store, run):
    (key,) = archive.clip(MORNING, 1)
    tokyo = (35.68, 139.76)
    archive.write("walk.gpx", track(("06:55", tokyo), ("07:05", tokyo)))
    run(timezone="Europe/Dublin", clock_offsets={"*": 8 * 3600})
    assert by_key(store)[key]["town"] == "Tokyo"


def test_a_wrong_date_does_not_lend_its_summer_time(archive, store, run):
    (key,) = archive.clip(MORNING - 90 * DAY, 1)
    archive.write("walk.gpx", track(("07:00", HOME), ("08:00", PARK)))
    run(timezone="Europe/Dublin", clock_offsets={"*": 90 * 86400})
    assert by_key(store)[key]["lon"] == HOME[1]


@pytest.mark.parametrize("timezone", [None, "Europe/Dublin"])
def test_a_video_in_utc_takes_its_neighbours_zone(archive, store, run, forget, timezone):
    photos = [archive.photo(f"{n}.jpg", taken=EVENING, offset="+09:00") for n in range(2)]
    other = archive.photo("bo/a.jpg", BLUE, taken=EVENING - 14 * HOUR, offset="-05:00")
    keys = [*photos, video(archive, "a.mp4", EVENING - 9 * HOUR)]
    run(timezone=timezone)
    frame = by_key(store)["a.mp4"]
    assert (frame["local_time"].hour, frame["utc_time"].hour) == (20, 11)
    assert frame["zone_source"] == "neighbour"

    assert forget(since="2015-04-01 19:00", until="2015-04-01 21:00") == keys

    video(archive, "late.mp4", EVENING - 8.5 * HOUR, 1)
    video(archive, "night.mp4", EVENING - 4 * HOUR, 2)
    run()
    assert by_key(store).keys() == {other, "night.mp4"}
    assert by_key(store)["night.mp4"]["day"] == "2015-04-02"
    assert traces(store, ["late.mp4"]) == []


def test_a_video_keeps_its_time_when_its_neighbour_is_forgotten(archive, store, run, forget):
    archive.photo("a.jpg", taken=EVENING, offset="+09:00")
    video(archive, "a video.mp4", EVENING - 9 * HOUR)
    run()
    before = by_key(store)["a video.mp4"]
    forget(key="a.jpg")
    assert by_key(store) == {"a video.mp4": before}


def test_at_home_a_neighbour_from_before_the_clocks_changed_is_passed_over(archive, store, run):
    archive.photo("a.jpg", taken=datetime(2015, 3, 28, 23), offset="+00:00")
    video(archive, "b.mp4", datetime(2015, 3, 29, 8))
    run(timezone="Europe/Dublin")
    assert by_key(store)["b.mp4"]["local_time"].hour == 9
