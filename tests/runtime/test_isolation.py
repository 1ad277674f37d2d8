"""Files that crash, hang or swell their decoders, workers that die, and objects that change."""

import os
import re
import shutil
import signal
import sys
import time
from contextlib import ExitStack, closing, suppress
from functools import partial
from unittest.mock import patch

import dask
import distributed  # noqa: F401  # Its settings must be there before a test changes one.
import psutil
import pytest
from aiobotocore.response import StreamingBody
from distributed import Client, Security

import poison
import stillery
from archives import MORNING, by_key, comparable, counts, encode, picture, table
from services import BIN, HOST, free_ports, is_listening, running, s3_requests, wait_for
from stillery import StilleryError
from stillery.api import STAGES
from stillery.clocks.alignment_tasks import print_sounds
from stillery.config.settings import Settings
from stillery.errors import BadFileError
from stillery.ingest.companion_files import open_companion
from stillery.ingest.listing import list_objects
from stillery.ingest.versions import ChangedError, Version
from stillery.media.pictures import decode
from stillery.runtime.cluster import Cluster
from stillery.runtime.heartbeat import Call, fetching, watched
from stillery.runtime.isolation import DecodeGuard
from stillery.storage.bulk import Bucket
from stillery.storage.location import Location
from stillery.video.extract import _read_piece
from videos import joined_shots, write_sound, write_video

PHOTO = encode(picture(0))


@pytest.fixture
def poisoned(tmp_path, monkeypatch):
    """Processes that start from here on have decoders that can be made to fail."""
    (folder := tmp_path / "poison").mkdir()
    shutil.copyfile(poison.__file__, folder / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.syspath_prepend(folder)


def asking_for(fault, data=PHOTO):
    return data + f"POISON:{fault}".encode()


def video(folder, seed):
    return write_video(folder / "made.mp4", joined_shots([30, 30], seed)).read_bytes()


def timeless(store):
    """Scenes and themes inherit their ids from earlier runs."""
    tables = comparable(store) | {name: table(store, name) for name in ("shots", "keyframes")}
    del tables["scenes"]
    ids = {"scene_id": None, "theme_id": None}
    return {name: [row | ids for row in rows] for name, rows in tables.items()}


def cluster_on(folder, **settings):
    (folder / "lease").mkdir(exist_ok=True)
    return closing(Cluster(Settings(threads=1, **settings), Location.parse(folder)))


@pytest.mark.parametrize(
    ("fault", "verdict"),
    [("spin", "hung"), ("hog", "exhausted its decoder's memory"), ("greed", "exhausted")],
)
def test_a_child_names_the_fault(poisoned, monkeypatch, fault, verdict):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", poison.MEMORY_BYTES // 2)
    guard = DecodeGuard(0.5 if fault == "spin" else 60, is_suspect=True)
    with closing(guard), pytest.raises(BadFileError, match=f"quarantined: it {verdict}"):
        guard.call(decode, asking_for(fault), "a.jpg", 32)


def test_one_crash_or_any_number_of_kills_condemn_nothing(poisoned):
    with closing(DecodeGuard(60, is_suspect=True)) as guard:
        assert guard.call(decode, asking_for("segfault once"), "a.jpg", 32).width == 96
        with pytest.raises(BadFileError, match=r"^the file is empty"):
            guard.call(decode, b"", "a.jpg", 32)
        with pytest.raises(ChildProcessError, match="was stopped"):
            guard.call(decode, asking_for("preempt"), "a.jpg", 32)


def test_a_child_that_gets_no_cpu_is_not_hung():
    with closing(DecodeGuard(0.5, is_suspect=True)) as guard:
        child = psutil.Process(guard.call(os.getpid))
        child.suspend()
        call = Call(partial(guard.call, os.getpid))
        time.sleep(1)
        child.resume()
        assert call.result() == child.pid
    assert not child.is_running()


def test_slow_storage_and_long_work_are_progress_but_circles_are_not(tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(1 << 20))

    def read(step, pause_s):
        with watched(path.open("rb")) as file:
            with fetching():
                time.sleep(0.6)
            for number in range(500):
                file.seek(number * step)
                file.read(1)
                time.sleep(pause_s)

    assert max(Call(partial(read, 2000, 0.002)).looks(0.5)) < 0.5
    assert max(Call(partial(read, 0, 0.002)).looks(0.5)) >= 0.5


def test_poisonous_files_are_quarantined_alone(poisoned, archive, store, run, tmp_path):
    keys = archive.clip(MORNING, 12)
    archive.write("good.mp4", video(tmp_path, 1))
    archive.write("bystander.jpg", asking_for("preempt once"))
    verdicts = {
        archive.write(keys[3], asking_for("segfault")): "crashed its decoder (Segmentation fault",
        archive.write("copy.jpg", asking_for("segfault")): "crashed",
        archive.write("header.mp4", asking_for("greed", video(tmp_path, 2))): "exhausted",
        archive.write("frames.mp4", asking_for("greed in frames", video(tmp_path, 3))): "exhausted",
    }
    assert counts(run(scheduler=None, threads=2)) == (13, 0, 0, 4)
    assets = by_key(store, "assets")
    for key, verdict in verdicts.items():
        assert (assets[key]["state"], assets[key]["retry"]) == ("failed", False)
        assert assets[key]["error"].startswith(f"quarantined: it {verdict}")
    assert by_key(store).keys() == assets.keys() - verdicts.keys()
    assert counts(run(scheduler=None)) == (0, 13, 0, 4)


def test_a_worker_without_a_nanny_outlives_a_hang_and_the_next_run_a_crash(poisoned, tmp_path):
    sound = write_sound(tmp_path / "good.wav", 1).read_bytes()
    for fault in ("sleep", "segfault"):
        (tmp_path / f"{fault}.wav").write_bytes(asking_for(f"{fault} in sound", sound))

    def heard(*names):
        rows = [{"key": f"{name}.wav", "content_id": name, "heard_s": 1} for name in names]
        task = partial(print_sounds, Location.parse(tmp_path), rows)
        with cluster_on(tmp_path, scheduler=address, decode_deadline_s=2, worker_wait_s=1) as one:
            return {row["content_id"]: bool(row["marks"]) for row in next(one.run([task]))}

    def start(*words):
        quiet = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        return stack.enter_context(running([BIN / "dask", *words, *quiet], log))

    def start_worker(number):
        worker = start("worker", address, "--nthreads", 1, "--no-nanny", "--memory-limit", 0)
        wait_for(lambda: log.read_text().count("Registered to") == number)
        return worker

    (port,), log = free_ports(1), tmp_path / "dask.log"
    address = f"tcp://{HOST}:{port}"
    with ExitStack() as stack:
        start("scheduler", "--port", port)
        wait_for(lambda: is_listening(port))
        start_worker(1)
        with pytest.raises(StilleryError, match="no worker"):
            heard("segfault", "good")
        worker = start_worker(2)
        assert heard("segfault") == {"segfault": False}
        assert heard("sleep") == {"sleep": False}
        assert worker.poll() is None
        assert not worker.children()


def test_other_tasks_survive_some_deaths_and_then_fail_clearly(tmp_path):
    def die(times):
        deaths = tmp_path / str(times)
        deaths.mkdir(exist_ok=True)
        if len(list(deaths.iterdir())) < times:
            (deaths / str(os.getpid())).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return times

    no_patience = dask.config.set({"distributed.scheduler.allowed-failures": 0})
    with no_patience, cluster_on(tmp_path) as cluster:
        assert sorted(cluster.run(partial(die, times) for times in (1, 0, 0))) == [0, 0, 1]
        with pytest.raises(StilleryError, match="kept dying"):
            list(cluster.run([partial(die, 99)]))


def test_an_embedded_worker_that_cannot_start_again_is_a_plain_error(tmp_path, monkeypatch):
    with cluster_on(tmp_path, worker_wait_s=3600) as cluster:
        results = cluster.run([os.getpid, partial(time.sleep, 3600)])
        worker = psutil.Process(next(results))
        monkeypatch.setenv("PYTHONHOME", str(tmp_path))
        worker.kill()
        with pytest.raises(StilleryError, match="could not start"):
            list(results)


def test_a_frozen_embedded_worker_is_replaced(tmp_path):
    with dask.config.set({"distributed.scheduler.worker-ttl": "1s"}), cluster_on(tmp_path) as one:
        (frozen,) = one.run([os.getpid])
        psutil.Process(frozen).suspend()
        assert list(one.run([os.getpid])) != [frozen]
        assert not psutil.pid_exists(frozen)


def test_an_embedded_worker_listens_on_loopback_and_ends_with_its_driver(tmp_path):
    script = """
import os, time
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location
from stillery.config.settings import Settings
cluster = Cluster(Settings(threads=1), Location.parse("."))
print("at", cluster.pool._client.scheduler.address)
print("pid", *cluster.run([os.getpid]), flush=True)
time.sleep(600)
"""
    (tmp_path / "lease").mkdir()
    with running([sys.executable, "-c", script], log := tmp_path / "driver.log") as driver:
        worker = psutil.Process(
            int(wait_for(lambda: re.search(r"pid (\d+)\n", log.read_text()))[1])
        )
        sockets = [*driver.net_connections(), *worker.net_connections()]
        assert {one.laddr.ip for one in sockets} == {HOST}
        # Another user of the machine lacks the key.
        address = re.search(r"at (tls://\S+)", log.read_text())[1]
        for protocol, security in (("tcp", None), ("tls", Security.temporary())):
            with pytest.raises(OSError):
                Client(address.replace("tls", protocol), security=security, timeout=1)
        driver.kill()
        wait_for(lambda: has_ended(worker), 20)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture(params=["file", "s3", "memory"])
def source(request, tmp_path):
    if request.param == "s3":
        return Location.parse(request.getfixturevalue("bucket"))
    return Location.parse(f"{request.param}://{tmp_path}/source")


def listed(source, data):
    source.write("a b", data)
    return Version(source, "a b", list_objects(source)[0]["token"][0])


@pytest.mark.parametrize("size", [0, 100, 4096, (8 << 20) + 1])
def test_a_version_reads_like_its_bytes(source, size):
    version = listed(source, data := bytes(range(251)) * (size // 251) + bytes(size % 251))
    assert version == Version.current(source, "a b")
    assert (version.read(), version.read(50, size // 2)) == (data, data[size // 2 :][:50])
    with version.reading(1024) as file:
        file.seek(-min(size, 3000), os.SEEK_END)
        assert (file.read(5000), file.read(1)) == (data[-3000:], b"")


@pytest.mark.parametrize("new", [b"b" * 50_000, b"a" * 60_000, b""], ids=["same", "grown", "empty"])
def test_two_versions_are_never_mixed(source, new):
    version = listed(source, b"a" * 50_000)
    with version.reading(1024) as file:
        assert file.read(10) == b"a" * 10
        time.sleep(0.02)  # A file's time is no finer than the kernel's tick.
        source.fs.pipe_file(source.path("a b"), new)
        file.seek(40_000)
        with pytest.raises(OSError, match=r"changed|range"):
            file.read(10)
    with pytest.raises(ChangedError):
        version.read()


def test_a_picture_takes_one_request_and_a_cut_download_is_not_damage(bucket, tmp_path):
    version = listed(Location.parse(bucket), data := video(tmp_path, 1))
    with s3_requests() as requests:
        version.read()
    assert requests == [len(data)]

    async def short(*_, **__):
        return data[:-100]

    piece = {"key": "a b", "token": version.token, "start_s": 0, "end_s": 9}
    # By the quick client, and by s3fs where that one has failed.
    for quickly in ((data[:-100], len(data), version.token.partition("-")[2]), None):
        with (
            patch.object(Bucket, "download", return_value=quickly),
            patch.object(StreamingBody, "read", short),
            pytest.raises(OSError),
        ):
            _read_piece(version.source, piece, 32, 1, False)


@pytest.mark.parametrize(("role", "text"), [("log", "time,steps\n2015-04-01 08:"), ("xmp", "<x")])
def test_a_half_rewritten_log_or_sidecar_is_left_to_the_next_run(source, role, text):
    version = listed(source, b"a longer file, as it was when it was listed")
    source.write("a b", text.encode())
    assert open_companion(version, role, None).retry


@pytest.mark.parametrize("on_s3", [False, True])
def test_files_that_change_or_vanish_after_listing_are_left_to_the_next_run(
    archive, store, run, options, tmp_path, request, on_s3
):
    photos = archive.clip(MORNING, 4)
    for seed, key in enumerate(["changes.mp4", "vanishes.mp4"]):
        archive.write(f"2015/04/01/12000{seed}-{key}", video(tmp_path, seed))
    place = str(archive.root)
    if on_s3:
        place = archive.upload(*map(request.getfixturevalue, ["s3", "bucket"]))
    source = Location.parse(place)
    changed = {photos[0]: PHOTO, "2015/04/01/120000-changes.mp4": video(tmp_path, 5)}
    gone = [photos[1], "2015/04/01/120001-vanishes.mp4"]
    for name in STAGES:
        stillery.run_stage(name, "night", place, store, **options)
        if name == "plan":
            for key, data in changed.items():
                source.write(key, data)
            for key in gone:
                source.remove(key)
    assets = by_key(store, "assets")
    assert {key for key, row in assets.items() if row["retry"]} == {*changed, *gone}
    assert {assets[key]["content_id"] for key in [*changed, *gone]} == {None}
    assert list(by_key(store)) == photos[2:]
    assert counts(run(place)) == (2, 2, 2, 0)
    run(place, tmp_path / "undisturbed")
    assert timeless(store) == timeless(tmp_path / "undisturbed")
