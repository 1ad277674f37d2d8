"""`verify` passes a sound store, and names each kind of damage."""

import shutil
import wave
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pyarrow.parquet as pq
import pytest

import stillery
from archives import MORNING, Archive, comparable, files_in
from stillery.commands.verify import verify_store
from stillery.engine.caches import Cache
from stillery.engine.decisions import add_entry
from stillery.engine.store import Store
from stillery.engine.writer import Writer
from stillery.events.tables import EVENTS
from stillery.frames.tables import FRAMES, PICTURES
from stillery.ingest.tables import ASSETS
from stillery.recognition.tables import DETECTIONS
from stillery.storage.files import PicturesWriter
from stillery.storage.lease import Lease
from videos import joined_shots, write_video

DAY = "2015-04-01"


@pytest.fixture(scope="module")
def sound(tmp_path_factory, model, scheduler):
    folder = tmp_path_factory.mktemp("sound")
    archive = Archive(folder / "archive")
    first, *_ = archive.clip(MORNING, 3)
    archive.clip(MORNING + timedelta(days=1), 2)
    archive.write("2015/04/01/copy.jpg", (archive.root / first).read_bytes())
    archive.write("broken.jpg", b"no picture")
    # It runs into the next month.
    write_video(archive.root / "20150430_235959.mp4", joined_shots([30, 30]))
    with wave.open(str(archive.root / "20150403_120000.wav"), "wb") as recording:
        recording.setparams((1, 2, 8000, 0, "NONE", ""))
        recording.writeframes(bytes(16000))
    stillery.run(archive.root, folder / "store", model=model, scheduler=scheduler)
    location = Store.open(folder / "store").location
    add_entry(location, "journal", {"verdict": "keep"})
    Cache(DETECTIONS).add(
        location, [{"picture_id": "a", "detector": "b", "labels": [], "scores": []}]
    )
    return folder


@pytest.fixture
def store(sound, tmp_path):
    return shutil.copytree(sound / "store", tmp_path / "store")


def problems(store):
    report = verify_store(Store.open(store))
    assert report["ok"] == (not report["problems"])
    assert all(problem["remedy"] for problem in report["problems"])
    return report["problems"]


def publish_changed(store, table, change):
    """What a run with a fault in its logic would leave: whole files with wrong rows."""
    opened = Store.open(store)
    tables, lease = opened.published(), Lease(opened.location, "faulty")
    partition = min(tables.files(table))
    rows = change(tables.read(table, partitions=[partition])).to_arrow().cast(table.file_schema)
    file = table.new_file(partition, "changed")
    with opened.location.writing(file.path) as stream:
        if table is PICTURES:
            (writer := PicturesWriter(stream, rows.schema)).write(rows)
            writer.close()
        else:
            pq.write_table(rows, stream)
        file = replace(file, size=stream.tell(), rows=len(rows))
    with lease.held(starts_run=True, ends_run=True):
        writer = Writer(opened, lease)
        versions = tables.versions | {table.name: writer.swap(table, [file], [])}
        writer.publish(tables.run | {"versions": versions})


def test_a_sound_store_passes_and_is_not_written_to(store):
    before = files_in(store)
    report = verify_store(Store.open(store))
    assert (report["ok"], report["run"], report["problems"]) == (True, 1, [])
    assert (report["rows"]["assets"], report["rows"]["frames"]) == (9, 7)
    assert files_in(store) == before


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def spoil_thumbnail(path):
    path.write_bytes(path.read_bytes().replace(b"\xff\xd8\xff", b"\0\0\0", 1))


def unlink(path):
    path.unlink()


@pytest.mark.parametrize(
    ("pattern", "damage", "words"),
    [
        (f"tables/frames/day={DAY}/*", unlink, "is missing"),
        ("tables/assets/month=2015-04/*", cut, "bytes, and should have"),
        ("tables/events/month=2015-04/*", zero, "cannot be read"),
        (f"tables/pictures/day={DAY}/*", spoil_thumbnail, ""),
        ("tables/detections/*.parquet", zero, "cannot be read"),
        ("decisions/*/*.json", cut, "cannot be read"),
        ("cache/prompts/*", cut, "cannot be read"),
    ],
)
def test_a_damaged_file_is_named_once(store, pattern, damage, words):
    damage(path := next(store.glob(pattern)))
    (found,) = problems(store)
    assert store / found["file"] == path and words in found["problem"]


@pytest.mark.parametrize(
    ("table", "pattern", "damage"),
    [
        ("frames", "_delta_log/*1.json", cut),
        ("frames", "_delta_log/*1.json", unlink),
        ("frames", "_delta_log", shutil.rmtree),
        ("runs", "*.parquet", zero),
        ("runs", "_delta_log", shutil.rmtree),
    ],
)
def test_a_damaged_log_or_list_of_runs_is_named(store, table, pattern, damage):
    damage(next((store / "tables" / table).glob(pattern)))
    assert [found["table"] for found in problems(store)] == [table]


def test_a_damaged_classifier_is_named(store):
    Archive(store).write("classifiers/0.safetensors", b"\x02" + bytes(7) + b"{}")
    assert [found["file"] for found in problems(store)] == ["classifiers/0.safetensors"]


def without_first(rows):
    return rows[1:]


def doubled(rows):
    return pl.concat([rows, rows[:1]])


def with_embedding(value):
    return lambda rows: rows.with_columns(embedding=value)


@pytest.mark.parametrize(
    ("table", "change", "words"),
    [
        (ASSETS, doubled, ["keys that occur twice: 1, such as '2015/04/01/080000.jpg'"]),
        (ASSETS, lambda rows: rows.filter(kind="picture"), ["frames without their file: 2"]),
        (FRAMES, doubled, ["the run counted 7", "frame ids that occur twice"]),
        (FRAMES, without_first, ["has 6 rows", "without their frame: 2", "are no frame: 1"]),
        (PICTURES, without_first, ["frames without a picture: 1"]),
        (EVENTS, without_first, ["frames in no event"]),
        (EVENTS, doubled, ["event ids that occur twice", "frames in two events"]),
        (FRAMES, with_embedding(pl.col("embedding") * 2), ["unit length"]),
        (FRAMES, with_embedding(pl.col("embedding") * float("nan")), ["not finite"]),
        (FRAMES, with_embedding(pl.col("embedding").reverse()), ["half-precision"]),
        (PICTURES, with_embedding([1.0]), ["differ in width: [1, 64]"]),
        (PICTURES, lambda rows: rows.with_columns(thumbnail=b""), ["no whole JPEG"]),
    ],
)
def test_wrong_rows_are_named(store, table, change, words):
    publish_changed(store, table, change)
    for found, expected in zip(problems(store), words, strict=True):
        assert expected in found["problem"]


def test_the_remedy_for_a_lost_day_works(sound, store, run, monkeypatch):
    # A real day's files are large enough to be kept.
    monkeypatch.setattr("stillery.engine.table.SMALL_FILE_BYTES", 0)
    before = comparable(store)
    for table in ("frames", "pictures"):
        shutil.rmtree(store / f"tables/{table}/day={DAY}")
    assert all(f"--reextract-since {DAY}" in found["remedy"] for found in problems(store))
    run(sound / "archive", store, reextract_since=DAY, reextract_until=DAY)
    assert problems(store) == []
    after = comparable(store)
    assert [row["frame_id"] for row in after["frames"]] == [r["frame_id"] for r in before["frames"]]
