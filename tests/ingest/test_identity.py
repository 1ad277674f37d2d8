"""The same pixels are the same picture, whatever is done to their metadata."""

import shutil
from datetime import timedelta
from pathlib import Path

import pillow_heif
import pytest
from PIL import ImageDraw

import stillery
from archives import MORNING, Archive, by_key, encode, exif, picture, raw_file, table
from stillery.commands.query import querying
from stillery.engine.store import Store
from stillery.events.editing import merge_events, rename_event, split_event
from stillery.summaries import corrected
from stores.make import ZONES, make_archive
from videos import joined_shots, write_sound, write_video

XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF '
    b'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
    b'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5"/></rdf:RDF></x:xmpmeta>'
)
KEYWORD = b"Photoshop 3.0\x008BIM\x04\x04\0\0\0\0\0\x0b\x1c\x02\x19\0\x06family\0"
FEATURE = """
import pyarrow as pa, stillery, uuid

@stillery.feature(columns={"call": pa.string()}, version=1, side=512)
def calls(device):
    return lambda pictures: {"call": [uuid.uuid4().hex for _ in pictures]}
"""


def tag(archive, key, to=None, **tags):
    """Replace a JPEG's metadata as ExifTool does: a rating, a keyword and these EXIF tags."""
    data, kept = (archive.root / key).read_bytes(), b""
    at = 2
    while 0xE0 <= data[at + 1] <= 0xEF:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if not tags and data[at + 4 : end].startswith(b"Exif"):
            kept = data[at + 4 : end]
        at = end
    own = exif(**tags).tobytes() if tags else kept
    parts = [(0xE1, own), (0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP), (0xED, KEYWORD)]
    head = [bytes([255, code]) + (len(body) + 2).to_bytes(2) + body for code, body in parts if body]
    archive.remove(key)
    return archive.write(to or key, b"".join([data[:2], *head, data[at:]]))


def ids(store):
    return sorted((row["frame_id"], row["picture_id"]) for row in table(store, "frames"))


@pytest.fixture(params=["new", "format 3"])
def night(request, tmp_path, store, run):
    """The archive of the format 3 fixture in a store, and a function that runs it again."""
    archive = Archive(make_archive(tmp_path / "again").root)
    settings = {"private_zones": ZONES, "include": "*.jpg", "confirm_source": True}
    if request.param == "format 3":
        shutil.unpack_archive(Path(__file__).parents[1] / "stores/format-3.zip", store)
    else:
        run(archive.root, **settings)
        request.getfixturevalue("forget")(key="bo/2015/04/01/080030.jpg")
    return archive, lambda **more: run(archive.root, **settings | more)


def test_features_and_decisions_outlast_tags_and_other_dates(night, store, tmp_path):
    archive, run = night
    (tmp_path / "own.py").write_text(FEATURE)
    features = [f"{tmp_path}/own.py:calls"]
    run()

    def tables():
        return Store.open(store).published()

    def ask(function, *arguments):
        with querying(store, 3, None, {}, has_text=False) as query:
            return function(query, *query.topics(None, None, None), *arguments)

    def made():
        events = stillery.events(store, owner="ann")
        return (
            [(one["frame_count"], one["label"] == "Desk") for one in events],
            [
                one["frame_id"]
                for one in ask(corrected.corrected_summary, 3)["frames"]
                if one["is_kept"]
            ],
            sorted(
                (row["own_label"], row["event_id"]) for row in stillery.classify(store, name="own")
            ),
            sorted((row["picture_id"], row["call"]) for row in table(store, "calls")),
            ids(store),
        )

    keys = sorted(key for key in by_key(store) if key.startswith("ann/"))
    frames = [by_key(store)[key]["frame_id"] for key in keys]
    for frame in (frames[2], frames[5], frames[7]):
        split_event(tables(), frame)
    events = [one["event_id"] for one in stillery.events(store, owner="ann")]
    merge_events(tables(), events[2], events[3])
    rename_event(tables(), events[0], "Desk")
    rename_event(tables(), events[1], "Phone")
    ask(corrected.decide, "add", frames[1])
    stillery.train(store, name="own", describe={"red": "red", "blue": "blue"})
    run(features=features)
    before = made()
    assert len(before[3]) >= len(keys)
    assert before[:2] == ([(2, True), (2, False), (3, False), (1, False)], [frames[1]])

    for key in keys[:-1]:
        tag(archive, key)
    tag(archive, keys[-1], keys[-1].replace("ann/", "ann/best/"))
    report = run(features=features)
    assert (report["extracted"], report["embedded"], made()) == (8, 0, before)

    earlier = MORNING - timedelta(days=40)
    for number, key in enumerate(keys[:2]):
        tag(archive, key, taken=earlier + timedelta(seconds=30 * number))
    assert (run(features=features)["embedded"], made()) == (0, before)
    first = stillery.events(store, owner="ann")[0]
    assert (first["label"], first["start"]) == ("Desk", earlier.isoformat())
    assert stillery.verify(store)["problems"] == []


def test_other_pixels_are_another_picture(night, store):
    archive, run = night
    turned, painted, same = (
        f"ann/2015/04/01/{time}.jpg" for time in ("080000", "080030", "080100")
    )
    before = by_key(store)
    tag(archive, turned, Orientation=3)
    tag(archive, same, Orientation=1)
    ImageDraw.Draw(image := picture(painted)).rectangle((0, 0, 3, 3), "black")
    archive.write(painted, encode(image))
    assert run()["embedded"] == 2
    for column in ("frame_id", "picture_id", "embedding"):
        changed = {key for key, row in by_key(store).items() if row[column] != before[key][column]}
        assert changed == {turned, painted}


def test_tags_bring_nothing_back(night, store, forget):
    archive, run = night
    first, second = "ann/2015/04/01/080000.jpg", "ann/2015/04/01/080030.jpg"
    # In a store of format 3, no run has seen this one's pixels when it is forgotten and moved.
    forget(key=first)
    kept = by_key(store).keys() - {second}
    tag(archive, first, "bo/first.jpg", taken=MORNING)
    shutil.copy(archive.root / second, archive.root / "ann/twin.jpg")
    tag(archive, "ann/twin.jpg")
    run()
    assert forget(key=second) == [second, "ann/twin.jpg"]
    for number, key in enumerate((second, "bo/2015/04/01/080030.jpg", "bo/2015/04/01/230000.jpg")):
        tag(archive, key, f"ann/{number}.jpg", taken=MORNING)
    assert (run()["embedded"], by_key(store).keys()) == (0, kept)


def test_a_forgotten_video_stays_out_with_other_tags(archive, store, run, forget):
    def write(key, seed, title):
        write_video(archive.root / key, joined_shots([20, 20], seed), metadata={"title": title})

    write("film.mp4", 1, "")
    write("twin.mp4", 1, "tagged before")
    write("other.mp4", 2, "")
    run()
    assert forget(key="film.mp4") == ["film.mp4", "twin.mp4"]
    archive.remove("film.mp4")
    write("starred.mp4", 1, "tagged since")
    write("new.mp4", 3, "")
    assert (run()["withheld"], list(by_key(store, "assets"))) == (2, ["new.mp4", "other.mp4"])
    assert run()["to_read"] == 0


def test_sounds_animations_and_turned_photos_stay_forgotten(archive, store, run, forget):
    def write(folder, seed, title):
        for end in ("wav", "mp3", "flac", "m4a"):
            (archive.root / folder).mkdir(exist_ok=True)
            write_sound(archive.root / folder / f"sound.{end}", seed, metadata={"title": title})
        if title:
            with (archive.root / folder / "sound.mp3").open("ab") as file:
                file.write(b"TAG" + title.encode().ljust(125))
        film = {"save_all": True, "append_images": [picture(seed)], "comment": title}
        tags = exif(Orientation=6 if title else 1, Artist=title)
        for format in ("GIF", "PNG", "WEBP"):
            data = encode(picture(0), format, exif=tags, **film)
            archive.write(f"{folder}/film {format}.{format}", data)
        for format in ("JPEG", "PNG", "TIFF"):
            data = encode(picture((seed, format)), format, exif=tags)
            archive.write(f"{folder}/still {format}.{format}", data)

    write("gone", 1, ""), write("other", 2, "")
    run()
    assert len(forget(key="gone")) == 10
    kept = by_key(store, "assets").keys()
    shutil.rmtree(archive.root / "gone")
    write("other/back", 1, "tagged")
    assert (run()["withheld"], by_key(store, "assets").keys()) == (10, kept)


def test_other_formats_keep_their_ids(archive, store, run):
    def write(**more):
        tags = exif(MORNING, **more)
        for kind in ("png", "webp", "tiff", "avif"):
            data = encode(picture(kind), kind, exif=tags.tobytes(), xmp=XMP if more else b"")
            archive.write(f"{kind}.{kind}", data)
        pillow_heif.from_pillow(picture("heic")).save(archive.root / "a.heic", exif=tags.tobytes())
        archive.write("r.nef", raw_file(picture("raw"), tags))

    write()
    assert run()["embedded"] == 6
    before = ids(store)
    write(Artist="Ann")
    report = run()
    assert (report["extracted"], report["embedded"], ids(store)) == (6, 0, before)


def test_a_covered_camera_keeps_its_frames(archive, store, run):
    for minute in range(3):
        taken = MORNING + timedelta(minutes=minute)
        archive.write(f"{minute}.jpg", encode(picture(0), exif=exif(taken)))
    archive.write("stripped.jpg", encode(picture(0)))
    assert run()["embedded"] == 1
    assert len(set(before := ids(store))) == 3
    for key in ("0.jpg", "2.jpg"):
        tag(archive, key)
    run()
    assert ids(store) == before


def test_a_log_holds_back_no_tagged_photo_and_what_it_holds_can_be_forgotten(
    archive, store, run, scheduler
):
    zones = {"ward": {"place": "Clinic"}}
    archive.write("ann/diary.csv", "date,place\n2015-05-01,Clinic\n")
    old = archive.photo("ann/old.jpg", taken=MORNING)
    run(private_zones=zones)
    archive.write("ann/diary.csv", "")
    tag(archive, old)
    private, public = (archive.photo(f"ann/{name}.jpg", taken=MORNING) for name in "ab")
    raw = archive.write("ann/a.nef", raw_file(picture("raw"), exif(MORNING)))
    assert (run(private_zones=zones)["held_back"], list(by_key(store))) == (3, [old])
    with pytest.raises(stillery.UsageError, match="no file"):
        stillery.forget(store, key="ann/c.jpg")
    report = stillery.forget(store, key=private, yes=True, scheduler=scheduler)
    assert report["keys"] == [private, raw]
    tag(archive, private, "ann/starred.jpg")
    archive.write("ann/diary.csv", "date,place\n2015-05-01,Clinic\n")
    run(private_zones=zones)
    assert list(by_key(store, "assets")) == [public, old]
