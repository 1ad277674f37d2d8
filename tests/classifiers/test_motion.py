"""Optical flow of a window, and the network that classifies it."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import safetensors.numpy
import torch

from stillery.classifiers.flow import FLOW_SHAPE, STEPS_PER_LOG, describe_motion
from stillery.classifiers.motion_net import fit_motion, score_motion
from stillery.errors import UsageError
from stillery.media.video import Video
from videos import write_sound, write_video

HEIGHT, WIDTH, PATCH = 144, 256, 56
# How far a patch has gone, rightwards and downwards, after so many seconds.
PATHS = {
    "right": lambda s: (30 * s, 0),
    "left": lambda s: (-30 * s, 0),
    "up": lambda s: (0, -30 * s),
    "down": lambda s: (0, 30 * s),
    "jerky right": lambda s: (30 * s + 6 * np.sin(5 * np.pi * s), 0),
    "still": lambda _: (0, 0),
}


def scene(path, seconds=1.2, rate=10, seed=0, pan=0):
    """A patch that follows `path` over a background, filmed by a camera that may pan."""
    random = np.random.default_rng(seed)
    texture = cv2.resize(random.integers(0, 256, (50, 80), np.uint8), None, fx=5, fy=5)
    start, pace = random.integers((80, 40), (120, 48)), random.uniform(0.8, 1.1)
    for time_s in np.arange(round(seconds * rate)) / rate:
        picture = texture[:HEIGHT].copy()
        left, top = np.round(start + PATHS[path](pace * time_s)).astype(int)
        picture[top : top + PATCH, left : left + PATCH] = texture[-PATCH:, -PATCH:]
        yield np.dstack([picture[:, round(pan * time_s) :][:, :WIDTH]] * 3)


def flows_of(path, start_s=0, end_s=10):
    with path.open("rb") as file, Video(file) as video:
        return describe_motion(video, start_s, end_s)


def velocities(flows):
    """For each flow, the mean vector of the places that move most, in e-folds."""
    vectors = flows.reshape(len(flows), 2, -1) / STEPS_PER_LOG
    fastest = np.argsort(np.linalg.norm(vectors, axis=1))[:, None, -60:]
    return np.take_along_axis(vectors, fastest, axis=2).mean(axis=2)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Every class is filmed with the same textures. Six are to learn from, three to test on."""
    file = tmp_path_factory.mktemp("motion") / "clip.mp4"
    return {
        path: [
            flows_of(write_video(file, list(scene(path, seed=seed)), rate=10)) for seed in range(9)
        ]
        for path in PATHS
    }


def fitted(clips, paths, **options):
    windows = [flows for path in paths for flows in clips[path][:6]]
    labels = np.repeat(np.arange(len(paths)), 6)
    return fit_motion(windows, labels, np.ones(len(labels)), len(paths), **options)


def verdicts(tensors, clips, paths, flows=None):
    windows = [window[:flows] for path in paths for window in clips[path][6:]]
    return score_motion(tensors, windows).argmax(axis=1).tolist()


@pytest.fixture(scope="module")
def earlier(clips):
    return fitted(clips, ["right", "up", "down", "jerky right"])


@pytest.mark.parametrize(("rate", "repeats"), [(5, 1), (10, 1), (25, 1), (60, 1), (5, 6)])
def test_speed_is_the_same_at_any_frame_rate_and_across_repeated_frames(tmp_path, rate, repeats):
    frames = [frame for frame in scene("right", 2, rate) for _ in range(repeats)]
    flows = flows_of(write_video(tmp_path / "a.mp4", frames, rate=rate * repeats), 0, 1.7)
    assert flows.dtype == np.int8
    assert flows.shape[1:] == (2, *FLOW_SHAPE)
    assert 15 <= len(flows) <= 17
    assert velocities(flows) == pytest.approx(np.tile([2.4, 0], (len(flows), 1)), abs=0.4)


def test_the_cameras_motion_is_removed(tmp_path):
    flows = flows_of(write_video(tmp_path / "a.mp4", list(scene("down", pan=40)), rate=10))
    assert np.median(np.abs(flows)) <= 2
    assert np.median(velocities(flows), axis=0) == pytest.approx([0, 2.4], abs=0.4)


def test_motion_is_that_of_the_upright_picture(tmp_path):
    path = write_video(tmp_path / "a.mp4", list(scene("right")), rate=10, rotation=90)
    assert velocities(flows_of(path)).mean(axis=0) == pytest.approx([0, -2.4], abs=0.4)


def test_a_window_does_not_depend_on_those_before_it(tmp_path):
    path = write_video(tmp_path / "a.mp4", list(scene("jerky right", 2, 25)))
    with path.open("rb") as file, Video(file) as video:
        describe_motion(video, 0, 1)
        assert np.array_equal(describe_motion(video, 1, 2), flows_of(path, 1, 2))


def test_motion_takes_two_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", list(scene("right", 1, 25)))
    assert len(flows_of(path, 0, 0.08)) == 1
    assert flows_of(path, 0, 0.04) is None
    assert flows_of(path, 5, 6) is None
    assert flows_of(write_sound(tmp_path / "a.wav", 1)) is None


@pytest.mark.parametrize("size", [(2, 2), (640, 8), (8, 640)])
def test_a_blank_video_of_any_shape_is_at_rest(tmp_path, size):
    frames = np.zeros((25, *size, 3), np.uint8)
    flows = flows_of(write_video(tmp_path / "a.mp4", frames))
    assert np.array_equal(flows, np.zeros((10, 2, *FLOW_SHAPE)))


@pytest.mark.parametrize(
    "paths", [["right", "jerky right"], ["up", "down"], ["left", "right"], list(PATHS)]
)
def test_it_learns_classes_that_differ_only_in_motion(clips, paths):
    tensors, truth = fitted(clips, paths), np.repeat(np.arange(len(paths)), 3).tolist()
    assert verdicts(tensors, clips, paths) == truth
    assert verdicts(tensors, clips, paths, flows=6) == truth


def test_what_is_learnt_rightwards_holds_leftwards(clips):
    tensors = fitted(clips, ["right", "jerky right"])
    mirror = np.array([-1, 1], np.int8)[:, None, None]
    mirrored = {path: [flows[..., ::-1] * mirror for flows in clips[path]] for path in clips}
    assert verdicts(tensors, mirrored, ["right", "jerky right"]) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("freeze", [False, True])
def test_it_can_start_from_a_network_for_other_classes(clips, earlier, freeze):
    before = {name: array.copy() for name, array in earlier.items()}
    tensors = fitted(clips, ["left", "down"], start=earlier, freeze=freeze)
    assert verdicts(tensors, clips, ["left", "down"]) == [0, 0, 0, 1, 1, 1]
    for name in ("mix_kernels", "shape_kernels"):
        assert np.array_equal(tensors[name], earlier[name]) == freeze
    afresh = fitted(clips, ["left", "down"])
    assert not np.allclose(tensors["mix_kernels"], afresh["mix_kernels"], atol=0.01)
    np.testing.assert_equal(earlier, before)


def test_only_an_earlier_network_can_be_frozen(clips):
    with pytest.raises(UsageError, match="frozen"):
        fitted(clips, ["up", "down"], freeze=True)


def test_weights_settle_labels_that_disagree(clips):
    windows, labels = clips["up"] * 2, np.repeat([0, 1], 9)
    for favoured in (0, 1):
        tensors = fit_motion(windows, labels, np.where(labels == favoured, 9.0, 1.0), 2)
        assert verdicts(tensors, clips, ["up"]) == [favoured] * 3


def test_fits_repeat_on_threads_and_leave_global_random_state_alone(clips):
    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: fitted(clips, ["up", "down"]), range(2))
    np.testing.assert_equal(first, second)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_stored_network_scores_each_window_on_its_own(clips, earlier):
    windows = [clips["up"][0][:1], clips["still"][0], np.concatenate(clips["down"])]
    stored = safetensors.numpy.load(safetensors.numpy.save(earlier))
    alone = np.concatenate([score_motion(earlier, [window]) for window in windows])
    assert np.isfinite(alone).all()
    assert score_motion(stored, windows) == pytest.approx(alone)
    assert score_motion(stored, []).shape == (0, 4)
