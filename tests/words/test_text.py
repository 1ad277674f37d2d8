"""The feature `text`, with RapidOCR's own models on drawn signs."""

import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

import stillery
from archives import MORNING, by_key, encode, exif, table
from traces import traces


def sign(words, size, at, height):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text(at, words, "black", ImageFont.load_default(height))
    return image


def test_words_are_read_with_their_boxes_and_forgotten(archive, store, run, forget):
    small_print = sign("Platform seven\nto Galway", (2400, 800), (1800, 600), 18)
    archive.write("print.jpg", encode(small_print, exif=exif(MORNING)))
    turned = sign("BAKERY", (240, 120), (20, 20), 40).rotate(90, expand=True)
    archive.write("turned.jpg", encode(turned, exif=exif(MORNING, Orientation=6)))
    archive.photo("blank.jpg", taken=MORNING)
    assert run(features="text")["features"]["text"]["behind"] == 0
    rows = {row["picture_id"]: row for row in table(store, "text")}
    read = {key: rows[frame["picture_id"]] for key, frame in by_key(store).items()}
    assert {key: row["text"] for key, row in read.items()} == {
        "print.jpg": "Platform seven\nto Galway",
        "turned.jpg": "BAKERY",
        "blank.jpg": None,
    }
    words = read["print.jpg"]["words"]
    assert [word["text"] for word in words] == ["Platform", "seven", "to", "Galway"]
    assert all(0.9 < word["confidence"] <= 1 for word in words)
    box = [words[0][edge] for edge in ("left", "top", "right", "bottom")]
    assert box == pytest.approx([1800 / 2400, 602 / 800, 1872 / 2400, 620 / 800], abs=0.01)

    assert traces(store, ["Galway"])
    forget(key="print.jpg")
    assert not traces(store, ["Galway"])


@pytest.mark.parametrize(("name", "library"), [("text", "rapidocr"), ("captions", "num2words")])
def test_a_run_without_the_extra_says_what_to_install(archive, run, monkeypatch, name, library):
    archive.clip(MORNING, 1)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(stillery.UsageError, match=rf"pip install 'stillery\[{name}\]'"):
        run(features=name)
