"""What the review app asks: facets, sequences, thumbnails, originals and runs."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

import av
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import stillery
from archives import BLUE, GREEN, MORNING, RED, cli, encode, exif, picture, table
from services import s3_requests
from stillery import UsageError
from stillery.commands.operations import read_operations
from stillery.commands.query import querying
from stillery.config.filters import Filters
from stillery.engine.store import Store
from stillery.events.editing import rename_event
from stillery.exports.viewing import large_picture, playable, preview
from stillery.search.explore import explore, frame_details
from stillery.search.library import Library
from stillery.search.sequences import _best_between
from stillery.search.thumbnails import thumbnails
from stillery.storage.files import PicturesWriter, read_thumbnails
from stillery.storage.location import Location
from videos import shot_frames, write_video

DAY = timedelta(days=1)


@dataclass
class Words:
    """A model to which each word means what some frame shows."""

    library: Library
    keys: dict

    def texts(self, texts, forms=None):
        return self.library.embeddings(np.array([self.library.row_of(self.keys[t]) for t in texts]))

    def rivals(self):
        return self.texts(self.keys)


def library_of(store):
    return Library(Store.open(store).published())


def keys(frames):
    return [frame["key"] for frame in frames]


def counts(found, facet):
    return {one["value"]: one["count"] for one in found["facets"][facet]}


@pytest.fixture
def days(archive, store, run):
    """Ann sees red and then blue on three days: after 30 minutes, 3 hours, and the other way."""
    red = [archive.clip(MORNING + n * DAY, 4, RED, "ann/") for n in range(3)]
    blue = [
        archive.clip(MORNING + n * DAY + timedelta(hours=hours), 3, BLUE, "ann/")
        for n, hours in enumerate((0.5, 3, -0.5))
    ]
    green = archive.clip(MORNING + DAY + timedelta(minutes=10), 5, GREEN, "bo/")
    archive.write("ann/log.csv", "date,start,end,place\n2015-04-01,08:00,08:20,Work")
    run()
    library = library_of(store)
    words = Words(library, {"red": red[0][0], "blue": blue[0][0], "green": green[0]})

    def ask(filters=None, **query):
        return json.loads(json.dumps(explore(library, words, Filters(**filters or {}), **query)))

    return ask, red, blue, green


def test_browsing_and_counts(days):
    ask, red, blue, green = days
    found = ask(offset=2, count=6)
    assert (found["total"], keys(found["frames"])) == (26, [*red[0][2:], *blue[0], red[1][0]])
    assert counts(found, "month") == {"2015-04": 26}
    assert list(counts(found, "weekday")) == ["Wednesday", "Thursday", "Friday"]
    assert counts(found, "hours") == {"07:00-08:00": 3, "08:00-09:00": 20, "11:00-12:00": 3}
    assert counts(found, "place") == {"Work": 4}

    found = ask({"owner": "BO", "day": "2015-04-02"})
    assert keys(found["frames"]) == green
    assert counts(found, "day") == {"2015-04-02": 5}
    assert found["facets"]["owner"] == [
        {"value": "ann", "label": "ann", "count": 7, "is_chosen": False},
        {"value": "bo", "label": "bo", "count": 5, "is_chosen": True},
    ]
    found = ask({"owner": "bo", "place": "Work"})
    assert (found["total"], counts(found, "owner")) == (0, {"ann": 4, "bo": 0})

    # Choosing a value gives as many frames as it promised, and marks it.
    for query in ({}, {"text": "blue"}, {"like": red[0][0]}, {"text": "red", "then": "blue"}):
        base = {"hours": "08-12"}
        for facet, values in ask(base, **query)["facets"].items():
            for one in values if facet != "month" else []:
                narrowed = ask(base | {facet: one["value"]}, **query)
                assert narrowed["total"] == one["count"]
                assert one | {"is_chosen": True} in narrowed["facets"][facet]


def test_searching(days, store, tmp_path):
    ask, red, blue, green = days
    found = ask(text="blue")
    assert set(keys(found["frames"])) == {key for day in blue for key in day}
    assert (counts(found, "owner"), found["is_weak"]) == ({"ann": 9}, False)
    pages = [ask(text="blue", offset=offset, count=4)["frames"] for offset in (0, 4, 8, 12)]
    assert [frame for page in pages for frame in page] == found["frames"]
    weak = ask({"owner": "bo"}, text="blue")
    assert (set(keys(weak["frames"])), weak["is_weak"]) == (set(green), True)

    first = ask()["frames"][0]
    alike = ask(like=first["frame_id"])["frames"]
    assert alike == stillery.search(store, like=red[0][0], n=11)
    (file := tmp_path / "example.png").write_bytes(encode(picture(0), "PNG"))
    for wrong in ({"like": str(file)}, {"then": "red"}, {"offset": -1}, {"count": 0}):
        with pytest.raises(UsageError):
            ask(**wrong)


def test_this_then_that(days, store):
    ask, red, blue, _ = days

    def pairs(text, then, **options):
        found = ask(text=text, then=then, **options)["frames"]
        return sorted((one["key"], one["then"]["key"]) for one in found)

    assert pairs("red", "blue") == [(red[0][0], blue[0][0])]
    _, (first, then) = pairs("red", "blue", within_s=4 * 3600)
    assert first in red[1] and then in blue[1]
    ((first, then),) = pairs("blue", "red")
    assert first in blue[2] and then in red[2]
    assert pairs("red", "green") == pairs("red", "blue", within_s=60) == []
    with pytest.raises(UsageError, match="within"):
        pairs("red", "blue", within_s=0)
    assert cli("search", store, "a", "--then", "b", "--within", 90).returncode == 0


@given(st.lists(st.integers(0, 9), min_size=1, max_size=20))
def test_the_best_of_every_range(values):
    scores, (low, high) = np.array(values), np.triu_indices(len(values) + 1, 1)
    expected = [start + scores[start:end].argmax() for start, end in zip(low, high, strict=True)]
    assert _best_between(scores, low, high).tolist() == expected


def test_details_and_labels(days, store, run, options, tmp_path):
    ask, red, blue, _ = days
    frame_id = ask({"day": "2015-04-02"})["frames"][3]["frame_id"]
    details = frame_details(library := library_of(store), frame_id)
    assert keys(details["before"]) == [*blue[0], *red[1][:3]]
    assert keys(details["after"]) == [*blue[1], *blue[2]]
    (event,) = (one for one in stillery.events(store) if red[1][3] in one["keys"])
    assert [details["event"][name] for name in ("event_id", "label")] == [
        event["event_id"],
        event["label"],
    ]
    rename_event(library.tables, event["event_id"], "Painting")
    assert frame_details(library, frame_id)["event"]["label"] == "Painting"
    assert (details["width"], details["height"], details["shot"]) == (96, 72, None)
    for unknown in ("", "0", "zzz", red[0][0]):
        with pytest.raises(UsageError, match="no frame"):
            frame_details(library, unknown)

    (labels := tmp_path / "labels.csv").write_text("path,label\nann,ours\nbo,theirs")
    for name in ("one", "two"):
        stillery.train(store, name=name, labels=labels, scheduler=options["scheduler"])
    run()
    with querying(store, 1, None, {}, has_text=False) as asked:
        found = explore(asked.library, asked.models, Filters(label="one=ours"))
    given = [f"{row['classifier']}={row['label']}" for row in table(store, "scores")]
    assert counts(found, "label") == {label: given.count(label) for label in given}
    assert found["total"] == given.count("one=ours")


def test_originals(archive, store, run):
    archive.write("big.jpg", encode(picture(0, size=(2400, 1800)), exif=exif(MORNING)))
    shots = shot_frames(1, 25, RED) + shot_frames(2, 25, BLUE)
    write_video(archive.root / "new.mp4", shots, sound=True)
    write_video(archive.root / "old.mov", shots, codec="mpeg4", sound=True)
    archive.write("broken.jpg", b"no picture")
    run()
    library, source = library_of(store), Location.parse(archive.root)
    ids = dict(library.frames.sort("position_s").select("key", "frame_id").iter_rows())

    large = Image.open(io.BytesIO(large_picture(library, source, ids["big.jpg"])))
    assert (large.size, dict(large.getexif())) == ((1600, 1200), {})
    still = Image.open(io.BytesIO(large_picture(library, source, ids["old.mov"])))
    assert np.asarray(still).mean(axis=(0, 1)).argmax() == 2
    size = (archive.root / "new.mp4").stat().st_size
    expected = {"key": "new.mp4", "size": size, "media_type": "video/mp4"}
    assert [playable(library, source, ids[key]) for key in sorted(ids)] == [None, expected, None]
    assert frame_details(library, ids["old.mov"])["shot"] == {"start_s": 1, "end_s": 2}
    with av.open(io.BytesIO(preview(library, source, ids["old.mov"]))) as movie:
        assert [track.codec_context.name for track in movie.streams] == ["h264", "aac"]
        frames = [frame.to_ndarray(format="rgb24")[::8, ::8] for frame in movie.decode(video=0)]
    assert [frame.mean(axis=(0, 1)).argmax() for frame in frames] == [2] * 30

    for key, frame_id in ids.items():
        archive.write(key, b"changed")
        assert large_picture(library, source, frame_id) in thumbnails(library, [frame_id]).values()
        assert playable(library, source, frame_id) is None
        with pytest.raises(UsageError, match=r"not a video|has changed"):
            preview(library, source, frame_id)

    run()
    operations = json.loads(json.dumps(read_operations(Store.open(store))))
    last, first = operations["runs"]
    assert (last["number"], first["number"], operations["failure_count"]) == (2, 1, 4)
    rate = first["counts"]["extracted"] / first["seconds"]["extract"]
    assert first["files_per_s"] == pytest.approx(rate, abs=0.01)


def test_a_screen_of_thumbnails_takes_few_requests(archive, run, bucket):
    for day in range(3):
        archive.clip(MORNING + day * DAY, 70)
    run(store=bucket)
    stored = {row["picture_id"]: row["thumbnail"] for row in table(bucket, "pictures")}
    library = library_of(bucket)
    frames = library.frames[library.in_time].select("frame_id", "picture_id").rows()

    def requests(rows):
        with s3_requests() as sizes:
            found = thumbnails(library, [frame_id for frame_id, _ in rows])
        assert found == {frame_id: stored[picture_id] for frame_id, picture_id in rows}
        return len(sizes)

    assert requests([]) == 0
    assert 0 < requests(frames[:60]) <= 3
    assert requests(frames[:60]) == 0
    assert requests(frames[70:140:3]) <= 6
    assert requests(frames[::4]) <= 10
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda frame: thumbnails(library, frame[:1]), frames[140:]):
            assert set(found.values()) <= set(stored.values())


def test_thumbnails_of_a_long_day(bucket):
    rng, store = np.random.default_rng(0), Location.parse(bucket)
    jpegs = {f"{number:032}": rng.bytes(1000) for number in range(6000)}
    jpegs[f"{1:032}"] = jpegs[f"{0:032}"]
    rows = pa.table({"picture_id": list(jpegs), "thumbnail": list(jpegs.values())})
    with store.writing("day") as file:
        writer = PicturesWriter(file, rows.schema)
        for start in range(0, len(rows), 256):
            writer.write(rows.slice(start, 256))
        writer.close()
    wanted = [*list(jpegs)[::100], f"{1:032}"]
    with s3_requests() as sizes:
        found = read_thumbnails(store, {("day",): [*wanted, "absent"]})
    assert found == {name: jpegs[name] for name in wanted}
    assert len(sizes) <= 8
