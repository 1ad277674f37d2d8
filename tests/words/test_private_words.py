"""Every kind of word at once: in separate stages, and then under `--owner`, blur and a zone."""

import json
import os
from datetime import timedelta

import pytest
from test_speech import SPEECH, said
from test_tags import bag, jpeg, xmp
from test_text import sign

import sounds
import stillery
from archives import MORNING, encode, exif
from reviewing import ask, signed_in
from stillery.words import saved
from traces import traces
from videos import shot_frames

BOBS = ["galway", "voiture", "feathers", "quokka", "xanthe"]
SPELLINGS = [*BOBS, "Galway", "Xanthe"]


def test_words_stay_private(archive, store, run, options, data, tmp_path, monkeypatch):
    if not (yunet := os.environ.get("STILLERY_TEST_YUNET")):
        pytest.skip("STILLERY_TEST_YUNET does not name the face detector")
    monkeypatch.setattr(saved, "LEAST_ROWS", 1)
    archive.photo("ann/1.jpg", taken=MORNING - timedelta(days=2))
    archive.write("bob/1.jpg", encode(sign("Galway", (240, 120), (20, 20), 40), exif=exif(MORNING)))
    archive.write("bob/2.jpg", jpeg(1, packet=xmp(bag("dc:subject", "quokka"))))
    archive.write("bob/2.jpg.json", json.dumps({"geoData": {}, "people": [{"name": "Xanthe"}]}))
    sounds.write(archive.root / "bob/REC_20150401_090000.flac", said(data, "fleurs/en-004"))
    video = archive.root / "bob/VID_20150401_100000.mp4"
    sounds.write(video, said(data, "fleurs/fr-005"), pictures=shot_frames(0, 38))
    settings = SPEECH | {"features": ["text", "speech"], "owner_level": 1}
    for stage in ("plan", "extract", "merge", "analyze", "export"):
        stillery.run_stage(stage, "night", archive.root, store, **options | settings)
    for word in BOBS:
        assert stillery.search(store, word)[0]["words"] and traces(store / "cache", [word])

    with signed_in(store, tmp_path / "log", "--owner", "ann") as app:
        for word in BOBS:
            frames = ask(app, "explore", text=word)["frames"]
            assert [(frame["key"], frame["words"]) for frame in frames] == [("ann/1.jpg", [])]
        played = app.client.get("/media/sound", params={"key": "bob/REC_20150401_090000.flac"})
        assert played.status_code == 400

    assert traces(store / "site", SPELLINGS)
    run(blur="faces", face_detector=yunet)
    assert traces(store / "site", SPELLINGS) == []

    run(private_zones={"day": {"since": "2015-04-01T00:00", "until": "2015-04-01T23:00"}})
    assert traces(store, SPELLINGS) == []
