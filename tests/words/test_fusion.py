"""One search over looks, names and what is said."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw
from test_tags import bag, jpeg, xmp

import stillery
from archives import BLUE, GREEN, MORNING, Archive, cli, encode
from stillery.engine.store import Store
from stillery.search.library import Library
from stillery.search.ranking import fused
from stillery.words import saved
from traces import traces
from videos import shot_frames, write_sound, write_video

PARTY = "ann/Kids/Emma's 5th birthday"
SRT = """1
00:00:00,200 --> 00:00:00,600
Where is the kettle?

2
00:00:01,400 --> 00:00:01,800
The <b>kettle</b> is here, Zoë \x1b[2J
"""


@pytest.fixture(scope="module")
def worded(tmp_path_factory, model, scheduler):
    folder = tmp_path_factory.mktemp("worded")
    archive = Archive(folder / "archive")
    archive.clip(MORNING, 8, owner="ann/")
    archive.photo(f"{PARTY}/IMG_0042.jpg", BLUE)
    archive.photo("ann/Été/LakeGarda2015.jpg", GREEN)
    (archive.root / "ann/Selected for Grandma").mkdir()
    shutil.copy(
        archive.root / "ann/2015/04/01/080000.jpg", archive.root / "ann/Selected for Grandma/1.jpg"
    )
    write_video(archive.root / "ann/talk.mp4", shot_frames(0, 50))
    archive.write("ann/talk.srt", SRT)
    archive.photo("bob/Emma at the clinic/1.jpg", GREEN)
    tagged = xmp(bag("dc:subject", "Paris"), bag("mp:PersonInImage", "Victoria"))
    archive.write("ann/Old phone/DCIM/Camera/2.jpg", jpeg(0, packet=tagged))
    archive.photo("ann/Victoria Falls in Paris/3.jpg", BLUE)
    write_sound(archive.root / "bob/Interview 2015-04-01 100000.wav", 1)
    stillery.run(archive.root, folder / "store", model=model, scheduler=scheduler, owner_level=1)
    return folder / "store"


def first(store, text, **filters):
    found = stillery.search(store, text, **filters)[0]
    return found["key"], [(words["source"], words["text"]) for words in found["words"]]


@pytest.mark.parametrize("text", ["Emma birthday", "photos of EMMA\u2019s birthday", "kids"])
def test_a_folder_is_found_by_its_words(worded, text):
    assert first(worded, text) == (f"{PARTY}/IMG_0042.jpg", [("folder", PARTY)])


def test_a_file_is_found_by_its_name_and_by_that_of_a_copy(worded):
    assert first(worded, "img_0042")[1] == [("file", "IMG_0042.jpg")]
    for text in ("garda", "lakegarda2015"):
        assert first(worded, text)[1] == [("file", "LakeGarda2015.jpg")]
    assert first(worded, "lake ete")[1] == [("file", "LakeGarda2015.jpg"), ("folder", "ann/Été")]
    (found,) = stillery.search(worded, "grandma", n=1)
    assert found["is_match"] and found["local_time"] == MORNING.isoformat()
    assert found["words"][0]["text"] == "ann/Selected for Grandma"


@pytest.mark.parametrize("text", ["phone", "a camera"])
def test_a_folder_named_for_a_device_shows_none(worded, text):
    assert not any(one["words"] for one in stillery.search(worded, text, n=50))


@pytest.mark.parametrize("text", ["photos from Paris", "pictures of Victoria"])
def test_a_tag_is_found_though_a_town_has_its_name(worded, text):
    found = stillery.search(worded, text, n=4)
    assert {one["key"][-5:] for one in found[:2]} == {"2.jpg", "3.jpg"}


@pytest.mark.parametrize("word", ["lake", "clinic"])
def test_a_name_does_not_lead_in_a_question_for_a_thing(worded, word):
    named, a_thing = (stillery.search(worded, text)[0]["score"] for text in (word, f"a {word}"))
    assert a_thing < 1 < named


def test_every_mention_in_a_shot_is_a_result(worded):
    found = stillery.search(worded, "kettle")
    assert [(one["key"], one["position_s"]) for one in found[:2]] == [
        ("ann/talk.mp4", 0.2),
        ("ann/talk.mp4", 1.4),
    ]
    assert not any(one["words"] or one["subtitle"] for one in found[2:])
    assert [one["score"] for one in found] == sorted((one["score"] for one in found), reverse=True)
    printed = cli("search", worded, "zoe").stdout
    assert 'at 0:00:01  "The kettle is here, Zoë' in printed and "\x1b" not in printed


@pytest.mark.parametrize("text", ['"', "kettle* OR NEAR(", "words: ^", "?", "x " * 99, "(100"])
def test_nothing_in_a_question_is_syntax(worded, text):
    assert len(stillery.search(worded, text, n=3, literal=True)) == 3
    assert stillery.summarize(worded, said=text) == []


def test_a_sound_file_is_a_hit_where_it_passes_the_filters(worded):
    def sounds(**filters):
        found = stillery.search(worded, "interview", **filters)
        return [(one["owner"], one["is_match"]) for one in found if not one["frame_id"]]

    assert sounds() == sounds(owner="bob", day="2015-04-01", hours="09-11") == [("bob", True)]
    assert sounds(owner="ann") == sounds(day="2015-04-02") == sounds(kind="photo") == []
    assert "bob/Interview" in cli("search", worded, "interview").stdout


def test_summaries_and_exports_have_the_words_of_their_owner_only(worded, tmp_path):
    def exported(text, **options):
        report = stillery.export(worded, text, format="json", out=tmp_path, n=20, **options)
        with open(report["file"]) as file:
            return {words["text"] for one in json.load(file) for words in one["words"]}

    assert exported("Emma") == {PARTY, "bob/Emma at the clinic"}
    assert exported("Emma", owner="ann") == {PARTY}
    assert not exported("kettle", blur="faces")
    assert "Where is the kettle?" in exported("kettle", blur="faces", show_words=True)


def test_a_common_word_leaves_half_of_the_places_to_frames_that_look_right(worded):
    # Ann's folder names all frames but Bob's, which is given the best cosine.
    library = Library(Store.open(worded).published())
    frames, hits = library.frames, library.words.hits("ann")
    is_bobs = frames["owner"] == "bob"
    rows, cosines = np.arange(frames.height), 0.1 * is_bobs.to_numpy()

    def owners(looks_right):
        chosen = fused(hits, rows, cosines, slice(0, 4), looks_right=looks_right)
        return frames["owner"].gather(chosen["row"]).to_list()

    assert owners(lambda some: cosines[some] > 0) == ["ann", "ann", "bob", "ann"]
    assert owners(lambda some: cosines[some] > 1) == ["ann"] * 4


def test_a_saved_index_is_used_and_loses_what_is_forgotten(
    worded, store, forget, monkeypatch, tmp_path
):
    monkeypatch.setattr(saved, "LEAST_ROWS", 1)
    shutil.copytree(worded, store)
    saved.save_segments(Store.open(store).published())
    assert any(path.startswith("/cache/words/") for path in traces(store, ["clinic"]))
    forget(owner="bob")
    assert not traces(store, ["clinic"])

    damaged = shutil.copytree(store, tmp_path / "damaged")
    for file in (damaged / "cache/words").iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    assert first(damaged, "Emma")[1] == [("folder", PARTY)]
    monkeypatch.delattr(saved.Span, "indexed")
    assert first(store, "Emma")[1] == [("folder", PARTY)]


def test_a_sign_is_found_with_its_box_also_if_misread(archive, store, run):
    sign = Image.new("RGB", (480, 240), "white")
    for at, line in enumerate(["PLATFORN SEVEN", "COFFEESHOP"]):
        ImageDraw.Draw(sign).text((20, 20 + 140 * at), line, "black", font_size=44)
    archive.write("1.jpg", encode(sign))
    run(features=["text"])

    def words(text):
        (found,) = stillery.search(store, text)
        return [(one["text"], one["box"]) for one in found["words"]]

    ((line, (left, top, right, bottom)),) = words("platform")
    assert line == "PLATFORN SEVEN" and left < 0.1 < 0.4 < right < 0.65 and top < bottom < 0.4
    for text in ("coffee", "coffee shop"):
        ((line, box),) = words(text)
        assert line == "COFFEESHOP" and box[1] > 0.6
    assert words("even") == []
    # Every word of a sign puts it first, unless the question is for a thing.
    seven, a_seven = (stillery.search(store, text)[0]["score"] for text in ("seven", "a seven"))
    assert a_seven < 1 < seven
