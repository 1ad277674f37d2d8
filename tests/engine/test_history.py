"""Old runs leave the store on time, and nothing that is still needed goes with them."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import count
from unittest.mock import Mock

import polars as pl
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from archives import files_in, table
from stillery import StilleryError
from stillery.classifiers.tables import CLIP_FEATURES, CLIP_SCORES
from stillery.engine import cleaning, writer
from stillery.engine.caches import Cache
from stillery.engine.cleaning import clean_store, remove_history
from stillery.engine.store import Snapshot, Store
from stillery.engine.table import Catalog
from stillery.engine.writer import Writer
from stillery.frames.tables import PICTURES
from stillery.ingest.tables import ASSETS
from stillery.models.recipe import Recipe
from stillery.recognition.tables import DETECTIONS
from stillery.storage.delta import Log
from stillery.storage.lease import Lease
from stillery.storage.location import Location

RECIPE = Recipe("model", "revision", 1)
CATALOG = Catalog((ASSETS, PICTURES, DETECTIONS, CLIP_SCORES), (CLIP_FEATURES,))
EVERYTHING = pl.lit(True)


class Nights:
    """Runs that write two tables and nothing else, a day apart. An id is `DAY-NAME`."""

    def __init__(self, place, clock):
        self.store = Store.open_or_create(Location.parse(place))
        self.location, self.clock = self.store.location, clock

    @contextmanager
    def writing(self, ids):
        self.clock.now.return_value += timedelta(days=1)
        lease = Lease(self.location, "night")
        with lease.held(starts_run=True, ends_run=True):
            writing = Writer(self.store, lease)
            writing.restore([ASSETS, PICTURES], self.store.published())
            versions = {}
            if set(ids) != set(self.store.published().read(ASSETS)["content_id"]):
                cleaning.note_writing(self.location)
            for one, column in ((ASSETS, "content_id"), (PICTURES, "picture_id")):
                rows = [{column: name, one.partition: name.partition("-")[0]} for name in ids]
                rows = pl.DataFrame(rows, pl.DataFrame(one.schema.empty_table()).schema)
                versions[one.name] = writing.replace(one, rows)
            yield writing, lease, versions

    def run(self, *ids, keep_days=3, recipe=RECIPE):
        with self.writing(ids) as (writing, lease, versions):
            facts = {"finished": self.clock.now(), "counts": {}, "skipped": {}, "seconds": {}}
            writing.publish(facts | asdict(recipe) | {"versions": versions})
            return remove_history(self.store, CATALOG, lease, keep_days)

    def die(self, *ids):
        with self.writing(ids):
            pass

    def ids_of(self, number):
        (run,) = [run for run in self.store.runs().to_pylist() if run["number"] == number]
        tables = Snapshot(self.location, json.loads(run["versions"]))
        assert set(tables.read(PICTURES)["picture_id"]) == set(tables.read(ASSETS)["content_id"])
        return set(tables.read(ASSETS)["content_id"])

    def cache(self, name):
        Cache(DETECTIONS).add(self.location, [{"picture_id": name}])
        Cache(CLIP_SCORES).add(self.location, [{"content_id": name}])
        self.location.write(f"cache/clips/{name}/sound.parquet", b"features")

    def cached(self):
        pictures = set(Cache(DETECTIONS).read(self.location, EVERYTHING)["picture_id"])
        assert pictures == set(Cache(CLIP_SCORES).read(self.location, EVERYTHING)["content_id"])
        assert pictures == {name.split("/")[0] for name in (self.location / "cache/clips").names()}
        return pictures


@pytest.fixture
def clock(monkeypatch):
    clock = Mock(now=Mock(return_value=datetime(2020, 1, 1, tzinfo=UTC)))
    monkeypatch.setattr(cleaning, "datetime", clock)
    return clock


@pytest.fixture
def nights(store, clock):
    return Nights(store, clock)


def traces(store, word):
    def text(path):
        is_table = path.suffix == ".parquet" and "tables" in path.parts
        return f"{path} {path.read_bytes()} {is_table and pq.ParquetFile(path).read().to_pylist()}"

    folders = [path for path in store.rglob(f"*{word}*") if path.is_dir()]
    return folders + [path for path in files_in(store) if word in text(path)]


def test_kept_runs_stay_readable_and_the_store_stops_growing(nights, store):
    rng, ids, published = random.Random(0), {"0-first"}, {}
    for number in range(1, 21):
        if rng.random() < 0.2:
            nights.die("1-unpublished")
        if rng.random() < 0.8:
            ids = {*rng.sample(sorted(ids), min(len(ids), 4)), f"{rng.randrange(3)}-{number}"}
        published[number] = ids
        oldest = nights.run(*ids)["oldest_run"]
        days = {run["number"]: run["finished"] for run in nights.store.runs().to_pylist()}
        current = [n for n in days if n == number or (days[number] - days[n + 1]).days < 3]
        assert oldest == current[0]
        assert [nights.ids_of(n) for n in current] == [published[n] for n in current]
        assert {row["content_id"] for row in table(store, "assets")} == ids
        assert len(files_in(store)) < 55


def test_a_deleted_file_leaves_the_history_and_the_caches_on_time(nights, store):
    nights.run("1-kept", "1-secret", "2-secret", keep_days=8)
    for name in ("1-kept", "1-secret", "2-secret"):
        nights.cache(name)
    for _ in range(8):
        nights.run("1-kept", keep_days=8)
    assert nights.cached() == nights.ids_of(1) == {"1-kept", "1-secret", "2-secret"}
    # This night falls between two sweeps.
    assert nights.run("1-kept", keep_days=8)["oldest_run"] == 2
    assert traces(store, "secret") == [] and nights.cached() == {"1-kept"}
    assert not (store / "tables/pictures/day=2").exists()


def test_an_ordinary_night_opens_only_the_logs_that_have_expired_entries(nights, monkeypatch):
    for ids in (["1-a"], ["1-b"], ["1-b"], ["1-b"], ["1-b"]):
        nights.run(*ids, keep_days=3)
    monkeypatch.setattr(Log, "open", opening := Mock(wraps=Log.open))
    with nights.writing(["1-b"]) as (_, lease, _):
        opening.reset_mock()
        before = files_in(nights.location.root)
        assert remove_history(nights.store, CATALOG, lease, 3)["files"] == 0
        Writer(nights.store, lease).restore([ASSETS, PICTURES], nights.store.published())
        assert files_in(nights.location.root) == before
    assert {call.args[1] for call in opening.call_args_list} == {"runs"}


def test_sweeps_leave_the_tables_alone_while_no_run_writes(nights, store, monkeypatch):
    for _ in range(6):
        nights.run("1-a", "2-a", keep_days=2)
    nights.cache("1-a"), nights.cache("2-a")
    monkeypatch.setattr(cleaning, "_sweep", sweep := Mock(wraps=cleaning._sweep))
    for _ in range(6):
        nights.run("1-a", "2-a", keep_days=2)
    assert not sweep.called and len(list(store.glob("tables/runs/*.parquet"))) <= 4
    assert nights.cached() == {"1-a", "2-a"}
    assert len(Log.open(nights.location, "detections").files()) == 1
    nights.die("3-secret")
    nights.run("1-a", "2-a", keep_days=2)
    assert not list(store.glob("tables/assets/month=3/*"))


def littered(nights, store):
    nights.run("1-kept", "1-secret", "2-secret", recipe=(old := Recipe("model", "old", 1)))
    for name in ("1-kept", "1-secret"):
        nights.cache(name)
    nights.run("1-kept")
    nights.die("1-kept", "3-secret")
    for recipe in (old, RECIPE):
        nights.location.write(f"cache/prompts/{recipe.id}-0.parquet", b"prompts")
    orphan = next(store.glob("tables/pictures/day=3/*"))
    shutil.copy(orphan, orphan.with_name("uncommitted.parquet"))
    shutil.copy(orphan, orphan.with_name(f".{'0' * 32}.partial"))
    for file in list(store.glob("tables/detections/*.parquet")):
        if traces_in(file):
            shutil.copy(file, file.with_name("uncommitted.parquet"))


def traces_in(file):
    return "secret" in str(pq.read_table(file))


def assert_only_the_last_run_is_left(nights, store):
    assert traces(store, "secret") == [] and nights.cached() == {"1-kept"}
    assert [path.name for path in store.glob("cache/prompts/*")] == [f"{RECIPE.id}-0.parquet"]
    assert sorted(os.listdir(store / "tables/pictures")) == ["_delta_log", "day=1"]
    for name in ("assets", "pictures", "detections", "clip_scores"):
        assert len(table(store, name)) == pl.read_delta(store / "tables" / name).height == 1


def test_with_no_days_kept_only_the_published_run_can_be_recovered(nights, store):
    littered(nights, store)
    assert clean_store(nights.store, CATALOG, 0)["oldest_run"] == 2
    assert_only_the_last_run_is_left(nights, store)
    assert len(list(store.glob("tables/runs/*.parquet"))) == 1
    with pytest.raises(Exception, match="version"):
        DeltaTable(store / "tables/assets", version=1)
    # More days later on bring nothing back, and the tables can still be written.
    assert nights.run("1-kept", "4-new", keep_days=100)["oldest_run"] == 2
    nights.cache("4-new")
    assert clean_store(nights.store, CATALOG, 100)["oldest_run"] == 2
    assert nights.ids_of(2) == {"1-kept"} and nights.ids_of(3) == nights.cached()


@pytest.mark.parametrize("removals", range(1, 36, 5))
def test_the_next_run_finishes_a_cleaning_that_was_killed(nights, store, monkeypatch, removals):
    littered(nights, store)
    remove, calls = Location.remove, count()

    def dying(location, name):
        if next(calls) >= removals and "lease" not in location.root.rpartition("/")[2]:
            raise KeyboardInterrupt
        remove(location, name)

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Location, "remove", dying)
        clean_store(nights.store, CATALOG, 0)
    assert nights.ids_of(2) == {"1-kept"}
    nights.run("1-kept", keep_days=7)
    assert_only_the_last_run_is_left(nights, store)


def test_caches_are_compacted_while_others_add_and_read(nights, store):
    ids = [f"1-{number}" for number in range(24)]
    nights.run(*ids)

    def add(name):
        Cache(DETECTIONS).add(nights.location, [{"picture_id": name}])
        assert Cache(DETECTIONS).read(nights.location, pl.col("picture_id") == name).height

    add(ids[0])
    with ThreadPoolExecutor(2) as pool:
        added = [pool.submit(add, name) for name in ids[1:]]
        while not all(one.done() for one in added):
            clean_store(nights.store, CATALOG, 0)
    assert [one.exception() for one in added if one.exception()] == []
    clean_store(nights.store, CATALOG, 0)
    assert sorted(row["picture_id"] for row in table(store, "detections")) == sorted(ids)
    assert len(Log.open(nights.location, "detections").files()) == 1


@pytest.mark.parametrize("starts", ["clean", "add"])
def test_no_row_is_lost_when_adding_and_compacting_cross(nights, store, monkeypatch, starts):
    nights.run("1-a", "1-b", "1-c")
    nights.cache("1-a"), nights.cache("1-b")

    def add():
        Cache(DETECTIONS).add(nights.location, [{"picture_id": "1-c"}])

    def clean():
        clean_store(nights.store, CATALOG, 0)

    first, second = (clean, add) if starts == "clean" else (add, clean)
    commit, interruptions = Log.commit, [second]

    def interrupted(log, *arguments):
        if log.name == "detections" and interruptions:
            interruptions.pop()()
        commit(log, *arguments)

    monkeypatch.setattr(Log, "commit", interrupted)
    first()
    assert not interruptions
    assert sorted(row["picture_id"] for row in table(store, "detections")) == ["1-a", "1-b", "1-c"]


def test_the_list_of_runs_is_bounded_and_goes_on_counting(nights, monkeypatch):
    monkeypatch.setattr(writer, "MOST_RUNS", 3)
    for _ in range(5):
        nights.run("1-a", keep_days=100)
    assert nights.store.runs()["number"].to_pylist() == [3, 4, 5]


@pytest.mark.parametrize("lost", ["runs", "assets/_delta_log"])
def test_cleaning_a_damaged_store_keeps_its_data(nights, store, lost):
    nights.run("1-a")
    shutil.rmtree(store / "tables" / lost)
    with suppress(StilleryError):
        clean_store(nights.store, CATALOG, 7)
    assert len(list(store.glob("tables/assets/month=1/*"))) == 1


def test_history_is_removed_in_a_bucket(bucket, clock):
    nights = Nights(f"{bucket}/store", clock)
    nights.run("1-kept", "2-secret")
    nights.cache("1-kept"), nights.cache("2-secret")
    nights.run("1-kept")
    nights.die("1-kept", "3-secret")
    assert nights.run("1-kept", keep_days=1)["oldest_run"] == 2
    assert nights.cached() == nights.ids_of(2) == {"1-kept"}
    assert {name[:5] for name in (nights.location / "tables/pictures").names()} == {
        "_delt",
        "day=1",
    }
    assert len(table(nights.location, "pictures")) == 1
