import base64
import io
import json
import socket
import zipfile

import httpx
import pytest
from PIL import Image

import stillery
from archives import MORNING, by_key, cli
from reviewing import MARKUP, ask, make_archive, signed_in
from stillery.api import STAGES
from videos import joined_shots, write_video

WEDNESDAY = {"day": "2015-04-01"}


@pytest.fixture(scope="module")
def app(tmp_path_factory, model, scheduler):
    folder = tmp_path_factory.mktemp("review")
    archive, store, log = make_archive(folder / "archive"), folder / "store", folder / "log"
    stillery.run(archive.root, store, model=model, scheduler=scheduler)
    with signed_in(store, log) as app:
        app.archive = archive
        yield app


def ids(found):
    return [frame["frame_id"] for frame in found["frames"]]


@pytest.mark.parametrize("path", ["/", "/static/app.js", "/site.css", "/media/picture", "/none"])
def test_nothing_is_served_without_the_token(app, path):
    for query in ("", "?token=wrong", "?token=%C3%A9"):
        assert httpx.get(app.root + path + query, trust_env=False).status_code == 401


def test_the_token_becomes_a_cookie_and_leaves_the_address(app):
    assert app.url.host == "127.0.0.1"
    link = app.url.copy_with(path="/summary").copy_add_param("text", "a b")
    response = httpx.get(link, trust_env=False)
    assert response.headers["location"] == f"{app.root}/summary?text=a+b"
    name, *flags = response.headers["set-cookie"].split("; ")
    assert name.startswith(f"stillery-{app.url.port}=")
    assert {"HttpOnly", "SameSite=strict"} <= set(flags)


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused(app, header):
    assert app.client.post("/api/operations", headers=header).status_code == 403


def test_responses_are_locked_down(app):
    for path in ("/", "/static/app.js", "/docs"):
        headers = app.client.get(path).headers
        assert headers["content-security-policy"].startswith("default-src 'none'")
        assert headers["cache-control"] == "no-store"
        assert headers["referrer-policy"] == "no-referrer"
        assert headers["x-content-type-options"] == "nosniff"
    for path in ("/docs", "/redoc", "/openapi.json", "/static/%2e%2e/guard.py"):
        assert app.client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("explore", {"filters": {"owner": ["anne"]}}, "no owner 'anne'"),
        ("explore", {"filters": {"threads": 1}}, "no filter 'threads'"),
        ("explore", {"count": 10_000}, "count"),
        ("explore", {"text": "a" * 2000}, "text"),
        ("thumbnails", {"frame_ids": ["a"] * 201}, "frame_ids"),
        ("frame", {"frame_id": "nothing"}, "nothing"),
        ("summary", {"saved": "nothing"}, "no such saved summary"),
        ("summary/export", {"format": "../zip"}, "no format"),
        ("events/split", {"frame_id": "nothing"}, "no frame"),
    ],
)
def test_bad_requests_are_explained(app, path, body, message):
    response = app.client.post(f"/api/{path}", json=body)
    assert response.status_code == 400
    assert message in response.text


def test_large_bodies_are_refused(app):
    assert app.client.post("/api/explore", content=b" " * 70_000).status_code == 413


def test_no_path_is_served_or_searched_by(app):
    path = str(next(app.archive.root.glob("ann/**/*.jpg")))
    for kind in ("picture", "original", "preview"):
        assert app.client.get(f"/media/{kind}", params={"frame_id": path}).status_code == 400
    assert app.client.post("/api/explore", json={"like": path}).status_code == 400


def test_search_agrees_with_the_api_and_pictures_come_by_id(app):
    found = ask(app, "explore", text="red", filters=WEDNESDAY, count=5)
    nearest = stillery.search(app.store, "red", n=len(found["frames"]), **WEDNESDAY)
    assert ids(found) == ids({"frames": nearest})
    thumbnails = ask(app, "thumbnails", frame_ids=ids(found))
    assert set(thumbnails) == set(ids(found))
    large = app.client.get("/media/picture", params={"frame_id": ids(found)[0]}).content
    for data in (large, *map(base64.b64decode, thumbnails.values())):
        assert Image.open(io.BytesIO(data)).size == (96, 72)


def test_a_video_is_served_in_ranges(app):
    frame = ask(app, "explore", filters={"day": "2015-03-29"})["frames"][0]
    whole, wanted = (app.archive.root / frame["key"]).read_bytes(), {"frame_id": frame["frame_id"]}
    assert ask(app, "frame", **wanted)["is_playable"]
    for asked, status, data in [
        ("", 200, whole),
        ("bytes=10-19", 206, whole[10:20]),
        ("bytes=100-", 206, whole[100:]),
        ("bytes=-7", 206, whole[-7:]),
        (f"bytes={len(whole)}-", 416, b""),
    ]:
        response = app.client.get("/media/original", params=wanted, headers={"Range": asked})
        assert (response.status_code, response.content) == (status, data)
    assert app.client.get("/media/preview", params=wanted).content[4:8] == b"ftyp"


def test_decisions_are_saved_and_downloads_respect_them(app):
    question = {"filters": WEDNESDAY, "count": 4}
    dropped, kept, *_ = ids(ask(app, "summary", **question))
    ask(app, "summary/decide", **question, action="keep", frame_id=kept)
    summary = ask(app, "summary/decide", **question, action="drop", frame_id=dropped)
    assert dropped not in ids(summary)
    assert [frame["frame_id"] for frame in summary["frames"] if frame["is_kept"]] == [kept]
    assert ids(ask(app, "summary", saved=summary["summary_id"], count=4)) == ids(summary)
    assert ids({"frames": ask(app, "summary/export", **question, format="json")}) == ids(summary)
    assert ask(app, "summary/undo", **question)["can_undo"]
    assert dropped in ids(ask(app, "summary/undo", **question))


@pytest.mark.parametrize("format", ["csv", "sheet", "imageclef", "time-use", "skim"])
def test_a_summary_downloads_as_one_file(app, format):
    response = app.client.post("/api/summary/export", json={"format": format, "count": 1})
    assert response.status_code == 200, response.text
    assert response.headers["content-disposition"].startswith("attachment")
    assert response.content


@pytest.mark.parametrize(("format", "end"), [("vtt", ".vtt"), ("edl", ".edl"), ("v3c", ".json")])
def test_shots_download_as_a_zip(app, format, end):
    response = app.client.post("/api/summary/export", json={"format": format})
    names = zipfile.ZipFile(io.BytesIO(response.content)).namelist()
    assert any(name.endswith(end) for name in names)


def test_events_are_split_renamed_merged_and_restored(app):
    def listed():
        return ask(app, "events", **WEDNESDAY)["events"]

    before = listed()
    frames = ask(app, "events/frames", **WEDNESDAY, event_id=before[0]["event_id"])
    ask(app, "events/split", frame_id=frames[10]["frame_id"])
    one, other, _ = listed()
    assert (one["frame_count"], other["frame_count"]) == (10, 20)
    ask(app, "events/rename", event_id=one["event_id"], label=MARKUP)
    assert stillery.events(app.store, "2015-04-01")[0]["label"] == MARKUP
    ask(app, "events/merge", event_id=one["event_id"], other_id=other["event_id"])
    assert [event["frame_count"] for event in listed()] == [30, 30]
    for _ in range(3):
        ask(app, "events/undo")
    assert listed() == before
    assert ask(app, "events")["day"] == "2015-04-02"
    assert ask(app, "events", day="2001-01-01")["events"] == []


def test_decisions_in_an_s3_store_outlast_the_server(archive, run, bucket, tmp_path):
    archive.clip(MORNING, 8)
    run(store=bucket)
    with signed_in(bucket, tmp_path / "log") as app:
        dropped = ids(ask(app, "summary"))[0]
        assert ask(app, "thumbnails", frame_ids=[dropped])
        ask(app, "summary/decide", action="drop", frame_id=dropped)
    assert dropped not in ids({"frames": stillery.summarize(bucket)})


def test_operations_name_the_failed_file(app):
    assert f"bob/{MARKUP}-bad.jpg" in json.dumps(ask(app, "operations")["failures"])


def test_a_missing_store_or_a_taken_port_is_a_usage_error(app, tmp_path):
    assert "There is no store" in cli("review", tmp_path).stderr
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(stillery.UsageError, match="Cannot listen"),
    ):
        stillery.review(app.store, port=taken.getsockname()[1])
    assert callable(stillery.review)


def test_a_running_app_serves_nothing_that_has_left_the_store(
    archive, store, run, options, tmp_path
):
    archive.clip(MORNING, 4)
    names = ["forgotten", "deleted", "withheld"]
    for day, name in enumerate(names, 2):
        write_video(archive.root / f"{name}_2015040{day}_120000.mp4", joined_shots([30], day))
    run()
    frames = {key.partition("_")[0]: row for key, row in by_key(store).items()}
    with signed_in(store, tmp_path / "log") as app:

        def statuses(name):
            wanted = {"frame_id": frames[name]["frame_id"]}
            kinds = ("preview", "original", "picture")
            answers = [app.client.get(f"/media/{kind}", params=wanted) for kind in kinds]
            answers.append(app.client.post("/api/frame", json=wanted))
            answers.append(
                app.client.post("/api/thumbnails", json={"frame_ids": [*wanted.values()]})
            )
            assert {answer.headers["cache-control"] for answer in answers} == {"no-store"}
            return {answer.status_code for answer in answers}

        assert [statuses(name) for name in names] == [{200}] * 3
        stillery.run_stage("plan", "nightly", archive.root, store, **options)
        with pytest.raises(stillery.StilleryError, match="not finished"):
            stillery.forget(store, key=frames["forgotten"]["key"], yes=True)
        assert statuses("forgotten") == {400}
        for stage in STAGES[1:]:
            stillery.run_stage(stage, "nightly", archive.root, store, **options)
        run()
        assert [statuses(name) for name in names] == [{400}, {200}, {200}]
        archive.remove(frames["deleted"]["key"])
        run(private_zones={"day": {"since": "2015-04-04"}})
        assert [statuses(name) for name in names] == [{400}] * 3


def test_a_player_must_ask_again_for_the_rest_of_a_long_video(archive, store, run, tmp_path):
    archive.clip(MORNING, 1)
    video = write_video(archive.root / "long.mp4", joined_shots([30]))
    padding = 17 << 20
    with video.open("ab") as file:
        file.write(padding.to_bytes(4, "big") + b"free" + bytes(padding - 8))
    run()
    wanted, data = {"frame_id": by_key(store)["long.mp4"]["frame_id"]}, b""
    with signed_in(store, tmp_path / "log") as app:
        for _ in range(2):
            asked = {"Range": f"bytes={len(data)}-"}
            answer = app.client.get("/media/original", params=wanted, headers=asked)
            assert answer.status_code == 206
            data += answer.content
    assert data == video.read_bytes()
