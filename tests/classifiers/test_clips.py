"""Classifiers of clips: windows, sound, motion, descriptions and their fusion."""

import json
import shutil
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import stillery
from archives import RED, Archive, cli, table
from stillery import UsageError
from stillery.classifiers.classifier import Examples, Fitted, train
from stillery.classifiers.fusion import fit_fusion
from stillery.classifiers.saved import read_model
from stillery.storage.location import Location
from videos import shot_frames, write_video

RATE, FPS = 16_000, 10
PITCHES = {"high": 2400, "low": 200, "middle": 800}


def write_notes(path, pitches, seed, seconds=1):
    rng, times = np.random.default_rng(seed), np.arange(seconds * RATE) / RATE
    notes = [np.sin(2 * np.pi * pitch * rng.uniform(0.95, 1.05) * times) for pitch in pitches]
    samples = np.concatenate(notes) * 8000 + rng.normal(0, 300, len(pitches) * len(times))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * any(pitches)).astype(np.int16).tobytes())


def scene(seed, shaking):
    """A patch on a still picture, which shakes during the seconds that are marked."""
    back, patch = shot_frames(seed, 1)[0], shot_frames(seed + 100, 1, size=(32, 32))[0]
    for number, is_shaking in enumerate(np.repeat(shaking, FPS)):
        frame, left = back.copy(), 60 + 5 * (number % 2) * is_shaking
        frame[30:62, left : left + 32] = patch
        yield frame


def write_labels(path, labels, suffix, count):
    rows = [f"{label}/{n}.{suffix},{label},{n % 2}" for label in labels for n in range(count)]
    path.write_text("\n".join(["path,label,group", *rows]))
    return path


@pytest.fixture(scope="module")
def made(tmp_path_factory, model, scheduler):
    """An archive and its store, with a model of its sounds and one of its videos."""
    folder = tmp_path_factory.mktemp("clips")
    root = (archive := Archive(folder / "archive")).root
    archive.photo("photo.jpg", RED)
    for label, pitch in PITCHES.items():
        for number in range(6):
            write_notes(root / f"{label}/{number}.wav", [pitch], pitch + number)
    write_notes(root / "tune.wav", [200, 2400, 800], 0, seconds=4)
    write_notes(root / "silence.wav", [0], 0)
    for shakes, label in enumerate(("calm", "wild")):
        (root / label).mkdir()
        for number in range(6):
            tags = {"creation_time": f"2020-0{1 + 6 * shakes}-1{number}T10:00:00Z"}
            frames = scene(number, [shakes] * 2)
            write_video(root / f"{label}/{number}.mp4", frames, rate=FPS, metadata=tags)
    write_video(root / "long.mp4", scene(1, [0] * 64 + [1] * 4 + [0] * 4), rate=FPS)
    stillery.run(root, store := folder / "store", model=model, scheduler=scheduler)
    files = {
        "pitch": write_labels(folder / "pitch.csv", PITCHES, "wav", 6),
        "stir": write_labels(folder / "stir.csv", ("calm", "wild"), "mp4", 6),
    }
    reports = {
        name: stillery.train(store, name=name, labels=file, scheduler=scheduler)
        for name, file in files.items()
    }
    return folder, reports


@pytest.fixture
def copy(made, tmp_path):
    shutil.copytree(made[0], tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def classified(copy, scheduler):
    def classified(name, **options):
        entries = stillery.classify(copy / "store", name=name, scheduler=scheduler, **options)
        return {entry["key"]: entry for entry in entries}

    return classified


def test_sound_files_are_told_apart_in_time(made, classified):
    report = made[1]["pitch"]
    assert (list(report["parts"]), report["folds"]) == (["sound"], 2)
    assert report["parts"]["sound"]["confusion"] == (6 * np.eye(3)).tolist()
    entries = classified("pitch")
    segments = [
        (one["start_s"], one["end_s"], one["label"]) for one in entries["tune.wav"]["segments"]
    ]
    assert segments == [(0, 4, "low"), (4, 8, "high"), (8, 12, "middle")]
    assert entries["silence.wav"]["scores"] == entries["calm/0.mp4"]["scores"]
    assert entries["photo.jpg"]["segments"] == []


def test_a_short_stir_in_a_long_still_shot_is_found(made, classified):
    report = made[1]["stir"]
    # The classes' dates differ, and are not used.
    assert list(report["parts"]) == ["looks", "motion"]
    assert report["parts"]["motion"]["accuracy"] == report["accuracy"] == 1
    entries = classified("stir")
    assert "tune.wav" not in entries
    segments = entries["long.mp4"]["segments"]
    assert [one["start_s"] for one in segments] == list(range(0, 72, 4))
    assert [one["start_s"] for one in segments if one["label"] == "wild"] == [64]


def test_the_nightly_scores_are_those_of_classify(copy, classified, options):
    stillery.run(copy / "archive", copy / "store", **options)
    frames = sorted(row["frame_id"] for row in table(copy / "store", "frames"))
    for name in ("pitch", "stir"):
        entries = classified(name)
        rows = [row for row in table(copy / "store", "scores") if row["classifier"] == name]
        assert sorted(row["frame_id"] for row in rows if row["frame_id"]) == frames
        assert {row["key"] for row in rows} == entries.keys()
        for row in (row for row in rows if row["key"] != "photo.jpg"):
            assert row["start_s"] <= row["position_s"] < row["end_s"]
            segments = {one["start_s"]: one for one in entries[row["key"]]["segments"]}
            assert row["label"] == segments[row["start_s"]]["label"]


def test_a_changed_original_is_not_used_and_is_tried_again(copy, classified, caplog):
    shutil.copyfile(copy / "archive/high/0.wav", copy / "archive/tune.wav")
    entries = classified("pitch", source=copy / "archive")
    assert entries["tune.wav"]["scores"] == entries["silence.wav"]["scores"]
    assert entries["low/0.wav"]["label"] == "low" and "tune.wav" in caplog.text
    assert classified("pitch")["tune.wav"]["segments"][0]["label"] == "low"


def test_a_quiet_night_tries_an_unread_original_again(copy, options):
    def first_label():
        rows = [row for row in table(copy / "store", "scores") if row["key"] == "tune.wav"]
        return next(row for row in rows if (row["classifier"], row["start_s"]) == ("pitch", 0))[
            "label"
        ]

    source, store = copy / "archive", copy / "store"
    for stage in ("plan", "extract", "merge", "analyze"):
        stillery.run_stage(stage, "night", source, store, **options)
    (source / "tune.wav").rename(copy / "away.wav")
    stillery.run_stage("export", "night", source, store, **options)
    assert first_label() != "low"
    (copy / "away.wav").rename(source / "tune.wav")
    assert stillery.run(source, store, **options)["extracted"] == 0
    assert first_label() == "low"


def test_training_again_decodes_nothing_and_gives_the_same_model(made, copy, scheduler):
    store, nowhere = copy / "store", copy / "nowhere"
    first = read_model(Location.parse(store), "pitch").id
    options = {"labels": copy / "pitch.csv", "source": nowhere, "scheduler": scheduler}
    assert stillery.train(store, name="pitch", **options) == made[1]["pitch"]
    assert read_model(Location.parse(store), "pitch").id == first
    shutil.rmtree(store / "cache/clips")
    with pytest.raises(UsageError, match="could not be read"):
        stillery.train(store, name="pitch", **options)


def test_a_frozen_network_comes_from_another_store(made, copy, scheduler):
    file = stillery.status(made[0] / "store")["classifiers"][1]["file"]
    options = {"parts": "motion", "start_from": file, "freeze": True, "scheduler": scheduler}
    report = stillery.train(copy / "store", name="more", labels=copy / "stir.csv", **options)
    assert (list(report["parts"]), report["accuracy"]) == (["motion"], 1)
    old, new = (
        read_model(Location.parse(copy / "store"), name).classifier.parts["motion"]
        for name in ("stir", "more")
    )
    largest = max(old, key=lambda name: old[name].size)
    assert np.array_equal(old[largest], new[largest])


def test_descriptions_alone_make_a_classifier(copy, classified):
    texts = ("--describe", "wild=people fighting", "--describe", "calm=a quiet street")
    assert "tells apart calm, wild" in cli("train", copy / "store", "--name", "z", *texts).stdout
    before = classified("z")
    swapped = {"calm": "people fighting", "wild": ["a quiet street"]}
    assert json.dumps(stillery.train(copy / "store", name="z", describe=swapped))
    assert before["photo.jpg"]["scores"]["wild"] != 0.5
    for key, entry in classified("z").items():
        assert entry["scores"]["calm"] == pytest.approx(before[key]["scores"]["wild"], abs=1e-4)


def test_descriptions_come_from_the_labels_file_too(copy):
    (file := copy / "told.csv").write_text("Description;Path;Label\na, b;calm;calm\n;wild;wild\n")
    options = {"labels": file, "parts": ["looks"], "describe": {"WILD": "c"}}
    report = stillery.train(copy / "store", name="told", **options)
    assert report["descriptions"] == {"calm": ["a, b"], "wild": ["c"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": None}, "Give a labels file, or describe"),
        ({"labels": None, "parts": "sound"}, "Only looks"),
        ({"describe": {"wilde": "a"}}, "Did you mean wild"),
        ({"describe": {"wild": " "}}, "needs a label and a text"),
        ({"parts": "looks,smell"}, "no part 'smell'"),
        ({"parts": "sound"}, "None of the parts"),
        ({"freeze": True}, "start-from"),
        ({"start_from": "pitch"}, "no motion network"),
        ({"start_from": "missing.safetensors"}, "Cannot read"),
        ({"ivector_size": 0}, "from 1 to"),
    ],
)
def test_bad_requests_are_explained(made, options, message):
    with pytest.raises(UsageError, match=message):
        stillery.train(made[0] / "store", name="bad", **{"labels": made[0] / "stir.csv"} | options)


def answering(odds):
    return lambda trials: [Fitted({"any": np.ones(1)}, odds[trial.held]) for trial in trials]


@pytest.mark.parametrize("shares", [(0.9, 0.1), (1, 0), (0.9, 0.9, 0)])
def test_having_sound_says_nothing(shares):
    rng, rows, classes = np.random.default_rng(0), np.arange(600), len(shares)
    labels = rows % classes
    has_sound = rng.random(600) < np.take(shares, labels)
    # Noise that favours the class with most sound, and knows nothing of a class with none.
    sound = rng.normal(size=(600, classes)) + 2 * np.eye(classes)[0]
    sound[~has_sound] = sound[:, np.equal(shares, 0)] = np.nan
    looks = np.eye(classes)[labels] + rng.normal(size=(600, classes))
    examples = Examples({"looks": looks}, labels, rows, rows)
    classifier, _ = train(examples, list("abc"[:classes]), {"sound": answering(sound)})
    heard = classifier.probabilities({"looks": looks, "sound": sound})
    unheard = classifier.probabilities({"looks": looks, "sound": sound * np.nan})
    assert np.abs((heard - unheard).mean(axis=0)).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_the_fusion_is_never_clearly_worse_than_its_best_part(seed):
    rng, rows = np.random.default_rng(seed), np.arange(200)
    labels = rows % 2
    odds = {
        "good": 1.5 * np.eye(2)[labels] + rng.normal(size=(200, 2)),
        "loud": rng.normal(0, 50, (200, 2)),
        "wrong": -np.eye(2)[labels] + rng.normal(size=(200, 2)),
    }
    fitters = {name: answering(values) for name, values in odds.items()}
    _, held_out = train(Examples({}, labels, rows, rows), ["a", "b"], fitters)
    best = average_precision_score(labels, held_out.parts["good"][:, 1])
    assert average_precision_score(labels, held_out.fused[:, 1]) > best - 0.02


@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_any_gaps_leave_probabilities(seed, share):
    rng = np.random.default_rng(seed)
    scores = rng.normal(0, 20, (3, 12, 3))
    scores[rng.random((3, 12)) < share] = np.nan
    fusion = fit_fusion(scores, np.arange(12) % 3, np.ones(12), [np.inf] * 3, [1] * 3)
    assert fusion.fused(scores).sum(axis=1) == pytest.approx(1)
