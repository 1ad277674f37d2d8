"""The feature `captions`, with a tiny model of SmolVLM's kind that always says the same."""

from datetime import timedelta

import pytest
from bs4 import BeautifulSoup

from archives import BLUE, MORNING, table
from reviewing import ask, signed_in
from stillery.config.settings import Settings
from stillery.models.captioner import plain_sentence
from traces import traces
from videos import joined_shots, write_video

SAID = "A <b>red</b> wall."


@pytest.fixture
def caption_model(tmp_path):
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(
        Settings().caption_model,
        size={"longest_edge": 64},
        max_image_size={"longest_edge": 64},
        image_seq_len=1,
    )
    processor.tokenizer.add_tokens([answer := f"In this image we can see {SAID}\n"])
    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 1}
    config = transformers.Idefics3Config(
        vision_config=small | {"image_size": 64, "patch_size": 16},
        text_config=small | {"model_type": "llama", "vocab_size": len(processor.tokenizer)},
        image_token_id=processor.image_token_id,
        scale_factor=4,
        pad_token_id=2,
    )
    model = transformers.Idefics3ForConditionalGeneration(config)
    token = processor.tokenizer.convert_tokens_to_ids(answer)
    model.generation_config.update(sequence_bias=[[[token], 100.0]], eos_token_id=token)
    for part in (processor, model):
        part.save_pretrained(tmp_path / "captioner")
    return str(tmp_path / "captioner")


def captioned(store):
    return {row["picture_id"] for row in table(store, "captions")}


def shown(page):
    return [one.text for one in BeautifulSoup(page.read_text(), "lxml").select(".caption")]


def test_best_frames_are_captioned_shown_and_forgotten(archive, store, run, forget, caption_model):
    archive.clip(MORNING, 3, owner="ann/")
    archive.clip(MORNING + timedelta(days=1), 3, BLUE, "ann/")
    write_video(archive.root / "ann/film.mp4", joined_shots([20, 20]))
    assert run(features="captions", caption_model=caption_model)["behind"] == 0
    covers = {event["stills"][event["cover"]]["picture_id"] for event in table(store, "events")}
    shots = {keyframe["picture_id"] for keyframe in table(store, "keyframes")}
    assert captioned(store) == covers | shots and len(covers | shots) == 4
    label = f"{SAID} Machine-written"
    assert shown(store / f"site/days/{MORNING:%F}.html") == [label]
    (storyboard,) = set((store / "site/videos").glob("*.html")) - {store / "site/videos/index.html"}
    assert shown(storyboard) == [label] * 2
    with signed_in(store, store.with_name("log")) as app:
        (event,) = ask(app, "events", day=f"{MORNING:%F}")["events"]
    assert event["caption"] == SAID

    # A run that does not name the feature only counts what is missing.
    assert run(caption_all=True)["behind"] == 4
    assert run(features="captions")["behind"] == 0
    assert len(captioned(store)) == 8
    forget(key="ann/film.mp4")
    assert len(captioned(store)) == 6 and not traces(store, list(shots))


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        (" In this image we can see a bus. There is a tree.", "A bus."),
        ("In the picture, I can see there are two dogs", "Two dogs."),
        ("The image shows St. James at 3.5 km. It is", "St. James at 3.5 km."),
        ('A sign says "Stop." It is red.', 'A sign says "Stop."'),
        ("A desk with a lamp, a cup, a book and a", "A desk with a lamp, a cup."),
        ("A man on a lawn, there are some cars, there is a pole.", "A man on a lawn."),
        (" ...", None),
    ],
)
def test_an_answer_becomes_one_plain_sentence(answer, sentence):
    assert plain_sentence(answer) == sentence
