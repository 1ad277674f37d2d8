"""What a run spares itself, counted and not timed, and that it loses nothing by it."""

import subprocess
import sys
from collections import Counter
from datetime import timedelta
from unittest.mock import Mock, patch

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable

import stillery
from archives import MORNING
from services import s3_requests
from stillery import StilleryError
from stillery.engine.store import Snapshot, Store
from stillery.engine.writer import Writer
from stillery.ingest.shards import Pace, file_shards
from stillery.models.recipe import Recipe
from stillery.privacy.tables import SETTINGS
from stillery.stages.catalog import CATALOG
from stillery.storage.delta import DeltaError, Log
from stillery.storage.files import read_parquet, stream_parquet, write_parquet
from stillery.storage.lease import Lease
from stillery.storage.location import Location


def test_a_night_opens_no_table_twice_and_leaves_them_all(archive, run, bucket, monkeypatch):
    archive.clip(MORNING, 3)
    run(store=bucket)
    assert all(Log.open(Location.parse(bucket), table.name) for table in CATALOG.versioned)
    archive.clip(MORNING + timedelta(days=1), 3)
    monkeypatch.setattr(Log, "open", opening := Mock(wraps=Log.open))
    run(store=bucket)
    opened = Counter(call.args[1] for call in opening.call_args_list)
    assert {opened[table.name] for table in CATALOG.versioned} == {1}


def test_an_idle_night_asks_no_more_of_a_larger_store(archive, run, bucket, scheduler):
    def idle_night():
        with s3_requests() as requests, patch.object(Log, "open", wraps=Log.open) as opening:
            report = run(store=bucket, private_zones=zones)
        assert (report["extracted"], report["withheld"]) == (0, months + 1)
        return len(requests), opening.call_count

    zones, costs, months = {"night": {"hours": "22-23"}}, [], 0
    for more in (1, 4):
        for month in range(months, months := months + more):
            day = MORNING + timedelta(days=31 * month)
            keys = archive.clip(day, 2) + archive.clip(day.replace(hour=22), 1)
        run(store=bucket, private_zones=zones)
        if not costs:
            stillery.forget(bucket, key=keys[0], yes=True, scheduler=scheduler)
            run(store=bucket, private_zones=zones)
        costs.append(idle_night())
    assert costs[0] == costs[1] and costs[1][1] < 10


def test_a_night_with_nothing_new_imports_no_cluster_or_model(archive, store, run, model):
    archive.clip(MORNING, 2)
    run()
    command = [sys.executable, "-X", "importtime", "-m", "stillery", "run", archive.root]
    result = subprocess.run(
        [*command, "--store", store, "--model", model], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"dask", "torch", "sklearn", "scipy.special", "huggingface_hub", "av"}


@pytest.fixture
def writer(store):
    opened = Store.open_or_create(Location.parse(store))
    with (lease := Lease(opened.location, "night")).held(starts_run=True, ends_run=True):
        yield Writer(opened, lease)


def settings_in(*parts):
    return pl.DataFrame({"name": parts, "value": parts, "is_partial": False, "part": parts})


def test_background_commits_come_to_what_was_promised(writer, store):
    with writer.overlapping():
        versions = [writer.replace(SETTINGS, settings_in(*one)) for one in ("ca", "abc", "b", "b")]
        promised = [writer.snapshot({"settings": one}).files(SETTINGS) for one in versions]
    assert versions == [1, 2, 3, 3]
    for version, files in zip(versions, promised, strict=True):
        stored = Snapshot(Location.parse(store), {"settings": version}).files(SETTINGS)
        assert list(stored.items()) == list(files.items())


def test_a_background_commit_that_is_overtaken_or_has_lost_the_lease_fails(writer, store):
    writer.replace(SETTINGS, settings_in("a"))
    DeltaTable(store / "tables/settings").alter.set_table_description("by another program")
    with pytest.raises((StilleryError, DeltaError)), writer.overlapping():
        writer.replace(SETTINGS, settings_in("b"))
    Location.parse(store).write("lease/000000000009.json", b"")
    with pytest.raises(StilleryError, match="does not hold"), writer.overlapping():
        writer.replace(SETTINGS, settings_in("c"))


@pytest.mark.parametrize(("rows", "most_requests"), [(0, 1), (100, 1), (20_000, 2), (200_000, 2)])
def test_parquet_in_a_bucket_takes_few_requests(bucket, rows, most_requests):
    place, numbers = Location.parse(bucket), np.random.default_rng(0).random((2, rows))
    write_parquet(place, "a", table := pa.table({"x": numbers[0], "y": numbers[1]}))
    for columns in (["x"], ["y"], ["x", "y"]):
        with s3_requests() as requests:
            assert read_parquet(place, "a", columns) == table.select(columns)
        assert len(requests) <= most_requests
    assert pa.concat_tables(stream_parquet(place, "a", ["x", "y"])) == table
    with pytest.raises(FileNotFoundError):
        read_parquet(place, "absent")
    with s3_requests() as requests:
        assert (place / "nothing").names() == []
    assert len(requests) <= 1


@pytest.mark.parametrize(
    ("files", "rate", "longest", "last"),
    [(20, 16, 8, 8), (9600, 16, 160, 8), (420_000, 1000, 4096, 250)],
)
def test_shards_follow_the_rate_and_the_last_are_short(files, rate, longest, last):
    keys = [f"{number:06}.jpg" for number in range(files)]
    work = pl.DataFrame({"key": keys, "token": keys}).with_columns(size=0, is_recording=False)
    pace, shards = Pace(), []
    for shard in file_shards(work, Location("memory", "a"), lambda left: pace.next_cost(left, 2)):
        pace.note(shard.height, shard.height / rate)
        shards.append(shard["key"])
    assert pl.concat(shards).to_list() == keys
    sizes = pl.Series(map(len, shards))
    assert (sizes.max(), sizes.tail(8).max()) == (longest, last)


def test_a_pinned_model_is_fetched_only_until_it_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    (folder := tmp_path / "models--maker--model/snapshots/0abc").mkdir(parents=True)
    monkeypatch.setattr("huggingface_hub.snapshot_download", fetch := Mock(return_value=folder))
    configs = [f"{part}config.json" for part in ("", "preprocessor_", "tokenizer_")]
    for name in (*configs, "tokenizer.json", "model.safetensors"):
        assert Recipe("maker/model", "0abc").folder() == folder
        (folder / name).touch()
    assert Recipe("maker/model", "0abc").folder() == folder
    assert fetch.call_count == 5
