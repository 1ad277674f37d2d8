"""A night writes what is new, and leaves a partition's other files as they are."""

from datetime import timedelta

import pytest

import stillery
from archives import MORNING, comparable, delta, files_in
from archives import table as table_of
from stillery.engine import table
from stillery.ingest import shards
from stillery.storage.location import Location

GROWING = ("pictures", "frames", "assets")


def files_of(store, name):
    rows = delta(store, name).get_add_actions(flatten=True)
    return dict(zip(rows["path"].to_pylist(), rows["num_records"].to_pylist(), strict=True))


@pytest.fixture
def no_file_is_small(monkeypatch):
    monkeypatch.setattr(table, "SMALL_FILE_BYTES", 0)


@pytest.mark.usefixtures("no_file_is_small")
def test_one_new_picture_writes_one_row(archive, store, run, forget, tmp_path):
    keys = archive.clip(MORNING, 12)
    run()
    before = {name: files_of(store, name) for name in GROWING}
    between = archive.clip(MORNING + timedelta(seconds=75), 1)
    run()
    for name, old in before.items():
        now = files_of(store, name)
        assert [rows for path, rows in now.items() if path not in old] == [1]
        assert old.keys() < now.keys()
    run(store=tmp_path / "at-once")
    grown, fresh = comparable(store), comparable(tmp_path / "at-once")
    assert [grown[name] for name in GROWING] == [fresh[name] for name in GROWING]
    assert stillery.search(store, like=between[0])[0]["key"] in keys + between

    # The day goes back to what its first file holds, and then loses a row of that.
    for gone, left in ((between[0], 12), (keys[3], 11)):
        assert forget(key=gone) == [gone]
        assert [sum(files_of(store, name).values()) for name in GROWING] == [left] * 3
        assert stillery.verify(store)["ok"]


@pytest.mark.parametrize("in_bucket", [False, True])
def test_thumbnails_are_written_once(archive, store, bucket, options, monkeypatch, in_bucket):
    monkeypatch.setattr(shards, "_LEAST_COST", 1000)
    archive.clip(MORNING, 260)
    archive.clip(MORNING + timedelta(days=1), 3)
    target = bucket if in_bucket else store
    location = Location.parse(target)
    for stage in ("plan", "extract", "merge", "analyze", "export"):
        stillery.run_stage(stage, run_id="night", source=archive.root, store=target, **options)
        if stage == "extract":
            (name,) = [name for name in (location / "staging").names() if "/pictures/" in name]
            staged = location.read(f"staging/{name}")
    first, _ = (name for name in (location / "tables/pictures").names() if "day=" in name)
    assert location.read(f"tables/pictures/{first}") == staged
    report = stillery.verify(target)
    assert (report["ok"], report["rows"]["pictures"]) == (True, 263)


def test_one_owner_among_many_redoes_few_events_and_pages(archive, store, run):
    for owner in range(300):
        archive.clip(MORNING + timedelta(seconds=7 * owner), 1, owner=f"u{owner}/")
    run()
    before, pages = table_of(store, "events"), files_in(store / "site/days")
    archive.clip(MORNING - timedelta(hours=2), 1, owner="u5/")
    run()
    now = table_of(store, "events")
    marks = {event["inputs"] for event in before}
    assert len(now) == 301 and 2 <= sum(event["inputs"] not in marks for event in now) < 10
    assert len(files_in(store / "site/days").items() - pages.items()) == 2 < len(pages)
    listed = [event["start"] for event in stillery.events(store)]
    assert listed == sorted(listed)
