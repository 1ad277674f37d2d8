"""Awkward videos give the right times, shapes and colours, whole or in pieces."""

import io
import math
from fractions import Fraction
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillery.errors import BadFileError
from stillery.media import video as video_module
from stillery.media import video_decoders
from stillery.media.container import read_facts
from stillery.media.video import Video
from stillery.video.scan import scan
from videos import joined_shots, shot_frames, write_sound, write_video

LENGTHS = [41, 58, 33, 68]
CUTS = [41, 99, 132]
OPEN_GOP = {"x264-params": "open-gop=1:keyint=24:scenecut=0:b-adapt=0"}
B_FRAMES = {"bf": "2", "g": "15", "b": "2M"}
KINDS = {
    "h264.mp4": {"sound": True},
    "open-gop.mp4": {"options": OPEN_GOP},
    "fragments.mp4": {"options": OPEN_GOP, "format_options": {"movflags": "frag_keyframe"}},
    "hevc.mov": {"codec": "libx265", "options": {"g": "30"}},
    "prores.mov": {"codec": "prores_ks", "pix_fmt": "yuv422p10le"},
    "h264.mkv": {"options": OPEN_GOP, "sound": True},
    "late.mkv": {"options": OPEN_GOP, "times": 100 + np.arange(200) / 25},
    "ffv1.mkv": {"codec": "ffv1", "pix_fmt": "bgr0"},
    "av1.mkv": {"codec": "libsvtav1", "options": {"g": "30"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "30"}},
    "streamed.webm": {"codec": "libvpx-vp9", "format_options": {"live": "1"}},
    "h264.avi": {"options": OPEN_GOP},
    "mpeg4.avi": {"codec": "mpeg4", "options": B_FRAMES, "sound": True},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj422p"},
    "h264.mts": {"options": OPEN_GOP, "sound": True},
    "late.ts": {"options": OPEN_GOP, "times": 50_000 + np.arange(200) / 25},
    "wrapping.ts": {"options": OPEN_GOP, "times": 2**33 / 90_000 - 4 + np.arange(200) / 25},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": B_FRAMES, "sound": True},
    "mpeg2.vob": {"codec": "mpeg2video", "options": B_FRAMES},
    "mpeg2.mxf": {"codec": "mpeg2video", "options": B_FRAMES},
    "pal.dv": {"codec": "dvvideo", "width": 720, "height": 576},
    "h263.3gp": {"codec": "h263", "width": 176, "height": 144},
    "wmv2.wmv": {"codec": "wmv2", "sound": True},
    "flv1.flv": {"codec": "flv"},
    "h264.flv": {"options": OPEN_GOP},
}


def opened(path, **options):
    return Video(io.BytesIO(path.read_bytes()), **options)


def whole(video):
    return scan(video, 0, math.inf)


def cut_numbers(found):
    return [int(found.frame_times.searchsorted(one.at_s)) for one in found.transitions]


def assert_pieces_equal_whole(path, edges):
    one = whole(opened(path))
    pieces = [scan(opened(path), *span) for span in pairwise([0, *edges, math.inf])]
    assert not any(piece.is_damaged for piece in [one, *pieces])
    for name in ("frame_times", "times", "glimpses"):
        joined = np.concatenate([getattr(piece, name) for piece in pieces])
        np.testing.assert_array_equal(joined, getattr(one, name))


def flat(colour, size=(64, 48)):
    return np.full((size[1], size[0], 3), colour, np.uint8)


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("videos") / request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SVT_LOG", "1")
        return write_video(path, joined_shots(LENGTHS), **KINDS[request.param])


def test_every_format_has_the_right_times_and_cuts(kind, capfd):
    with opened(kind, threads=2) as video:
        found = scan(video, 0, math.inf, 48)
        assert video.duration_s == pytest.approx(8, abs=0.1)
        assert video.frame_rate == pytest.approx(25, rel=0.01)
        assert video.upright(found.kept[0][1]).mean() == pytest.approx(
            shot_frames(0, 1)[0].mean(), abs=4
        )
    assert found.frame_times == pytest.approx(np.arange(200) / 25, abs=0.002)
    assert found.end_s == pytest.approx(8, abs=0.002)
    assert [at_s for at_s, _ in found.kept] == pytest.approx(range(8), abs=0.041)
    assert cut_numbers(found) == CUTS
    assert not found.is_damaged
    assert not capfd.readouterr().err


def test_pieces_equal_one_piece(kind):
    assert_pieces_equal_whole(kind, [0.04, 0.9, 1.88, 2.4, 3.85, 5.3, 7.96, 9])


def test_frame_at_finds_the_frame_on_show(kind):
    video = opened(kind)
    every = [video.upright(frame, 16) for _, frame in video.frames()]
    for number in (199, 0, 41, 40, 47, 48, 49, 150, 98, 400):
        shown = video.upright(video.frame_at(number / 25 + 0.02), 16)
        np.testing.assert_array_equal(shown, every[min(number, 199)])


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    steps = np.random.default_rng(0).choice([0.02, 0.033, 0.1, 0.4], 99)
    times = np.round([0, *steps.cumsum()], 3)
    path = tmp_path_factory.mktemp("videos") / "uneven.mp4"
    return write_video(path, shot_frames(0, 100), times=times, options=OPEN_GOP), times


@given(start_s=st.integers(0, 1500), length_s=st.integers(0, 300))
def test_a_variable_frame_rate_is_read_by_presentation_time(uneven, start_s, length_s):
    (path, times), start_s, end_s = uneven, start_s / 100, (start_s + length_s) / 100
    found = scan(opened(path), start_s, end_s)
    assert found.frame_times.tolist() == [at_s for at_s in times if start_s <= at_s < end_s]
    assert not found.is_damaged


def test_an_edit_list_hides_the_frames_before_its_start(tmp_path):
    times = np.arange(-10, 190) / 25
    path = write_video(tmp_path / "a.mp4", joined_shots(LENGTHS), times=times, options=OPEN_GOP)
    assert cut_numbers(whole(opened(path))) == [cut - 10 for cut in CUTS]
    assert_pieces_equal_whole(path, [0.2, 3])


@pytest.mark.parametrize("name", ["h264.mts", "mpeg2.vob"])
@pytest.mark.parametrize("starts", [(0, 0, 0), (500, 9000, 20)])
@pytest.mark.parametrize("window", [4096, 1 << 20])
def test_joined_recordings_run_on_across_their_jumps(tmp_path, monkeypatch, name, starts, window):
    monkeypatch.setattr("stillery.media.video_joins._WINDOW_BYTES", window)
    parts = []
    for seed, (start_s, count) in enumerate(zip(starts, (100, 150, 75), strict=True)):
        timing = {"times": start_s + np.arange(count) / 25, "time_base": Fraction(1, 25)}
        path = write_video(tmp_path / name, shot_frames(seed, count), **KINDS[name], **timing)
        parts.append(path.read_bytes())
    path.write_bytes(b"".join(parts))
    video = opened(path)
    found = whole(video)
    assert video.duration_s == pytest.approx(13, abs=0.1)
    assert found.frame_times == pytest.approx(np.arange(325) / 25, abs=0.002)
    assert cut_numbers(found) == [100, 250]
    assert_pieces_equal_whole(path, [2, 3.96, 4.2, 9, 10, 12])


@pytest.mark.parametrize("sizes_hint", [True, False])
@pytest.mark.parametrize("name", ["a.mp4", "a.mts"])
@pytest.mark.parametrize(
    "how",
    [
        {"options": OPEN_GOP},
        {"options": {"x264-params": "b-adapt=0"}},
        {"options": {"x264-params": "b-adapt=0:intra-refresh=1:keyint=20"}},
        KINDS["hevc.mov"],
    ],
)
def test_leaving_frames_out_changes_no_cut(tmp_path, monkeypatch, name, how, sizes_hint):
    frames = joined_shots([41, 58, 2, 33, 68, 30])
    frames[165] = frames[165] // 2 + 128  # A flash.
    path = write_video(tmp_path / name, frames, **how)
    every = whole(opened(path))
    monkeypatch.setattr(video_module, "_LARGE_PIXELS", 0)
    monkeypatch.setattr(video_decoders, "_UNFILTERED_PIXELS", 0)
    if not sizes_hint:
        monkeypatch.setattr("stillery.media.video_skimming._USUAL_GROWTH", (0, math.inf))
    found = whole(opened(path, threads=2))
    assert len(found.times) < len(every.times)
    assert found.frame_times.tolist() == every.frame_times.tolist()
    assert (found.transitions, found.is_damaged) == (every.transitions, False)
    np.testing.assert_array_equal(found.glimpses, whole(opened(path)).glimpses)
    piece = scan(opened(path, threads=2), 1.5, 8.1)
    inner = [one.times[(one.times > 3.5) & (one.times < 7)].tolist() for one in (piece, found)]
    assert inner[0] == inner[1]


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_frames_are_turned_upright(tmp_path, rotation, mirror):
    (stored,) = shot_frames(0, 1)
    video = opened(write_video(tmp_path / "a.mp4", [stored], rotation=rotation, mirror=mirror))
    expected = np.rot90(stored, rotation // 90)[:, :: -1 if mirror else 1]
    assert video.size == expected.shape[1::-1]
    for frame in (video.frame_at(0), scan(video, 0, 1, 96).kept[0][1]):
        assert np.abs(video.upright(frame).astype(int) - expected).mean() < 4


def test_real_phone_videos_are_upright(data):
    paths = ["takeout/PXL_20220724_210650210.NIGHT.mp4", "derived/pixel_rotated_90.mp4"]
    videos = [opened(data / "camera-files" / path) for path in paths]
    assert sorted(video.size for video in videos) == [(1440, 1920), (1920, 1440)]
    for video in videos:
        found = scan(video, 0, math.inf, 336)
        assert (len(found.frame_times), found.is_damaged) == (15, False)
        assert video.upright(found.kept[0][1]).shape[1::-1] == tuple(
            side * 336 // 1440 for side in video.size
        )


def test_pixels_become_square(tmp_path):
    wide = {"sample_aspect_ratio": Fraction(4, 3)}
    video = opened(write_video(tmp_path / "a.mp4", [flat(90, (144, 108))], **wide))
    assert video.size == (192, 108)
    assert video.upright(video.frame_at(0)).shape == (108, 192, 3)
    assert video.upright(video.shrink(video.frame_at(0), 54)).shape == (54, 96, 3)


def test_interlaced_frames_show_one_field(tmp_path):
    combed = flat(40, (160, 96))
    combed[1::2] = 200
    options = {"flags": "+ildct+ilme", "x264-params": "tff=1"}
    video = opened(write_video(tmp_path / "a.mts", [combed] * 5, options=options))
    for frame in (video.frame_at(0), video.shrink(video.frame_at(0), 48)):
        assert np.abs(video.upright(frame).astype(int) - 40).max() < 8
    assert video.upright(video.frame_at(0)).shape == (96, 160, 3)


# Y, U and V codes from the standards' formulas, and the sRGB colour that they stand for.
@pytest.mark.parametrize(
    ("tags", "bits", "yuv", "rgb"),
    [
        ({"colorspace": 1}, 8, (63, 102, 240), (255, 0, 0)),
        ({"colorspace": 6}, 8, (145, 54, 34), (0, 255, 0)),
        ({"colorspace": 6, "color_range": 2}, 8, (30, 128, 128), (30, 30, 30)),
        ({"colorspace": 1}, 10, (502, 512, 512), (128, 128, 128)),
        ({"colorspace": 10}, 8, (126, 128, 128), (128, 128, 128)),
        ({}, 8, (145, 54, 34), (0, 255, 0)),
        ({"width": 1280, "height": 720}, 8, (173, 42, 26), (0, 255, 0)),
        # HDR reference white lands just under white, and 18% grey on sRGB's.
        ({"colorspace": 9, "color_trc": 18, "color_primaries": 9}, 10, (721, 512, 512), [231] * 3),
        ({"colorspace": 9, "color_trc": 16, "color_primaries": 9}, 10, (573, 512, 512), [231] * 3),
        ({"colorspace": 9, "color_trc": 16, "color_primaries": 9}, 10, (425, 512, 512), [118] * 3),
        # The red of BT.709 at reference white, as BT.2111 codes it in PQ.
        (
            {"colorspace": 9, "color_trc": 16, "color_primaries": 9},
            10,
            (392, 438, 608),
            (231, 0, 0),
        ),
    ],
)
def test_colours_come_out_as_srgb(tmp_path, tags, bits, yuv, rgb):
    pix_fmt, sample = ("yuv420p", np.uint8) if bits == 8 else ("yuv420p10le", np.uint16)
    frame = av.VideoFrame(tags.get("width", 64), tags.get("height", 48), pix_fmt)
    for plane, code in zip(frame.planes, yuv, strict=True):
        np.frombuffer(plane, sample)[:] = code
    for name in tags.keys() - {"width", "height"}:
        setattr(frame, name, tags[name])
    lossless = {"pix_fmt": pix_fmt, "options": {"crf": "1"}}
    video = opened(write_video(tmp_path / "a.mp4", [frame], **lossless, **tags))
    for shown in (video.frame_at(0), scan(video, 0, 1, 24).kept[0][1]):
        assert video.upright(shown)[10, 10].tolist() == pytest.approx(rgb, abs=7)


def test_the_resolution_may_change_midway(tmp_path):
    parts = []
    for seed, size in enumerate([(160, 96), (320, 240)]):
        frames, times = shot_frames(seed, 50, size=size), 1 + 2 * seed + np.arange(50) / 25
        parts.append(write_video(tmp_path / "a.ts", frames, times=times).read_bytes())
    video = Video(io.BytesIO(b"".join(parts)))
    found = scan(video, 0, math.inf, 48)
    assert (len(found.times), cut_numbers(found), found.is_damaged) == (100, [50], False)
    assert [video.upright(kept).shape[1] for _, kept in found.kept] == [80, 80, 64, 64]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_one_frame_of_an_odd_size(tmp_path, name):
    video = opened(write_video(tmp_path / name, [flat(99, (33, 17))], pix_fmt="yuv444p"))
    found = scan(video, 0, math.inf, 336)
    assert (found.frame_times.tolist(), found.end_s, found.is_damaged) == ([0], 0.04, False)
    assert video.upright(found.kept[0][1]).shape == (17, 33, 3)


@pytest.mark.parametrize("suffix", ["wav", "mp3", "m4a", "flac", "ogg", "aac"])
def test_sound_only_files_have_a_length(tmp_path, suffix):
    video = opened(write_sound(tmp_path / f"a.{suffix}", 3))
    assert video.stream is None
    assert video.duration_s == pytest.approx(3, abs=0.1)
    assert sum(frame.samples for frame in video.container.decode(audio=0)) > 2.9 * 48000


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "mpeg4.avi", "wmv2.wmv", "h264.mts"])
def test_sound_may_outlast_the_picture(tmp_path, name):
    path = write_video(tmp_path / name, shot_frames(0, 50), **KINDS[name] | {"sound": 7})
    assert whole(opened(path)).end_s == pytest.approx(2)
    assert_pieces_equal_whole(path, [1, 5])


@pytest.mark.parametrize("name", ["open-gop.mp4", "h264.mkv", "mpeg4.avi", "mpeg2.mxf", "h264.flv"])
def test_a_video_that_breaks_off_keeps_what_is_readable(tmp_path, name):
    faststart = {"format_options": {"movflags": "faststart"}} if name.endswith("mp4") else {}
    path = write_video(tmp_path / name, joined_shots(LENGTHS), **KINDS[name], **faststart)
    data = path.read_bytes()
    video = Video(io.BytesIO(data[: len(data) // 2]))
    found, before, beyond = whole(video), scan(video, 0, 1), scan(video, 7, 8)
    assert found.is_damaged and 2 < found.end_s < 6
    assert cut_numbers(found)[0] == CUTS[0]
    assert not before.is_damaged
    assert beyond.is_damaged and beyond.glimpses.shape == (0, 3, 36, 64)


def test_a_stream_may_break_off_inside_the_header_of_a_packet(tmp_path):
    path = write_video(tmp_path / "a.flv", joined_shots(LENGTHS), **KINDS["h264.flv"])
    with av.open(str(path)) as container:
        start = list(container.demux())[100].pos
    for length in range(start, start + 20):
        found = whole(Video(io.BytesIO(path.read_bytes()[:length])))
        assert found.is_damaged and 3.5 < found.end_s < 4.5


@pytest.mark.parametrize("name", ["open-gop.mp4", "h264.mkv", "h264.mts", "mpeg4.avi"])
def test_reading_goes_on_after_a_damaged_stretch(tmp_path, name):
    path = write_video(tmp_path / name, joined_shots(LENGTHS), **KINDS[name] | {"sound": False})
    data = bytearray(path.read_bytes())
    data[len(data) * 4 // 10 : len(data) // 2] = bytes(len(data) // 2 - len(data) * 4 // 10)
    found = whole(Video(io.BytesIO(data)))
    assert found.is_damaged and found.end_s > 6


def test_cover_art_is_not_video(tmp_path):
    with (
        av.open(str(tmp_path / "a.mp3"), "w") as song,
        av.open(write_sound(tmp_path / "b.mp3", 1)) as tone,
    ):
        sound = song.add_stream_from_template(tone.streams.audio[0])
        cover = song.add_stream("png", width=64, height=48, pix_fmt="rgb24")
        song.mux([*cover.encode(av.VideoFrame.from_ndarray(flat(9), "rgb24")), *cover.encode()])
        for packet in tone.demux():
            packet.stream = sound
            song.mux([packet] if packet.size else [])
    video = opened(tmp_path / "a.mp3")
    assert video.container.streams.video and video.stream is None


def test_questions_for_a_gpu_is_harmless_without_one(tmp_path, capfd):
    path = write_video(tmp_path / "a.mp4", joined_shots(LENGTHS))
    assert cut_numbers(whole(opened(path, gpu=True))) == CUTS
    assert not capfd.readouterr().err


def test_metadata_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", shot_frames(0, 2), metadata={"title": "Cafe"})
    video = Video(io.BytesIO(path.read_bytes().replace(b"Cafe", b"Caf\xe9")))
    assert video.container.metadata["title"].startswith("Caf")


def test_unreadable_content_is_refused_with_a_reason(tmp_path):
    path = write_video(tmp_path / "a.mp4", shot_frames(0, 25))
    data = path.read_bytes()
    avi = write_video(tmp_path / "a.avi", shot_frames(0, 2), codec="mjpeg", pix_fmt="yuvj420p")
    for content, reason in [
        (b"", "empty"),
        (b"not a video" * 100, "known format"),
        (f"ffconcat version 1.0\nfile {path}\n".encode(), "known format"),
        (f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{path}\n".encode(), "known format"),
        (data[: data.index(b"moov") - 4], "moov"),
        (avi.read_bytes().replace(b"MJPG", b"QQQQ"), "no decoder"),
    ]:
        with pytest.raises(BadFileError, match=reason):
            Video(io.BytesIO(content))


def test_frames_above_the_pixel_limit_are_refused(tmp_path):
    data = write_video(tmp_path / "a.mov", [flat(0, (320, 240))], codec="qtrle", pix_fmt="rgb24")
    huge = data.read_bytes().replace(b"\x01\x40\x00\xf0", b"\x27\x10\x27\x10")
    with pytest.raises(BadFileError, match="megapixels"):
        Video(io.BytesIO(huge))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.mts", "mpeg4.avi"])
def test_trouble_with_the_storage_is_not_taken_for_damage(tmp_path, name, capfd):
    frames = np.random.default_rng(0).integers(0, 256, (50, 96, 160, 3), np.uint8)
    data = write_video(tmp_path / name, frames, **KINDS[name]).read_bytes()
    trouble = ConnectionResetError("the storage went away")

    class Flaky(io.BytesIO):
        def __init__(self, reads):
            super().__init__(data)
            self.reads = reads

        def read(self, count):
            self.reads -= 1
            if self.reads == -1:
                raise trouble
            return super().read(count)

    whole(Video(healthy := Flaky(-2)))
    for reads in np.linspace(0, -healthy.reads - 3, 12, dtype=int):
        with pytest.raises(ConnectionResetError) as raised:
            whole(Video(Flaky(reads)))
        assert raised.value is trouble
    assert not capfd.readouterr().err


def test_a_tag_need_not_be_utf_8(tmp_path):
    path = write_video(tmp_path / "a.mkv", shot_frames(0, 3), metadata={"make": "Cam-era"})
    data = path.read_bytes().replace(b"Cam-era", b"Cam\xe9era")
    assert read_facts(Video(io.BytesIO(data)), data)["make"] == "Cam\ufffdera"
