import csv
import json
from datetime import timedelta
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import stillery
from archives import BLUE, GREEN, MORNING, RED, cli, encode, exif, files_in, picture
from stillery.errors import StilleryError, UsageError
from stillery.exports.excerpts import Moment, plan_excerpts
from videos import shot_frames, write_video

YELLOW, GREY = (200, 190, 40), (120, 120, 120)
COLOURS = (RED, GREEN, BLUE, YELLOW, GREY)
FORMATS = ("json", "csv", "imageclef", "sheet", "time-use", "skim", "v3c", "vtt", "edl")


def film(archive, key, shots=((RED, 50), (GREEN, 75), (BLUE, 50)), **options):
    frames = [frame for colour, count in shots for frame in shot_frames(colour, count, colour)]
    (archive.root / key).parent.mkdir(parents=True, exist_ok=True)
    write_video(archive.root / key, frames, **options)
    return key


def colour_of(pixels):
    mean = np.asarray(pixels).reshape(-1, 3).mean(axis=0)
    return min(COLOURS, key=lambda colour: np.abs(mean - colour).sum())


def watch(path):
    """Every eighth pixel of each frame, and the left channel."""
    with av.open(str(path)) as movie:
        frames = [
            frame.to_ndarray(format="rgb24")[::8, ::8].copy() for frame in movie.decode(video=0)
        ]
    with av.open(str(path)) as movie:
        return frames, np.hstack([frame.to_ndarray()[0] for frame in movie.decode(audio=0)])


def middle_colours(frames):
    return [colour_of(frame[:, 60:100]) for frame in frames]


def test_v3c_layout(archive, store, run, tmp_path):
    film(archive, "ann/b.mp4", rotation=90)
    archive.write("ann/copy of b.mp4", (archive.root / "ann/b.mp4").read_bytes())
    film(archive, "bob/a.mkv", [(YELLOW, 40)])
    archive.photo("ann/photo.jpg", taken=MORNING)
    run()
    out = tmp_path / "out"
    report = stillery.export(store, format="v3c", out=out)
    assert (report["videos"], report["rows"], report["skipped"]) == (2, 4, {})
    assert (out / "msb/00001.tsv").read_text().splitlines() == [
        "startframe\tstarttime\tendframe\tendtime",
        "0\t0.0\t49\t1.96",
        "50\t2.0\t124\t4.96",
        "125\t5.0\t174\t6.96",
    ]
    for number, colour in enumerate((RED, GREEN, BLUE), 1):
        keyframe = Image.open(out / f"keyframes/00001/shot00001_{number}_RKF.png")
        thumbnail = Image.open(out / f"thumbnails/00001/shot00001_{number}.png")
        assert (keyframe.size, thumbnail.size) == ((96, 160), (200, 333))
        assert colour_of(keyframe) == colour_of(thumbnail) == colour
    info = json.loads((out / "info/00002.json").read_text())
    assert (info["v3cId"], info["key"], info["width"]) == ("00002", "bob/a.mkv", 160)

    stillery.export(store, format="v3c", out=out, owner="bob")
    assert {str(path.relative_to(out)) for path in files_in(out)} == {
        *("stillery-v3c.json", "info/00001.json", "msb/00001.tsv"),
        *("keyframes/00001/shot00001_1_RKF.png", "thumbnails/00001/shot00001_1.png"),
    }
    (out / "stillery-v3c.json").unlink()
    with pytest.raises(UsageError, match="did not write"):
        stillery.export(store, format="v3c", out=out)

    film(archive, "bob/a.mkv", [(GREY, 40)])
    report = stillery.export(store, format="v3c", out=tmp_path / "later")
    assert (report["videos"], list(report["skipped"])) == (1, ["bob/a.mkv"])
    archive.root.rename(tmp_path / "moved")
    with pytest.raises(StilleryError, match="--source"):
        stillery.export(store, format="v3c", out=tmp_path / "last")


def test_shot_lists(archive, store, run, tmp_path):
    film(archive, "a/clip.mp4", sound=True)
    dropping = {"rate": Fraction(30000, 1001), "metadata": {"timecode": "01:00:58;00"}}
    film(archive, "b/clip.mov", [(RED, 60), (BLUE, 30)], **dropping)
    odd = film(archive, "b/..\n--> x.mp4", [(GREY, 30)])
    run()

    def exported(format):
        files = stillery.export(store, format=format, out=tmp_path / "out")["files"]
        assert {Path(file).parent for file in files.values()} == {tmp_path / "out"}
        assert len(set(files.values())) == 3
        return {key: Path(file).read_text().splitlines() for key, file in files.items()}

    vtt = exported("vtt")
    assert vtt["a/clip.mp4"][0] == "WEBVTT"
    assert [line for line in vtt["a/clip.mp4"] if "-->" in line] == [
        "00:00:00.000 --> 00:00:02.000",
        "00:00:02.000 --> 00:00:05.000",
        "00:00:05.000 --> 00:00:07.000",
    ]
    assert [line for line in vtt[odd] if "-->" in line] == ["00:00:00.000 --> 00:00:01.200"]
    edl = exported("edl")
    assert edl["a/clip.mp4"][:2] == ["TITLE: clip.mp4", "FCM: NON-DROP FRAME"]
    assert "002  AX       B     C        " + "00:00:02:00 00:00:05:00 " * 2 in (
        f"{line} " for line in edl["a/clip.mp4"]
    )
    assert edl["b/clip.mov"][1] == "FCM: DROP FRAME"
    assert [line.split()[4:] for line in edl["b/clip.mov"] if line.startswith("00")] == [
        ["01:00:58;00", "01:01:00;02", "00:00:00;00", "00:00:02;00"],
        ["01:01:00;02", "01:01:01;02", "00:00:02;00", "00:00:03;00"],
    ]

    stillery.export(store, format="csv", out=tmp_path, owner="a")
    rows = list(csv.DictReader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines()))
    found = stillery.summarize(store, owner="a")
    assert [float(row["position_s"]) for row in rows] == [one["position_s"] for one in found]


def test_a_skim_of_photos_and_video(archive, store, run, tmp_path):
    portrait = picture(1, YELLOW, (90, 60))
    archive.write("z.jpg", encode(portrait, exif=exif(MORNING - timedelta(days=2), Orientation=6)))
    secrets = {"creation_time": "2015-04-01T08:00:00Z", "location": "+48.8583+002.2945/"}
    film(archive, "a.mp4", [(BLUE, 75)], sound=True, metadata=secrets | {"title": "secret"})
    run()
    report = stillery.export(store, format="skim", out=tmp_path, length=4.1)
    assert [(item["key"], item["is_original"]) for item in report["items"]] == [
        ("z.jpg", True),
        ("a.mp4", True),
    ]
    data = (tmp_path / "skim.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert b"secret" not in data
    with av.open(report["file"]) as movie:
        video = movie.streams.video[0].codec_context
        assert (video.name, video.pix_fmt, video.colorspace) == ("h264", "yuv420p", 1)
        assert (video.color_primaries, video.color_trc) == (1, 1)
        assert movie.streams.audio[0].codec_context.name == "aac"
        assert movie.duration / av.time_base == pytest.approx(4.1, abs=1 / 30)
        assert not movie.metadata.keys() & {"creation_time", "location"}
    frames, sound = watch(report["file"])
    assert middle_colours(frames) == [YELLOW] * 62 + [BLUE] * 61
    assert np.median(frames[0][:, 50:110], axis=(0, 1)) == pytest.approx(YELLOW, abs=3)
    assert np.flatnonzero(frames[0].max(axis=(0, 2)) > 60).tolist() == list(range(50, 110))
    assert not np.array_equal(frames[70], frames[80])
    assert np.abs(sound[: 2 * 48000]).max() < 0.01
    heard = sound[round(2.1 * 48000) : 4 * 48000]
    assert heard.std() > 0.1
    assert np.abs(np.fft.rfft(heard)).argmax() / 1.9 == pytest.approx(440, abs=1)


@pytest.mark.parametrize(("name", "first_s"), [("a.mp4", 0), ("a.mts", 10)])
def test_excerpts_keep_to_their_shots_and_their_sound(archive, store, run, tmp_path, name, first_s):
    times = [first_s + number / 25 for number in range(110)]
    shots = [(RED, 20), (GREEN, 50), (BLUE, 40)]
    film(archive, name, shots, times=times, sound=2.8, sound_codec="aac")
    run()
    stillery.export(store, format="skim", out=tmp_path, length=3)
    frames, sound = watch(tmp_path / "skim.mp4")
    assert middle_colours(frames) == [RED] * 24 + [GREEN] * 33 + [BLUE] * 33
    assert sound[40_000:88_000].std() > 0.1 > 10 * sound[96_000:].std()

    stillery.export(store, format="skim", out=tmp_path, length=6)
    assert len(watch(tmp_path / "skim.mp4")[0]) == 180


def test_thumbnails_stand_in_for_lost_originals(archive, store, run, tmp_path):
    archive.photo("a.jpg", RED, taken=MORNING - timedelta(days=2))
    film(archive, "b.mp4", [(BLUE, 40)], metadata={"creation_time": "2015-04-01T08:00:00Z"})
    run()
    archive.photo("a.jpg", GREEN, taken=MORNING)
    archive.root.rename(moved := tmp_path / "moved")
    for source, originals in ((None, [False, False]), (moved, [False, True])):
        report = stillery.export(store, format="skim", out=tmp_path, length=1, source=source)
        assert [item["is_original"] for item in report["items"]] == originals
        assert middle_colours(watch(report["file"])[0]) == [RED] * 15 + [BLUE] * 15
    done = cli("export", store, "--format=skim", "--out", tmp_path, "--source", moved, "--length=1")
    assert "a skim of 1 s" in done.stdout


def test_from_and_to_object_storage(archive, store, run, s3, bucket, tmp_path):
    film(archive, "a.mp4", sound=True)
    run(archive.upload(s3, f"{bucket}/archive"))
    report = stillery.export(store, format="skim", out=f"{bucket}/out", length=1)
    s3.get_file(report["file"], tmp_path / "skim.mp4")
    frames, _ = watch(tmp_path / "skim.mp4")
    assert middle_colours(frames) == [RED] * 10 + [GREEN] * 10 + [BLUE] * 10
    stillery.export(store, format="v3c", out=f"{bucket}/out")
    assert len(s3.find(f"{bucket}/out/keyframes")) == 3
    with pytest.raises(UsageError, match="the archive"):
        stillery.export(store, format="vtt", out=f"{bucket}/archive/lists")


def test_refusals_change_nothing(archive, store, run, tmp_path):
    film(archive, "a.mp4")
    run()
    (tmp_path / "link").symlink_to(archive.root)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/keyframes").symlink_to(archive.root)
    before = files_in(archive.root) | files_in(store)
    for format in FORMATS:
        for out in (archive.root, tmp_path / "link/new", store / "tables/frames", store / "site"):
            with pytest.raises(UsageError, match="another folder"):
                stillery.export(store, format=format, out=out)
    for options, message in (
        ({"format": "v3c"}, "the archive"),
        ({"format": "edl", "text": "a dog"}, "no text"),
        ({"format": "csv", "length": 3}, "Only a skim"),
        ({"format": "skim", "length": 0.01}, "too short"),
        ({"format": "skim", "day": "1999-01-01"}, "Nothing matches"),
        *(({"format": "skim", "length": bad}, "above 0") for bad in (0, -1, 1e9, float("nan"))),
    ):
        with pytest.raises(UsageError, match=message):
            stillery.export(store, out=tmp_path / "out", **options)
    assert files_in(archive.root) | files_in(store) == before


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=6),
    st.sets(st.integers(0, 199), min_size=1, max_size=8),
    st.integers(0, 2),
    st.integers(0, 2000),
)
def test_excerpts_fill_the_length_and_never_overlap(lengths, places, photos, spare):
    cuts = np.cumsum([0, *lengths]).tolist()
    positions = sorted({place * cuts[-1] // 20 / 10 for place in places})
    moments = [
        Moment("a", at, next(shot for shot in pairwise(cuts) if at < shot[1]), cuts[-1])
        for at in positions
    ]
    frames = len(moments) + photos + spare
    excerpts = plan_excerpts([*moments, *[None] * photos], frames)
    assert sum(excerpt.frames for excerpt in excerpts) == frames
    end = 0
    for moment, excerpt in zip(moments, excerpts, strict=False):
        assert end - 1e-6 <= excerpt.start_s <= moment.position_s + 1e-6
        end = excerpt.start_s + excerpt.moving / 30
        assert moment.position_s - 1e-6 <= end <= cuts[-1] + 1e-6
        assert not photos or moment.shot[0] <= excerpt.start_s < end <= moment.shot[1] + 1e-6
