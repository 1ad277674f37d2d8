"""Whole runs on what looks like a wrong clock and is none, and on one that plainly is."""

import tomllib
from datetime import datetime, timedelta

import numpy as np
import pytest
from lxml import html
from PIL import Image

import clocks_traps
import stillery
from archives import encode, exif, table
from clocks_traps import CORK, DUBLIN
from sounds import RATE, noisy, scene, write
from stillery.clocks.evidence import DAY, HOUR
from videos import joined_shots, shot_frames

NOON = datetime(2019, 6, 8, 12)
PHONE = {"Model": "phone", "offset": "+01:00"}
CAMERA = {"Model": "camera"}
STOPS = {"bark": 0, "boat": 1900, "trees": 3100, "ubc": 6400, "bikes": 7700}


def at(seconds):
    return NOON + timedelta(seconds=round(seconds))


def column(store, name):
    """By owner, the values that are neither null nor 0."""
    return {row["owner"]: row[name] for row in table(store, "cameras") if row[name]}


def film(archive, owner, sound, second, device, place=None):
    tags = {"com.apple.quicktime.model": device["Model"]}
    tags["com.apple.quicktime.creationdate"] = at(second).isoformat() + device.get("offset", "")
    if place:
        tags["com.apple.quicktime.location.ISO6709"] = "{:+08.4f}{:+09.4f}/".format(*place)
    pictures = shot_frames(len(owner) + second, 5 * len(sound) // RATE)
    write(archive.root / owner / f"{second}s.mp4", sound, pictures=pictures, tags=tags)


def film_song(archive, device, places=(None, None), second=0):
    """Bob's clock says 19,020 s more than Ann's at the same note."""
    song = scene(second, 14)
    film(archive, "ann", noisy(song[: 12 * RATE], 1), second, PHONE, places[0])
    film(archive, "bob", noisy(song[2 * RATE :], 2), second + 19_022, device, places[1])
    for day in (3, 21):
        archive.photo(f"bob/{day}d.jpg", taken=at(day * DAY), **device)


@pytest.mark.parametrize(
    ("device", "places", "suggested"),
    [
        (PHONE, (DUBLIN, CORK), []),
        (PHONE, (None, None), [19_020]),
        (CAMERA, (None, None), [19_020]),
    ],
    ids=["far apart", "two phones", "a camera"],
)
def test_a_song_that_is_played_twice_moves_nothing(archive, store, run, device, places, suggested):
    film_song(archive, device, places)
    run()
    assert any(row["strength"] for row in table(store, "alignments"))
    assert table(store, "corrections") == []
    found = [abs(one) for one in column(store, "suggested_offset_s").values()]
    assert found == pytest.approx(suggested, abs=0.05)


def test_one_match_with_the_reference_moves_one_outing_and_two_move_weeks(archive, store, run):
    def moved():
        run(reference_camera="ann/*")
        assert column(store, "offset_s") == {"bob": pytest.approx(-19_020, abs=0.05)}
        ids = {row["frame_id"] for row in table(store, "corrections")}
        return {row["key"] for row in table(store, "frames") if row["frame_id"] in ids}

    film_song(archive, CAMERA)
    assert moved() == {"bob/19022s.mp4"}
    film_song(archive, CAMERA, second=900)
    assert moved() == {"bob/19022s.mp4", "bob/19922s.mp4", "bob/3d.jpg", "bob/21d.jpg"}


def test_a_time_in_utc_is_compared_by_its_instant(archive, store, run):
    song = scene(0, 14)
    film(archive, "ann", noisy(song[: 12 * RATE], 1), 0, PHONE | {"offset": "+09:00"})
    tags = {"creation_time": "2019-06-08T03:00:02Z", "model": "camera"}
    write(archive.root / "bob/a.m4a", noisy(song[2 * RATE :], 2), tags=tags)
    run(reference_camera="ann/*", timezone="Europe/Dublin")
    assert [row["offset_s"] for row in table(store, "cameras")] == [0, 0]


def test_the_pin_on_the_clocks_page_accepts_a_suggestion(archive, store, run):
    film_song(archive, {"Model": 'The "Böx" \\ <1.0> [x]'})
    run()
    (pin,) = html.parse(store / "site/clocks/index.html").xpath("//pre[@class='pin']/text()")
    assert column(store, "pin") == {"bob": pin}
    run(**tomllib.loads(pin))
    assert column(store, "offset_s") == {"bob": pytest.approx(-19_020, abs=0.05)}
    assert column(store, "pin") == {}
    assert len(table(store, "corrections")) == column(store, "frames")["bob"]


@pytest.mark.parametrize("first_s", [0, 6], ids=["whole", "trimmed"])
def test_a_chat_copy_of_a_video_is_no_witness(archive, store, run, first_s):
    pictures = joined_shots(np.random.default_rng(0).integers(6, 14, 16))
    sound = scene(0, 60)[: len(pictures) * RATE // 5]
    write(archive.root / "ann/20190608_120000.mp4", sound, pictures=pictures)
    tags = {"creation_time": "2019-06-08T19:12:40Z"}
    path, rest = archive.root / "bob/VID-20190608-WA0001.mp4", sound[first_s * RATE :]
    write(path, rest, 22_050, pictures=pictures[5 * first_s :], tags=tags)
    archive.photo("bob/IMG_20190609_100000.jpg")
    run(timezone="Europe/Dublin")
    assert {row["by"] for row in table(store, "alignments") if row["strength"]} == {
        "sound",
        "signature",
    }
    assert table(store, "corrections") == [] and column(store, "pin") == {}


def test_real_photos_of_later_tours_copies_and_winter_time(data, archive, store, scheduler):
    def tour(owner, view, stops, later_s, side=512, **tags):
        for place in list(STOPS)[:stops]:
            image = Image.open(sorted((data / "multiview/oxford" / place).iterdir())[view])
            image.thumbnail((side, side))
            taken = at(STOPS[place] + later_s)
            archive.write(f"{owner}/{place}.jpg", encode(image, exif=exif(taken, **tags)))

    def clocks():
        stillery.run(archive.root, store, scheduler=scheduler, confirm_removals=True)
        archive.remove(*(path for path in archive.root.glob("*/*") if path.parent.name != "ann"))
        return column(store, "offset_s"), column(store, "suggested_offset_s")

    tour("ann", 0, 5, 0, **PHONE)
    tour("bob", 1, 3, 7800, **PHONE)
    assert clocks() == ({}, {"bob": -7800})
    tour("bob", 1, 5, 7800, **PHONE)
    assert clocks() == ({}, {"bob": -7800})
    tour("bob", 1, 3, 7800, **CAMERA)
    assert clocks() == ({}, {"bob": -7800})
    tour("bob", 1, 5, -HOUR, **CAMERA)
    tour("cat", 2, 5, -HOUR, **CAMERA)
    assert clocks() == ({"bob": HOUR, "cat": HOUR}, {})
    tour("ann", 0, 5, 0, **CAMERA)
    tour("bob", 0, 5, 4500, side=320, offset="+01:00")
    assert clocks() == ({}, {})


@pytest.mark.parametrize("shots", [4, 15])
def test_plain_evidence_in_real_photos_sets_both_clocks(data, archive, store, scheduler, shots):
    random, views = np.random.default_rng(shots), clocks_traps.read_views(data)
    devices = {"ann": (0, PHONE), "bob": (7 * HOUR, CAMERA), "cat": (-400 * DAY, CAMERA)}
    for stop, place in enumerate(["lund", "lasalle", "commons", "sacre_coeur"]):
        for shot, second in enumerate(np.sort(random.uniform(0, 1200, shots)) + 2700 * stop):
            image = Image.open(data / "multiview" / views[place][shot % len(views[place])])
            for owner, (error_s, tags) in devices.items():
                margins = random.uniform(0, 0.12, 4) * (*image.size, *image.size)
                view = image.convert("RGB").crop((*margins[:2], *(image.size - margins[2:])))
                taken = at(second + error_s + random.uniform(0, 30))
                archive.write(f"{owner}/{stop}-{shot}x.jpg", encode(view, exif=exif(taken, **tags)))
    stillery.run(archive.root, store, scheduler=scheduler)
    assert column(store, "offset_s") == pytest.approx({"bob": -7 * HOUR, "cat": 400 * DAY}, abs=60)
    assert len(table(store, "corrections")) == 2 * 4 * shots


def test_a_few_trials_of_the_simulation():
    random = np.random.default_rng(0)
    looks = 1.3 + random.normal(size=(15, 1, 256)) + random.normal(0, 0.55, (15, 20, 256))
    places = list(looks / np.linalg.norm(looks, axis=2, keepdims=True))
    counts = clocks_traps.outcomes(places, range(5))
    assert [story for story, count in counts.items() if count["moved"]] == []
    assert [count["found"] for story, count in counts.items() if "plain" in story] == [10, 10]
