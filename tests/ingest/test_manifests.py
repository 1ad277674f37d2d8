"""Runs that take their listing from a manifest of keys or from an S3 Inventory report."""

import gzip
import io
import json
from datetime import timedelta
from urllib.parse import quote_plus

import polars as pl
import pytest
from pyarrow import orc

import stillery
from archives import HOME, MORNING, by_key, cli, comparable, counts, encode, picture, table, track
from stillery import StilleryError, UsageError
from stillery.ingest.inventory import read_inventory
from stillery.ingest.listing import list_objects
from stillery.ingest.manifest import read_manifest
from stillery.storage.location import Location

DIARY = "start,end,place\n2015-04-01 08:00,2015-04-03 08:00,Office\n"
FIELDS = (
    "Bucket, Key, VersionId, IsLatest, IsDeleteMarker, Size, LastModifiedDate, ETag, StorageClass"
)
COLUMNS = (
    "bucket key version_id is_latest is_delete_marker size last_modified_date e_tag storage_class"
)


@pytest.fixture
def manifest(tmp_path):
    def write(*lines):
        (tmp_path / "new.csv").write_text("\n".join(["key", *lines]))
        return str(tmp_path / "new.csv")

    return write


def write_inventory(s3, source, folder, format="CSV", day="2024-05-01"):
    """Of the whole bucket as it is now, with an old version and a deleted file."""
    bucket, prefix = source.removeprefix("s3://").split("/", 1)
    found = s3.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix)["Contents"]
    time = found[0]["LastModified"]
    rows = [
        (one["Key"], True, False, one["Size"], one["LastModified"], one["ETag"].strip('"'))
        for one in found
    ]
    rows += [(found[0]["Key"], False, False, 5, time + timedelta(1), "old")]
    rows += [(f"{prefix}/deleted.jpg", True, True, None, time, None)]
    rows += [(f"{prefix}/folder/", True, False, 0, time, "0")]
    rows += [(f"{prefix}-other/a.jpg", True, False, 5, time, "0")]
    rows = [(bucket, key, "v", *rest, "STANDARD") for key, *rest in rows]
    rows, file = pl.DataFrame(rows, COLUMNS.split(), orient="row"), io.BytesIO()
    if format == "CSV":
        rows = rows.with_columns(key=pl.Series([quote_plus(key, "/") for key in rows["key"]]))
        text = rows.write_csv(
            include_header=False, quote_style="always", datetime_format="%FT%T%.3fZ"
        )
        file.write(gzip.compress(text.encode()))
    elif format == "ORC":
        orc.write_table(rows.to_arrow(compat_level=pl.CompatLevel.oldest()), file)
    else:
        rows.write_parquet(file)
    s3.pipe_file(data := f"{folder}/data/{day}", file.getvalue())
    report = {
        "sourceBucket": bucket,
        "destinationBucket": f"arn:aws:s3:::{bucket}",
        "fileFormat": format,
        "fileSchema": FIELDS if format == "CSV" else "message s3.inventory {}",
        "files": [{"key": data.split("/", 3)[3]}],
    }
    s3.pipe_file(path := f"{folder}/{day}T01-00Z/manifest.json", json.dumps(report).encode())
    s3.pipe_file(f"{folder}/{day}T01-00Z/manifest.checksum", b"0")
    return path


@pytest.mark.parametrize("format", ["CSV", "Parquet", "ORC"])
def test_an_inventory_gives_what_a_listing_does(s3, bucket, format):
    for key in ("a b+c.jpg", "é/100%25.jpg", 'q,"r".jpg'):
        s3.pipe_file(f"{bucket}/photos/{key}", key.encode())
    source = Location.parse(f"{bucket}/photos")
    file = Location.parse(write_inventory(s3, str(source), f"{bucket}/reports", format))
    assert read_inventory(file, source).sort("key").equals(list_objects(source)[0].sort("key"))
    with pytest.raises(UsageError, match="does not hold the source"):
        read_inventory(file, Location.parse("s3://another/photos"))


def test_an_old_inventory_removes_only_what_has_gone(archive, store, run, s3, bucket):
    gone, edited, _ = archive.clip(MORNING, 3)
    source, reports = archive.upload(s3, f"{bucket}/photos"), f"{bucket}/reports"
    old = write_inventory(s3, source, reports)
    assert counts(run(source, manifest=old)) == (3, 0, 0, 0)

    for key in (edited, "late.jpg"):
        s3.pipe_file(f"{source}/{key}", encode(picture(f"new {key}")))
    s3.pipe_file(f"{source}/diary.csv", DIARY.encode())
    assert counts(run(source)) == (2, 2, 0, 0)
    before = comparable(store)
    assert counts(run(source, manifest=old)) == (0, 4, 0, 0)
    assert comparable(store) == before and len(before["context"]) == 1

    s3.rm_file(f"{source}/{gone}")
    for key in ("changes.jpg", "vanishes.jpg"):
        s3.pipe_file(f"{source}/{key}", encode(picture(key)))
    write_inventory(s3, source, reports, day="2024-05-02")
    s3.pipe_file(f"{reports}/2024-05-03T01-00Z/manifest.json", b"unfinished")
    s3.pipe_file(f"{source}/changes.jpg", encode(picture("another")))
    s3.rm_file(f"{source}/vanishes.jpg")
    report = run(source, manifest=reports)
    assert (counts(report), report["unread"]) == ((0, 3, 1, 2), 2)
    assert counts(run(source, manifest=reports)) == (1, 3, 1, 0)

    late = pl.DataFrame({"url": [f"{source}/next.jpg"], "size": [7], "etag": ["of-old"]})
    s3.pipe_file(f"{source}/next.jpg", encode(picture("next")))
    late.write_parquet(file := store.parent / "new.parquet")
    assert counts(run(source, manifest=file)) == (1, 4, 0, 0)
    assert by_key(store, "assets")["next.jpg"]["modified"]


def test_a_manifest_adds_its_files_and_deletes_nothing(archive, store, run, manifest, options):
    first, second = archive.clip(MORNING, 2)
    archive.write("diary.csv", DIARY)
    sidecar = archive.write(f"{first}.json", '{"geoData": {"latitude": 53.35, "longitude": -6.26}}')
    run(log_date_order="dmy", keep_expired=True)
    archive.remove(second, "diary.csv", sidecar)
    new, full, _ = archive.clip(MORNING + timedelta(days=1), 3)
    file = manifest(f"./{new}", str(archive.root / full), "2015", "vanished.jpg", "Total")
    flags = [f"--{name}={value}" for name, value in options.items()]
    result = cli("run", archive.root, "--store", store, "--manifest", file, "--json", *flags)
    assert counts(json.loads(result.stdout)) == (2, 2, 0, 1), result.stderr
    assert stillery.run(archive.root, store, manifest=manifest(), dry_run=True)["to_read"] == 0
    report = run(manifest=manifest(), keep_expired=False)
    assert (counts(report), report["to_retry"], report["problems"]) == ((0, 4, 1, 0), 0, 0)
    frames = by_key(store)
    assert frames.keys() == {first, second, new, full} and frames[first]["lat"] == 53.35
    assert {row["place"] for row in frames.values()} == {"Office"}
    assert {row["state"] for row in table(store, "assets")} == {"ok"}
    assert counts(run(confirm_removals=True)) == (1, 3, 1, 0)


@pytest.mark.parametrize("limit", [{"budget_gigabytes": 1e-6}, {"include": ["*30.jpg"]}])
def test_an_empty_manifest_hides_no_file_from_a_listing(archive, store, run, manifest, limit):
    keys = archive.clip(MORNING, 3)
    assert run(**limit)["extracted"] < 3
    run(manifest=manifest())
    run()
    assert by_key(store).keys() == set(keys)


def test_a_zone_sees_the_log_that_a_manifest_leaves_out(archive, store, run, manifest):
    zones = {"home": {"lat": HOME[0], "lon": HOME[1], "radius_m": 100}}
    inside, unnamed = archive.clip(MORNING, 2)
    (outside,) = archive.clip(MORNING + timedelta(days=30), 1)
    archive.write("track.gpx", track(("07:59", HOME), ("08:02", HOME)))
    archive.clip(MORNING + timedelta(days=60), 1)
    report = run(manifest=manifest(inside, outside), private_zones=zones, timezone="UTC")
    assert by_key(store, "assets").keys() == {outside} and report["withheld"] == 1
    run(manifest=manifest(unnamed), private_zones=zones)
    assert by_key(store, "assets").keys() == {outside}


def test_forget_follows_a_rename_that_is_not_named(archive, store, run, forget, manifest):
    kept, erased = (archive.clip(MORNING + timedelta(day), 2, owner="ann/") for day in (0, 1))
    run()
    forget(key=erased[0])
    assert run(manifest=manifest(kept[0]))["withheld"] == 1
    forget(owner="ann", day="2015-04-02")
    archive.move("ann", "Ann Smith")
    late = archive.photo("Ann Smith/late.jpg", taken=MORNING + timedelta(days=1, hours=5))
    run(manifest=manifest(late))
    assert by_key(store, "assets").keys() == set(kept)
    run()
    assert by_key(store, "assets").keys() == {key.replace("ann", "Ann Smith") for key in kept}


def test_an_absent_owners_log_passes_to_nobody_else(archive, store, run, manifest):
    archive.clip(MORNING, 1, owner="ann/"), archive.clip(MORNING, 1, owner="bob/")
    run(exclude=["bob"])
    run(manifest=manifest(archive.write("bob.csv", DIARY)))
    assert [row["place"] for row in table(store, "frames")] == [None]


@pytest.mark.parametrize(
    "text",
    [
        b'a.jpg\r\n\r\n"b, \xe9.jpg"\r\n',
        "\ufeffNew files\n\nName;Path;Size\na;a.jpg;1.024\nb;s3://x/y/b, é.jpg;\n;;\n".encode(),
        "Bucket\tKey\nx\ty/a.jpg\nx\ty/b, é.jpg \n".encode("utf-16"),
        gzip.compress('key\na.jpg\n"b, é.jpg"\na.jpg'.encode()),
    ],
)
def test_a_manifest_is_read_as_it_was_saved(tmp_path, text):
    (file := tmp_path / "keys").write_bytes(text)
    rows = read_manifest(Location.parse(file), Location.parse("s3://x/y"))
    assert sorted(rows["key"]) == ["a.jpg", "b, é.jpg"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("../a.jpg", "outside the source"),
        ("b/../../a.jpg", "outside the source"),
        ("{root}/../a.jpg", "outside the source"),
        ("{root}-other/a.jpg", "outside the source"),
        ("s3://another/a.jpg", "outside the source"),
        ("a, b.jpg", "line 2 has 2 cells"),
    ],
)
def test_a_bad_manifest_is_refused(archive, store, run, manifest, line, problem):
    with pytest.raises(UsageError, match=problem):
        run(manifest=manifest(line.format(root=archive.root)))
    with pytest.raises(StilleryError, match="does not exist"):
        run(manifest=store.parent / "absent.csv")
