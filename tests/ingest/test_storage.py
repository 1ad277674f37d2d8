"""Archives that shrink, freeze, expire or are out of reach for a while."""

import json
import os
from datetime import timedelta

import pytest
import s3fs

import services
import stillery
from archives import MORNING, by_key, cli, counts, encode, picture, save_tiny_model, table
from stillery import StilleryError


def test_narrowing_deletes_nothing(archive, store, run):
    alice = archive.clip(MORNING, 3, owner="alice/")
    archive.clip(MORNING, 3, owner="alice2/")
    assert counts(run(include="alice")) == (3, 0, 0, 0)
    assert counts(run(include="Alice2/*")) == (3, 0, 0, 0)
    archive.remove(alice[0])
    assert counts(run(include="alice2/**/*.jpg")) == (0, 3, 0, 0)
    assert len(by_key(store)) == 6
    with pytest.raises(StilleryError, match="`include` and `exclude`"):
        run(include="carol")
    assert counts(run()) == (0, 5, 1, 0)


@pytest.mark.parametrize(("owner", "lost"), [("alice", 8), ("bob", 2)])
def test_a_sharply_shrunken_owner_stops_the_run(archive, store, run, owner, lost):
    keys = {
        "alice": archive.clip(MORNING, 10, owner="alice/"),
        "bob": archive.clip(MORNING, 2, owner="bob/"),
        "carol": archive.clip(MORNING, 30, owner="carol/"),
    }
    run()
    archive.remove(*keys[owner][:lost])
    with pytest.raises(StilleryError, match=f"{lost} of .* '{owner}'.*--confirm-removals"):
        run()
    assert len(by_key(store)) == 42
    assert counts(run(confirm_removals=True)) == (0, 42 - lost, lost, 0)
    assert len(table(store, "pictures")) == 42 - lost


def test_a_renamed_owner_is_no_loss(archive, store, run):
    archive.clip(MORNING, 10, owner="alice/")
    run()
    archive.move("alice", "Alice Smith")
    assert run()["embedded"] == 0
    assert {frame["owner"] for frame in table(store, "frames")} == {"Alice Smith"}


def test_features_can_outlive_their_originals(archive, store, run):
    old = archive.clip(MORNING, 6)
    archive.write("diary.csv", "date,place\n2015-04-01,Home\n")
    run(keep_expired=True)
    archive.remove(*old, "diary.csv")
    (new,) = archive.clip(MORNING + timedelta(days=90), 1)
    assert counts(run(keep_expired=True)) == (1, 0, 0, 0)
    assert [frame["place"] for frame in table(store, "frames")] == ["Home"] * 6 + [None]
    assert stillery.status(store)["counts"]["expired"] == 6

    with pytest.raises(StilleryError, match="6 expired originals"):
        run(reset="keep_expired")
    other = save_tiny_model(archive.root.parent / "other", seed=1)
    with pytest.raises(StilleryError, match="6 expired originals"):
        run(keep_expired=True, model=other, confirm_model_change=True)

    archive.move(new, "2015/06/30/090000.jpg")
    run(keep_expired=True)
    assert [frame["key"] for frame in table(store, "frames")] == [*old, "2015/06/30/090000.jpg"]


def test_a_passing_failure_keeps_the_features_and_is_tried_again(archive, store, run, options):
    changed, *_ = archive.clip(MORNING, 3)
    run()
    before = by_key(store)
    archive.write(changed, encode(picture("new", size=(40, 30))))
    (new,) = archive.clip(MORNING + timedelta(hours=1), 1)
    archive.clip(MORNING + timedelta(hours=2), 2)

    stillery.run_stage("plan", "night", archive.root, store, **options)
    for key in (changed, new):
        archive.move(key, f"../away/{key}")
    for stage in stillery.api.STAGES[1:]:
        report = stillery.run_stage(stage, "night", archive.root, store, **options)
    assert counts(report) == (2, 2, 0, 2)
    assert by_key(store)[changed] == before[changed]
    assert all(failure["retry"] for failure in stillery.status(store)["failures"])

    for key in (changed, new):
        archive.move(f"../away/{key}", key)
    assert counts(run()) == (2, 4, 0, 0)
    assert by_key(store)[changed]["width"] == 40


def test_a_multipart_etag_is_only_a_token(store, run, s3, bucket):
    s3.pipe_file(f"{bucket}/large.jpg", encode(picture(0)) + bytes(11 << 20), chunksize=5 << 20)
    assert "-" in s3.info(f"{bucket}/large.jpg")["ETag"]
    run(bucket)
    assert counts(run(bucket)) == (0, 1, 0, 0)


def test_objects_in_cold_storage(store, model, tmp_path):
    """Against moto, because SeaweedFS has no storage classes."""
    (port,) = services.free_ports(1)
    env = os.environ | services.s3_environment(port)

    def put(name, storage_class):
        data = encode(picture(name))
        s3.call_s3("put_object", Bucket="cold", Key=name, Body=data, StorageClass=storage_class)

    def run():
        result = cli("run", "s3://cold", "--store", store, "--model", model, "--json", env=env)
        return counts(json.loads(result.stdout))

    with services.moto(tmp_path, port):
        s3 = s3fs.S3FileSystem(endpoint_url=env["AWS_ENDPOINT_URL"])
        s3.mkdir("cold")
        put("ages.jpg", "STANDARD")
        put("instant.jpg", "GLACIER_IR")
        put("frozen.jpg", "DEEP_ARCHIVE")
        assert run() == (2, 0, 0, 1)
        (failure,) = stillery.status(store)["failures"]
        assert (failure["key"], failure["state"]) == ("frozen.jpg", "archived")

        put("ages.jpg", "GLACIER")
        s3.call_s3("restore_object", Bucket="cold", Key="frozen.jpg", RestoreRequest={"Days": 1})
        assert run() == (1, 2, 0, 0)
    assert len(by_key(store)) == 3
    assert stillery.status(store)["counts"]["archived"] == 2


def test_an_absent_owner_who_is_left_out_keeps_sidecars_and_logs(archive, store, run):
    archive.clip(MORNING, 1, owner="u1/")
    archive.photo("u2/a.jpg")
    archive.write("u2/a.jpg.json", '{"photoTakenTime": {"timestamp": "1427875200"}}')
    archive.write("u2/diary.csv", "date,place\n2015-04-01,Home\n")
    run()
    before = by_key(store)
    assert (before["u2/a.jpg"]["day"], before["u2/a.jpg"]["place"]) == ("2015-04-01", "Home")
    archive.move("u2", "../offline")
    run(include="u1")
    assert by_key(store) == before


def test_a_linked_folder_that_is_not_mounted_deletes_nothing(archive, store, run, tmp_path):
    archive.clip(MORNING, 9)
    archive.clip(MORNING.replace(year=2016), 2)
    archive.move("2016", "../disk")
    (archive.root / "2016").symlink_to(tmp_path / "disk")
    (archive.root / "loop").symlink_to(archive.root / "loop")
    assert counts(run()) == (11, 0, 0, 0)
    (tmp_path / "disk").rename(tmp_path / "elsewhere")
    with pytest.raises(StilleryError, match="Could not list '2016'"):
        run()
    assert counts(run(include="2015")) == (0, 9, 0, 0)
    assert len(by_key(store)) == 11
    assert counts(run(exclude="2016")) == (0, 9, 2, 0)


def test_losing_the_source_fails_the_last_stage_every_time(archive, store, options):
    archive.clip(MORNING, 25)
    stillery.run_stage("plan", "night", archive.root, store, **options)
    archive.move("2015", "../away")
    for stage in ("extract", "merge", "analyze"):
        stillery.run_stage(stage, "night", archive.root, store, **options)
    for _ in range(2):
        with pytest.raises(StilleryError, match="25 files could not be read"):
            stillery.run_stage("export", "night", archive.root, store, **options)


def test_a_new_model_is_not_published_with_pictures_unread(archive, store, run, options, tmp_path):
    key, *_ = archive.clip(MORNING, 3)
    run()
    before = by_key(store)
    options |= {"model": save_tiny_model(tmp_path / "other", seed=1), "confirm_model_change": True}
    stillery.run_stage("plan", "night", archive.root, store, **options)
    archive.move(key, "../away.jpg")
    stillery.run_stage("extract", "night", archive.root, store, **options)
    with pytest.raises(StilleryError, match="could not be read for the new model"):
        stillery.run_stage("merge", "night", archive.root, store, **options)
    assert by_key(store) == before
    archive.move("../away.jpg", key)
    assert run()["resumed"] == 2
