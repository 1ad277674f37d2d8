import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

import stillery
from archives import BLUE, GREEN, MORNING, RED, Archive, cli, files_in, table
from reviewing import ask, signed_in
from stillery.commands.query import querying
from stillery.engine.owners import narrowed
from stillery.engine.store import Store
from stillery.errors import UsageError
from stillery.events import editing as event_edits
from stillery.ingest.tables import ASSETS
from stillery.stages.catalog import CATALOG
from stillery.summaries import corrected
from videos import joined_shots, write_video

FORMATS = ("json", "csv", "imageclef", "sheet", "time-use", "skim", "v3c", "vtt", "edl")
# Every name of Zebedee's holds this.
MARK = "zebedee"


@pytest.fixture(scope="module")
def shared(tmp_path_factory, model, scheduler):
    """Zebedee has copies of Ann's morning, and days, a video, edits and a bad file of his own."""
    folder = tmp_path_factory.mktemp("owners")
    archive, store = Archive(folder / "archive"), folder / "store"
    for key in archive.clip(MORNING, 6, RED, "ann/"):
        archive.write(key.replace("ann", MARK), (archive.root / key).read_bytes())
    archive.clip(MORNING + timedelta(hours=3), 6, GREEN, "ann/")
    archive.clip(MORNING + timedelta(days=40), 6, RED, f"{MARK}/")
    archive.photo(f"{MARK}/a.jpg", BLUE, taken=MORNING, Model=f"{MARK} camera")
    for seed, owner in enumerate(("ann", MARK)):
        archive.write(f"{owner}/bad.jpg", "text")
        write_video(archive.root / f"{owner}/VID_20150402_120000.mp4", joined_shots([30], seed))
    archive.write(f"{MARK}/VID_20150402_120000.srt", f"1\n00:00:00,1 --> 00:00:01,0\n{MARK}\n")
    archive.write(f"{MARK}/log.gpx", "<gpx")
    stillery.run(archive.root, store, model=model, scheduler=scheduler)
    for event in stillery.events(store, owner=MARK):
        event_edits.rename_event(Store.open(store).published(), event["event_id"], f"A {MARK} day")
    stillery.run(archive.root, store, model=model, scheduler=scheduler)

    frames = table(store, "frames")
    his = [frame for frame in frames if frame["owner"] == MARK]
    saved = []
    for filters in ({}, {"owner": MARK}):
        with querying(store, 5, None, filters, has_text=False) as question:
            saved.append(topic := question.topics(None, None, None)[0])
            corrected.decide(question, topic, "keep", his[0]["frame_id"])
    events = [event["event_id"] for event in stillery.events(store, owner=MARK)]
    traces = [MARK, "2015-05", *events, *(frame["frame_id"] for frame in his)]
    return SimpleNamespace(
        store=store, his=his, hers=len(frames) - len(his), events=events, saved=saved, traces=traces
    )


@pytest.fixture(scope="module")
def app(shared, tmp_path_factory):
    with signed_in(shared.store, tmp_path_factory.mktemp("app") / "log", "--owner", "Ann") as app:
        yield app


def traces_in(shared, shown):
    return [trace for trace in shared.traces if trace in str(shown).lower()]


def test_no_table_holds_anyone_else(shared):
    tables = narrowed(Store.open(shared.store).published(), ["ann"])
    assert traces_in(shared, tables.whole.read(ASSETS).rows())
    for one in CATALOG.versioned:
        columns = ["scene_id", "label", "visits"] if one.name == "scenes" else None
        assert not traces_in(shared, tables.read(one, columns).rows()), one.name


def test_events_are_those_of_the_owner(shared):
    everyone = stillery.events(shared.store)
    hers = json.loads(cli("events", shared.store, "--owner", "ANN", "--json").stdout)
    assert hers == [event for event in everyone if event["owner"] == "ann"]
    assert hers
    assert not traces_in(shared, hers)
    assert stillery.events(shared.store, owner=["ann", MARK]) == everyone


@pytest.mark.parametrize("format", FORMATS)
def test_exports_hold_nothing_of_anyone_else(shared, tmp_path, format):
    length = 0.4 if format == "skim" else None
    report = stillery.export(shared.store, format=format, out=tmp_path, owner="ann", length=length)
    assert report["rows"]
    assert not traces_in(shared, [report, {path: path.read_bytes() for path in files_in(tmp_path)}])


def test_errors_name_nobody_else(shared, tmp_path):
    def export(store, **options):
        return stillery.export(store, format="csv", out=tmp_path, **options)

    for command in (stillery.events, stillery.review, export):
        with pytest.raises(UsageError, match=r"^The store has no owner 'zebede'\.$"):
            command(shared.store, owner="zebede")
        with pytest.raises(UsageError, match="at least 1"):
            command(shared.store, owner="")
    for name in ("camera", "scene", "theme"):
        with pytest.raises(UsageError, match=f"no {name}") as error:
            export(shared.store, owner="ann", **{name: "zebede"})
        assert not traces_in(shared, error.value)


def test_the_app_shows_and_counts_only_the_owner(shared, app):
    found, operations = ask(app, "explore", count=200), ask(app, "operations")
    day = ask(app, "events", day="2015-04-01")
    assert found["total"] == operations["counts"]["frames"] == shared.hers
    assert (operations["counts"]["owners"], operations["runs"]) == (1, [])
    assert [failure["key"] for failure in operations["failures"]] == ["ann/bad.jpg"]
    assert day["days"] == ["2015-04-01", "2015-04-02"]
    assert ask(app, "summaries") == []
    assert not ask(app, "explore", filters={"said": MARK})["total"]
    details = [ask(app, "frame", frame_id=frame["frame_id"]) for frame in found["frames"]]
    assert not traces_in(shared, [found, operations, day, details, ask(app, "summary")])


def test_the_app_refuses_what_is_someone_elses(shared, app):
    before = files_in(shared.store / "decisions")
    video = next(frame for frame in shared.his if frame["position_s"] is not None)
    frame, event = {"frame_id": video["frame_id"]}, {"event_id": shared.events[0]}
    requests = [
        *(("frame", frame), ("thumbnails", {"frame_ids": [video["frame_id"]]})),
        *(("explore", {"like": video["key"]}), ("explore", {"like": video["frame_id"]})),
        *(("events/split", frame), ("events/rename", event | {"label": "Mine"})),
        ("events/merge", event | {"other_id": shared.events[1]}),
        ("events/frames", event | {"day": "2015-04-01"}),
        ("summary/decide", frame | {"action": "add"}),
        *(("summary", {"saved": topic.summary_id}) for topic in shared.saved),
        *((path, {"filters": {"owner": MARK}}) for path in ("explore", "summary", "summary/undo")),
        ("summary/export", {"format": "json", "filters": {"owner": ["ann", MARK]}}),
    ]
    for path, body in requests:
        assert app.client.post(f"/api/{path}", json=body).status_code == 400, path
    for path in ("picture", "preview", "original"):
        assert app.client.get(f"/media/{path}", params=frame).status_code == 400, path
    assert not ask(app, "events")["can_undo"]
    ask(app, "events/undo")
    ask(app, "summary/undo")
    assert files_in(shared.store / "decisions") == before


def test_the_owner_can_still_correct_her_own(app):
    (event, *_) = ask(app, "events")["events"]
    ask(app, "events/rename", event_id=event["event_id"], label="Mine")
    assert ask(app, "events")["events"][0]["label"] == "Mine"
    ask(app, "events/undo")
    assert ask(app, "events")["events"][0] == event

    frame_id = ask(app, "summary")["frames"][0]["frame_id"]
    summary = ask(app, "summary/decide", action="keep", frame_id=frame_id)
    assert [saved["summary_id"] for saved in ask(app, "summaries")] == [summary["summary_id"]]
    assert not ask(app, "summary/undo", saved=summary["summary_id"])["can_undo"]
