"""Events that people split, merged and renamed."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import MORNING, by_key, table
from stillery import UsageError
from stillery.analysis.edits import Edit, edited
from stillery.query import event_edits
from stillery.store.store import Store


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
