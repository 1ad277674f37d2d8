"""Corrections of summaries, and the journals that keep them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

import stillery
from archives import BLUE, GREEN, MORNING, RED
from stillery import UsageError
from stillery.commands.query import querying
from stillery.engine.decisions import add_entry, journals_mark, read_entries, undo_entry
from stillery.engine.store import Store
from stillery.storage.location import Location
from stillery.summaries import corrected, feedback, pools
from stillery.summaries.topics import Topic

DAY = timedelta(days=1)
# The tiny model knows nothing, so every frame has to match.
TOPIC = 'text = "Red things"\ntolerance = 1000\n'


@pytest.fixture
def days(archive, run):
    colours = (RED, BLUE, GREEN, RED, BLUE)
    clips = [archive.clip(MORNING + n * DAY, 4, c, "ann/") for n, c in enumerate(colours)]
    archive.clip(MORNING + 4.25 * DAY, 2, GREEN, "bo/")
    run()
    return clips


@pytest.fixture
def topic(tmp_path):
    (path := tmp_path / "red.toml").write_text(TOPIC)
    return path


@pytest.fixture
def call(store, topic):
    def call(function, *arguments, file=topic, **filters):
        with querying(store, 3, None, filters, has_text=True) as ask:
            return function(ask, *ask.topics(None, file, None), *arguments)

    return call


def ids(frames, name="frame_id"):
    return [frame[name] for frame in frames]


@pytest.mark.parametrize("place", ["store", "bucket"])
def test_journals_lose_nothing_to_a_race(place, request):
    store = Location.parse(request.getfixturevalue(place))
    marks = [journals_mark(store)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add_entry(store, "secret", {"n": n}), range(8)))
        marks.append(journals_mark(store))
        before = read_entries(store, "secret")
        assert sorted(ids(before, "n")) == list(range(8))
        assert undo_entry(store, "secret")
    add_entry(store, "secret", {"n": 8})
    assert read_entries(store, "secret") == [*before[:-1], {"n": 8}]
    assert len({*marks, journals_mark(store)}) == 3
    assert not undo_entry(store, "other")
    assert not any("secret" in name for name in store.names())


def test_a_summary_is_known_by_its_question():
    one = Topic(text=["Red  Things"], filters={"weekday": "weekend", "hours": "8-12"})
    same = {"weekday": ["Sun", "sat"], "hours": "08:00-12:00"}
    assert one.summary_id == Topic(things="red things", id="7", filters=same).summary_id
    assert one.summary_id != Topic(text="red things").summary_id


@pytest.mark.parametrize("refill", corrected.REFILLS)
@pytest.mark.parametrize("is_overview", [False, True])
def test_keep_drop_add_and_undo(days, store, topic, call, refill, is_overview):
    file = None if is_overview else topic

    def after(action, frame):
        call(corrected.decide, action, frame["frame_id"], file=file)
        return call(corrected.corrected_summary, 3, refill, file=file)["frames"]

    start = call(corrected.corrected_summary, 3, refill, file=file)
    first = start["frames"]
    automatic = stillery.summarize(store, topic=file, n=3)
    assert [frame | result for frame, result in zip(first, automatic, strict=True)] == first
    assert not start["can_undo"]

    assert first[0] | {"is_kept": True} in [
        frame | {"cluster": first[0]["cluster"]} for frame in after("keep", first[0])
    ]
    second = after("drop", first[1])
    assert len(second) == 3
    assert first[1]["frame_id"] not in ids(second)
    extra = next(r for r in stillery.search(store, "x", n=99) if r["key"] not in ids(second, "key"))
    third = after("add", extra)
    assert {first[0]["key"], extra["key"]} == {frame["key"] for frame in third if frame["is_kept"]}

    pools._pools.clear()
    assert stillery.summarize(store, topic=file, n=3) == third
    assert len(corrected.saved_summaries(Store.open(store).published())) == 1
    call(corrected.undo, file=file)
    assert call(corrected.corrected_summary, 3, file=file)["frames"] == second
    for _ in range(3):
        call(corrected.undo, file=file)
    assert call(corrected.corrected_summary, 3, file=file) == start


def test_a_dropped_cluster_takes_its_kept_frames_along(days, store, call):
    by_key = {frame["key"]: frame for frame in stillery.search(store, "x", n=99)}
    call(corrected.decide, "keep", by_key[days[0][1]]["frame_id"])
    call(corrected.decide, "drop_cluster", by_key[days[0][0]]["frame_id"])
    assert not {*days[0]} & {*ids(call(corrected.corrected_summary, 50)["frames"], "key")}
    call(corrected.decide, "add", by_key[days[0][2]]["frame_id"])
    shown = ids(call(corrected.corrected_summary, 50)["frames"], "key")
    assert {*days[0]} & {*shown} == {days[0][2]}


def test_decisions_outlast_absence_and_a_move(days, archive, store, run, call, tmp_path):
    (kept,) = stillery.search(store, like=days[1][0], n=1, owner="ann")
    call(corrected.decide, "add", kept["frame_id"])
    (archive.root / kept["key"]).rename(tmp_path / "away.jpg")
    run()
    assert not any(ids(call(corrected.corrected_summary, 3)["frames"], "is_kept"))
    archive.write(moved := kept["key"].replace("ann/", "bo/"), (tmp_path / "away.jpg").read_bytes())
    run()
    frames = call(corrected.corrected_summary, 3)["frames"]
    assert [frame["key"] for frame in frames if frame["is_kept"]] == [moved]


def test_the_next_run_rewrites_the_topics_page(days, store, run, topic, call):
    run(topics=[topic])
    before = (store / "site/topics.html").read_text()
    frame = call(corrected.corrected_summary, 10)["frames"][0]
    call(corrected.decide, "drop_cluster", frame["frame_id"])
    run(topics=[topic])
    assert frame["key"] in before
    assert frame["key"] not in (store / "site/topics.html").read_text()


def test_a_kept_frame_leaves_with_a_rolling_window(days, archive, run, call):
    frames = call(corrected.corrected_summary, 3, last_days=1)["frames"]
    call(corrected.decide, "keep", frames[0]["frame_id"], last_days=1)
    new = archive.clip(MORNING + 9 * DAY, 1, RED, "ann/")
    run()
    summary = call(corrected.corrected_summary, 3, last_days=1)
    assert ids(summary["frames"], "key") == new
    assert summary["can_undo"]


def test_bad_decisions_are_refused(days, call):
    frame_id = call(corrected.corrected_summary, 3)["frames"][0]["frame_id"]
    for arguments in (("like", frame_id), ("keep", "nothing")):
        with pytest.raises(UsageError):
            call(corrected.decide, *arguments)
    with pytest.raises(UsageError, match="refill"):
        call(corrected.corrected_summary, 3, "best")
    assert not call(corrected.corrected_summary, 3)["can_undo"]


@pytest.mark.parametrize("refill", corrected.REFILLS)
def test_look_alikes_follow_a_decision_and_other_frames_stay(refill):
    # Frames 0, 3 and 6 look alike, as do 1 and 4. Only 0 and 6 share an occasion.
    embeddings = np.eye(12, dtype=np.float32)[[0, 1, 2, 0, 1, 3, 0]] + 0.4 * np.eye(12)[5:]
    embeddings = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype("f")
    lead, ones = np.array([3, 3, 3, 1.5, 2, 1.5, 2.9]), np.ones(7)
    seconds = 86400.0 * np.array([0, 1, 2, 3, 4, 5, 0])
    frames = feedback.Candidates(
        embeddings, embeddings.mean(0), lead, ones, ones, ones, ones, seconds
    )
    kept, allowed = np.array([0]), np.arange(7) > 1
    learned = feedback.learned_lead(frames, kept, np.array([1]))
    assert learned[3] > lead[3]
    assert learned[4] < 0
    shown = feedback.refilled(frames, learned, np.arange(3), kept, allowed, 3, refill)
    assert shown.tolist() == [0, 3, 2]
