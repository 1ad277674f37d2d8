"""The main job, night after night."""

import io
import shutil
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pytest
from PIL import Image

import stillery
from archives import (
    BLUE,
    GREEN,
    MORNING,
    RED,
    by_key,
    comparable,
    counts,
    delta,
    encode,
    files_in,
    picture,
    save_tiny_model,
    table,
)
from stillery import StilleryError, UsageError

DAY = timedelta(days=1)


def test_photos_become_frames_and_events(archive, store, run):
    kitchen = archive.clip(MORNING, 12, RED)
    street = archive.clip(MORNING + timedelta(minutes=6), 12, BLUE)
    before = files_in(archive.root)
    assert counts(run()) == (24, 0, 0, 0)

    frame = by_key(store)[kitchen[1]]
    assert frame["local_time"] == datetime(2015, 4, 1, 8, 0, 30)
    assert (frame["time_source"], frame["utc_time"], frame["day"]) == ("name", None, "2015-04-01")
    assert (frame["width"], frame["height"], frame["owner"]) == (96, 72, "default")
    assert np.linalg.norm(frame["embedding"]) == pytest.approx(1, abs=1e-5)
    events = stillery.events(store)
    assert [event["keys"] for event in events] == [kitchen, street]
    assert (events[1]["start"], events[1]["end"]) == ("2015-04-01T08:06:00", "2015-04-01T08:11:30")
    assert all(set(event["keyframes"]) < set(event["keys"]) for event in events)
    assert files_in(archive.root) == before


def test_a_second_reader_sees_the_same_embeddings(archive, store, run):
    (key,) = archive.clip(MORNING, 1)
    run()
    files = delta(store, "frames").file_uris()
    found = duckdb.sql("select key, embedding from read_parquet($1)", params=[files]).fetchall()
    assert found == [(key, by_key(store)[key]["embedding"])]


def test_a_night_with_nothing_new_needs_no_cluster_and_rewrites_nothing(archive, store, run):
    archive.clip(MORNING, 5)
    run()
    before = files_in(store / "site") | files_in(store / "tables/frames")
    assert counts(run(scheduler="tcp://127.0.0.1:1")) == (0, 5, 0, 0)
    assert files_in(store / "site") | files_in(store / "tables/frames") == before


def test_new_changed_and_deleted_photos_touch_only_their_days(archive, store, run, tmp_path):
    days = [archive.clip(MORNING + number * DAY, 4) for number in range(5)]
    run()
    first_day = files_in(store / "tables/frames/day=2015-04-01")
    first_page = (store / "site/days/2015-04-01.html").stat().st_mtime_ns

    archive.write(days[1][0], encode(picture("other", GREEN, (64, 48))))
    archive.remove(*days[3], days[2][3])
    archive.clip(MORNING + 5 * DAY, 2)
    assert counts(run()) == (3, 14, 5, 0)

    assert by_key(store)[days[1][0]]["width"] == 64
    assert files_in(store / "tables/frames/day=2015-04-01") == first_day
    assert (store / "site/days/2015-04-01.html").stat().st_mtime_ns == first_page
    assert not list(store.glob("site/days/2015-04-04.*"))
    run(store=tmp_path / "fresh")
    for name in ("assets", "frames", "pictures"):
        assert table(store, name) == table(tmp_path / "fresh", name)


def test_ids_of_untouched_events_and_scenes_stay(archive, store, run):
    for number in range(2):
        archive.clip(MORNING + number * DAY, 6, RED)
        archive.clip(MORNING + number * DAY + timedelta(hours=2), 6, BLUE)
    run()
    before = stillery.events(store)
    red, blue = (event["scene_id"] for event in before[:2])
    assert red != blue
    assert [event["scene_id"] for event in before] == [red, blue, red, blue]

    archive.clip(MORNING + DAY + timedelta(hours=5), 6, RED)
    archive.clip(MORNING + 2 * DAY, 6, BLUE)
    run()
    after = stillery.events(store)
    assert after[:4] == before
    assert [event["scene_id"] for event in after[4:]] == [red, blue]
    sizes = {row["scene_id"]: (row["events"], row["days"]) for row in table(store, "scenes")}
    assert sizes == {red: (3, 2), blue: (3, 3)}


def test_a_scene_forgets_the_events_that_leave_it(archive, store, run):
    days = [archive.clip(MORNING + number * DAY, 3) for number in range(3)]
    run()
    archive.remove(*days[0])
    run()
    (scene,) = table(store, "scenes")
    mean = np.mean([event["embedding"] for event in table(store, "events")], axis=0)
    assert scene["embedding"] == pytest.approx(mean, abs=1e-6)


def test_an_evening_past_midnight_is_one_event_whenever_it_arrives(archive, store, run):
    evening = archive.clip(datetime(2015, 4, 30, 23, 56), 8)
    run()
    (before,) = stillery.events(store)
    night = archive.clip(datetime(2015, 5, 1), 8)
    run()
    (event,) = stillery.events(store, "2015-04-30")
    assert (event["event_id"], event["keys"]) == (before["event_id"], evening + night)
    assert stillery.events(store, "2015-05-01") == []


def test_owners_never_share_an_event(archive, store, run):
    alice = archive.clip(MORNING, 5, owner="alice/")
    bob = archive.clip(MORNING + timedelta(seconds=10), 5, owner="bob/")
    run()
    found = [(event["owner"], event["keys"]) for event in stillery.events(store)]
    assert found == [("alice", alice), ("bob", bob)]
    run(owner="team")
    assert [len(event["keys"]) for event in stillery.events(store)] == [10]


def test_a_bad_file_is_reported_and_left_alone_until_it_changes(archive, store, run):
    archive.clip(MORNING, 3)
    whole = encode(picture(1, size=(400, 300)))
    archive.write("cut.jpg", whole[: len(whole) // 2])
    archive.write("empty.jpg", b"")
    archive.write("text.jpg", "not a picture")
    assert counts(run()) == (3, 0, 0, 3)
    reasons = {failure["key"]: failure["error"] for failure in stillery.status(store)["failures"]}
    assert "truncated" in reasons["cut.jpg"]
    assert reasons["empty.jpg"] == "the file is empty"
    assert "not a picture" in reasons["text.jpg"]

    assert run()["to_read"] == 0
    assert run(retry_failed=True)["to_read"] == 3
    archive.write("cut.jpg", whole)
    assert counts(run()) == (1, 3, 0, 2)


def test_a_changed_model_waits_for_consent_and_replaces_everything(archive, store, run, tmp_path):
    archive.clip(MORNING, 3)
    archive.clip(MORNING + DAY, 3)
    run()
    before = comparable(store)
    other = save_tiny_model(tmp_path / "other", seed=1, family="CLIP")
    with pytest.raises(UsageError, match="--confirm-model-change"):
        run(model=other)
    with pytest.raises(UsageError, match="cover every file"):
        run(model=other, confirm_model_change=True, include="2015/04/01")
    assert comparable(store) == before

    assert counts(run(model=other, confirm_model_change=True)) == (6, 0, 0, 0)
    for name in ("frames", "pictures", "events", "scenes"):
        assert {len(row["embedding"]) for row in table(store, name)} == {512}


def test_a_moved_model_folder_is_the_same_model(archive, run, model, tmp_path):
    archive.clip(MORNING, 2)
    run()
    assert counts(run(model=shutil.copytree(model, tmp_path / "moved"))) == (0, 2, 0, 0)


def test_an_empty_or_missing_archive_deletes_nothing(archive, store, run):
    archive.clip(MORNING, 3)
    run()
    shutil.rmtree(archive.root)
    with pytest.raises(StilleryError, match="Could not list"):
        run(confirm_removals=True)
    archive.root.mkdir()
    with pytest.raises(StilleryError, match="no pictures"):
        run()
    assert len(table(store, "frames")) == 3

    assert counts(run(confirm_removals=True)) == (0, 0, 3, 0)
    assert not any(comparable(store).values())
    assert not list(store.glob("site/days/*"))


def test_users_words_name_the_events(archive, store, run):
    archive.clip(MORNING, 3)
    run()
    assert run(places=["the shed"], activities=["whittling"])["extracted"] == 0
    assert stillery.events(store)[0]["label"] in {"The shed", "Whittling · the shed"}


def test_thumbnails_are_packed_upright_and_bare(archive, store, run):
    for number in range(6):
        archive.photo(f"{number}.jpg", taken=MORNING, position=(53.3, -6.2), Orientation=6)
    run()
    assert len(delta(store, "pictures").file_uris()) == 1
    thumbnail = Image.open(io.BytesIO(table(store, "pictures")[0]["thumbnail"]))
    assert thumbnail.size == (72, 96)
    assert not thumbnail.getexif()


def test_no_key_or_owner_reaches_a_path_or_a_delta_log(archive, store, run):
    keys = [archive.photo(f"secretowner/secretname{number}.jpg") for number in range(3)]
    run()
    archive.remove(keys[0])
    run()
    assert not [path for path in files_in(store) if "secret" in str(path.relative_to(store))]
    logs = list(store.glob("tables/*/_delta_log/*"))
    assert logs
    assert not [log for log in logs if b"secret" in log.read_bytes()]


def test_a_store_must_not_overlap_the_source_or_other_files(archive, run, tmp_path):
    archive.clip(MORNING, 1)
    with pytest.raises(UsageError, match="overlap"):
        run(store=archive.root / "store")
    assert not (archive.root / "store").exists()
    (tmp_path / "project/work").mkdir(parents=True)
    with pytest.raises(UsageError, match="not a store"):
        run(store=tmp_path / "project")


@pytest.mark.parametrize("name", ["my store #1?", "100% [sure]*", "a%20b", "störe"])
def test_any_folder_name_serves_as_a_store(archive, run, tmp_path, name):
    archive.clip(MORNING, 2)
    run(store=tmp_path / name)
    assert counts(run(store=tmp_path / name)) == (0, 2, 0, 0)
    assert {path.name for path in tmp_path.iterdir()} == {"archive", name}
    assert not files_in(tmp_path / name / "staging")
