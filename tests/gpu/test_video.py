"""NVDEC scans a video as the CPU does. It runs with `pytest --noconftest` on a bare GPU host."""

import math

import numpy as np
import pytest
import torch

from stillery.media import video_decoders
from stillery.media.video import Video
from stillery.video.scan import scan
from videos import joined_shots, write_video

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def scanned(path, gpu):
    with path.open("rb") as file, Video(file, gpu=gpu) as video:
        found = scan(video, 0.5, math.inf, 336)
        return (
            found,
            video.upright(found.kept[-1][1]).astype(int),
            video._decoders.hasty().is_hwaccel,
        )


@pytest.fixture(autouse=True)
def gpu_always_wins(monkeypatch):
    monkeypatch.setattr(video_decoders, "_gpu_wins", {})
    timed = video_decoders._seconds
    monkeypatch.setattr(
        video_decoders, "_seconds", lambda one, packets: timed(one, packets) * (not one.is_hwaccel)
    )


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt", "is_supported"),
    [
        ("a.mp4", "libx264", "yuv420p", True),
        ("a.mts", "libx264", "yuv420p", True),
        ("a.mov", "libx265", "yuv420p10le", True),
        ("a.webm", "libvpx-vp9", "yuv420p", True),
        ("a.mkv", "libsvtav1", "yuv420p", True),
        ("a.mpg", "mpeg2video", "yuv420p", True),
        ("a.mkv", "libx264", "yuv444p10le", False),
    ],
)
def test_the_gpu_sees_what_the_cpu_sees(tmp_path, name, codec, pix_fmt, is_supported):
    frames = joined_shots([31, 38, 30], size=(1280, 720))
    path = write_video(tmp_path / name, frames, codec=codec, pix_fmt=pix_fmt, rotation=90)
    (expected, pixels, _), (found, gpu_pixels, used_gpu) = scanned(path, False), scanned(path, True)
    assert used_gpu == is_supported
    assert not found.is_damaged
    assert found.transitions == expected.transitions and len(found.transitions) == 2
    assert found.frame_times.tolist() == expected.frame_times.tolist()
    assert np.abs(found.glimpses.astype(int) - expected.glimpses).mean() < 1
    assert np.abs(gpu_pixels - pixels).mean() < 2
