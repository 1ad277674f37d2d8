"""Features in a file outside the package, on a cluster that has no copy of it."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stillery
from archives import BLUE, GREEN, MORNING, cli, files_in, save_tiny_model, table
from stillery.engine.owners import narrowed
from stillery.engine.store import Store
from stillery.features.tables import table_of
from stores.make import ZONES, make_archive
from traces import traces
from videos import joined_shots, write_video

EXAMPLES = Path(__file__).parents[2] / "examples"
LATER = MORNING + timedelta(days=1)
TEMPLATE = """
import pyarrow as pa
import stillery

@stillery.feature(columns={columns}, version={version}, side=64)
def {name}(device):
    def compute(pictures):
        with open({calls!r}, "a") as calls:
            calls.write("." * len(pictures))
        assert all(min(one.shape[:2]) == 64 and one.dtype == "uint8" for one in pictures)
        red = [one[..., 0].mean() / 255 for one in pictures]
        if {fails} and any(one[..., 1].mean() > 150 for one in pictures):
            raise ValueError("too green")
        return {result}
    return compute
"""


class Own:
    def __init__(self, folder):
        self.file, self.calls = folder / "own.py", folder / "calls"

    def __call__(self, name="redness", **changes):
        usual = {"columns": '{"red": pa.float32()}', "result": '{"red": red}', "version": 1}
        values = usual | {"fails": False, "calls": str(self.calls)} | changes
        self.file.write_text(TEMPLATE.format(name=name, **values))
        return f"{self.file}:{name}"

    def computed(self):
        count = len(self.calls.read_text()) if self.calls.exists() else 0
        self.calls.unlink(missing_ok=True)
        return count


@pytest.fixture
def own(tmp_path):
    return Own(tmp_path)


def ids(store, name):
    return sorted(row["picture_id"] for row in table(store, name))


def by_key(store, name="redness"):
    frames = stillery.table(store, "frames").select("key", "picture_id")
    rows = frames.join(stillery.table(store, name), on="picture_id").collect()
    return {row["key"]: row for row in rows.to_dicts()}


def test_a_feature_is_filled_in_kept_current_and_erased(archive, store, run, own, scheduler):
    red, blue = archive.clip(MORNING, 2, owner="ann/"), archive.clip(LATER, 2, BLUE, "bo/")
    archive.write("bo/2015/04/02/copy.jpg", (archive.root / red[1]).read_bytes())
    write_video(archive.root / "bo/film.mp4", joined_shots([20, 20]))
    run(owner_level=1)
    before = files_in(store / "tables/pictures") | files_in(store / "tables/frames")
    report = run(features=own())
    assert (report["embedded"], report["behind"], own.computed()) == (0, 0, 6)
    assert before == files_in(store / "tables/pictures") | files_in(store / "tables/frames")
    assert ids(store, "redness") == sorted(set(ids(store, "pictures")))
    assert by_key(store)[red[0]]["red"] > 0.6 > 0.3 > by_key(store)[blue[0]]["red"]
    assert stillery.table(store, "redness").collect().columns == ["picture_id", "red"]
    assert stillery.table(store, "frames").filter(day="2015-04-01").head(1).collect().height == 1

    before = set((store / "tables/redness").glob("part=*/*"))
    (new,) = archive.clip(MORNING + timedelta(days=9), 1, GREEN, "ann/")
    write_video(archive.root / "bo/other.mp4", joined_shots([25]))
    assert (run(features=own())["behind"], own.computed()) == (0, 2)
    assert len(set((store / "tables/redness").glob("part=*/*")) - before) == 2
    assert (run(features=own())["to_read"], own.computed()) == (0, 0)

    tables = Store.open(store).published()
    hers = narrowed(tables, ["ann"]).read(table_of("redness", tables.run["features"]["redness"]))
    assert set(hers["picture_id"]) == {by_key(store)[key]["picture_id"] for key in [*red, new]}
    found = stillery.search(store, "a", where="redness.red > 0.6", owner="ann", n=20)
    assert {one["key"] for one in found} == set(red)
    out = archive.root.with_name("out")
    stillery.export(store, format="json", out=out, where="redness.red > 0.6", owner="ann")
    exported = {one["key"] for one in json.loads((out / "summary.json").read_text())}
    assert exported and exported <= set(red)
    both = ["redness.red > 0.6", "redness.red < 0.1"]
    assert stillery.summarize(store, where=both, scheduler=scheduler) == []
    for wrong in ("red > 1", "redness.rd > 1", "blue.red > 1", "redness.red > high"):
        with pytest.raises(stillery.UsageError):
            stillery.search(store, "a", where=wrong)

    own.file.unlink()
    archive.clip(MORNING + timedelta(hours=1), 1, owner="ann/")
    assert run()["behind"] == stillery.status(store)["features"]["redness"]["behind"] == 1
    gone = by_key(store)[red[0]]
    marks = [gone["picture_id"], np.float32(gone["red"]).tobytes()]
    assert traces(store / "tables/redness", marks[1:])
    stillery.forget(store, key=red[0], yes=True, scheduler=scheduler)
    assert traces(store / "tables/redness", marks) == []
    # Only the records of what is kept out have its id, by which its copies are known.
    assert all(
        one.startswith(("/forgotten/", "/tables/withheld/")) for one in traces(store, marks[:1])
    )
    stillery.clean(store, 0)
    assert stillery.verify(store)["problems"] == []
    assert stillery.verify(store)["rows"]["redness"] == 7
    assert "redness, version 1: 1 behind" in cli("status", store).stdout


def test_failures_versions_and_models(archive, store, run, own, tmp_path):
    archive.clip(MORNING, 3)
    (green,) = archive.clip(MORNING + timedelta(minutes=5), 1, GREEN)
    assert run(features=own(fails=True))["features"]["redness"]["failed"] == 1
    (failure,) = stillery.status(store)["failures"]
    assert (failure["key"], failure["error"]) == (green, "feature redness: ValueError: too green")
    assert len(table(store, "redness")) == 3
    own.computed()
    assert (run(features=own())["behind"], own.computed()) == (0, 0)
    run(features=own(), retry_failed=True)
    assert (own.computed(), stillery.status(store)["failures"]) == (1, [])

    other = {"columns": '{"red": pa.list_(pa.string())}', "result": '{"red": [["a"]] * len(red)}'}
    with pytest.raises(stillery.UsageError, match="Raise its `version`"):
        run(features=own(**other))
    assert (run(features=own(version=2, **other))["embedded"], own.computed()) == (0, 4)
    assert [row["red"] for row in table(store, "redness")] == [["a"]] * 4
    assert len(stillery.search(store, "a", where="redness.red = a")) == 4

    before = files_in(store / "tables/redness")
    model = save_tiny_model(tmp_path / "model", seed=1)
    report = run(features=own(version=2, **other), model=model, confirm_model_change=True)
    assert (report["embedded"], own.computed()) == (4, 0)
    assert files_in(store / "tables/redness") == before
    assert stillery.verify(store)["problems"] == []


def test_a_budget_takes_the_newest_and_expired_pictures_use_thumbnails(archive, store, run, own):
    (old,), (middle,) = archive.clip(MORNING, 1), archive.clip(LATER, 1, BLUE)
    (new,) = archive.clip(LATER + timedelta(days=1), 1, GREEN)
    run(keep_expired=True)
    archive.remove(old)
    run()
    assert run(features=own(), budget_gigabytes=1e-9)["behind"] == 2
    assert list(by_key(store)) == [new]
    archive.move(middle, "2015/04/02/moved.jpg")
    assert (run(features=own(), budget_minutes=5)["behind"], own.computed()) == (0, 3)
    assert by_key(store)[old]["red"] > 0.6

    jpeg = (archive.root / new).read_bytes()
    archive.write(new, jpeg[:2] + b"\xff\xfe\x00\x05tag" + jpeg[2:])
    report = run(features=own(version=2))
    assert (report["embedded"], report["behind"], own.computed()) == (0, 0, 3)


def test_workers_need_no_copy_and_topics_filter(archive, store, run, own, tmp_path, monkeypatch):
    """The workers have another working directory, so this path leads them nowhere."""
    (red,), (blue,) = archive.clip(MORNING, 1), archive.clip(LATER, 1, BLUE)
    own()
    monkeypatch.chdir(tmp_path)
    Path("red.toml").write_text("[filters]\nwhere = 'redness.red > 0.6'")
    run(features="own.py:redness", topics="red.toml")
    page = (store / "site/topics.html").read_text()
    assert red in page and blue not in page


def test_nan_meets_no_condition(archive, store, run, own):
    red = archive.clip(MORNING, 1)
    archive.clip(LATER, 1, BLUE)
    run(features=own(result='{"red": [one if one > 0.5 else float("nan") for one in red]}'))
    for where in ("redness.red > 0.5", "redness.red != 0"):
        assert [one["key"] for one in stillery.search(store, "a", where=where)] == red


def test_a_feature_among_a_stores_settings_is_not_imported(archive, store, run, own):
    archive.clip(MORNING, 1)
    run()
    (file,) = (store / "tables/settings").glob("part=*/*.parquet")
    rows = pq.ParquetFile(file).read()
    row = {"name": "features", "value": json.dumps([own()]), "is_partial": False}
    pq.write_table(pa.Table.from_pylist([*rows.to_pylist(), row], rows.schema), file)
    archive.clip(LATER, 1)
    assert (run()["features"], own.computed()) == ({}, 0)


def test_a_released_store_takes_a_feature(store, run, own, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stores/format-3.zip", store)
    photos = stillery.table(store, "frames").filter(pl.col("key").str.ends_with(".jpg")).collect()
    # The film cannot be made again with the same bytes, so its two key frames stay behind.
    again = {"private_zones": ZONES, "include": "*.jpg", "confirm_source": True}
    report = run(make_archive(tmp_path / "again").root, features=own(), **again)
    assert (report["embedded"], report["behind"]) == (0, 2)
    assert by_key(store).keys() == set(photos["key"])
    assert stillery.verify(store)["problems"] == []


def test_stage_by_stage_and_a_run_that_is_never_published(archive, store, run, own, options):
    archive.clip(MORNING, 2)
    run()

    def stages(run_id, names, item):
        for name in names:
            report = stillery.run_stage(name, run_id, archive.root, store, features=item, **options)
        return json.loads(json.dumps(report))

    assert stages("one", stillery.api.STAGES, own())["features"]["redness"]["behind"] == 0
    rows = table(store, "redness")
    other = own(version=2, columns='{"n": pa.int8()}', result='{"n": [1] * len(red)}')
    for item in (lambda: other, lambda: own("unpublished")):
        stages("two", ["plan", "extract", "merge"], item())
        shutil.rmtree(store / "lease")
        run()
        assert table(store, "redness") == rows
    assert not (store / "tables/unpublished").exists()
    assert stillery.verify(store)["problems"] == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name": "Frames"}, "built-in name"),
        ({"name": "captions"}, "built-in name"),
        ({"version": "1/0"}, "Cannot import.*ZeroDivisionError"),
        ({"columns": '{"red": pa.float16()}'}, "cannot hold"),
        ({"columns": '{"picture_id": pa.string()}'}, "already"),
        ({"result": "red"}, "must return a dict"),
        ({"result": '{"red": red + [1]}'}, "a value for each"),
        ({"result": '{"red": ["x"]}'}, "not of type"),
        ({"columns": '{"red": pa.int32()}'}, "no whole number"),
    ],
)
def test_a_wrong_feature_stops_the_run(archive, store, run, own, changes, message):
    archive.clip(MORNING, 1)
    with pytest.raises(stillery.UsageError, match=message):
        run(features=own(**changes))
    assert stillery.status(store)["last_run"] is None


@pytest.mark.parametrize("item", ["texts", "own.py", "nowhere.py:red", "nowhere:red", "json:loads"])
def test_an_item_that_names_no_feature_is_refused(archive, run, item):
    archive.clip(MORNING, 1)
    with pytest.raises(stillery.UsageError, match=item):
        run(features=item)


def test_the_examples_run(archive, store, run, tmp_path):
    """The classifier gets seeded random weights in place of torchvision's download."""
    source = (EXAMPLES / "classifier.py").read_text()
    seeded = source.replace("resnet18(weights=weights)", "(torch.manual_seed(0) and resnet18())")
    (tmp_path / "classifier.py").write_text(seeded)
    red, blue = archive.clip(MORNING, 2), archive.clip(LATER, 1, BLUE)
    run(features=[f"{tmp_path}/classifier.py:imagenet", f"{EXAMPLES}/dinov2.py:dinov2"])
    labels = stillery.table(store, "imagenet").filter(pl.col("score").is_between(0.001, 1))
    assert labels.collect()["label"].count() == 3
    first, alike, other = (np.array(by_key(store, "dinov2")[k]["embedding"]) for k in red + blue)
    assert first.shape == (384,) and first @ first == pytest.approx(1, abs=1e-3)
    assert first @ alike > first @ other
