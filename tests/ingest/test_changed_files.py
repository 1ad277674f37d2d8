"""A file that has changed is read, and one that has not is never embedded again."""

import os
import shutil
import subprocess
import wave
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import stillery
from archives import MORNING, by_key, counts, files_in, table
from services import s3_requests
from stillery.api import STAGES
from stillery.engine.store import Store
from stillery.errors import BadFileError
from stillery.frames import staged
from stillery.ingest import listing, versions
from stillery.ingest.contents import read_recording, sample_id
from stillery.ingest.originals import Originals
from stillery.ingest.recordings import hashed_recordings
from stillery.ingest.versions import Version
from stillery.storage.location import Location
from videos import joined_shots, write_video

DV_FRAME_BYTES = 144_000
SOUND_BYTES = 4 << 20


@pytest.fixture(scope="module")
def avi(tmp_path_factory):
    """An uncompressed video of two shots, and the same with damage outside the sample."""
    path = tmp_path_factory.mktemp("avi") / "whole.avi"
    whole = write_video(path, joined_shots([150, 150]), codec="rawvideo").read_bytes()
    at = whole.index(b"00dc", len(whole) // 2)
    return SimpleNamespace(whole=whole, edited=whole[: at + 8] + bytes(9000) + whole[at + 9008 :])


@pytest.fixture(params=["disk", "s3"])
def source(request, archive):
    place = archive.root if request.param == "disk" else request.getfixturevalue("bucket")
    return Location.parse(place)


@pytest.fixture
def forget(store, scheduler):
    return lambda key: stillery.forget(store, key=key, yes=True, scheduler=scheduler)


@pytest.fixture
def as_format_3(monkeypatch):
    """In here, a run stores what format 3 did: ids of samples, and tokens without a ctime."""

    def sampled(_, rows):
        content_id = pl.coalesce("sample_id", "content_id")
        lacking = {name: pl.lit(None, pl.String) for name in ("checksum", "sound_id")}
        return rows.with_columns(content_id=content_id, **lacking)

    @contextmanager
    def patched():
        with monkeypatch.context() as patch:
            patch.setattr(staged, "_with_stored_ids", sampled)
            for module in (listing, versions):
                patch.setattr(module, "file_token", lambda s: f"{s.st_size}-{s.st_mtime_ns}")
            yield

    return patched


def memo(tmp_path, level):
    """Silence, but for a moment that lies between two sampled ranges."""
    samples = np.zeros(SOUND_BYTES // 2, np.int16)
    samples[80_000:90_000] = level
    with wave.open(str(path := tmp_path / "memo.wav"), "wb") as file:
        file.setparams((1, 2, 48000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path.read_bytes()


def edit(source, key, data):
    """Keep the size, the sample and, on disk, the modification time."""
    before = sample_id(Version.current(source, key))
    if source.is_local:
        stat = os.stat(path := source.path(key))
        with open(path, "r+b") as file:
            file.write(data)
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    else:
        source.write(key, data)
    assert sample_id(Version.current(source, key)) == before


def move(source, key, new_key):
    source.fs.mv(source.path(key), source.path(new_key))


def chmod_all(archive):
    for path in files_in(archive.root):
        path.chmod(0o640)


def ids(store):
    return {key: row["content_id"] for key, row in by_key(store, "assets").items()}


def work(report):
    return report["extracted"], report["embedded"]


def test_seconds_that_are_blacked_out_of_a_tape_leave_its_key_frames(source, store, run, tmp_path):
    dv = {"codec": "dvvideo", "width": 720, "height": 576}
    black = write_video(tmp_path / "black.dv", [np.zeros((96, 160, 3), np.uint8)], **dv)
    two = write_video(tmp_path / "two.dv", [joined_shots([1], seed)[0] for seed in (0, 1)], **dv)
    usual, private = (two.read_bytes()[at:][:DV_FRAME_BYTES] for at in (0, DV_FRAME_BYTES))
    count = 75 if source.is_local else 25  # The upload would take long.
    start = 16 * count // 15 + 2  # Just after the second sampled range.

    def tape(frame):
        return usual * start + frame * count + usual * (15 * count - start)

    source.write("tape.dv", tape(private))
    run(str(source))

    def brightness():
        frames = table(store, "frames")
        return [row["brightness"] for row in frames if 0 <= 25 * row["position_s"] - start < count]

    assert max(brightness()) > 0.2
    edit(source, "tape.dv", tape(black.read_bytes()))
    assert counts(run(str(source))) == (1, 0, 0, 0)
    assert not [value for value in brightness() if value > 0.2]


def test_a_damaged_video_that_is_restored_is_whole(source, store, run, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(600, 96, 160, 3), dtype=np.uint8)
    whole = write_video(
        tmp_path / "a.avi", noise, codec="mjpeg", pix_fmt="yuvj420p", qmax=2
    ).read_bytes()
    at = whole.index(b"00dc", len(whole) // 2) + 8
    source.write("a.avi", whole[:at] + bytes(100_000) + whole[at + 100_000 :])
    assert run(str(source))["partial"] == 1
    edit(source, "a.avi", whole)
    assert run(str(source))["partial"] == 0
    (asset,) = table(store, "assets")
    assert (asset["state"], asset["readable_s"]) == ("ok", None)


def test_two_nearly_silent_recordings_are_forgotten_apart(source, store, run, forget, tmp_path):
    for level in (1, 2):
        source.write(f"{level}.wav", memo(tmp_path, 1000 * level))
    assert len({sample_id(Version.current(source, key)) for key in ("1.wav", "2.wav")}) == 1
    run(str(source))
    assert forget("1.wav")["keys"] == ["1.wav"]
    move(source, "1.wav", "moved.wav")
    source.write("copy.wav", memo(tmp_path, 1000))
    run(str(source))
    assert list(ids(store)) == ["2.wav"]


def test_a_large_video_is_hashed_once_and_embedded_once(source, store, run, avi):
    source.write("a.avi", avi.whole)
    run(str(source))
    move(source, "a.avi", "b.avi")
    source.write("c.avi", avi.whole)
    assert work(run(str(source))) == (2, 0)

    row = by_key(store, "assets")["b.avi"]
    originals = Originals(source, hashed_recordings(Store.open(store).published()))
    with s3_requests() as sizes, originals.video(row) as video:
        assert video.duration_s == 12
    assert len(avi.whole) not in sizes
    edit(source, "b.avi", avi.edited)
    with pytest.raises(BadFileError, match="has changed"), originals.video(row):
        pass


@pytest.mark.parametrize("size", [0, 5, 2 << 20, (2 << 20) + 1, (17 << 20) + 3])
def test_one_pass_gives_the_sample_too(archive, size):
    archive.write("a", data := np.random.default_rng(size).bytes(size))
    version = Version.current(Location.parse(archive.root), "a")
    found, head = read_recording(version)
    assert found.sample_id == sample_id(version)
    assert (found.checksum == found.sample_id) == (size <= 2 << 20)
    assert head == (data if size <= 2 << 20 else data[: 128 << 10])


@pytest.mark.parametrize("way", ["-overwrite_original", "-overwrite_original_in_place"])
def test_a_date_that_exiftool_shifts_is_read(archive, store, run, way):
    """Where ExifTool is not installed, the file is rewritten as it would be."""
    path = archive.root / archive.photo("a.jpg", taken=MORNING)

    def shift(hours):
        if shutil.which("exiftool"):
            subprocess.run(["exiftool", "-q", "-P", way, "-AllDates+=1", path], check=True)
        else:
            archive.photo("a.jpg", modified=MORNING, taken=MORNING + timedelta(hours=hours))
        return path.stat().st_size, path.stat().st_mtime_ns

    before = shift(1)  # The first edit lays the file out anew.
    run()
    assert shift(2) == before
    assert counts(run()) == (1, 0, 0, 0)
    assert by_key(store)["a.jpg"]["local_time"] == MORNING + timedelta(hours=2)


def test_sidecars_and_logs_of_the_same_size_and_time_are_read(archive, store, run):
    archive.photo("a.jpg")
    for hour, place in ((8, "Home"), (9, "Work")):
        archive.write("a.xmp", f'<a DateTimeOriginal="2015-04-01T0{hour}:00:00"/>', MORNING)
        diary = f"start,end,place\n2015-04-01 07:00,2015-04-01 10:00,{place}\n"
        archive.write("diary.csv", diary, MORNING)
        run()
        frame = by_key(store)["a.jpg"]
        assert (frame["local_time"].hour, frame["place"]) == (hour, place)


def test_modes_links_and_restores_change_nothing(archive, store, run, forget, avi, tmp_path):
    first, *_ = archive.clip(MORNING, 4)
    archive.write("a.avi", avi.whole), archive.write("broken.jpg", b"no picture")
    archive.write("diary.csv", "start,end,place\n2015-04-01 07:00,2015-04-01 10:00,Home\n")
    run()
    forget(first)
    archive.move(first, "elsewhere.jpg")
    run()
    days, root = files_in(store / "tables/frames"), archive.root
    chmod_all(archive)
    os.link(root / "a.avi", tmp_path / "link")
    for place in (root, shutil.copytree(root, tmp_path / "restored")):
        report = run(place)
        assert (counts(report), report["embedded"], report["withheld"]) == ((0, 4, 0, 1), 0, 1)
        assert files_in(store / "tables/frames") == days
        assert run(place)["to_read"] == 0


def test_a_chmod_during_a_run_fails_nothing_and_an_edit_is_not_missed(
    archive, store, run, options, avi
):
    archive.clip(MORNING, 2)
    archive.write("a.avi", avi.whole), archive.write("b.avi", avi.whole)
    for stage in STAGES:
        report = stillery.run_stage(stage, "night", archive.root, store, **options)
        if stage == "plan":
            chmod_all(archive)
        if stage == "extract":
            edit(Location.parse(archive.root), "b.avi", avi.edited)
    assert counts(report) == (4, 0, 0, 0)
    assert counts(run()) == (1, 3, 0, 0)
    assert ids(store)["a.avi"] != ids(store)["b.avi"]


def test_format_3_keeps_its_ids_until_a_file_changes(source, store, run, as_format_3, avi):
    source.write("a.avi", avi.whole)
    with as_format_3():
        run(str(source))
    old = sample_id(Version.current(source, "a.avi"))
    frames = {row["frame_id"] for row in table(store, "frames")}
    report = run(str(source))
    assert (report["to_read"], *work(report), ids(store)) == (0, 0, 0, {"a.avi": old})
    assert by_key(store, "assets")["a.avi"]["token"] == Version.current(source, "a.avi").token

    source.write("copy.avi", avi.whole)
    assert work(run(str(source))) == (1, 0)
    assert ids(store) == {"a.avi": old, "copy.avi": old}
    assert {row["frame_id"] for row in table(store, "frames")} == frames
    edit(source, "copy.avi", avi.edited)
    report = run(str(source))
    assert work(report) == (1, len(table(store, "frames")) - len(frames))
    assert ids(store)["a.avi"] == old != ids(store)["copy.avi"]


def test_format_3_tells_an_edit_from_a_chmod_or_a_move(
    archive, store, run, forget, as_format_3, avi
):
    photos = archive.clip(MORNING, 3)
    archive.photo("dated.jpg", modified=MORNING, taken=MORNING)
    archive.write("a.avi", avi.whole)
    with as_format_3():
        run()
        archive.photo("dated.jpg", modified=MORNING, taken=MORNING + timedelta(hours=1))
        assert run()["to_read"] == 0
    forget(photos[0])
    before = ids(store)
    (archive.root / photos[1]).chmod(0o640)
    archive.move("a.avi", "b.avi")
    report = run()
    assert (report["to_read"], *work(report)) == (3, 2, 0)
    assert by_key(store)["dated.jpg"]["local_time"].hour == 9
    assert ids(store)["b.avi"] == before["a.avi"]


def test_format_3_s_forgotten_recordings_stay_out_and_its_twins_part(
    source, store, run, forget, as_format_3, avi, tmp_path
):
    source.write("private.avi", avi.whole)
    for level in (1, 2):
        source.write(f"{level}.wav", memo(tmp_path, 1000 * level))
    with as_format_3():
        run(str(source))
        forget("private.avi")
    assert len(set(ids(store).values())) == 1
    source.write("copy.avi", avi.whole)
    assert run(str(source))["embedded"] == 0
    assert list(ids(store)) == ["1.wav", "2.wav"]
    assert forget("1.wav")["keys"] == ["1.wav"]
    move(source, "2.wav", "moved.wav")
    run(str(source))
    assert list(ids(store)) == ["moved.wav"]


@pytest.mark.parametrize(("meant", "kept"), [("1.wav", "moved.wav"), ("2.wav", "1.wav")])
def test_forgetting_one_of_format_3_s_twins_spares_the_other(
    archive, store, run, forget, as_format_3, tmp_path, meant, kept
):
    for level in (1, 2):
        archive.write(f"{level}.wav", memo(tmp_path, 1000 * level), MORNING + timedelta(level))
    with as_format_3():
        run()
    with pytest.raises(stillery.UsageError, match="tells them apart"):
        forget(meant)
    archive.move("2.wav", "moved.wav")
    run()
    assert kept not in forget(meant)["keys"]
    archive.move(kept, "later.wav")
    run()
    assert list(ids(store)) == ["later.wav"]
