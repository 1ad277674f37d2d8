"""Whether top-level folders are people or albums."""

import shutil
from datetime import timedelta
from itertools import count

import polars as pl
import pytest
from PIL.ExifTags import IFD, Base

import stillery
from archives import MORNING, by_key, encode, exif, picture
from stillery.api import STAGES
from stillery.cli.show import run_lines
from stillery.ingest.folder_samples import sample_folders
from stillery.ingest.folders import are_albums
from stillery.ingest.listing import list_objects
from stillery.storage.location import Location

FAMILY = "Holidays|Kids|Phone backup|Scans"


def shoot(archive, folder, minutes, numbers=None, model="Pixel 7", serial=None):
    keys = []
    for minute, number in zip(minutes, numbers or count(1), strict=False):
        tags = exif(MORNING + timedelta(minutes=minute), **({"Model": model} if model else {}))
        tags.get_ifd(IFD.Exif).update({Base.BodySerialNumber: serial} if serial else {})
        key = f"{folder}/IMG_{number:04}.jpg"
        keys.append(archive.write(key, encode(picture(key), exif=tags)))
    return keys


def apart(archive, folders, **camera):
    """Each folder on a day of its own."""
    for day, folder in enumerate(folders.split("|")):
        shoot(archive, folder, range(1440 * day, 1440 * day + 4), **camera)


def copy(archive, keys, folder):
    for key in keys:
        archive.write(
            f"{folder}/copy of {key.replace('/', ' ')}", (archive.root / key).read_bytes()
        )


def judged(archive):
    source = Location.parse(archive.root)
    files = list_objects(source)[0].with_columns(folder=pl.col("key").str.extract("^[^/]*", 0))
    folders = set(files["folder"])
    found = are_albums(folders, lambda some: sample_folders(source, files.lazy(), some))
    return "albums" if found else "people"


@pytest.mark.parametrize(
    "folders",
    [
        *(FAMILY, "Holidays", f"{FAMILY}|Emma", f"{FAMILY}|Zermatt|Allotment"),
        *("2019 Italy|Emma's birthday|DCIM", "Day 1|Day 2", "Paris|Japan|Gran Paradiso 2019"),
        *("Sommerurlaub|Kinder|Handy-Sicherung", "Vacances|Noël|Numérisations|Téléphone"),
        *("Отпуск|Дети|Сканы", "家族写真|旅行|スキャン", "PhoneBackup|Old photos"),
    ],
)
def test_albums_by_name(archive, folders):
    apart(archive, folders)
    assert judged(archive) == "albums"


@pytest.mark.parametrize(
    "folders",
    [
        *("alice|bob", "Tadhg|Oluwaseun", "Tadhg", "Sofia|Charlotte", "tadhg_2015|oisin_2015"),
        *("P001|P002", "cam1|cam2", "baby01|baby02", "Camera A|Camera B", f"{FAMILY}|u1|u2"),
        *("Tadhg's phone|Oisin's phone", "Tadhg photos|Oisin photos", "Mum|Dad|Holidays"),
        *("alice|Scans", "2015|2016|2017|bob", f"{FAMILY}|alice|bob"),
    ],
)
def test_people_by_name_or_in_doubt_even_with_one_camera_model(archive, folders):
    apart(archive, folders)
    assert judged(archive) == "people"


@pytest.mark.parametrize(
    ("folders", "expected"),
    [("Likizo|Watoto", "albums"), ("alice|bob", "people"), ("P001|P002", "people")],
)
def test_one_camera_ties_unknown_names_but_people_may_share_it(archive, folders, expected):
    apart(archive, folders, serial="123")
    assert judged(archive) == expected


@pytest.mark.parametrize(("numbers", "expected"), [([2, 4, 6], "albums"), ([1, 2, 3], "people")])
def test_one_party_in_two_folders_is_told_by_its_count_of_files(archive, numbers, expected):
    shoot(archive, "Likizo", [0, 2, 4], [1, 3, 5])
    shoot(archive, "Watoto", [1, 3, 5], numbers)
    assert judged(archive) == expected


def test_copies_tie_a_folder_to_their_originals(archive):
    copy(archive, shoot(archive, "Hifadhi", range(6), model=None)[:3], "Watoto")
    assert judged(archive) == "albums"


def test_a_shared_folder_does_not_join_those_who_fill_it(archive):
    ours = shoot(archive, "Tadhg", range(6)), shoot(archive, "Oisin", range(3, 9))
    for folder in ("Shared", "Holidays", "Best of"):
        copy(archive, [ours[0][0], ours[1][0]], folder)
    assert judged(archive) == "people"


@pytest.mark.parametrize("others", [["bob"], ["Tadhg", "Oisin"]])
def test_devices_of_their_own_make_people_among_albums(archive, others):
    apart(archive, FAMILY)
    for day, folder in enumerate(others, 9):
        shoot(archive, folder, [1440 * day], model=f"Phone {day}")
    archive.write("bob/broken.jpg" if others == ["bob"] else "Oisin/a.jpg", b"Exif\0\0II*\0\xff")
    assert judged(archive) == "people"


def test_a_family_library_has_one_owner_for_good(archive, store, run, options, caplog):
    party = shoot(archive, "Holidays", [0, 2]) + shoot(archive, "Kids", [1, 3])
    copy(archive, party, "Phone backup")
    for stage in STAGES[:2]:
        stillery.run_stage(stage, "cut short", archive.root, store, include="Kids", **options)
    shutil.rmtree(store / "lease")
    report = run()
    assert [report[name] for name in ("folders", "owners", "frames")] == ["albums", 1, 4]
    assert any("--folders people" in line for line in run_lines(report))
    assert [event["frame_count"] for event in stillery.events(store)] == [4]

    before = by_key(store, "assets")[party[0]]["frame_id"]
    archive.move(party[0], "alice/a.jpg")
    report = run()
    assert (report["notes"], stillery.settings(store)["folders"]) == ([], "albums")
    assert by_key(store, "assets")["alice/a.jpg"]["frame_id"] == before
    assert "'alice' may be a person's" in caplog.text
    assert [run(folders="people")[name] for name in ("owners", "embedded")] == [4, 0]


def test_a_store_keeps_the_owners_that_it_has(archive, store, run, monkeypatch):
    apart(archive, "Holidays|Kids")
    with monkeypatch.context() as patch:
        patch.setattr("stillery.stages.plan.settle_folders", lambda *_: False)
        assert run()["folders"] is None
    shoot(archive, "Scans", [0])
    report = run()
    assert (report["folders"], report["owners"]) == ("people", 3)
