"""A store of any released format opens, whole, and can be carried on. A newer one is refused."""

import json
import shutil
from pathlib import Path

import pytest

import stillery
from archives import by_key, table
from stillery import UsageError
from stillery.engine.store import FORMAT
from stores.make import ZONES, make_archive

FIXTURES = sorted((Path(__file__).parents[1] / "stores").glob("format-*.zip"))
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


def test_it_can_be_carried_on(old, run, scheduler, tmp_path):
    kept = by_key(old).keys() - {FIRST}
    stillery.forget(old, key=FIRST, yes=True, scheduler=scheduler)
    source = make_archive(tmp_path / "again").root
    run(source, private_zones=ZONES, confirm_source=True, confirm_model_change=True)
    assert by_key(old).keys() == kept
    assert stillery.verify(old)["problems"] == []


def test_a_newer_format_is_refused(old):
    (old / "stillery.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UsageError, match="needs a newer Stillery"):
        stillery.status(old)
