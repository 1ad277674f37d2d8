"""Videos and sounds in a run: tables, times, subtitles, and what changes from night to night."""

import shutil
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stillery
from archives import BLUE, GREEN, MORNING, RED, by_key, cli, comparable, counts, table
from stillery.media.subtitles import read_subtitles
from videos import joined_shots, write_sound, write_video

SRT = """1
00:00:00,200 --> 00:00:00,900
Good <i>morning</i>, Zoë!

2
00:00:01,300 --> 00:00:01,900
The kettle is

3
00:00:01,900 --> 00:00:02,600
on the stove. 今日は晴れ
"""
NOON_UTC = {"creation_time": "2015-04-01T12:00:00Z"}


@pytest.fixture
def film(archive):
    def film(key, lengths=(30, 45, 25), **options):
        (path := archive.root / key).parent.mkdir(parents=True, exist_ok=True)
        options.setdefault("format_options", {"movflags": "use_metadata_tags+faststart"})
        write_video(path, joined_shots(lengths, seed=sum(key.encode()) * 100), **options)
        return key

    return film


def rows_of(store, name, key, order="start_s"):
    return sorted((row for row in table(store, name) if row["key"] == key), key=lambda r: r[order])


def start_of(store, key):
    """A video's first key frame, with its times taken back to the video's start."""
    frame = rows_of(store, "frames", key, "position_s")[0]
    into = timedelta(seconds=frame["position_s"])
    return frame | {name: frame[name] and frame[name] - into for name in ("local_time", "utc_time")}


def test_videos_share_the_tables_and_events_of_photos(archive, store, run, film):
    photos = archive.clip(MORNING, 3)
    timecode = {"timecode": "01:02:03:04"}
    tags = {"creation_time": "2015-04-01T07:02:00Z", "location": "+53.3500-006.2600/"}
    film("walk.mov", metadata=tags, stream_metadata=timecode, sound=True, rotation=90)
    write_sound(archive.root / "memo.wav", 2)
    archive.write("broken.mp4", b"\0\0\0\x18ftypmp42" + bytes(100))

    assert counts(run()) == (5, 0, 0, 1)
    assets = by_key(store, "assets")
    facts = ("kind", "duration_s", "codec", "sound_codec", "timecode", "width", "height")
    walk = tuple(assets["walk.mov"][name] for name in facts)
    assert walk == ("video", 4, "h264", "aac", "01:02:03:04", 96, 160)
    memo = assets["memo.wav"]
    assert (memo["kind"], memo["state"], memo["duration_s"]) == ("sound", "ok", 2)
    assert "moov" in assets["broken.mp4"]["error"]

    shots = rows_of(store, "shots", "walk.mov")
    spans = [(s["start_s"], s["end_s"], s["start_frame"], s["end_frame"]) for s in shots]
    assert spans == [(0, 1.2, 0, 29), (1.2, 3, 30, 74), (3, 4, 75, 99)]
    assert [shot["transition"] for shot in shots] == [None, "cut", "cut"]
    frames = rows_of(store, "frames", "walk.mov", "position_s")
    for shot, frame in zip(shots, frames, strict=True):
        assert shot["start_s"] <= frame["position_s"] < shot["end_s"]
        into = timedelta(minutes=2, seconds=frame["position_s"])
        assert (frame["local_time"], frame["town"]) == (MORNING + into, "Dublin")
    members = [key for event in stillery.events(store) for key in event["keys"]]
    assert set(members) == {*photos, "walk.mov"}
    found = stillery.search(store, like=photos[0])
    assert {one["position_s"] for one in found} == {None, *(f["position_s"] for f in frames)}
    assert stillery.status(store)["counts"].items() >= {"videos": 1, "sounds": 1}.items()
    assert counts(run()) == (0, 5, 0, 1)


def test_capture_times_follow_the_order_of_trust(archive, store, run, film):
    apple = {"com.apple.quicktime.creationdate": "2015-04-01T06:30:00-0530"}
    # Those that tell their zone have owners of their own, or the others would borrow it.
    film("ann/zoned.mov", metadata=NOON_UTC | apple)
    film("utc.mkv", metadata=NOON_UTC, format_options={})
    film("GX01.mp4", metadata=NOON_UTC, stream_metadata={"handler_name": "GoPro AVC"})
    film("dash.mp4", metadata=NOON_UTC | {"make": "Dashy", "model": "One"})
    # Tagged when it ended, four seconds after it began.
    film("bo/VID_20150401_145956.mp4", metadata=NOON_UTC)
    film("20150402_101500.mp4", metadata={"creation_time": "1970-01-01T00:00:00Z"})
    film("fixed.mp4", metadata=NOON_UTC)
    archive.write("fixed.mp4.xmp", '<a DateTimeOriginal="2015-04-03T09:00:00+00:00"/>')
    film("dated.mp4", metadata=NOON_UTC | {"date": "2015-04-01"})
    film("studio.mxf", codec="mpeg2video", metadata=NOON_UTC, format_options={})
    film("tape.dv", (12,), **DV)
    run(timezone="Europe/Paris", video_clocks={"dashy*": "Local"})

    def april(day, *clock):
        return datetime(2015, 4, day, *clock)

    expected = {
        "ann/zoned.mov": (april(1, 6, 30), april(1, 12), "container"),
        "utc.mkv": (april(1, 14), april(1, 12), "container"),
        "dated.mp4": (april(1, 14), april(1, 12), "container"),
        "studio.mxf": (april(1, 14), april(1, 12), "container"),
        "GX01.mp4": (april(1, 12), april(1, 10), "container"),
        "dash.mp4": (april(1, 12), april(1, 10), "container"),
        "bo/VID_20150401_145956.mp4": (april(1, 14, 59, 56), april(1, 11, 59, 56), "container"),
        "20150402_101500.mp4": (april(2, 10, 15), april(2, 8, 15), "name"),
        "fixed.mp4": (april(3, 9), april(3, 9), "xmp_sidecar"),
        "tape.dv": (april(1, 12), april(1, 10), "container"),
    }
    for key, (local, utc, source) in expected.items():
        start = start_of(store, key)
        found = start["local_time"], start["utc_time"], start["time_source"]
        assert found == (local, utc.replace(tzinfo=UTC), source), key


DV = {"codec": "dvvideo", "width": 720, "height": 576, "metadata": NOON_UTC, "format_options": {}}


def test_a_camcorder_s_time_is_read_from_its_stream(archive, store, run, film):
    path = archive.root / film("00001.MTS", format="mpegts", format_options={})
    # Written over the encoder's own note, which is user data too.
    note = b"MDPM\x02\x18\x02\x20\x15\x04\x19\x01\x17\x45\x09"
    data = path.read_bytes()
    at = data.index(b"x264 - core")
    path.write_bytes(data[:at] + note + data[at + len(note) :])
    run()
    assert start_of(store, "00001.MTS")["local_time"] == datetime(2015, 4, 1, 17, 45, 9)


def test_real_phone_videos(data, archive, store, run):
    for path in (data / "camera-files").rglob("*.mp4"):
        shutil.copyfile(path, archive.root / path.name)
    run()
    upright, turned = (start_of(store, key) for key in by_key(store, "assets"))
    assert (upright["width"], turned["width"], turned["height"]) == (1920, 1440, 1920)
    assert turned["local_time"] == datetime(2022, 7, 24, 23, 10, 56)
    assert (turned["lat"], turned["lon"]) == (47.5383, -2.8919)


def test_a_live_photo_is_one_moment(archive, store, run, film):
    archive.photo("IMG_1.HEIC.jpg", taken=datetime(2015, 4, 1, 14, 0, 1))
    archive.move("IMG_1.HEIC.jpg", "IMG_1.JPG")
    film("IMG_1.MOV", (70,), metadata=NOON_UTC)
    archive.photo("IMG_2.JPG", taken=datetime(2014, 1, 5))
    film("IMG_2.MOV", (70,), metadata=NOON_UTC)
    run()
    assert set(by_key(store)) == {"IMG_1.JPG", "IMG_2.JPG", "IMG_2.MOV"}
    assets = by_key(store, "assets")
    assert assets["IMG_1.MOV"]["frame_id"] == assets["IMG_1.JPG"]["frame_id"]

    archive.remove("IMG_1.JPG")
    assert run()["embedded"] == 0
    assert set(by_key(store)) == {"IMG_1.MOV", "IMG_2.JPG", "IMG_2.MOV"}


def test_moves_copies_and_removals_agree_with_a_fresh_build(archive, store, run, film, tmp_path):
    film("a.mp4", metadata={"creation_time": "2015-04-01T23:59:58Z"})
    film("b.mp4"), film("c.mp4")
    archive.write("a.srt", SRT)
    archive.write("later.en.srt", SRT)
    run()
    ids = {frame["frame_id"] for frame in rows_of(store, "frames", "a.mp4", "position_s")}
    assert {row["day"] for row in rows_of(store, "keyframes", "a.mp4", "shot")} == {
        "2015-04-01",
        "2015-04-02",
    }

    archive.move("a.mp4", "later.mp4")
    archive.remove("a.srt", "c.mp4")
    shutil.copy2(archive.root / "b.mp4", archive.root / "no extension")
    assert run(timezone="Asia/Tokyo")["embedded"] == 0
    assert {f["frame_id"] for f in rows_of(store, "frames", "later.mp4", "position_s")} == ids
    assert len(rows_of(store, "shots", "no extension")) == 3
    assert stillery.search(store, "kettle", n=1)[0]["key"] == "later.mp4"

    run(store=tmp_path / "fresh", timezone="Asia/Tokyo")
    for name in ("shots", "keyframes", "subtitles", "frames"):
        ours, theirs = (
            sorted(
                map(str, ({**row, "embedding": 0, "embedding_f16": 0} for row in table(s, name)))
            )
            for s in (store, tmp_path / "fresh")
        )
        assert ours == theirs


def test_a_video_that_breaks_off_keeps_what_was_readable(archive, store, run, film):
    path = archive.root / film("cut.mp4", (50, 50, 50, 50))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    for _ in range(2):
        assert run(keyframes=2 + _)["partial"] == 1
        (asset,) = table(store, "assets")
        assert (asset["state"], asset["duration_s"]) == ("partial", 8)
        assert 2 < asset["readable_s"] == rows_of(store, "shots", "cut.mp4")[-1]["end_s"] < 7
    assert "Partial   cut.mp4: damaged video" in cli("status", store).stdout


def test_a_long_video_is_read_in_pieces_with_the_same_shots(archive, store, run, bucket, s3):
    # 600 s in three pieces, with cuts on a border, just beside one and far from any.
    lengths = [300, 700, 5, 2, 985, 3, 600, 405]
    write_video(archive.root / "long.mp4", joined_shots(lengths, size=(64, 48)), rate=5)
    run()
    shots = rows_of(store, "shots", "long.mp4")
    assert [shot["end_frame"] + 1 - shot["start_frame"] for shot in shots] == lengths
    assert [shot["end_s"] for shot in shots] == [60, 200, 201, 201.4, 398.4, 399, 519, 600]
    assert {row["shot"] for row in table(store, "keyframes")} == set(range(1, 9))

    # The index of this file is at its end.
    run(archive.upload(s3, f"{bucket}/archive"), f"{bucket}/store")
    assert table(f"{bucket}/store", "shots") == table(store, "shots")
    assert len(comparable(f"{bucket}/store")["frames"]) == len(table(store, "frames"))


def test_finished_pieces_outlive_a_run_that_dies(archive, store, options, run, film):
    film("a.mp4"), film("b.mp4")
    for stage in ("plan", "extract"):
        stillery.run_stage(stage, "doomed", archive.root, store, **options)
    lost, *kept = sorted(store.glob("staging/*/pieces/*"))
    lost.unlink()
    for stage in stillery.api.STAGES:
        report = stillery.run_stage(stage, "doomed", archive.root, store, **options)
        if stage == "extract":
            assert len(set(store.glob("staging/*/pieces/*")) - set(kept)) == 1
    assert (report["resumed"], report["failed"], report["frames"]) == (2, 0, 6)


def with_track(source, target):
    """Copy a video, and add the cues of `SRT` as a track."""
    (srt := target.with_suffix(".txt")).write_text(SRT)
    with av.open(source) as video, av.open(srt, format="srt") as words, av.open(target, "w") as out:
        picture = out.add_stream_from_template(video.streams.video[0])
        track = out.add_stream_from_template(words.streams.subtitles[0])
        for file, stream in ((words, track), (video, picture)):
            for packet in file.demux():
                if packet.size:
                    packet.stream = stream
                    out.mux(packet)
    source.unlink(), srt.unlink()


def test_words_are_found_with_their_time(archive, store, run, film):
    film("talk.mp4", metadata=NOON_UTC), film("silent.mp4")
    archive.write("Subs/TALK.en-GB.srt", SRT.replace("\n", "\r\n").encode("utf-16"))
    with_track(archive.root / film("plain.mp4"), archive.root / "track.mkv")
    run()

    def said(text, **filters):
        found = stillery.search(store, text, **filters)
        return sorted((one["key"], one["position_s"]) for one in found if one["subtitle"])

    assert said("zoe MORNING") == [("talk.mp4", 0.2), ("track.mkv", 0.2)]
    assert said("kettle is on the stove") == [("talk.mp4", 1.3), ("track.mkv", 1.3)]
    assert said("晴れ", day="2015-04-01") == [("talk.mp4", 1.9)]
    assert said("ket") == said("?") == []
    (best,) = stillery.search(store, "stove", day="2015-04-01", n=1)
    assert (best["local_time"], best["subtitle"]) == (
        "2015-04-01T12:00:01",
        "on the stove. 今日は晴れ",
    )
    summary = stillery.summarize(store, said="kettle")
    assert {one["key"] for one in summary} == {"talk.mp4", "track.mkv"}
    assert all(1.2 <= one["position_s"] < 3 for one in summary)
    assert 'talk.mp4 at 0:00:01  "The kettle is"' in cli("search", store, "kettle").stdout


def test_unreadable_subtitles_are_reported_and_cost_nothing(archive, store, run, film):
    film("a.mp4")
    archive.write("a.srt", "just some notes")
    assert counts(run()) == (1, 0, 0, 0)
    (problem,) = stillery.status(store)["problems"]
    assert problem["key"] == "a.srt" and "no line with times" in problem["error"]


@given(
    st.lists(st.text("abé ü7", min_size=1).map(lambda text: f"x{text}"), min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_subtitles_read_alike_however_they_were_saved(lines, line_end, encoding, is_vtt):
    stamp = "00:{:02}.500" if is_vtt else "00:00:{:02},500"
    blocks = ["WEBVTT", "NOTE not said"] if is_vtt else [""]
    for number, line in enumerate(lines):
        times = f"{stamp.format(number)} --> {stamp.format(number + 1)}"
        blocks.append(f"{'name' if is_vtt else number + 1}\n{times}\n<b>{line}</b>")
    cues = read_subtitles("\n\n".join(blocks).replace("\n", line_end).encode(encoding))
    assert cues == [(n + 0.5, n + 1.5, " ".join(line.split()), 0) for n, line in enumerate(lines)]


def test_cards_that_differ_only_in_colour_are_shots(archive, store, run):
    colours = [RED, GREEN, BLUE, (200, 200, 40), (150, 150, 150), (70, 70, 70)]
    cards = [np.full((96, 160, 3), colour, np.uint8) for colour in colours]
    write_video(archive.root / "cards.mp4", [card for card in cards for _ in range(25)])
    run()
    shots = rows_of(store, "shots", "cards.mp4")
    assert [shot["start_s"] for shot in shots] == [0, 1, 2, 3, 4, 5]
    assert np.abs(np.array([list(shot["colours"]) for shot in shots]) - colours).max() <= 4


@pytest.mark.parametrize(
    "text",
    [
        "WEBVTT\n\n00:01.000 --> 00:02.000 align:start\n \none<00:00:01.480><c> two</c>\n\n{}",
        "WEBVTT\n00:00:01,000 --> 00:00:02,000\none\n\ntwo\n\nNOTE aside\n\nname\n{}",
        "1\n0:0:1,0-->0:0:2,0\non\0e<br>two\n2\n00:00:02,000 --> 00:00:02,033\niso 100\n\n3\n{}",
    ],
)
def test_odd_subtitle_files_lose_no_cue(text):
    cues = read_subtitles(text.format("00:00:03.000 --> 00:00:04.000\n \nC:\\new").encode())
    assert cues == [(1, 2, "one two", 0), (3, 4, "C:\\new", 0)]


def test_words_and_tags_that_do_not_fit_a_video_are_left_out(archive, store, run, film):
    film("Caf\u00e9.mkv", metadata={"timecode": "12:00"}, format_options={})
    late = "\n4\n01:00:01,000 --> 01:00:02,000\nlate\n"
    archive.write("Cafe\u0301_eng.srt", SRT.replace("kettle is", "Straße isn\u2019t") + late)
    archive.write("Caf\u00e9.part2.mp4", b"broken")
    archive.write("Caf\u00e9.part2.srt", SRT)
    run()
    assert by_key(store, "assets")["Caf\u00e9.mkv"]["timecode"] is None
    found = {
        text: stillery.summarize(store, said=text) for text in ("strasse isnt", "kettle", "late")
    }
    assert [len(frames) for frames in found.values()] == [1, 0, 0]
