"""Budgets, dry runs, re-extraction, clean-up, and the recipes for downstream readers."""

import re
from datetime import timedelta
from pathlib import Path

import pytest

import stillery
from archives import BLUE, MORNING, by_key, cli, comparable, counts, files_in, table
from stillery import UsageError
from videos import joined_shots, write_video

DAY = timedelta(days=1)


def test_a_budget_publishes_the_newest_first_until_the_backlog_is_gone(
    archive, store, run, tmp_path
):
    new, old, older = (archive.clip(MORNING - n * DAY, 3) for n in range(3))
    size = sum((archive.root / key).stat().st_size for key in new) + 100
    first = run(budget_gigabytes=size / 1e9)
    assert (counts(first), first["backlog"]) == ((3, 0, 0, 0), 6)
    assert set(by_key(store)) == set(by_key(store, "assets")) == set(new)

    # A changed file keeps its old features while it waits, and a moved one does not wait.
    before = by_key(store)[new[0]]
    archive.photo(new[0], BLUE)
    archive.move(new[1], "2001/01/01/080000.jpg")
    second = run(budget_gigabytes=1e-9)
    assert (counts(second), second["backlog"]) == ((1, 2, 1, 0), 7)
    assert by_key(store)[new[0]] == before and "2001/01/01/080000.jpg" in by_key(store)

    assert run(budget_minutes=60)["backlog"] == 0
    run(store=tmp_path / "fresh")
    assert by_key(store).keys() == by_key(tmp_path / "fresh").keys() >= {*old, *older}
    assert run()["to_read"] == 0


def test_a_time_budget_stops_after_the_first_round(archive, store, run):
    keys = archive.clip(MORNING, 40)
    report = run(budget_minutes=1e-6)
    assert (counts(report), report["backlog"]) == ((32, 0, 0, 0), 8)
    assert set(by_key(store)) == set(keys[8:])


def test_a_dry_run_counts_and_writes_nothing(archive, store, run, model):
    keys = archive.clip(MORNING, 5)
    size = sum((archive.root / key).stat().st_size for key in keys)
    assert run(dry_run=True).items() >= {"to_read": 5, "bytes": size, "unchanged": 0}.items()
    assert not store.exists()
    run()
    archive.remove(keys[0])
    archive.clip(MORNING + DAY, 2)
    before = files_in(store)
    result = cli("run", archive.root, "--store", store, "--model", model, "--dry-run")
    assert "6 listed, 4 unchanged, 1 removed" in result.stdout and "read 2 files" in result.stdout
    assert files_in(store) == before


def test_a_range_is_extracted_again(archive, store, run):
    archive.clip(MORNING, 2), archive.clip(MORNING + DAY, 3)
    write_video(archive.root / "20150402_120000.mp4", joined_shots([20, 20]))
    run(precision="bfloat16")
    before, shots = by_key(store), table(store, "shots")
    report = run(precision="float32", reextract_since="2015-04-02")
    assert (counts(report), report["embedded"]) == ((4, 2, 0, 0), 5)
    changed = {
        key for key, row in by_key(store).items() if row["embedding"] != before[key]["embedding"]
    }
    assert changed == {key for key, row in before.items() if row["day"] == "2015-04-02"}
    assert table(store, "shots") == shots and len(table(store, "frames")) == 7
    assert run()["to_read"] == 0
    with pytest.raises(UsageError, match="year first"):
        run(reextract_until="02/04/2015")


def test_downstream_readers_see_changes_until_old_runs_are_cleaned(archive, store, options, run):
    page = (Path(__file__).parents[2] / "docs/downstream.md").read_text()
    exec(re.findall(r"```python(.*?)```", page, re.DOTALL)[-1], recipe := {})
    gone, moved, _ = archive.clip(MORNING, 3)
    run()
    ids = {key: row["frame_id"] for key, row in by_key(store).items()}
    archive.remove(gone)
    archive.move(moved, renamed := "2015/04/01/080031.jpg")
    added = archive.clip(MORNING + DAY, 1)
    run()
    archive.clip(MORNING + 2 * DAY, 1)
    for stage in ("plan", "extract", "merge"):
        stillery.run_stage(stage, "unpublished", archive.root, store, **options)

    upserts, deletions, number = recipe["changes"](store, since=1)
    assert (set(upserts["key"]), list(deletions["frame_id"])) == ({renamed, *added}, [ids[gone]])
    assert number == 2 and recipe["changes"](store, since=2)[0].is_empty()

    with pytest.raises(stillery.StilleryError, match="using this store"):
        stillery.clean(store)
    for stage in ("analyze", "export"):
        stillery.run_stage(stage, "unpublished", archive.root, store, **options)
    assert stillery.clean(store)["files"] == 0
    tables = comparable(store)
    report = stillery.clean(store, keep_days=0)
    assert report["files"] > 0 and report["oldest_run"] == 3
    assert len(list(store.glob("tables/frames/day=*/*.parquet"))) == 3
    assert comparable(store) == tables
    archive.clip(MORNING + 3 * DAY, 1)
    assert counts(run()) == (1, 4, 0, 0)


def test_moves_and_re_extraction_never_wait(archive, store, run):
    archive.clip(MORNING, 4)
    run()
    archive.move("2015", "DCIM/2015")
    moved = run(budget_gigabytes=1e-9, budget_minutes=1e-6)
    assert (counts(moved), moved["embedded"], moved["backlog"]) == ((4, 0, 4, 0), 0, 0)
    assert run(budget_gigabytes=1e-9, reextract_since="2015-04-01")["embedded"] == 4


def test_files_that_cannot_be_fetched_do_not_hold_up_a_backfill(archive, store, options, run):
    (newest,) = archive.clip(MORNING + DAY, 1)
    older = archive.clip(MORNING, 2)
    run(include=older[0])
    budget = options | {"budget_gigabytes": 1e-9}
    for stage in stillery.api.STAGES:
        report = stillery.run_stage(stage, "flaky", archive.root, store, **budget)
        if stage == "plan":
            archive.move(newest, "away.txt")
    archive.move("away.txt", newest)
    assert report["unread"] == 1
    run(budget_gigabytes=1e-9)
    assert set(by_key(store)) == set(older)


def test_a_budget_holds_for_videos_that_a_dead_run_has_probed(archive, store, options, run):
    keys = [f"2015040{day}_120000.mp4" for day in (1, 2, 3)]
    for seed, key in enumerate(keys):
        write_video(archive.root / key, joined_shots([10], seed))
    for stage in ("plan", "extract"):
        stillery.run_stage(stage, "dead", archive.root, store, **options)
    for stage in stillery.api.STAGES:
        report = stillery.run_stage(
            stage, "dead", archive.root, store, budget_gigabytes=1e-9, **options
        )
    assert (report["backlog"], report["failed"], list(by_key(store, "assets"))) == (2, 0, keys[2:])
