"""Themes and scenes: their members, ids, names, visits and routines."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import stillery
from archives import BLUE, GREEN, MORNING, RED, files_in, table
from stillery.engine.owners import narrowed
from stillery.engine.store import Store
from stillery.events import clustering
from stillery.events.global_clustering import IDS, cluster
from stillery.events.tables import THEMES

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def looks(kinds, places=None):
    """Events of one kind are alike, and those of one place nearly the same."""
    rng = np.random.default_rng(0)
    places = range(len(kinds)) if places is None else places
    parts = ((kinds, 1), (places, 0.5), (range(len(kinds)), 0.15))
    vectors = sum(rng.normal(0, size, (1000, 128))[list(rows)] for rows, size in parts)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def events_at(starts, **columns):
    nothing = [*IDS, "town", "place_label", "activity_label"]
    events = pl.DataFrame({"start": starts}, {"start": pl.Datetime}).with_columns(
        **dict.fromkeys(nothing, pl.lit(None, pl.String)),
        **dict.fromkeys(["day", "period"], pl.col("start").dt.date().cast(pl.String)),
        event_id=pl.row_index().cast(pl.String),
        label=pl.format("Event {}", pl.row_index()),
        end=pl.col("start") + HOUR / 6,
        owner=pl.lit("ann"),
        time_known=pl.lit("full"),
        keyframes=pl.lit(["a.jpg"]),
        cover=0,
        duration_s=600.0,
        frame_count=5,
        is_new=True,
    )
    return events.with_columns(pl.Series(name, values) for name, values in columns.items())


def daily(count, **columns):
    return events_at([MORNING + number * DAY for number in range(count)], **columns)


def are_the_same_groups(one, other):
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


@pytest.mark.parametrize(
    "kinds", [[], [0], [0, 0], [0, 1], [0] * 5, [*range(5)], [0, 1, 1, 0, 1], [*range(30)] * 6]
)
def test_themes_are_as_many_as_the_kinds(kinds):
    found = cluster(daily(len(kinds)), looks(kinds), 0.91)
    assert are_the_same_groups(found.members["theme_id"], kinds)
    assert found.themes.height == len(set(kinds))


def test_blocks_and_nights_find_the_same_and_keep_ids(monkeypatch):
    monkeypatch.setattr(clustering, "AT_ONCE", 256)
    rng = np.random.default_rng(0)
    places = rng.permutation([0] * 300 + [*rng.integers(1, 120, 300)])
    events, embeddings = daily(600), looks(places % 8, places)
    for stop in (540, 570, 600):
        members = cluster(events[:stop], embeddings[:stop], 0.91).members
        assert are_the_same_groups(members["scene_id"], places[:stop])
        assert are_the_same_groups(members["theme_id"], places[:stop] % 8)
        old = events.filter(~pl.col("is_new")).select(IDS)
        assert members[: old.height].select(IDS).equals(old)
        events = events.update(members.with_columns(is_new=False), on="event_id")


@pytest.mark.parametrize(
    ("hours", "places", "columns", "visits"),
    [
        ([0, 0], [0, 0], {"owner": ["ann", "bo"]}, 1),
        ([0, 0, 24, 24], [0, 0, 0, 0], {"owner": ["ann", "bo"] * 2}, 2),
        ([0, 2], [0, 0], {}, 1),
        ([0, 0.3, 0.6], [0, 1, 0], {}, 1),
        ([0, 1, 2], [0, 1, 0], {}, 2),
        ([0, 1, 2], [0, 1, 0], {"owner": ["ann", "bo", "ann"]}, 1),
        ([15.8, 16.2], [0, 0], {}, 1),
        ([0, 24], [0, 0], {"time_known": ["none", "none"]}, 1),
        ([0, 24], [0, 0], {"time_known": ["date", "date"]}, 2),
        ([0, 24], [0, 0], {"town": ["Cork", "Paris"]}, 1),
        ([0, 24], [0, 0], {"place_label": ["kitchen", "kitchen"]}, 2),
        ([0, 24], [0, 0], {"place_label": ["city street", "street"]}, 1),
        ([0, 24], [0, 0], {"place_label": ["supermarket", "shop"]}, 1),
        ([0, 24], [0, 0], {"place_label": ["screenshots", "screenshots"]}, 1),
    ],
)
def test_only_separate_visits_count(hours, places, columns, visits):
    events = events_at([MORNING + hour * HOUR for hour in hours], **columns)
    assert cluster(events, looks(places, places), 0.91).scenes["visits"].max() == visits


@pytest.mark.parametrize(
    ("places", "name"),
    [
        (["bakery", "bakery", "indoors"], "Bakery"),
        (["bakery", "bakery", "kitchen"], "Indoors"),
        (["bakery", "supermarket"], "Shop"),
        (["bakery", "kitchen"], "Indoors"),
        (["bakery", "beach"], "Pictures"),
        (["Home", "Home"], "Home"),
    ],
)
def test_a_name_is_what_the_events_share(places, name):
    found = cluster(daily(len(places), place_label=places), looks([0] * len(places)), 0.91)
    assert found.themes["label"].to_list() == [name]


@pytest.mark.parametrize(("named", "name"), [(3, "Kitchen"), (2, "Pictures")])
def test_events_without_a_name_speak_against_none(named, name):
    events = daily(5, label=["Kitchen"] * named + ["Pictures"] * (5 - named))
    assert cluster(events, looks([0] * 5), 0.91).themes["label"].to_list() == [name]


def test_only_known_times_count_as_minutes():
    events = daily(3, time_known=["full", "time_of_day", "none"])
    assert cluster(events, looks([0] * 3), 0.91).themes["minutes"].to_list() == [2 * (10 + 1)]


def test_two_activities_may_share_a_name():
    events = daily(6, activity_label=["eating", "talking"] * 2 + ["talking", None])
    assert cluster(events, looks([0] * 6), 0.91).themes["label"].to_list() == ["Talking or eating"]


def test_routines_are_stated_only_on_evidence():
    rng, monday = np.random.default_rng(0), MORNING.replace(day=6, hour=0)
    week = [(day, hour) for day in range(56) for hour in range(8, 22)]
    slots = {
        "gym": [(day, 18) for day in range(56) if day % 7 in (1, 3)],
        "train": [(day, hour) for day, hour in week if day % 7 < 5 and hour in (8, 17)],
        "twice": [(5, 11), (12, 11)],
        "one day": [(2, 9 + minute / 60) for minute in range(30)],
        **{f"any {number}": rng.choice(week, 30).tolist() for number in range(6)},
    }
    rows = sorted(
        (monday + day * DAY + hour * HOUR, kind, name)
        for kind, name in enumerate(slots)
        for day, hour in slots[name]
    )
    starts, kinds, names = zip(*rows, strict=True)
    themes = cluster(events_at(starts, label=names), looks(kinds), 0.91).themes
    assert dict(themes["label", "routine"].rows()) == dict.fromkeys(slots) | {
        "gym": "Usually on Tuesdays and Thursdays, starting between 18:00 and 19:00",
        "train": "Usually on weekdays, starting between 08:00 and 09:00 or between 17:00 and 18:00",
    }


def test_a_night_rewrites_only_the_months_whose_themes_change(archive, store, run):
    for days, owner, colour in ((0, "ann/", RED), (31, "ann/", BLUE), (32, "bo/", BLUE)):
        archive.clip(MORNING + days * DAY, 3, colour, owner)
    run()
    before = files_in(store / "tables/events/month=2015-04")
    for days, colour in ((62, RED), (63, GREEN), (64, GREEN), (65, BLUE)):
        archive.clip(MORNING + days * DAY, 3, colour, "bo/")
    report = run()
    assert report["scenes"] == stillery.status(store)["counts"]["scenes"] == 3
    assert files_in(store / "tables/events/month=2015-04") == before

    events = stillery.events(store)
    assert are_the_same_groups([event["theme_id"] for event in events], "rbbrggb")
    sizes = {row["theme_id"]: row["events"] for row in table(store, "themes")}
    blue = events[1]["theme_id"]
    assert sizes[blue] == 3
    found = stillery.search(store, "blue", n=99, theme=blue, owner="ann")
    assert sorted(row["key"] for row in found) == events[1]["keys"]
    tables = narrowed(Store.open(store).published(), ["ann"])
    hers = tables.read(THEMES)
    assert tables.read(THEMES, ["theme_id", "label"]).equals(hers["theme_id", "label"])
    assert hers["events"].to_list() == [1, 1]
    assert all(key.startswith("ann/") for key in hers["keyframes"].explode())

    # With a stricter likeness, stored events change their scenes, and none is found again.
    assert run(scene_similarity=0.999_999_9)["scenes"] == 0
    assert len({event["scene_id"] for event in table(store, "events")}) == len(events)
    assert stillery.verify(store)["problems"] == []
