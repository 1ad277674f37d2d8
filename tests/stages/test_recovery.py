"""Runs that die, repeat a stage or meet another run."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil
import pyarrow.parquet as pq
import pytest

import stillery
from archives import BLUE, MORNING, comparable, counts, table
from services import dask_cluster, kill_tree, wait_for
from stillery import StilleryError, UsageError
from stillery.api import STAGES
from stillery.frames import merge
from stillery.stages import runner
from stillery.storage import lease
from stillery.storage.delta import Log


@pytest.fixture
def stage(archive, store, options):
    def stage(name, run_id="night"):
        return stillery.run_stage(name, run_id, archive.root, store, **options)

    return stage


def test_a_killed_run_resumes_at_once_without_redoing_shards(archive, store, run, model, tmp_path):
    archive.clip(MORNING, 1000)
    command = [sys.executable, "-m", "stillery", "run", archive.root, "--store", store]
    process = psutil.Popen([*command, "--model", model, "--threads", "1"])
    shards = partial(store.glob, "staging/*/files/*.parquet")
    wait_for(lambda: sum(pq.read_metadata(one).num_rows for one in shards()) >= 60, pause=0.005)
    kill_tree(process)
    assert stillery.status(store)["last_run"] is None

    report = run()
    assert report["resumed"] >= 60
    assert report["embedded"] == report["extracted"] == 1000 - report["resumed"]
    run(store=tmp_path / "undisturbed")
    assert comparable(store) == comparable(tmp_path / "undisturbed")


def test_every_stage_can_be_repeated(archive, store, run, stage, tmp_path):
    archive.clip(MORNING, 6)
    for name in STAGES:
        first, second = stage(name), stage(name)
        assert first | {"seconds": 0} == second | {"seconds": 0}
    assert counts(second) == (6, 0, 0, 0)
    assert len(table(store, "runs")) == 1
    run(store=tmp_path / "once")
    assert comparable(store) == comparable(tmp_path / "once")


@pytest.mark.parametrize("stages_done", [3, 4])
def test_an_unpublished_run_is_invisible_and_is_undone(
    archive, store, run, stage, monkeypatch, stages_done
):
    archive.clip(MORNING, 4)
    run()
    tables, events = comparable(store), stillery.events(store)
    extra = archive.clip(MORNING.replace(hour=12), 4, BLUE)
    monkeypatch.setattr(lease, "LIFETIME_S", 0)
    for name in STAGES[:stages_done]:
        stage(name)
    assert len(table(store, "frames")) == 8
    assert stillery.events(store) == events
    assert stillery.status(store)["counts"]["assets"] == 4

    archive.remove(*extra)
    assert counts(run()) == (0, 4, 0, 0)
    assert comparable(store) == tables
    with pytest.raises(StilleryError, match="taken over"):
        stage(STAGES[stages_done])


@pytest.mark.parametrize(
    ("name", "method", "wakes_before"),
    [("frames", "swap", "merge"), ("runs", "overwrite", "extract")],
)
def test_a_commit_that_lands_after_a_takeover_is_never_published(
    archive, store, run, stage, monkeypatch, name, method, wakes_before
):
    kept = archive.clip(MORNING, 2)
    run()
    extra = archive.clip(MORNING.replace(day=2), 2, BLUE)
    commit, paused = getattr(Log, method), []

    def pause(log, *arguments):
        if log.name != name:
            return commit(log, *arguments)
        paused.append(partial(commit, log, *arguments))
        patch.setattr(lease.Lease, "_write", lambda *_: None)
        raise StilleryError("paused")

    with monkeypatch.context() as patch:
        patch.setattr(Log, method, pause)
        with pytest.raises(StilleryError, match="paused"):
            run()

    def waking(function):
        def wake(*arguments):
            while paused:
                with suppress(StilleryError):
                    paused.pop()()
            return function(*arguments)

        return wake

    # In merge, it lands once `restore` has looked, and before the log is opened.
    monkeypatch.setattr(merge, "filtered", waking(merge.filtered))
    if wakes_before == "extract":
        monkeypatch.setitem(runner.STAGES, "extract", waking(runner.extract))
    archive.remove(*extra)
    kept += archive.clip(MORNING.replace(day=3), 1)
    for one in STAGES:
        stage(one)
    assert not paused
    assert sorted(stillery.table(store, "frames").collect()["key"]) == kept
    assert [row["run_id"] for row in table(store, "runs")][1:] == ["night"]
    assert stillery.verify(store)["ok"]


def test_a_store_is_reserved_between_stages(archive, run, stage):
    archive.clip(MORNING, 2)
    stage("plan")
    with pytest.raises(StilleryError, match="The run night is using this store"):
        run()
    with pytest.raises(UsageError, match="extract stage"):
        stage("merge")


def test_a_deleted_site_comes_back(archive, store, run):
    archive.clip(MORNING, 2)
    run()
    page = store / "site/days/2015-04-01.html"
    before = page.read_bytes()
    page.unlink()
    run()
    assert page.read_bytes() == before


def test_losing_the_scheduler_is_a_plain_error(archive, store, run, tmp_path):
    archive.clip(MORNING, 1000)
    with ThreadPoolExecutor(1) as pool:
        with dask_cluster(tmp_path, threads=1) as address:
            running = pool.submit(run, scheduler=address)
            wait_for(lambda: list(store.glob("staging/*/*/*.parquet")), pause=0.005)
        with pytest.raises(StilleryError, match="scheduler went away"):
            running.result(timeout=120)
