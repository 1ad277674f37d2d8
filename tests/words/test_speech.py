"""Transcripts by the smallest Whisper, of two read sentences."""

import io
import wave
from pathlib import Path

import numpy as np
import pytest

import sounds
import stillery
from archives import table
from reviewing import ask, signed_in
from stillery import UsageError
from stillery.media.sound import mono
from stillery.media.video import Video
from traces import traces
from videos import shot_frames

SPEECH = {"features": ["speech"], "speech_model": "openai/whisper-tiny"}


def said(data, name, rate=sounds.RATE):
    with (data / f"speech/{name}.opus").open("rb") as file, Video(file) as video:
        return mono(video, rate, 0, 7.5)


def words(store, key):
    rows = stillery.table(store, "speech").filter(key=key).collect().sort("start_s")
    return " ".join(rows["text"]).lower(), rows


def test_recordings_are_heard_once_found_played_exported_and_forgotten(
    archive, store, run, scheduler, data, tmp_path
):
    # The sentence lies across the five minutes at which this recording is split.
    memo = np.zeros(455 * sounds.RATE)
    memo[: 5 * sounds.RATE] = sounds.scene(0, 5)[: 5 * sounds.RATE]
    sentence = said(data, "fleurs/en-004")
    memo[298 * sounds.RATE :][: len(sentence)] = sentence
    sounds.write(archive.root / "ann/memo.flac", memo)
    sounds.write(
        archive.root / "bob/race.mp4", said(data, "fleurs/fr-005"), pictures=shot_frames(0, 38)
    )
    assert run(owner_level=1)["features"] == {}
    assert not (store / "tables/speech").exists()

    assert run(**SPEECH, budget_gigabytes=1e-9)["behind"] >= 1
    assert run(**SPEECH)["behind"] == 0

    text, rows = words(store, "ann/memo.flac")
    assert text.startswith("many people") and text.count("feathers") == text.count("think") == 1
    assert (rows["start_s"].min(), rows["end_s"].max()) == pytest.approx((298, 302.3), abs=1)
    assert len(table(store, "speech_pieces")) == 3
    text, rows = words(store, "bob/race.mp4")
    assert "voiture" in text and set(rows["language"]) == {"fr"}
    assert any("voiture" in page.read_text() for page in (store / "site").rglob("*.html"))
    assert {hit["key"] for hit in stillery.search(store, "a car", said="voiture")} == {
        "bob/race.mp4"
    }
    found = stillery.search(store, said=["feathers", "voiture"])
    assert {hit["key"] for hit in found} == {"ann/memo.flac", "bob/race.mp4"}
    (hit,) = stillery.search(store, said="feathers")
    assert "feathers" in hit["subtitle"] and 297 < hit["position_s"] < 303
    assert stillery.search(store, said="feathers", owner="bob") == []

    def exported(**options):
        return stillery.export(store, format="transcripts", out=tmp_path / "vtt", **options)[
            "files"
        ]

    assert exported().keys() == {"ann/memo.flac", "bob/race.mp4"}
    ((key, path),) = exported(owner="ann").items()
    assert key == "ann/memo.flac" and "\n1\n00:04:5" in Path(path).read_text()
    with pytest.raises(UsageError, match="show-words"):
        exported(blur="faces")

    with signed_in(store, tmp_path / "log", "--owner", "ann") as app:
        hit = ask(app, "explore", text="feathers")["frames"][0]
        assert (hit["key"], hit["frame_id"]) == ("ann/memo.flac", None)

        def play(key, first, last):
            headers = {"Range": f"bytes={first}-{last}"}
            return app.client.get("/media/sound", params={"key": key}, headers=headers)

        with wave.open(io.BytesIO(play(hit["key"], 0, 99).content)) as header:
            rate = header.getframerate()
            assert header.getnframes() == 455 * rate
        played = play(hit["key"], 44 + 2 * 299 * rate, 43 + 2 * 300 * rate).content
        expected = said(data, "fleurs/en-004", rate)[rate : 2 * rate]
        assert np.corrcoef(np.frombuffer(played, "<i2"), expected)[0, 1] > 0.9
        assert play("bob/race.mp4", 0, 99).status_code == 400

    # A run that does not name the feature cannot have listened again.
    archive.move("ann/memo.flac", "ann/birds.flac")
    assert run()["behind"] == 0
    assert "feathers" in words(store, "ann/birds.flac")[0]
    assert traces(store, ["feather"])
    stillery.forget(store, key="ann/birds.flac", yes=True, scheduler=scheduler)
    assert traces(store, ["feather"]) == []
    assert "voiture" in words(store, "bob/race.mp4")[0]
    assert stillery.verify(store)["problems"] == []


def test_another_kind_of_model_is_refused(archive, run, model):
    archive.photo("one.jpg")
    with pytest.raises(UsageError, match="needs a Whisper model"):
        run(features=["speech"], speech_model=str(model))


def test_the_engine_for_gpus_hears_the_same_and_nothing_in_a_sneeze(data):
    import torch

    from stillery.models.hardware import choose_device
    from stillery.models.recipe import WHISPER, resolve
    from stillery.models.whisper import Whisper
    from stillery.models.whisper_engines import TorchEngine

    folder = resolve(SPEECH["speech_model"], None, None, WHISPER).folder()
    model = Whisper(folder, torch.device("cpu"), threads=1)
    with (
        (data / "esc10-audio/person_sneeze/2-130978-A.ogg").open("rb") as file,
        Video(file) as video,
    ):
        assert model.transcribe(mono(video, sounds.RATE, 0, 5)) == []
    model.engine = TorchEngine(folder, choose_device("auto"))
    heard = model.transcribe(said(data, "fleurs/en-004"))
    assert "because they have feathers" in " ".join(one.text for one in heard)
    assert (heard[0].language, heard[-1].end_s) == ("en", pytest.approx(4.3, abs=1))
