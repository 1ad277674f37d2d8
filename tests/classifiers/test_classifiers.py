"""Training, classifying, and the nightly scores."""

import json
import logging
import random
import socket
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL.ExifTags import IFD, Base
from sklearn.ensemble import RandomForestClassifier

import stillery
from archives import (
    BLUE,
    GREEN,
    MORNING,
    RED,
    Archive,
    by_key,
    cli,
    delta,
    encode,
    exif,
    picture,
    save_tiny_model,
    table,
)
from stillery import UsageError
from stillery.classifiers.classifier import Examples, assign_folds, train
from stillery.classifiers.fusion import with_collections
from stillery.classifiers.parts import PARTS
from stillery.classifiers.saved import read_model
from stillery.storage.location import Location
from videos import shot_frames, write_video

# Only the date tells the first from the second, and only the flash the second from the third.
TYPES = {
    "yule": (RED, 12, True),
    "party": (RED, 6, True),
    "picnic": (RED, 6, False),
    "sea": (BLUE, 6, False),
}


def album(archive, label, year, count=5):
    colour, month, flash = TYPES[label]
    rng = random.Random(f"{label}{year}")
    start = datetime(year, month, rng.randint(1, 28), rng.randint(8, 20))
    keys = [f"me/{label}{year}/{number}.jpg" for number in range(count)]
    for number, key in enumerate(keys):
        tags = exif(start + timedelta(minutes=number))
        tags.get_ifd(IFD.Exif)[Base.Flash] = int(flash)
        archive.write(key, encode(picture(key, colour), exif=tags))
    return keys


def write_labels(folder, rows, header="path,label"):
    (file := folder / "labels.csv").write_text("\n".join([header, *map(",".join, rows)]) + "\n")
    return file


def classified(store, name, **filters):
    return {entry["key"]: entry for entry in stillery.classify(store, name=name, **filters)}


def score_files(store):
    return set(delta(store, "scores").file_uris())


def assert_table_agrees(store, name):
    entries = classified(store, name)
    rows = [row for row in table(store, "scores") if row["classifier"] == name]
    assert {row["frame_id"] for row in rows} == {row["frame_id"] for row in table(store, "frames")}
    for row in rows:
        entry = entries[row["key"]]
        scores = dict(zip(row["labels"], row["probabilities"], strict=True))
        assert scores == pytest.approx(entry["scores"], abs=1e-6)
        for column in ("label", "own_label", "collection_label", "event_id"):
            assert row[column] == entry[column]


@pytest.mark.parametrize("on_s3", [False, True])
def test_look_alikes_are_told_apart_night_after_night(archive, store, run, request, on_s3):
    store = request.getfixturevalue("bucket") if on_s3 else store
    years = range(2001, 2007)
    for label in TYPES:
        for year in years:
            album(archive, label, year)
    run(store=store)
    rows = [(f"me/{label}{year}", label) for label in TYPES for year in years]
    report = stillery.train(store, name="yule", labels=write_labels(archive.root.parent, rows))
    assert report["parts"]["looks"]["accuracy"] < 0.7
    assert report["parts"]["metadata"]["accuracy"] < 0.9
    assert report["accuracy"] >= 0.95
    assert (report["collections"]["count"], report["notes"]) == (24, [])
    before = classified(store, "yule")

    assert run(store=store)["extracted"] == 0
    assert classified(store, "yule") == before
    assert_table_agrees(store, "yule")
    files = score_files(store)
    # No cluster answers there, and a quiet night asks for none.
    run(store=store, scheduler=request.getfixturevalue("closed_port"))
    assert score_files(store) == files

    new = {key: label for label in TYPES for key in album(archive, label, 2010)}
    new[archive.photo("me/scan.jpg", BLUE)] = "sea"
    run(store=store)
    entries = classified(store, "yule")
    assert {key: entries[key]["label"] for key in new} == new
    assert files < score_files(store)
    assert_table_agrees(store, "yule")
    assert classified(store, "yule", since="2010-01-01") == {
        key: entries[key] for key in new if "scan" not in key
    }


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="module")
def colours(tmp_path_factory, model, scheduler):
    """Undated folders that are each a whole class, and files that nobody labels."""
    folder = tmp_path_factory.mktemp("colours")
    archive = Archive(folder / "archive")
    for number in range(8):
        archive.photo(f"me/red/{number}.jpg", RED)
        archive.photo(f"me/blue/{number}.jpg", BLUE)
        archive.photo(f"me/mixed/{number}.jpg", BLUE if number == 4 else RED)
    archive.write("me/copy.jpg", (archive.root / "me/red/0.jpg").read_bytes())
    archive.write("me/red/broken.jpg", b"\xff\xd8\xff")
    for number in range(3):
        shots = [np.asarray(picture(number, GREEN, (160, 96)))] * 20
        (archive.root / "me/clips").mkdir(exist_ok=True)
        write_video(archive.root / f"me/clips/{number}.mp4", [*shots, *shot_frames(number, 20)])
    stillery.run(archive.root, folder / "store", model=model, scheduler=scheduler)
    return folder / "store"


BOTH = [("me/red", "warm"), ("me/blue/", "cold")]


def test_every_file_with_frames_gets_its_own_label(colours, tmp_path):
    labels = write_labels(tmp_path, [*BOTH, ("clips", "moving")])
    report = stillery.train(colours, name="Colours", labels=labels)
    assert report["examples"] == {"cold": 8, "moving": 3, "warm": 8}
    assert list(report["parts"]) == ["looks"]
    assert "single collection" in report["notes"][0] and "1 labelled files" in report["notes"][-1]
    entries = classified(colours, "colours")
    assert entries.keys() == by_key(colours, "assets").keys() - {"me/red/broken.jpg"}
    mixed = [entries[f"me/mixed/{number}.jpg"]["label"] for number in range(8)]
    assert mixed == ["warm"] * 4 + ["cold"] + ["warm"] * 3
    assert entries["me/copy.jpg"]["scores"] == entries["me/red/0.jpg"]["scores"]
    assert entries["me/clips/0.mp4"]["label"] == "moving"
    assert all(sum(entry["scores"].values()) == pytest.approx(1) for entry in entries.values())
    assert len(read_model(Location.parse(colours), "Colours").content_ids) == 19
    assert not [path for path in colours.rglob("*") if "colours" in path.name.lower()]


def test_labels_read_alike_however_they_are_written(colours, tmp_path):
    rows = [(f"me/{name}/{n}.jpg", name, f"g{n % 2}") for name in ("red", "blue") for n in range(8)]
    clean = stillery.train(
        colours, name="a", labels=write_labels(tmp_path, rows, "path,label,group")
    )
    first = read_model(Location.parse(colours), "a").id
    assert (clean["folds"], clean["accuracy"]) == (2, 1)
    lines = ["Note;Group;Label;Path"]
    for number, (path, label, group) in enumerate(rows):
        spelled = (f"D:/photos/{path}".replace("/", "\\"), path[3:], path.upper())[number % 3]
        lines.append(f"x;{group};{label.upper() if number % 8 else label};{spelled}")
    (saved := tmp_path / "saved.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    assert stillery.train(colours, name="a", labels=saved) == clean
    assert read_model(Location.parse(colours), "a").id == first


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no usable picture"),
        (BOTH[:1], "only one class, 'warm'"),
        ([BOTH[0], ("me/blue/1.jpg", "cold")], "'cold' has 1"),
        ([*BOTH, ("me/red/1.jpg", "cold")], "conflict: 'me/red/1.jpg'"),
        ([*BOTH, ("me/copy.jpg", "cold")], "its copy"),
        ([*BOTH, ("me/mixed/44.jpg", "cold")], "Did you mean me/mixed/4.jpg"),
        ([*BOTH, ("me/mixd", "cold")], "Did you mean me/mixed/"),
        ([*BOTH, ("4.jpg", "cold")], "Give its folders too"),
        ([*BOTH, ("me/mixed", "")], "line 4"),
    ],
)
def test_unusable_labels_are_explained(colours, tmp_path, rows, message):
    with pytest.raises(UsageError, match=message):
        stillery.train(colours, name="bad", labels=write_labels(tmp_path, rows))
    with pytest.raises(UsageError, match="no classifier 'bad'"):
        stillery.classify(colours, name="bad")


@pytest.mark.parametrize("name", ["", "../up", "a/b", "line\n", "x" * 65])
def test_unsafe_names_are_refused(colours, tmp_path, name):
    with pytest.raises(UsageError, match="cannot name a classifier"):
        stillery.train(colours, name=name, labels=write_labels(tmp_path, BOTH))


def test_the_commands(colours, tmp_path):
    trained = cli("train", colours, "--name", "hues", "--labels", write_labels(tmp_path, BOTH))
    assert "Trained hues on 8 cold, 8 warm." in trained.stdout
    listed = json.loads(cli("classify", colours, "--name", "hues", "--json").stdout)
    assert listed == stillery.classify(colours, name="hues")
    assert "Trained   hues: cold, warm" in cli("status", colours).stdout
    unknown = cli("classify", colours, "--name", "hue")
    assert (unknown.returncode, "Did you mean hues?" in unknown.stderr) == (2, True)


def test_scores_follow_events_models_and_recipes(archive, store, run, tmp_path, caplog):
    red = archive.clip(MORNING, 4) + archive.clip(datetime(2015, 4, 2, 23, 58), 4)
    blue = archive.clip(MORNING + timedelta(days=5), 4, BLUE)
    run()
    rows = [(key, "red") for key in red] + [(key, "blue") for key in blue]
    stillery.train(store, name="one", labels=write_labels(tmp_path, rows))
    run()
    files = score_files(store)
    after_midnight = archive.clip(datetime(2015, 4, 3), 2)
    run()
    (rescored,) = files - score_files(store)
    assert "day=2015-04-02" in rescored
    assert_table_agrees(store, "one")

    archive.remove(*after_midnight)
    stillery.train(store, name="two", labels=write_labels(tmp_path, rows[1:]))
    run()
    assert_table_agrees(store, "one")
    assert_table_agrees(store, "two")

    (store / "classifiers/damaged.safetensors").write_bytes(b"nothing")
    with caplog.at_level(logging.WARNING):
        run(model=save_tiny_model(tmp_path / "other", seed=1), confirm_model_change=True)
    assert "Train it again" in caplog.text and "is damaged" in caplog.text
    assert table(store, "scores") == []
    assert all(model["problem"] for model in stillery.status(store)["classifiers"])
    with pytest.raises(UsageError, match="Train it again"):
        stillery.classify(store, name="one")


def test_the_stored_forest_votes_as_scikit_learns_does():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(90, 4)).astype(np.float32), np.arange(90) % 3
    forest = RandomForestClassifier(100, max_features=0.5, max_leaf_nodes=256, random_state=0)
    expected = forest.fit(features, labels, np.ones(90)).predict_proba(features + 0.1)
    part = PARTS["metadata"]
    odds = part.score(part.fit(features, labels, np.ones(90), 3), features + 0.1)
    assert np.exp(odds) - 0.02 == pytest.approx(expected, abs=1e-6)


def test_gaps_in_metadata_say_nothing():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    metadata = rng.normal(size=(300, 3)).astype(np.float32)
    metadata[labels == 1, 0] = metadata[labels == 2] = np.nan
    looks = np.eye(3)[labels] + rng.normal(size=(300, 3))
    rows = np.arange(300)
    features = {"looks": looks, "metadata": metadata}
    _, held_out = train(Examples(features, labels, rows, rows), list("abc"))
    assert held_out.fused[labels == 2] == pytest.approx(held_out.parts["looks"][labels == 2])
    assert np.abs(held_out.parts["metadata"][labels < 2] - 1 / 3).mean() < 0.05


def test_the_date_of_a_single_album_does_not_outweigh_looks():
    rng = np.random.default_rng(0)
    labels, rows = np.arange(40) // 20, np.arange(40)
    looks = np.eye(2)[labels] + rng.normal(0, 0.2, (40, 2))
    days = labels[:, None].astype(np.float32)
    classifier, _ = train(Examples({"looks": looks, "metadata": days}, labels, rows, labels), "ab")
    swapped = classifier.probabilities({"looks": looks, "metadata": 1 - days})
    assert (swapped.argmax(axis=1) == labels).mean() >= 0.95


@pytest.mark.parametrize(
    ("own", "others", "expected"),
    [(0.4, [0.9] * 8, 0), (0.1, [0.9] * 8, 1), (0.45, [0.9, 0.1] * 4, 1), (0.45, [], 1)],
)
def test_only_a_clear_collection_sways_only_a_vague_photo(own, others, expected):
    first = np.array([own, *others])
    rows = np.arange(len(first))
    final, _ = with_collections(np.column_stack([first, 1 - first]), rows, rows * 0)
    assert final[0].argmax() == expected


@given(st.lists(st.lists(st.integers(1, 30), min_size=2, max_size=8), min_size=2, max_size=5))
def test_folds_keep_collections_whole_and_every_class_in_training(sizes):
    counts = [size for class_sizes in sizes for size in class_sizes]
    groups = np.repeat(np.arange(len(counts)), counts)
    labels = np.repeat(np.arange(len(sizes)), list(map(sum, sizes)))
    folds = assign_folds(labels, groups)
    assert len(set(zip(groups, folds, strict=True))) == len(counts)
    assert all(set(labels[folds != fold]) == set(labels) for fold in folds)
