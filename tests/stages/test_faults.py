"""A short fault campaign, and single faults in storage."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pytest

import stillery
from conftest import S3_PORT
from faults_proxy import proxy
from services import HOST
from stillery import StilleryError
from stillery.engine.cleaning import clean_store
from stillery.engine.store import Store
from stillery.stages.catalog import CATALOG
from stillery.storage import lease, s3
from stillery.storage.delta import Log
from stillery.storage.failures import storage_errors
from stillery.storage.files import DataFile, read_parquet, write_parquet
from stillery.storage.lease import Lease
from stillery.storage.location import Location


def test_a_short_campaign():
    kinds = ["killed worker", "killed driver", "cut after a write", "full disk", "changed object"]
    script = Path(__file__).parents[2] / "benchmarks/faults.py"
    # With this seed the trials share their undisturbed runs.
    command = [sys.executable, script, "--seed", "181", "--runs", "5", "--kinds", *kinds]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    _, _trials, _disk, _s3, hit, *_, wrong = result.stdout.splitlines()[-1].split()
    assert int(hit) >= 4
    assert wrong == "0"


@pytest.fixture
def spoilt(bucket, monkeypatch):
    """A place in a bucket, whose next requests that match a pattern meet these faults."""

    def spoilt(pattern, *faults):
        left = list(faults)

        def decide(request):
            return left.pop(0) if left and re.search(pattern, request) else None

        port = stack.enter_context(proxy(S3_PORT, decide))
        options = {"endpoint_url": f"http://{HOST}:{port}", "skip_instance_cache": True}
        filesystem = s3.S3(**s3.connect().storage_options | options)
        monkeypatch.setattr("stillery.storage.location._filesystem", lambda _: filesystem)
        return Location.parse(bucket)

    with ExitStack() as stack:
        yield spoilt


def test_a_read_outlasts_passing_faults(spoilt):
    place = spoilt("^GET", "500", "truncate", "503", "truncate", "cut", "truncate")
    place.write("a", data := bytes(range(256)) * 99)
    assert place.read("a") == data


def test_a_listing_outlasts_passing_faults(spoilt):
    place = spoilt("list-type", "truncate", "cut", "503")
    place.write("a/b", b"")
    assert place.names() == ["a/b"]


def test_a_lasting_fault_is_a_plain_error(spoilt, monkeypatch):
    monkeypatch.setattr(s3, "_PAUSES_S", [0])
    place = spoilt("^GET", "truncate", "truncate")
    write_parquet(place, "a", pa.table({"a": range(99)}))
    with pytest.raises(StilleryError, match="Storage failed"), storage_errors():
        read_parquet(place, "a")


@pytest.mark.parametrize("fault", ["cut after", "500 after"])
def test_a_create_whose_answer_was_lost_is_known_as_ours(spoilt, fault):
    place = spoilt("^PUT", fault, fault)
    assert place.create("a", b"")
    assert not place.create("a", b"")


def test_a_commit_whose_answer_was_lost_is_made_once(spoilt):
    place = spoilt("^PUT.*01.json", "500 after")
    log = Log.create(place, "one", pa.schema({"a": pa.int64()}), None)
    log.swap([DataFile("one", "", "a.parquet", 1, 1)], [])
    assert (log.version, len(log.files())) == (1, 1)


def test_a_server_that_ignores_conditions_is_refused(spoilt, archive):
    store = spoilt("/lease/.*if-none-match", None, "unconditional")
    with pytest.raises(StilleryError, match="ignores conditional writes"):
        stillery.run(archive.root, str(store))
    assert not Lease.is_held(store)


@pytest.fixture
def place(store):
    return Store.open_or_create(Location.parse(store)).location


def test_a_lease_is_held_until_its_run_ends(place):
    assert not Lease.is_held(place)
    for starts_run in (True, False):
        with Lease(place, "night").held(starts_run=starts_run, ends_run=not starts_run):
            assert Lease.is_held(place)
        assert Lease.is_held(place) == starts_run


def test_a_lease_that_could_not_be_given_back_bars_nobody(spoilt):
    place = spoilt(r"^PUT .*json$", "403")
    with Lease(place, "first").held(starts_run=True, ends_run=True):
        pass
    assert not Lease.is_held(place)


def test_of_a_woken_holder_and_its_successor_one_goes_on(place, monkeypatch):
    sleeper = Lease(place, "sleeper")
    with sleeper.held(starts_run=True, ends_run=True):
        later = time.time() + lease.LIFETIME_S + 1
        monkeypatch.setattr(time, "time", lambda: later)
        create = Location.create

        def wake_just_before(*arguments):
            monkeypatch.setattr(Location, "create", create)
            sleeper.check()
            return create(*arguments)

        monkeypatch.setattr(Location, "create", wake_just_before)
        successor = Lease(place, "successor").held(starts_run=True, ends_run=True)
        with pytest.raises(StilleryError, match="Another run"), successor:
            pass
        sleeper.check()


def test_a_damaged_lease_or_a_stray_file_bars_nobody(place):
    place.write("lease/000000000007.json", b"")
    place.write("lease/Thumbs.db", b"")
    with Lease(place, "night").held(starts_run=True, ends_run=True):
        assert Lease.is_held(place)


def test_only_dead_writers_unfinished_files_are_removed(place):
    place.write(dead := f"tables/frames/.{'0' * 32}.partial", b"private")
    with place.writing("decisions/a") as file:
        file.write(b"half")
        file.flush()
        clean_store(Store(place), CATALOG, keep_days=0)
    assert place.read("decisions/a") == b"half"
    assert not place.exists(dead)


def test_a_file_is_on_the_disk_before_it_has_its_name(place, monkeypatch):
    named = []
    monkeypatch.setattr(os, "fsync", lambda _: named.append(place.exists("a")))
    place.write("a", b"1")
    assert named == [False, True]


def test_damaged_files_are_named(place):
    place.write("a.parquet", b"not Parquet at all")
    with pytest.raises(StilleryError, match=r"a\.parquet is damaged"), storage_errors():
        read_parquet(place, "a.parquet")
    place.write("stillery.json", b"")
    with pytest.raises(StilleryError, match=r"stillery\.json is damaged"):
        stillery.status(str(place))
