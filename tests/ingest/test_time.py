"""When, where and by whom a picture was taken."""

import json
import os
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import stillery
from archives import MORNING, by_key, cli, encode, exif, picture

TOKYO, DUBLIN = (35.68, 139.76), (53.35, -6.26)
UPLOADED = datetime(2015, 4, 1, 8, 1, tzinfo=UTC)


def xmp(taken, extra=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="urn:rdf">'
        f'<rdf:Description xmlns:exif="urn:exif" exif:DateTimeOriginal="{taken}" {extra}/>'
        "</rdf:RDF></x:xmpmeta>"
    )


def takeout(taken, lat=0.0, lon=0.0):
    return json.dumps(
        {
            "creationTime": {"timestamp": "1700000000"},
            "photoTakenTime": {"timestamp": str(int(taken.replace(tzinfo=UTC).timestamp()))},
            "geoData": {"latitude": lat, "longitude": lon},
        }
    )


def times(store, *names):
    def text(value):
        return f"{value:%Y-%m-%d %H:%M:%S}" if isinstance(value, datetime) else value

    return {key: tuple(text(frame[name]) for name in names) for key, frame in by_key(store).items()}


def test_the_order_of_trust(archive, store, run):
    sources = ["xmp_sidecar", "exif", "xmp", "takeout", "gps", "name", "mtime"]
    for first, source in enumerate(sources):
        claims = {
            name: datetime(2001 + rank, 6, 1, 12)
            for rank, name in enumerate(sources)
            if rank >= first
        }
        key = f"{source}_20060601_120000.jpg" if "name" in claims else "plain.jpg"
        tags = exif(claims.get("exif"), gps_time=claims.get("gps"))
        packet = {"xmp": xmp(claims["xmp"].isoformat()).encode()} if "xmp" in claims else {}
        archive.write(
            key, encode(picture(key), exif=tags, **packet), claims["mtime"].replace(tzinfo=UTC)
        )
        if "xmp_sidecar" in claims:
            archive.write(f"{key}.xmp", xmp(claims["xmp_sidecar"].isoformat()))
        if "takeout" in claims:
            archive.write(f"{key}.json", takeout(claims["takeout"]))
    run()
    found = {frame["time_source"]: frame["local_time"].year for frame in by_key(store).values()}
    assert found == {source: 2001 + rank for rank, source in enumerate(sources)}


def test_times_in_names(archive, store, run):
    full = {
        "b00000012_21i6bq_20150401_080512e.jpg": "2015-04-01 08:05:12",
        "B00000013_21I6BQ_20150401_080513E.JPG": "2015-04-01 08:05:13",
        "20150401_080514_000.jpg": "2015-04-01 08:05:14",
        "IMG_20150401_080515.jpg": "2015-04-01 08:05:15",
        "2015-04-01 08.05.16.jpg": "2015-04-01 08:05:16",
        "Screenshot 2015-04-01 at 8.05.17\u202fPM.png": "2015-04-01 20:05:17",
        "signal-2015-04-01-080518.jpg": "2015-04-01 08:05:18",
        "2015-04-01 08.06.jpg": "2015-04-01 08:06:00",
        "cam_20150401T080507Z.jpg": "2015-04-01 09:05:07",
        "20150401080519.jpg": "2015-04-01 08:05:19",
        "2015/04/01/000012.jpg": "2015-04-01 00:00:12",
        "2015_04_02/080520.jpg": "2015-04-02 08:05:20",
        "PXL_20150401_080521123.jpg": "2015-04-01 09:05:21",
        "FB_IMG_1427875522000.jpg": "2015-04-01 09:05:22",
    }
    dated = ["IMG-20150401-WA0002.jpg", "2015-04-01 Party/IMG_7.jpg"]
    dated += [f"2015/04/01/burst/{number:06}.jpg" for number in range(3)]
    unknown = [
        "IMG_20151340_080512.jpg",
        "DSC_0042.jpg",
        "a3f20120304b9c1d.jpg",
        "123456789012.jpg",
    ]
    for key in [*full, *dated, *unknown]:
        archive.photo(key, modified=UPLOADED)
    run(timezone="Europe/Dublin")
    assert times(store, "local_time", "time_known") == (
        {key: (time, "full") for key, time in full.items()}
        | dict.fromkeys(dated, ("2015-04-01 00:00:00", "date"))
        | dict.fromkeys(unknown, ("2015-04-01 09:01:00", "none"))
    )


def test_zeroed_and_absurd_dates_count_as_unknown(archive, store, run):
    absurd = [
        "0000:00:00 00:00:00",
        "    :  :     :  :  ",
        "1970:01:01 00:00:07",
        "2015:02:30 10:00:00",
    ]
    absurd += [
        "2099:01:01 10:00:00",
        "0001:01:01 00:00:00",
        "9999:12:31 23:59:59",
        "2000:01:01 00:00:00",
    ]
    absurd += ["1980:01:01 00:00:07", "2000:01:01 00:03:12"]
    for number, text in enumerate(absurd):
        archive.photo(f"{number}_20150401_080000.jpg", taken=text)
    archive.photo("scan_20150401_080000.jpg", taken="1965:07:04 12:00:00")
    run()
    found = times(store, "local_time", "time_source")
    assert found.pop("scan_20150401_080000.jpg") == ("1965-07-04 12:00:00", "exif")
    assert set(found.values()) == {("2015-04-01 08:00:00", "name")}


def test_the_zone_comes_from_the_file_then_the_position_then_the_settings(archive, store, run):
    archive.photo("offset.jpg", taken=MORNING, offset="-05:30", position=TOKYO)
    archive.photo("position.jpg", taken=MORNING, position=TOKYO)
    archive.photo("no fix.jpg", taken=MORNING, position=(0, 0))
    archive.photo("nikon.jpg", taken=MORNING, Make="NIKON CORPORATION", Model="NIKON D70")
    run(timezone="Europe/Dublin", camera_timezones={"nikon*": "America/New_York"})
    assert times(store, "utc_time", "zone_source", "town", "country") == {
        "offset.jpg": ("2015-04-01 13:30:00", "file", "Tokyo", "Japan"),
        "position.jpg": ("2015-03-31 23:00:00", "position", "Tokyo", "Japan"),
        "no fix.jpg": ("2015-04-01 07:00:00", "setting", None, None),
        "nikon.jpg": ("2015-04-01 12:00:00", "camera", None, None),
    }
    assert set(times(store, "local_time", "day").values()) == {
        ("2015-04-01 08:00:00", "2015-04-01")
    }


def test_the_hosts_zone_is_never_used(archive, store, model, scheduler):
    archive.photo("a.jpg", modified=UPLOADED)
    archive.photo("b.jpg", taken=MORNING)
    flags = ("--model", model, "--scheduler", scheduler)
    cli("run", archive.root, "--store", store, *flags, env=os.environ | {"TZ": "Asia/Tokyo"})
    assert times(store, "local_time", "utc_time") == {
        "a.jpg": ("2015-04-01 08:01:00", "2015-04-01 08:01:00"),
        "b.jpg": ("2015-04-01 08:00:00", None),
    }


@pytest.mark.parametrize("timezone", ["Asia/Tokyo", "Europe/Dublin", None])
def test_photos_with_and_without_a_zone_interleave(archive, store, run, timezone):
    zoned = {"position": TOKYO} if timezone == "Europe/Dublin" else {"offset": "+09:00"}
    keys = [
        archive.photo(
            f"{9 - n}.jpg", taken=MORNING + timedelta(minutes=n), **(zoned if n % 2 else {})
        )
        for n in range(6)
    ]
    run(timezone=timezone)
    assert [event["keys"] for event in stillery.events(store)] == [keys]


@pytest.mark.parametrize("change", [datetime(2015, 3, 29, 1), datetime(2015, 10, 25, 1)])
@pytest.mark.parametrize("follows_change", [True, False])
def test_daylight_saving_neither_reorders_nor_splits(archive, store, run, change, follows_change):
    berlin = ZoneInfo("Europe/Berlin")
    instants = [change.replace(tzinfo=UTC) + timedelta(minutes=m) for m in range(-90, 100, 10)]
    keys = []
    for number, instant in enumerate(instants):
        offset = (instant if follows_change else instants[0]).astimezone(berlin).utcoffset()
        keys.append(archive.photo(f"IMG_{number:04}.jpg", taken=instant + offset))
    run(timezone="Europe/Berlin")
    assert [by_key(store)[key]["utc_time"] for key in keys] == instants
    assert [event["keys"] for event in stillery.events(store)] == [keys]


def test_a_flight_back_over_midnight_neither_reorders_nor_splits(archive, store, run):
    keys = []
    for number in range(8):
        hours = 1 if number < 4 else -4
        taken = datetime(2015, 4, 1, 23, 30) + timedelta(minutes=5 * number, hours=hours)
        keys.append(archive.photo(f"{9 - number}.jpg", taken=taken, offset=f"{hours:+03}:00"))
    run()
    assert [event["keys"] for event in stillery.events(store, "2015-04-02")] == [keys]


def test_names_with_only_a_time_of_day_keep_it_and_their_order(archive, store, run):
    keys = [
        archive.photo(f"images/0723{second}.jpg", modified=UPLOADED - timedelta(hours=second))
        for second in (10, 30, 50)
    ]
    run()
    assert times(store, "local_time", "utc_time", "time_known")[keys[0]] == (
        "1970-01-01 07:23:10",
        None,
        "time_of_day",
    )
    assert [event["keys"] for event in stillery.events(store)] == [keys]
    assert "07:23" in (store / "site/days/undated.html").read_text()


def test_uploads_without_a_time_stay_out_of_real_days(archive, store, run):
    real = archive.clip(MORNING, 6)
    uploads = [archive.photo(f"scan {number}.jpg", modified=UPLOADED) for number in (9, 10, 11)]
    run()
    assert [event["keys"] for event in stillery.events(store)] == [real, uploads]
    assert [event["keys"] for event in stillery.events(store, "2015-04-01")] == [real]


def test_takeout_sidecars_under_all_their_names(archive, store, run):
    long = "a_very_long_name_that_takeout_has_to_cut_short_somewhere"
    sidecar_of = {
        "old.jpg": "old.jpg.json",
        "old(1).jpg": "old.jpg(1).json",
        "new.JPG": "new.JPG.supplemental-metadata.json",
        "new(2).JPG": "new.JPG.supplemental-metadata(2).json",
        "PXL_without_a_time_in_it_123.jpg": "PXL_without_a_time_in_it_123.jpg.supplemental-.json",
        f"{long}.jpg": f"{long[:46]}.json",
        "bare.png": "bare.json",
        "iphone.HEIC": "iphone.HEIC.supplemental-metadata.json",
    }
    expected = {}
    for minute, (name, sidecar) in enumerate(sidecar_of.items()):
        key = archive.photo(f"Takeout 1/Google Photos/Trip/{name}")
        taken = datetime(2015, 4, 1, 23, minute)
        archive.write(
            f"Takeout {1 + minute % 2}/Google Photos/Trip/{sidecar}", takeout(taken, *TOKYO)
        )
        expected[key] = (f"2015-04-02 08:{minute:02}:00", "takeout", "default")
    for edited, original in (
        ("old-edited.jpg", "old.jpg"),
        ("new-modifié(2).JPG", "new(2).JPG"),
        ("iphone-edited.jpg", "iphone.HEIC"),
    ):
        key = archive.photo(f"Takeout 1/Google Photos/Trip/{edited}")
        expected[key] = expected[f"Takeout 1/Google Photos/Trip/{original}"]
    run()
    assert times(store, "local_time", "time_source", "owner") == expected


def test_a_late_changed_or_broken_sidecar_needs_no_embedding(archive, store, run):
    archive.photo("a.jpg", taken=MORNING)
    run()
    embedding = by_key(store)["a.jpg"]["embedding"]
    position = 'exif:GPSLatitude="53,21.0N" exif:GPSLongitude="6,15.6W"'
    for day in (2, 3):
        archive.write("a.XMP", xmp(f"2015-05-0{day}T10:00:00+02:00", position).encode("utf-16"))
        assert run()["to_read"] == 0
        frame = by_key(store)["a.jpg"]
        assert (frame["day"], frame["utc_time"].hour, frame["town"]) == (
            f"2015-05-0{day}",
            8,
            "Dublin",
        )
        assert frame["embedding"] == embedding
    assert [path.stem for path in store.glob("site/days/*.html")] == ["2015-05-03"]

    archive.write("a.XMP", "<a>" * 200)
    run()
    assert by_key(store)["a.jpg"]["day"] == "2015-05-03"
    assert "nested more than 100" in stillery.status(store)["problems"][0]["error"]
    archive.remove("a.XMP")
    run()
    assert by_key(store)["a.jpg"]["local_time"] == MORNING


def test_owners_and_cameras(archive, store, run):
    owners = {
        "u1/2015-04-01/a.jpg": "u1",
        "P001/DCIM/100CANON/a.jpg": "P001",
        "101/a.jpg": "101",
        "alice/a.jpg": "alice",
        "maria_2015/a.jpg": "maria_2015",
        "2015/04/a.jpg": "default",
        "2015-04-01 Party/a.jpg": "default",
        "April 2015/a.jpg": "default",
        "DCIM/a.jpg": "default",
        "100CANON/a.jpg": "default",
        "a.jpg": "default",
    }
    for key in owners:
        archive.photo(key, taken=MORNING, Make="Canon", Model="Canon EOS R5")
    run()
    assert times(store, "owner", "camera") == {
        key: (owner, f"{owner}/Canon EOS R5") for key, owner in owners.items()
    }
    assert len(stillery.events(store)) == 6
    run(owner_level=2)
    assert by_key(store)["2015/04/a.jpg"]["owner"] == "04"


def test_what_photo_managers_write_in_sidecars(archive, store, run):
    for name in ("apple", "restated", "scan"):
        archive.photo(f"{name}.jpg", taken=MORNING, offset="+09:00")
    sides = 'exif:GPSLatitude="40.7128" exif:GPSLongitude="74.006" exif:GPSLongitudeRef="W"'
    archive.write("apple.xmp", xmp("2015-04-01T08:00:00", sides))
    archive.write("restated.xmp", xmp("2015-03-31T23:00:00Z"))
    archive.write("scan.xmp", xmp("2015-04-01", 'exif:CreateDate="2020-01-02T10:00:00"'))
    run()
    assert set(times(store, "local_time", "utc_time").values()) == {
        ("2015-04-01 08:00:00", "2015-03-31 23:00:00")
    }
    assert by_key(store)["apple.jpg"]["lon"] == -74.006


def test_two_peoples_takeouts_keep_their_own_sidecars(archive, store, run):
    for year, folder in ((2015, "takeout-alice"), (2020, "takeout-bob")):
        archive.photo(f"{folder}/IMG_1.jpg")
        archive.write(f"{folder}/IMG_1.jpg.json", takeout(MORNING.replace(year=year)))
    archive.photo("takeout-carol/IMG_1.jpg", modified=UPLOADED.replace(year=2021))
    run()
    assert [frame["local_time"].year for frame in by_key(store).values()] == [2015, 2020, 2021]
