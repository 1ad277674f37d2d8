"""The default model on labelled photos. benchmarks/accuracy.py reports the full figures."""

import csv
import re

import numpy as np
import pytest

import stillery
from accuracy import cosines, event_f1
from archives import by_key, comparable, table
from stillery.commands.query import querying
from stillery.search.explore import explore


def test_event_boundaries(data, real_day):
    assert event_f1(data, real_day[1]) >= 0.8


def test_embeddings_match_the_float32_model(real_day):
    archive, store = real_day
    found = cosines(archive.root, store, most=60)
    assert found.mean() >= 0.99
    assert np.percentile(found, 1) >= 0.97


def test_events_are_named_and_grouped_as_a_person_would(real_day):
    def event_at(time):
        events = stillery.events(real_day[1])
        return next(event for event in events if event["end"] >= f"2015-04-01T{time}")

    walk, second_walk, drive, drive_home, kitchen = map(
        event_at, ("08:15", "09:20", "15:30", "17:03", "17:15")
    )
    assert "street" in walk["label"].lower()
    assert "driving" in drive["label"].lower()
    assert "kitchen" in kitchen["label"].lower()
    assert walk["scene_id"] == second_walk["scene_id"]
    assert drive["scene_id"] == drive_home["scene_id"]
    assert len({walk["scene_id"], drive["scene_id"], kitchen["scene_id"]}) == 3


def test_dark_rooms_sky_and_lamp_posts_are_no_bars_or_stations(real_day):
    events = table(real_day[1], "events")
    assert {"indoors", "outdoors"} <= {event["place_label"] for event in events}
    assert not any(re.search("bar|station|hospital", event["label"].lower()) for event in events)
    sure = [event["place_label_confidence"] for event in events if event["place_label"]]
    assert min(sure) >= 0.66


def test_s3_gives_the_same_tables_as_a_folder(data, archive, store, s3, bucket, scheduler):
    """On a part of the day. tests/orchestration takes the whole of it through S3."""
    for photo in sorted((data / "edub-seg-day/images").iterdir())[::20]:
        archive.write(f"2015/04/01/{photo.name}", photo.read_bytes())
    stillery.run(archive.root, store, scheduler=scheduler)
    stillery.run(archive.upload(s3, f"{bucket}/archive"), f"{bucket}/store")
    assert comparable(f"{bucket}/store") == comparable(store)


def test_quality_falls_with_real_defocus(data, store, run):
    run(data / "multiview", include=["bikes", "trees"])
    frames = by_key(store)
    for series in ("bikes", "trees"):
        quality = [frame["quality"] for key, frame in frames.items() if f"/{series}/" in key]
        assert len(quality) == 6
        assert min(quality[:3]) > max(quality[3:])


@pytest.mark.parametrize(
    ("text", "spells"),
    [
        ("in the kitchen", [("17:07", "17:24")]),
        ("a kitchen", [("17:07", "17:24")]),
        ("in der Küche", [("17:07", "17:24")]),
        ("in a car", [("15:22", "15:42"), ("16:55", "17:07")]),
        ("driving", [("15:22", "15:42"), ("16:55", "17:07")]),
        ("driving a car", [("15:22", "15:42"), ("16:55", "17:07")]),
        ("eating at a table", [("07:33", "07:51"), ("09:39", "12:12"), ("16:09", "16:44")]),
    ],
)
def test_summaries_show_what_was_asked(real_day, text, spells):
    times = [result["local_time"][11:16] for result in stillery.summarize(real_day[1], text)]
    hits = [any(start <= time <= end for start, end in spells) for time in times]
    assert hits[0] and len(hits) >= 5
    assert sum(hits) > len(hits) / 2


def test_what_never_happened_gives_nothing(real_day):
    store = real_day[1]
    for text, is_there in (("skiing", False), ("a polar bear", False), ("a cafe", True)):
        with querying(store, 1, None, {}, has_text=True) as ask:
            explored = explore(ask.library, ask.models, ask.filters, text=text)
        assert explored["is_weak"] != is_there
        assert bool(stillery.summarize(store, text)) == is_there
        assert [one["is_match"] for one in stillery.search(store, text, n=3)] == 3 * [is_there]
        assert bool(stillery.search(store, text, then="a kitchen")) == is_there


def test_occasions_are_the_two_drives_and_the_lunch(real_day):
    def spells(text):
        found = stillery.occasions(real_day[1], text)
        return [one["start"][11:13] for one in found], sum(one["minutes"] for one in found)

    assert spells("driving") == (["15", "16"], pytest.approx(27.5, abs=3))
    assert spells("a meal") == (["11"], pytest.approx(17.4, abs=3))
    assert spells("skiing") == spells("driving on Sunday") == ([], 0)


def test_what_is_all_there_is_still_matches(real_day):
    found = stillery.search(real_day[1], "a kitchen", hours="17:11-17:21")
    assert [one["is_match"] for one in found] == 10 * [True]
    assert stillery.summarize(real_day[1], "a laundromat", hours="17:11-17:21") == []


def test_objects_and_people_are_detected_once(data, store, scheduler, tmp_path):
    with (data / "coco-val/labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    crowds = [row["path"] for row in rows if int(row["persons"]) >= 4][:2]
    empty = [row for row in rows if row["persons"] == "0"][:4]
    include = crowds + [row["path"] for row in empty]
    stillery.run(data / "coco-val", store, include=include, scheduler=scheduler)
    (topic := tmp_path / "topic.toml").write_text("min_people = 2")
    for address in (scheduler, "tcp://127.0.0.1:1"):
        found = stillery.summarize(store, topic=topic, scheduler=address)
        assert {result["key"] for result in found} == set(crowds)
    topic.write_text("objects = ['Bear']")
    (found,) = stillery.summarize(store, topic=topic, scheduler=scheduler)
    assert found["key"] == next(row["path"] for row in empty if row["label"] == "bear")
