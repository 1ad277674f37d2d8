"""The default model on labelled photos. benchmarks/accuracy.py reports the full figures."""

import numpy as np

import stillery
from accuracy import cosines, event_f1
from archives import by_key, comparable


def test_event_boundaries(data, real_day):
    assert event_f1(data, real_day[1]) >= 0.75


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


def test_s3_gives_the_same_tables_as_a_folder(real_day, s3, bucket):
    archive, store = real_day
    stillery.run(archive.upload(s3, f"{bucket}/archive"), f"{bucket}/store")
    assert comparable(f"{bucket}/store") == comparable(store)


def test_quality_falls_with_real_defocus(data, store, run):
    run(data / "multiview", include=["bikes", "trees"])
    frames = by_key(store)
    for series in ("bikes", "trees"):
        quality = [frame["quality"] for key, frame in frames.items() if f"/{series}/" in key]
        assert len(quality) == 6
        assert min(quality[:3]) > max(quality[3:])
