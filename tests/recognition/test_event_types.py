import shutil
from datetime import date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import stillery
from archives import MORNING, table
from stillery.cli.show import event_lines
from stillery.recognition.vocabulary import Vocabulary

PAGE = "IMG_20250520_140430.jpg"
TYPES = Vocabulary.of([], []).types
COLUMNS = [*(kind.name for kind in TYPES.types), "neutral", "everyday"]
FAMILY = "family gathering"


def event(*parts):
    """Votes, from pairs of what frames clearly show and how many of them there are."""
    shown = [COLUMNS.index(name) for name, count in parts for _ in range(count)]
    return np.eye(len(COLUMNS))[shown]


def names(*events):
    return [verdict.name for verdict in TYPES.judge(events)]


def on_day(day, **odds):
    """The type of a frame that fits a description of each named column with the given odds."""
    firsts = np.cumsum([0, *(len(kind.descriptions) for kind in TYPES.types), len(TYPES.neutral)])
    frame = np.full((1, len(TYPES.prompts)), -1.0)
    for name, value in odds.items():
        frame[0, firsts[COLUMNS.index(name)]] = np.log(value) / 100
    return names(TYPES.votes(frame, np.eye(len(TYPES.prompts)), day))[0]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([("wedding", 1)], "wedding"),
        ([("everyday", 1)], "none"),
        ([("neutral", 10)], "none"),
        ([(FAMILY, 10)], FAMILY),
        ([("birthday", 2), (FAMILY, 8)], "birthday"),
        ([("graduation", 2), ("neutral", 8)], "graduation"),
        ([("birthday", 1), ("everyday", 9)], "none"),
        ([("birthday", 1), ("everyday", 299)], "none"),
        ([("birthday", 1), (FAMILY, 299)], FAMILY),
        ([("birthday", 20), (FAMILY, 280)], "birthday"),
        ([("wedding", 150), ("neutral", 2850)], "wedding"),
    ],
)
def test_a_few_telling_frames_decide_and_a_stray_one_does_not(parts, expected):
    assert names(event(*parts)) == [expected]


@pytest.mark.parametrize("day", [date(2025, 12, 25), date(2026, 1, 2)])
def test_the_date_helps_but_does_not_decide(day):
    june = date(2025, 6, 1)
    assert on_day(day, christmas=1, everyday=30) == "none"
    assert on_day(day, christmas=1, birthday=2) == "christmas"
    assert on_day(june, christmas=1, birthday=2) == on_day(None, christmas=1, birthday=2)
    assert on_day(june, christmas=1, birthday=2) == "birthday"
    assert on_day(june, christmas=5, birthday=1, everyday=1) == "christmas"


def test_neighbours_share_a_type_as_far_as_the_next_everyday_event():
    guests, cake, commute = event(("neutral", 8)), event(("birthday", 5)), event(("everyday", 8))
    found = names(guests, commute, guests, cake, event((FAMILY, 9)), commute)
    assert found == ["none", "none", "birthday", "birthday", "birthday", "none"]


def test_clear_neighbours_keep_their_own_types():
    assert names(event(("beach", 30)), event(("wedding", 5))) == ["beach", "wedding"]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(0, 99))
def test_the_order_of_frames_does_not_matter(sizes, seed):
    rng = np.random.default_rng(seed)
    events = [rng.dirichlet([*[0.02] * len(TYPES.types), 0.3, 1], size) for size in sizes]
    verdicts = TYPES.judge(events)
    assert [verdict.name for verdict in verdicts] == names(*map(rng.permutation, events))
    assert all(0 < verdict.confidence <= 1 for verdict in verdicts)


@pytest.mark.parametrize(
    ("confidence", "frames", "is_shown"), [(0.2, 55, False), (0.5, 55, True), (0.5, 2, False)]
)
def test_only_a_sure_type_is_shown(confidence, frames, is_shown):
    dinner = {"label": "Eating", "owner": "ann", "start": "", "end": "", "time_known": "none"}
    dinner |= {"event_type": "birthday", "event_type_confidence": confidence, "frame_count": frames}
    (line,) = event_lines([dinner])
    assert line.endswith("Eating (birthday)" if is_shown else "Eating")


def test_an_own_type_replaces_a_built_in_one_in_any_case():
    vocabulary = Vocabulary.of([], [], {"Christmas": ["a nativity play"], "Choir": []})
    found = [kind.name for kind in vocabulary.types.types]
    assert found == ["Christmas", *(kind.name for kind in TYPES.types[1:]), "Choir"]
    assert not any("christmas" in prompt for prompt in vocabulary.prompts)
    assert {"a photo of a nativity play.", "a photo of Choir."} <= set(vocabulary.prompts)


def test_changed_types_redo_the_events_but_not_the_pictures(archive, store, run):
    archive.clip(MORNING, 4)
    run()
    (before,) = table(store, "events")
    assert run(event_types={"Choir": ["people singing"]})["extracted"] == 0
    (after,) = table(store, "events")
    assert after["inputs"] != before["inputs"]
    assert after["label"] == before["label"]


def test_real_albums_get_built_in_and_own_types(data, archive, store, scheduler):
    albums = {
        "graduation": ("cufed-albums/0_64041142_N00", datetime(2025, 5, 20, 14)),
        "christmas": ("web-events-weak/christmas", datetime(2025, 8, 1, 14)),
        "Laundry Day": ("sun-scenes/laundromat", datetime(2025, 9, 1, 14)),
        "none": ("sun-scenes/computer_room", datetime(2025, 12, 25, 14)),
    }
    for folder, start in albums.values():
        for number, photo in enumerate(sorted((data / folder).iterdir())[-10:]):
            time = start + timedelta(minutes=number)
            shutil.copyfile(photo, archive.root / f"IMG_{time:%Y%m%d_%H%M%S}{photo.suffix}")
    page = Image.new("RGB", (400, 520), "ivory")
    for row in range(16):
        ImageDraw.Draw(page).text(
            (30, 30 + 28 * row), f"Item {row} ...... {row}.99", 0, font_size=20
        )
    page.save(archive.root / PAGE)
    own = {"Laundry Day": ["washing machines in a laundromat"]}
    stillery.run(archive.root, store, scheduler=scheduler, event_types=own)
    for name, (_, start) in albums.items():
        events = stillery.events(store, start.date())
        assert {event["event_type"] for event in events} == {name}
        assert all(event["event_type_confidence"] > 0.5 for event in events)
        assert all(event["label"].lower().startswith(name.lower()) for event in events) == (
            name != "none"
        )

    other = stillery.events(store)[0]["keys"][0]

    def found(**filters):
        return [hit["key"] for hit in stillery.search(store, like=other, n=50, **filters)]

    assert found(kind="document") == found(where="interest < 0.1") == [PAGE]
    assert len(found(kind="photo", where="looks > 0")) == 39  # All but the example.
    assert not any(PAGE in event["keyframes"] for event in stillery.events(store))
