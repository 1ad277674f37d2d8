"""How exact a name is, on frames that are mixtures of the descriptions themselves."""

import numpy as np
import pytest

from archives import MORNING, table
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
    ],
)
def test_a_name_is_as_exact_as_the_frames_carry(frames, label):
    assert named(*frames) == label


def test_frames_that_carry_no_place_are_named_by_the_log(archive, store, run):
    archive.clip(MORNING, 1)
    run()
    (event,) = table(store, "events")
    assert (event["place_label"], event["place_label_confidence"]) == (None, None)
    archive.write("log.csv", f"start,end,place\n{MORNING},{MORNING:%F} 23:00:00,Home\n".encode())
    run()
    (event,) = table(store, "events")
    assert (event["place_label"], event["place_label_confidence"]) == ("Home", None)
