"""In doubt, a private zone withholds a file, holds it back, or stops the run."""

from datetime import timedelta

import pytest
from test_zones import AT_HOME

import stillery
from archives import GREEN, HOME, MORNING, PARK, by_key, files_in, table, track
from stillery import UsageError
from stillery.privacy.spelling import resembling
from traces import marks_of, traces
from videos import video

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
GALWAY = (53.27, -9.05)
VISIT = "start,end,place\n2015-04-01 08:00,2015-04-01 09:00,Hollybank Clinic\n"
BROKEN = VISIT + "yesterday,,Gym\n"
WARD = {"ward": {"place": "Hollybank Clinic"}}


def photo(archive, minutes, position=None, owner="ann"):
    kind = "phone" if position else "camera"
    taken = MORNING + minutes * MINUTE
    key = f"{owner}/{kind} at {minutes}.jpg"
    return archive.photo(key, taken=taken, position=position, Model=kind)


def stored(store):
    return set(by_key(store, "assets"))


@pytest.mark.parametrize("zone", [AT_HOME["home"], {"place": "Dublin"}, {"place": "Ireland"}])
def test_neighbouring_fixes_place_a_photo_without_one(archive, store, run, zone):
    away = (54.6, -5.93)
    fixes = [photo(archive, minutes, HOME) for minutes in (0, 240, 600, 2000)]
    inside = [photo(archive, minutes) for minutes in (-20, 0.25, 120, 244, 590, 620)]
    outside = [photo(archive, minutes) for minutes in (-40, 246, 400, 640, 1300)]
    outside += [photo(archive, 250, away), photo(archive, 120, owner="bo")]

    assert run(private_zones={"home": zone})["withheld"] == len(fixes + inside)

    assert (stored(store), traces(store, inside)) == (set(outside), [])


def test_fixes_and_photos_may_come_on_any_night(archive, store, run):
    early, kept = photo(archive, 120), photo(archive, 500)
    photo(archive, 0, HOME)
    run(private_zones=AT_HOME)
    marks = marks_of(store, [early])
    photo(archive, 240, HOME)
    assert run(private_zones=AT_HOME)["erased"] == 1
    late = [photo(archive, 60), photo(archive, 242)]
    left = [photo(archive, 246, PARK), photo(archive, 245)]
    run(private_zones=AT_HOME)
    assert (stored(store), traces(store, [*marks, *late])) == ({kept, *left}, [])
    assert stillery.verify(store)["ok"]


def test_a_track_that_ends_inside_covers_what_follows(archive, store, run):
    archive.write("ann/walk.gpx", track(("06:50", PARK), ("07:00", HOME), ("07:02", HOME)))
    kept = [photo(archive, -10.5), photo(archive, 60)]
    run(private_zones=AT_HOME)
    photo(archive, 20)
    video(archive, "ann/a.mp4", MORNING - 45 * MINUTE)
    assert run(private_zones=AT_HOME)["withheld"] == 2
    assert stored(store) == set(kept)


def test_a_fix_from_before_the_private_hours_counts_within_them(archive, store, run):
    kept = [photo(archive, -2, HOME), photo(archive, -1)]
    photo(archive, 1)
    run(private_zones={"home": AT_HOME["home"] | {"hours": "08-09"}})
    assert stored(store) == set(kept)


def test_abroad_the_wall_clock_counts_too(archive, store, run):
    photo(archive, 0, (35.68, 139.76)), photo(archive, 1)
    kept = photo(archive, 120)
    run(private_zones={"trip": {"place": "Japan"}}, timezone="Europe/Dublin")
    assert stored(store) == {kept}


def test_forgetting_a_town_takes_photos_without_a_fix(archive, store, run, forget):
    gone = [photo(archive, 0, GALWAY), photo(archive, 60), photo(archive, 120, GALWAY)]
    kept = [photo(archive, 300, HOME), photo(archive, 299)]
    run()
    assert forget(place="Galway") == sorted(gone)
    photo(archive, 70)
    run()
    assert stored(store) == set(kept)


@pytest.mark.parametrize("was_read", [False, True])
def test_new_files_wait_for_a_log_that_cannot_be_read(archive, store, run, was_read, caplog):
    old = photo(archive, -120)
    archive.write("bo/pulse.csv", "time,heart_rate\n2015-04-01 08:00,60\nyesterday,70\n")
    made = "<metadata><time>2015-03-01T00:00:00Z</time></metadata>"
    archive.write("bo/route.gpx", f'<gpx>{made}<rte><rtept lat="1" lon="1"/></rte></gpx>')
    if was_read:
        archive.write("ann/diary.csv", VISIT.replace("04-01", "03-01"))
    assert run(private_zones=WARD)["held_back"] == 0
    archive.write("ann/diary.csv", BROKEN)
    private, public, other = photo(archive, 30), photo(archive, 120), photo(archive, 30, owner="bo")
    archive.write("bo/copy.jpg", (archive.root / private).read_bytes())

    for _ in range(2):
        report = run(private_zones=WARD)
        assert (report["held_back"], report["withheld"]) == (3, 0)

    assert (stored(store), traces(store, [private, public])) == ({old, other}, [])
    assert "3 new files held back" in caplog.text
    status = stillery.status(store)
    assert status["counts"]["held_back"] == 3
    assert [one["key"] for one in status["problems"] if "held back" in one["error"]] == [
        "ann/diary.csv"
    ]
    archive.write("ann/diary.csv", VISIT)
    report = run(private_zones=WARD)
    assert (report["held_back"], report["withheld"]) == (0, 2)
    assert stored(store) == {old, other, public}


def test_a_forgotten_place_waits_until_the_log_is_removed(archive, store, run, forget):
    old = [photo(archive, -120), photo(archive, -121)]
    archive.write("ann/diary.csv", VISIT)
    run(keep_expired=True)
    forget(place="Hollybank Clinic")
    archive.write("ann/diary.csv", "")
    new = photo(archive, 120)
    assert run()["held_back"] == 1
    forget(key=old[1])
    assert stillery.status(store)["counts"]["held_back"] == 1
    archive.remove("ann/diary.csv")
    assert (run()["held_back"], stored(store)) == (0, {old[0], new})


@pytest.mark.parametrize("log", [VISIT, BROKEN])
def test_a_log_of_nobody_holds_back_all_whom_the_zone_concerns(archive, store, run, log):
    zones = {"ward": WARD["ward"] | {"owner": ["ann", "bo"]}}
    keys = [photo(archive, 30, owner=owner) for owner in ("ann", "bo", "cy")]
    archive.write("diary.csv", log)
    assert run(private_zones=zones)["held_back"] == 2
    keys.append(photo(archive, 31, owner="cy"))
    assert run(private_zones=zones)["held_back"] == 2
    assert (stored(store), traces(store, ["Hollybank"])) == (set(keys[2:]), [])
    archive.write("diary.csv", VISIT)
    run(private_zones=zones, log_owners={"diary.csv": "ann"})
    assert stored(store) == set(keys[1:])


def test_files_without_a_zone_wait_for_a_log_in_utc(archive, store, run):
    archive.write("ann/diary.csv", VISIT.replace(":00,", ":00Z,"))
    before, _ = photo(archive, 30), photo(archive, 90)
    report = run(private_zones=WARD)
    assert (report["held_back"], report["withheld"]) == (2, 0)
    assert "Set `timezone`" in stillery.status(store)["problems"][0]["error"]
    run(private_zones=WARD, timezone="Europe/Dublin")
    assert stored(store) == {before}


@pytest.mark.parametrize(
    ("zone", "likely"),
    [
        ({"place": "Holybank Clinic"}, "Hollybank Clinic"),
        ({"place": "Gallway"}, "Galway"),
        ({"owner": "anne", "hours": "08-09"}, "ann"),
    ],
)
def test_a_misspelt_zone_stops_the_run(archive, store, run, zone, likely):
    key = photo(archive, 30, GALWAY)
    archive.write("ann/diary.csv", VISIT)
    with pytest.raises(UsageError, match=f"zone 'ward' names the .* Did you mean {likely}"):
        run(private_zones={"ward": zone})
    assert stillery.status(store)["last_run"] is None
    assert not [path for path in traces(store, [key, "Hollybank"]) if "tables/" in path]


def test_names_that_are_right_are_allowed_without_a_match(archive, store, run, forget):
    zones = WARD | {"late": {"place": ["Court", "Dublin", "Iceland"]}, "bo": {"owner": "bo"}}
    zones["cy"] = {"owner": "cy", "hours": "22-06"}
    kept, others = photo(archive, 120, GALWAY), [photo(archive, 0, owner=o) for o in ("bo", "cy")]
    archive.write("ann/diary.csv", VISIT)
    run(private_zones=zones)
    forget(owner="cy")
    archive.remove(*others)
    rows = VISIT.replace("04-01", "04-02").replace("Hollybank", "Hollybrook")
    archive.write("ann/diary.csv", rows + "2015-04-03 08:00,2015-04-03 09:00,Dublin Airport\n")
    run(private_zones=zones)
    assert (stored(store), len(table(store, "context"))) == ({kept}, 2)


@pytest.mark.parametrize(
    ("name", "other", "is_alike"),
    [
        ("St James", "St. James's", True),
        ("Zurich", "Zürich", True),
        ("Hollybank", "Hollybank Clinic", True),
        ("Dublin Clinic", "Dublin", False),
        ("Ward A", "Ward B", False),
        ("P001", "P002", False),
    ],
)
def test_which_spellings_are_near(name, other, is_alike):
    assert resembling(name, [other]) == [other] * is_alike


@pytest.mark.parametrize("name", ["Ann Smith", "mother"])
@pytest.mark.parametrize("hours", [{}, {"hours": "08-09"}])
def test_renaming_a_zones_owner_stops_the_run(archive, store, run, name, hours):
    zones = {"hers": {"owner": "ann", **hours}}
    photo(archive, 30), photo(archive, 120), photo(archive, 0, owner="bo")
    run(private_zones=zones)
    archive.move("ann", name)
    photo(archive, 40, owner=name)
    before = files_in(store / "tables/assets")
    with pytest.raises(UsageError, match=f"owner 'ann'.* Did you mean {name}"):
        run(private_zones=zones)
    assert files_in(store / "tables/assets") == before
    zones["hers"]["owner"] = name
    assert run(private_zones=zones, confirm_fewer_zones=True)["withheld"] == 3 - len(hours)


def test_rules_and_blackouts_follow_a_renamed_owner(archive, store, run, forget):
    photo(archive, 0, HOME), photo(archive, 0, owner="philippa")
    archive.clip(MORNING + DAY, 2, GREEN, "ann/")
    run(private_zones=AT_HOME)
    forget(owner="philippa")
    forget(owner="ann", day="2015-04-03")
    archive.move("ann", "mother"), archive.move("philippa", "aunt")
    for night in (1, 2):
        photo(archive, night, owner="mother"), photo(archive, night, owner="aunt")
        archive.clip(MORNING + 2 * DAY + night * HOUR, 1, owner="mother/")
        assert run(private_zones=AT_HOME)["frames"] == 2
    assert traces(store, ["aunt", "philippa"]) == []


def test_a_forgotten_owner_stays_out_at_another_owner_level(archive, store, run, forget):
    kept, _ = (photo(archive, 0, owner=owner) for owner in ("ann/annie", "bo/robert"))
    run()
    forget(owner="bo")
    photo(archive, 1, owner="bo/robert")
    run(owner_level=2)
    assert (stored(store), traces(store, ["robert"])) == ({kept}, [])


def test_owners_cannot_be_merged_under_a_rule_for_one(archive, store, run, forget):
    kept = archive.clip(MORNING, 2, owner="ann/")
    archive.clip(MORNING, 2, GREEN, "bo/")
    run()
    forget(owner="bo")
    with pytest.raises(UsageError, match="several earlier owners"):
        run(owner_level=2)
    assert stored(store) == set(kept)
