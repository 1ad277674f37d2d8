"""Events that people split, merged and renamed."""

import random
from datetime import timedelta
from itertools import accumulate, chain, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import MORNING, by_key, table
from stillery import UsageError
from stillery.engine.decisions import add_entry
from stillery.engine.store import Store
from stillery.events import editing as event_edits
from stillery.events.edits import Edit, edited


def test_edits_show_at_once_and_outlive_runs_moves_and_absence(archive, store, run):
    a, b, c = (archive.clip(MORNING + timedelta(hours=n), 4, owner="ann/") for n in (0, 2, 4))
    archive.clip(MORNING + timedelta(days=1), 2, owner="ann/")
    run()

    def tables():
        return Store.open(store).published()

    def listed():
        return stillery.events(store, "2015-04-01")

    def stored():
        rows = sorted(table(store, "events"), key=lambda row: row["start"])[:-1]
        return [(row["event_id"], row["keys"], row["start"].isoformat()) for row in rows]

    found, later = listed(), max(table(store, "events"), key=lambda row: row["start"])
    with pytest.raises(UsageError, match="neighbouring"):
        event_edits.merge_events(tables(), found[0]["event_id"], found[2]["event_id"])
    event_edits.merge_events(tables(), found[2]["event_id"], found[1]["event_id"])
    event_edits.split_event(tables(), by_key(store)[a[1]]["frame_id"])
    event_edits.rename_event(tables(), found[1]["event_id"], " <b>Lunch</b>\n")
    with pytest.raises(UsageError, match="meanwhile"):
        event_edits.rename_event(tables(), found[1]["event_id"], "Stale", found[1]["frame_count"])
    at_once = listed()
    assert [event["keys"] for event in at_once] == [a[:1], a[1:], b + c]
    assert at_once[2]["label"] == "<b>Lunch</b>"

    run()
    assert stored() == [(one["event_id"], one["keys"], one["start"]) for one in at_once]
    assert later in table(store, "events")
    assert "&lt;b&gt;Lunch" in (store / "site/days/2015-04-01.html").read_text()

    archive.move(b[0], "aside.tmp.txt")
    archive.move(a[1], "apart.txt")
    run()
    assert listed()[1]["keys"] == a[2:]
    archive.move("apart.txt", a[1])
    assert (listed()[2]["keys"], listed()[2]["label"]) == (b[1:] + c, "<b>Lunch</b>")
    archive.move("aside.tmp.txt", b[0])
    archive.move("ann", "bea")
    run()
    assert [event["frame_count"] for event in listed()] == [1, 3, 8]

    while event_edits.undo_event_edit(tables()):
        pass
    assert [event["frame_count"] for event in listed()] == [4, 4, 4]
    assert "Lunch" not in str(listed())


FRAMES = list("abcdefgh")


@given(
    st.sets(st.integers(1, 7)),
    st.lists(st.tuples(st.sampled_from(["split", "merge"]), st.sets(st.sampled_from("abcdefghx")))),
)
def test_the_last_edit_holds_whatever_came_before(starts, earlier):
    edits = [Edit(action, tuple(sorted(ids))) for action, ids in earlier]
    assert {0, 3} <= edited(FRAMES, {0, *starts}, [*edits, Edit("split", ("d",))]).keys()
    assert not {3, 4, 5} & edited(FRAMES, {0, *starts}, [*edits, Edit("merge", ("f", "c"))]).keys()


def made_on(action, *events, label=None, beside=(), is_sample=False):
    """The edit that is saved for these lists of frames, now or in store format 3."""
    if is_sample:
        samples = [ids[:: -(-len(ids) // 4)] for ids in events]
        return Edit(
            action, tuple(events[1][:4] if action == "split" else [*chain(*samples)]), label
        )
    earlier = tuple(events[0]) if len(events) > 1 else ()
    middles = tuple(ids[len(ids) // 2] for ids in beside)
    return Edit(action, tuple(chain(*events)), label, False, earlier, middles)


def shown(events, edits):
    frames = [*chain(*events)]
    lost = [set(edit.frame_ids) - set(frames) for edit in edits]
    edits = [
        edit._replace(frame_ids=(*gone, *filter(frames.count, edit.frame_ids)), gone=len(gone))
        for edit, gone in zip(edits, lost, strict=True)
    ]
    names = edited(frames, [0, *accumulate(map(len, events[:-1]))], edits)
    return [(names[a], frames[a:b]) for a, b in pairwise([*names, len(frames)])]


def lettered(**lengths):
    return [[f"{name}{n}" for n in range(length)] for name, length in lengths.items()]


@pytest.mark.parametrize("is_sample", [False, True])
def test_edits_stay_with_their_frames_when_events_shift(is_sample):
    for seed in range(200):
        rng = random.Random(seed)
        events = lettered(**{name: rng.randint(12, 60) for name in "abcdefg"})
        at = rng.randrange(6)
        merged = [*events[:at], events[at] + events[at + 1], *events[at + 2 :]]
        beside = events[max(at - 1, 0) : at] + events[at + 2 : at + 3]
        edits = [made_on("merge", *events[at : at + 2], beside=beside, is_sample=is_sample)]
        labels = [rng.choice([None, ids[0]]) for ids in merged]
        for number in rng.sample(range(6), 6):
            for label in ["Draft"] * rng.randrange(2) + [labels[number]]:
                edits.append(made_on("rename", merged[number], label=label, is_sample=is_sample))

        found = [list(ids) for ids in events]
        for one, other in pairwise(found):
            if (moved := rng.randint(-2, 2)) > 0:
                one += [other.pop(0) for _ in range(moved)]
            else:
                other[:0] = reversed([one.pop() for _ in range(-moved)])
        for number, ids in enumerate(found):
            ids.pop(rng.randrange(len(ids)))
            ids.insert(rng.randrange(len(ids)), f"new{number}")

        expected = [*found[:at], found[at] + found[at + 1], *found[at + 2 :]]
        assert shown(found, edits) == list(zip(labels, expected, strict=True)), seed


@pytest.mark.parametrize("is_sample", [False, True])
def test_names_when_events_are_cut_joined_or_lost(is_sample):
    a, b, c = lettered(a=20, b=40, c=20)
    named = [made_on("rename", ids, label=ids[0][0], is_sample=is_sample) for ids in (a, b)]
    assert shown([a + b, c], named) == [("a", a), ("b", b), (None, c)]
    assert [name for name, _ in shown([a, b[:15], b[15:], c], named)] == ["a", None, "b", None]
    assert shown([a, b[25:], c], named) == [("a", a), ("b", b[25:]), (None, c)]
    merge = made_on("merge", a, b, beside=[c], is_sample=is_sample)
    assert shown([a[:5], a[5:], b, c], [*named, merge]) == [("a", a + b), (None, c)]
    late = [f"late{n}" for n in range(90)]
    assert shown([a, late[:3], b + late[3:], c], [merge]) == [
        (None, a + late[:3] + b + late[3:]),
        (None, c),
    ]
    split = made_on("split", b[:5], b[5:], is_sample=is_sample)
    kept = ["b", None] if is_sample else [None, "b"]
    assert [name for name, _ in shown([b], [named[1], split])] == kept


def test_the_last_frames_of_an_event_do_not_name_its_neighbour():
    a, b = lettered(a=20, b=20)
    assert shown([a[18:] + b], [made_on("rename", a, label="a")]) == [(None, a[18:] + b)]


def test_a_merge_does_not_reach_over_a_neighbour():
    a, b, c = lettered(a=20, b=3, c=10)
    merge = made_on("merge", a, b, beside=[c])
    assert [ids for _, ids in shown([a, c, b], [merge])] == [a, c, b]
    assert [ids for _, ids in shown([a, b[:1], b[1:] + c], [merge])] == [a + b[:1], b[1:] + c]


def test_any_edit_shows_as_it_was_made():
    for seed in range(200):
        rng, edits = random.Random(seed), []
        found = lettered(**{name: rng.randint(1, 12) for name in "abcd"})
        frames = [*chain(*found)]
        for step in range(10):
            if rng.random() < 0.3:
                cuts = sorted(rng.sample(range(1, len(frames)), 3))
                found = [frames[a:b] for a, b in pairwise([0, *cuts, len(frames)])]
            events = shown(found, edits)
            at = rng.randrange(len(events))
            (name, ids), action = events[at], rng.choice(["split", "merge", "rename"])
            if action == "rename":
                edits.append(made_on(action, ids, label=str(step)))
                events[at] = (str(step), ids)
            elif action == "merge" and at + 1 < len(events):
                beside = [one for _, one in events[max(at - 1, 0) : at] + events[at + 2 : at + 3]]
                edits.append(made_on(action, ids, events[at + 1][1], beside=beside))
                events[at : at + 2] = [(name or events[at + 1][0], ids + events[at + 1][1])]
            elif action == "split" and len(ids) > 1:
                seam = rng.randrange(1, len(ids))
                edits.append(made_on(action, ids[:seam], ids[seam:]))
                parts = shown(found, edits)[at : at + 2]
                assert [one for _, one in parts] == [ids[:seam], ids[seam:]], seed
                assert name is None or [label for label, _ in parts].count(name) == 1, seed
                events[at : at + 1] = parts
            assert shown(found, edits) == events, seed


@pytest.mark.parametrize("format", [3, 4])
def test_a_name_follows_most_of_its_frames_across_midnight(archive, store, run, format):
    evening = MORNING.replace(hour=22)
    times = [evening + timedelta(seconds=30 * n) for n in range(12)]
    keys = [archive.photo(f"{n:02}.jpg", taken=at, Model="AB"[n > 1]) for n, at in enumerate(times)]
    run(owner="ann")
    (event,) = stillery.events(store)
    tables = Store.open(store).published()
    if format == 3:
        frames = [
            {name: by_key(store)[key][name] for name in ("frame_id", "picture_id", "day")}
            for key in keys[::3]
        ]
        add_entry(tables.location, "events", {"action": "rename", "label": "Gig", "frames": frames})
    else:
        event_edits.rename_event(tables, event["event_id"], "Gig")

    run(owner="ann", clock_offsets={"ann/B": 4 * 3600})

    listed = [one for day in ("2015-04-01", "2015-04-02") for one in stillery.events(store, day)]
    assert [(one["keys"], one["label"] == "Gig") for one in listed] == [
        (keys[:2], False),
        (keys[2:], True),
    ]
    assert [row["keys"] for row in table(store, "events") if row["label"] == "Gig"] == [keys[2:]]
