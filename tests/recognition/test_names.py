"""How exact a name is, on frames that are mixtures of the descriptions themselves."""

import numpy as np
import pytest

from archives import MORNING, table
from stillery.ingest.folder_names import album_name
from stillery.recognition.vocabulary import Vocabulary, title

WORDS = Vocabulary.of([], [])


def named(*frames):
    """Each frame fits the descriptions that it lists, and no other."""
    embeddings = np.array(
        [[text[len("a photo of ") : -1] in frame for text in WORDS.prompts] for frame in frames]
    )
    prompts = np.eye(len(WORDS.prompts))
    found = WORDS.describe(0.2 * embeddings, np.ones(len(frames)), prompts)
    return title(*(name and name.text for name in found))


@pytest.mark.parametrize(
    ("frames", "label"),
    [
        ([["a bakery"]], "Bakery"),
        ([["a bakery"], ["a supermarket"]], "Shop"),
        ([["a bakery", "a supermarket"]], "Shop"),
        ([["a bakery"], ["a bedroom"]], "Indoors"),
        ([["a bakery"], ["a forest"]], "Pictures"),
        ([["a bar", "a cafe"]], "Restaurant or bar"),
        ([["a blue sky"]] * 20, "Outdoors"),
        ([["a kitchen"]] * 3 + [["a ceiling"]] * 20, "Kitchen"),
        ([["a bar"]] + [["a ceiling"]] * 200, "Indoors"),
        ([["a receipt"]], "Documents"),
        ([["a dark room"]], "Pictures"),
        ([[]], "Pictures"),
        ([["a sea", "a beach"], ["a beach"], ["a beach"], ["a beach"]], "Beach"),
        ([["someone eating", "a group of people"]], "Eating"),
        ([["someone cooking", "a kitchen"]], "Cooking · kitchen"),
        ([["someone cooking"], ["a kitchen"], ["a kitchen"]], "Kitchen"),
        ([["someone cooking"], ["a kitchen"], ["a kitchen"]] * 20, "Cooking · kitchen"),
        ([["the leaves of a tree"]] * 3, "Outdoors"),
    ],
)
def test_a_name_is_as_exact_as_the_frames_carry(frames, label):
    assert named(*frames) == label


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("Kids/Emma's 5th birthday", "Emma's 5th birthday"),
        ("2019-07-14 Étretat", "Étretat"),
        ("20190714_summer_fair", "summer fair"),
        ("Holidays/Rome", "Rome"),
        ("Italy 2019", "Italy 2019"),
        ("旅行/京都", "京都"),
        *[
            (folder, None)
            for folder in (
                *("", "bob", "narrative_clip", "family/ann", "DCIM/100CANON", "Phone backup"),
                *("bob/2015/04/01", "bob/2015-04-01", "2019/July", "Takeout/Photos from 2019"),
                *("study/P001", "WhatsApp/WhatsApp Images/Sent", "Rome/Day 2"),
            )
        ],
    ],
)
def test_only_a_title_is_an_albums_name(folder, name):
    assert album_name(folder, "ann") == name


def test_frames_that_carry_no_place_are_named_by_the_log(archive, store, run):
    archive.clip(MORNING, 1)
    run()
    (event,) = table(store, "events")
    assert (event["place_label"], event["place_label_confidence"]) == (None, None)
    archive.write("log.csv", f"start,end,place\n{MORNING},{MORNING:%F} 23:00:00,Home\n".encode())
    run()
    (event,) = table(store, "events")
    assert (event["place_label"], event["place_label_confidence"]) == ("Home", None)


def test_an_album_names_its_events(archive, store, run):
    archive.photo(f"Kids/Emma's 5th birthday/IMG_{MORNING:%Y%m%d_%H%M%S}.jpg")
    run()
    assert [event["label"] for event in table(store, "events")] == ["Emma's 5th birthday"]
