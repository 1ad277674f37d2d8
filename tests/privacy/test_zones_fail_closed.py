"""In doubt, a private zone withholds a file, holds it back, or stops the run."""

import shutil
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
WARD = {"ward": {"place": "Hollybank Clinic", "allow_unmatched": True}}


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
    zones["late"]["allow_unmatched"] = True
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


@pytest.mark.parametrize("hours", [{}, {"hours": "08-09"}])
@pytest.mark.parametrize("narrowed", [{}, {"include": "*at 40*"}])
def test_a_rename_is_seen_though_the_old_folder_is_back(archive, store, run, hours, narrowed):
    zones = {"hers": {"owner": "ann", **hours}}
    photo(archive, 30), photo(archive, 120), photo(archive, 0, owner="bo")
    run(private_zones=zones)
    before = stored(store)
    archive.move("ann", "Ann Smith")
    photo(archive, 40, owner="Ann Smith"), photo(archive, 200)
    with pytest.raises(UsageError, match=r"owner 'ann'.* Did you mean Ann Smith"):
        run(private_zones=zones, **narrowed)
    assert stored(store) == before


@pytest.mark.parametrize("is_back", [False, True])
def test_a_rename_is_seen_though_most_files_have_expired(archive, store, run, is_back):
    zones = {"hers": {"owner": "ann", "hours": "08-09"}}
    old = [photo(archive, minutes) for minutes in (10, 20, 100, 110, 120)]
    photo(archive, 130), photo(archive, 0, owner="bo")
    run(private_zones=zones, keep_expired=True)
    archive.remove(*old)
    archive.move("ann", "mother")
    photo(archive, 200) if is_back else photo(archive, 40, owner="mother")
    with pytest.raises(UsageError, match=r"owner 'ann'.* Did you mean mother"):
        run(private_zones=zones)


def test_files_that_were_never_read_stay_forgotten_after_a_move(archive, store, run, forget):
    first, kept = photo(archive, 0), [photo(archive, 0, owner="bo")]
    photo(archive, 1, owner="bo/ward")
    run()
    forget(owner="ann"), forget(key="bo/ward")
    archive.remove(first)
    photo(archive, 10), photo(archive, 20), photo(archive, 30, owner="bo/ward")
    run()
    archive.move("bo/ward", "bo/stay")
    for minutes, old, new in (40, "ann", "Ann Smith"), (50, "Ann Smith", "mother"):
        archive.move(old, new)
        photo(archive, minutes, owner=new)
        run()
        assert stored(store) == set(kept)
    assert traces(store, ["Ann Smith", "mother"]) == []


def test_a_newcomer_with_one_file_of_a_forgotten_owner_is_not_them(archive, store, run, forget):
    hers = [photo(archive, minutes) for minutes in range(3)]
    kept = [photo(archive, 10, owner="bo")]
    run()
    forget(owner="ann")
    archive.write("cy/gift.jpg", (archive.root / hers[0]).read_bytes())
    archive.remove(*hers)
    kept.append(photo(archive, 20, owner="cy"))
    run()
    assert stored(store) == set(kept)


def copy(archive, old, new):
    shutil.copytree(archive.root / old, archive.root / new, copy_function=shutil.copyfile)


def test_a_zone_stops_at_a_copy_of_its_owners_folder(archive, store, run):
    zones = {"hers": {"owner": "ann", "hours": "08-09"}}
    photo(archive, 30), photo(archive, 120), photo(archive, 0, owner="bo")
    run(private_zones=zones)
    copy(archive, "ann", "mother")
    run(private_zones=zones)
    before, new = stored(store), photo(archive, 40, owner="mother")
    with pytest.raises(UsageError, match=r"owner 'ann'.* 'mother' has copies"):
        run(private_zones=zones)
    shutil.rmtree(archive.root / "ann")
    with pytest.raises(UsageError, match=r"owner 'ann'.* Did you mean mother"):
        run(private_zones=zones, confirm_removals=True)
    assert stored(store) == before

    copy(archive, "mother", "ann")
    archive.remove(new.replace("mother", "ann"))
    run(private_zones=zones, confirm_fewer_zones=True)
    later = photo(archive, 50, owner="mother")
    run(private_zones=zones)
    assert {new, later} <= stored(store)


def test_forget_follows_a_whole_copy_and_not_a_friends_few(archive, store, run, forget):
    hers = [photo(archive, minutes) for minutes in range(3)]
    kept = [photo(archive, 10, owner="bo")]
    run()
    forget(owner="ann")
    photo(archive, 5)
    run()
    copy(archive, "ann", "mother")
    for key in hers:
        archive.write(key.replace("ann", "cy"), (archive.root / key).read_bytes())
    kept.append(photo(archive, 20, owner="cy"))
    run()
    assert stored(store) == set(kept)
    shutil.rmtree(archive.root / "ann")
    for minutes in (30, 40):
        photo(archive, minutes, owner="mother")
        kept.append(photo(archive, minutes, owner="cy"))
        run()
        assert stored(store) == set(kept)
    assert traces(store, ["mother"]) == []


def test_a_photo_waits_for_neighbours_that_include_leaves_out(archive, store, run):
    photo(archive, 0, HOME), photo(archive, 1), photo(archive, 2, HOME)
    later, other = photo(archive, 300), photo(archive, 1, owner="bo")
    archive.photo("bo/IMG_20150301_080000.jpg", taken=MORNING - 31 * DAY, position=PARK)
    assert run(private_zones=AT_HOME, include="*camera*")["held_back"] == 2
    assert stored(store) == {other}
    assert run(private_zones=AT_HOME)["held_back"] == 0
    assert stored(store) == {other, later, "bo/IMG_20150301_080000.jpg"}


def test_under_a_budget_photos_wait_and_every_run_gets_further(archive, store, run):
    photo(archive, 0, HOME), photo(archive, 1)
    public = photo(archive, 300)
    for _ in range(5):
        report = run(private_zones=AT_HOME, budget_gigabytes=1e-9)
        assert stored(store) <= {public}
    assert (stored(store), report["backlog"], report["held_back"]) == ({public}, 0, 0)


@pytest.mark.parametrize("heading", ["start,place,end", "start,place"])
def test_a_row_without_an_end_lasts_until_the_next(archive, store, run, heading):
    log = f"{heading}\n2015-04-01 08:00,Hollybank Clinic\n"
    archive.write("ann/diary.csv", log)
    before, _, _, home = (photo(archive, minutes) for minutes in (-5, 30, 1500, 3000))
    report = run(private_zones=WARD)
    assert (stored(store), report["withheld"], report["held_back"]) == ({before}, 1, 2)
    assert "has no end" in stillery.status(store)["problems"][0]["error"]
    archive.write("ann/diary.csv", log + "2015-04-02 12:00,Home\n")
    assert (run(private_zones=WARD)["held_back"], stored(store)) == (1, {before, home})


def test_forgetting_a_place_takes_what_follows_a_row_without_an_end(archive, store, run, forget):
    archive.write("ann/diary.csv", VISIT + "2015-04-01 10:00,,Court\n2015-04-01 11:00,,Home\n")
    keys = [photo(archive, minutes) for minutes in (100, 150, 190)]
    run()
    assert forget(place="Court") == keys[1:2]


def test_a_place_that_matches_nothing_has_to_be_declared(archive, store, run):
    kept = photo(archive, 30, (48.14, 11.58))
    log = VISIT.replace("Hollybank Clinic", "Home Depot")
    archive.write("ann/diary.csv", log)
    for is_allowed in (False, True):
        with pytest.raises(UsageError, match=r"'München', which nothing has .* mean Munich"):
            run(private_zones={"trip": {"place": "München", "allow_unmatched": is_allowed}})
    with pytest.raises(UsageError, match=r"'Court', which nothing has .*allow_unmatched = true"):
        run(private_zones={"law": {"place": "Court"}})
    zones = {"home": {"place": "Home", "allow_unmatched": True}}
    run(private_zones=zones)
    archive.write("ann/diary.csv", log + "2015-04-01 10:00,2015-04-01 11:00,Home\n")
    photo(archive, 150)
    assert (run(private_zones=zones)["withheld"], stored(store)) == (1, {kept})
