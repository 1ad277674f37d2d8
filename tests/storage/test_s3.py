"""Archives and stores in object storage."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import stillery
from archives import BLUE, MORNING, by_key, comparable, counts, encode, picture
from services import s3_requests
from stillery import StilleryError
from stillery.ingest.listing import list_objects
from stillery.ingest.versions import Version
from stillery.storage.location import Location


def test_source_and_store_may_each_be_local_or_s3(archive, store, run, s3, bucket, tmp_path):
    archive.clip(MORNING, 6)
    archive.clip(MORNING + timedelta(days=1), 6, BLUE)
    source = archive.upload(s3, f"{bucket}/archive")
    s3.pipe_file(f"{bucket}/archive-2/2015/04/01/090000.jpg", encode(picture(0)))
    run()
    for pair in ((source, f"{bucket}/a"), (archive.root, f"{bucket}/b"), (source, tmp_path / "c")):
        assert counts(run(*pair)) == (12, 0, 0, 0)
        assert comparable(pair[1]) == comparable(store)
        assert stillery.events(pair[1]) == stillery.events(store)
    assert s3.exists(f"{bucket}/a/site/index.html")
    assert not [name for name in s3.find(f"{bucket}/a/staging") if name.endswith(".parquet")]


def test_changes_in_a_bucket_are_followed(archive, run, s3, bucket):
    keys = archive.clip(MORNING, 6)
    source, store = archive.upload(s3, f"{bucket}/archive"), f"{bucket}/store"
    run(source, store)
    assert counts(run(source, store)) == (0, 6, 0, 0)
    s3.pipe_file(f"{source}/{keys[0]}", encode(picture(0, size=(40, 30))))
    s3.rm_file(f"{source}/{keys[1]}")
    assert counts(run(source, store)) == (1, 4, 1, 0)
    assert [frame["width"] for frame in by_key(store).values()] == [40, 96, 96, 96, 96]


def test_a_missing_bucket_deletes_nothing(archive, store, run, s3):
    archive.clip(MORNING, 2)
    run()
    with pytest.raises(StilleryError, match=r"Could not list|no pictures"):
        run("s3://no-such-bucket/photos")
    assert len(by_key(store)) == 2


def test_one_of_several_racing_runs_gets_the_store(archive, options, bucket):
    archive.clip(MORNING, 2)

    def plan(run_id):
        try:
            return stillery.run_stage("plan", run_id, archive.root, bucket, **options)["run_id"]
        except StilleryError as error:
            assert "run" in str(error)
            return None

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(plan, "abcd")) - {None}) == 1


def test_any_key_is_downloaded_as_it_is_spelled(s3, bucket):
    source = Location.parse(bucket)
    keys = ["a b+c.jpg", "100%25 #1?.jpg", "ü/é [1]*.jpg", "a%2Fb", "a/b", "it's~&=;.jpg"]
    for key in keys:
        source.write(key, key.encode())
    for key, token in list_objects(source)[0].select("key", "token").iter_rows():
        with s3_requests() as requests:
            assert Version(source, key, token).read() == key.encode()
        assert len(requests) == 1
        assert Version(source, key, token).read(2, 1) == key.encode()[1:3]
    with pytest.raises(FileNotFoundError):
        Version(source, "absent", "1-0").read()
