"""The shortcuts that keep a night short give what the long way would."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import MORNING, RED
from stillery.frames.changes import Changes
from stillery.ingest.epochs import with_epochs
from stillery.ingest.kinds import EXTENSION, has_extension
from stillery.ingest.sidecars import match_sidecars
from stillery.recognition import models


def refuse(*arguments):
    raise AssertionError("This should not be needed.")


def test_a_quiet_night_compares_no_files_and_keeps_its_counts(archive, store, run, monkeypatch):
    archive.clip(MORNING, 3, RED)
    archive.write("notes.pdf", b"")
    archive.write("broken.jpg", b"no picture")
    first = run()
    with monkeypatch.context() as patch:
        patch.setattr(Changes, "of", refuse)
        second = run()
    assert (second["extracted"], second["unchanged"], second["failed"]) == (0, 3, 1)
    assert second["frames"] == first["frames"] == 3
    assert stillery.status(store)["skipped"] == {"pdf": 1}
    assert run(retry_failed=True)["to_read"] == 1


def test_own_words_leave_summaries_only_the_question_to_embed(archive, store, run, monkeypatch):
    archive.clip(MORNING, 3, RED)
    run(places=["the shed"])
    embed, embedded = models._embed, []
    monkeypatch.setattr(
        models, "_embed", lambda recipe, texts: embedded.extend(texts) or embed(recipe, texts)
    )
    stillery.summarize(store, "my cat")
    assert set(embedded) == {"my cat", "a photo of my cat.", "a my cat", "my cat."}


@given(st.lists(st.text("aJjPpGg./\n", max_size=8), min_size=1))
def test_an_extension_is_told_without_being_cut_out(keys):
    files = pl.DataFrame({"key": [*keys, *(f"{key}.JpG" for key in keys)]})
    assert files.select((has_extension(["jpg"]) == (EXTENSION == "jpg")).all()).item()


@pytest.mark.parametrize(
    ("picture", "sidecar"),
    [
        ("x" * 60 + ".jpg", "X" * 46 + ".json"),
        ("a(1).jpg", "a.jpg(1).json"),
        ("a-edited.jpg", "a.heic.json"),
        ("a", "a.supplemental-metadata.json"),
        (".a.jpg", ".a.xmp"),
    ],
)
def test_a_sidecar_is_found_however_little_of_the_name_it_shares(picture, sidecar):
    pictures = pl.DataFrame({"key": [f"d/{picture}", "d/b.jpg", f"e/{picture}"]})
    found = match_sidecars(pictures, pl.DataFrame({"key": [f"d/{sidecar}"]}))
    assert found.rows() == [(f"d/{picture}", f"d/{sidecar}")]


def test_the_shortest_series_that_shows_a_reset_does():
    keys = [f"IMG_{number}.jpg" for number in range(6)]
    seconds = [9000.0, 9001, 9002, 0, 1, 2]
    moments = pl.DataFrame({"camera": "c", "key": keys, "seconds": seconds})
    assert with_epochs(moments)["epoch"].to_list() == [0, 0, 0, 1, 1, 1]
