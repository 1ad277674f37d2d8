"""A store of any released format opens, whole, and can be carried on. A newer one is refused."""

import json
import os
import shutil
from pathlib import Path

import pytest

import stillery
from archives import MORNING, by_key, delta, table
from stillery import UsageError
from stillery.engine.store import FORMAT
from stillery.privacy.kept_settings import KeptSettings
from stillery.stages.catalog import CATALOG
from stillery.storage.delta import Log
from stores.make import ZONES, make_archive

FIXTURES = sorted((Path(__file__).parents[1] / "stores").glob("format-*.zip"))
# The encoder gives other bytes on another machine, so the film cannot be made again.
AGAIN = {"private_zones": ZONES, "include": "*.jpg", "confirm_source": True}
# Format 3 always guessed a place. These are today's names for the same frames.
RENAMED = {
    "Mountains": "Pictures",
    "Talking with people · living room": "Outdoors",
}
FIRST = "ann/2015/04/01/080000.jpg"


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def old(request, store):
    shutil.unpack_archive(request.param, store)
    return store


def test_the_current_format_has_a_fixture():
    assert f"format-{FORMAT}" in [path.stem for path in FIXTURES]


def test_it_opens_whole(old):
    assert stillery.verify(old)["problems"] == []
    status = stillery.status(old)
    counts = [status["counts"][name] for name in ("pictures", "videos", "failed", "logs")]
    assert (counts, status["classifiers"][0]["name"]) == ([9, 1, 1, 1], "colours")
    (event,) = stillery.events(old, "2015-04-01", owner="ann")
    assert (event["label"], event["place"], event["frame_count"]) == ("Desk work", "Office", 4)
    assert stillery.search(old, like=FIRST, n=1)[0]["key"].startswith("ann/2015/04/01")
    assert [row["text"] for row in table(old, "subtitles")] == ["Good morning"]
    assert len(table(old, "shots")) == 2


@pytest.mark.parametrize("given", [{"kind": "photo"}, {"where": "looks > 0"}])
def test_format_3_says_that_it_has_no_scores_yet(store, given):
    shutil.unpack_archive(FIXTURES[0], store)
    with pytest.raises(UsageError, match="The next run works it out"):
        stillery.summarize(store, **given)


def test_it_can_be_carried_on(old, run, scheduler, tmp_path):
    kept = by_key(old).keys() - {FIRST}
    stillery.forget(old, key=FIRST, yes=True, scheduler=scheduler)
    source = make_archive(tmp_path / "again").root
    run(source, private_zones=ZONES, confirm_source=True, confirm_model_change=True)
    assert by_key(old).keys() == kept
    assert stillery.verify(old)["problems"] == []


def kept_by(store):
    """All that an upgrade has to keep."""
    frames = {
        key: (row["frame_id"], row["owner"], row["embedding"]) for key, row in by_key(store).items()
    }
    events = [(one["event_id"], one["label"], one["scene_id"]) for one in stillery.events(store)]
    return frames, events, stillery.status(store)["classifiers"]


def renamed(frames, events, classifiers):
    events = [(event, RENAMED.get(label, label), scene) for event, label, scene in events]
    return frames, events, classifiers


def test_its_first_run_extracts_nothing(old, run, tmp_path):
    before = renamed(*kept_by(old))
    source = make_archive(tmp_path / "again").root
    # The last run left this old file out because it is forgotten, and not for want of `exclude`.
    os.utime(source / "bo/2015/04/01/080030.jpg", (0, 0))
    report = run(source, **AGAIN)
    assert [report[name] for name in ("extracted", "embedded", "withheld")] == [0, 0, 2]
    assert kept_by(old) == before
    assert json.loads((old / "stillery.json").read_text()) == {"format": FORMAT}
    for declared in CATALOG.versioned:
        columns = {field.name for field in delta(old, declared.name).schema().fields}
        assert columns == set(declared.schema.names)
    assert stillery.verify(old)["problems"] == []


def test_names_follow_on_the_run_after_an_erasure(old, run, scheduler, tmp_path):
    expected = [label for _, label, _ in renamed(*kept_by(old))[1]]
    stillery.forget(old, key="ann/2015/04/01/080130.jpg", yes=True, scheduler=scheduler)
    run(make_archive(tmp_path / "again").root, **AGAIN)
    assert [event["label"] for event in stillery.events(old)] == expected


def test_an_upgrade_that_is_killed_loses_nothing(old, run, tmp_path, monkeypatch):
    source, before = make_archive(tmp_path / "again").root, stillery.events(old)
    kept, commit = renamed(*kept_by(old)), Log._commit
    for name in ("settings", "assets", "events", "runs"):

        def dying(log, *arguments, last=name, **options):
            if log.name == last:
                raise KeyboardInterrupt
            commit(log, *arguments, **options)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Log, "_commit", dying)
            run(source, keyframes=4, **AGAIN)
        assert (stillery.events(old), stillery.verify(old)["problems"]) == (before, [])
    assert run(source, **AGAIN)["embedded"] == 0
    assert kept_by(old) == kept


@pytest.mark.parametrize("was_restored", [False, True])
def test_format_3_did_not_record_exclude(archive, model, run, monkeypatch, was_restored):
    archive.clip(MORNING, 1, owner="ann/")
    archive.clip(MORNING, 1, owner="Private/")
    with monkeypatch.context() as patch:
        recorded = KeptSettings({"model": model}, is_of_format_3=True)
        patch.setattr(KeptSettings, "of", lambda *_: recorded)
        run(exclude="Private")
    archive.clip(MORNING.replace(year=2016), 1, owner="ann/")
    for path in archive.root.rglob("*.jpg") if was_restored else ():
        path.chmod(0o600)
    with pytest.raises(UsageError, match=r"left out 'Private/.*--reset exclude"):
        run()
    assert run(exclude="Private")["extracted"] == 1
    assert run()["extracted"] == 0


def test_a_newer_format_is_refused(old):
    (old / "stillery.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UsageError, match="needs a newer Stillery"):
        stillery.status(old)
