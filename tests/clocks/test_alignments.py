import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archives import table
from sounds import RATE, noisy, scene, write
from stillery.clocks.alignment import align_signatures
from stillery.clocks.alignment_tasks import confirm_sounds, print_sounds, vote
from stillery.media.sound import blocks, mono
from stillery.media.video import Video
from stillery.storage.location import Location
from videos import joined_shots, shot_frames, write_video


def shift_of(folder, first, second):
    source = Location.parse(folder)
    prints = print_sounds(source, [first, second])
    prints = [one | row for one, row in zip((first, second), prints, strict=True)]
    sides = first | {f"{name}_other": value for name, value in second.items()}
    rows = confirm_sounds(source, [sides | pair for pair in vote(prints, prints)])
    return next((row["shift_s"] for row in rows if row["strength"]), None)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "is_video"),
    [
        ("b.m4a", "aac", 44_100, False),
        # At lower rates FFmpeg 9.1 writes too short a delay into the header, so the file is late.
        ("b.mp3", "mp3", 32_000, False),
        ("b.ogg", "libopus", 48_000, False),
        ("b.flac", "flac", 8000, False),
        ("b.mp4", "aac", 48_000, True),
        ("b.mkv", "libopus", 48_000, True),
        ("b.ts", "ac3", 48_000, True),
    ],
)
def test_noisy_recordings_that_partly_overlap_are_aligned(tmp_path, name, codec, rate, is_video):
    sound, late = scene(0, 40), round(12.345 * RATE)
    first = write(tmp_path / "a.wav", noisy(sound[: 30 * RATE], 1))
    pictures = shot_frames(0, 138) if is_video else None
    second = write(tmp_path / name, noisy(sound[late:], 2) / 10, rate, codec, pictures)
    assert shift_of(tmp_path, first, second) == pytest.approx(12.345, abs=0.02)


@pytest.mark.parametrize("is_short_first", [False, True])
def test_five_seconds_are_found_in_a_long_recording(tmp_path, is_short_first):
    sound = scene(0, 120)
    sounds = [noisy(sound, 1), noisy(sound[100 * RATE : 105 * RATE], 2)]
    first, second = sounds[::-1] if is_short_first else sounds
    shift_s = shift_of(
        tmp_path, write(tmp_path / "a.wav", first), write(tmp_path / "b.wav", second)
    )
    assert shift_s == pytest.approx(-100 if is_short_first else 100, abs=0.005)


def repeated(samples, seconds=30):
    return np.resize(samples, seconds * RATE)


TIMES = np.arange(30 * RATE) / RATE
TICK = np.append(np.random.default_rng(0).normal(0, 0.2, 400), np.zeros(RATE - 400))
NO_EVIDENCE = {
    "silence": lambda _: 0 * TIMES,
    "tone": lambda _: np.sin(2 * np.pi * 440 * TIMES) / 4,
    "hum": lambda _: sum(np.sin(2 * np.pi * 50 * n * TIMES) for n in range(1, 20)) / 40,
    "ticking": lambda _: repeated(TICK),
    "ringtone": lambda _: repeated(np.append(scene(0, 2), np.zeros(4 * RATE))),
    "loop": lambda _: repeated(scene(0, 12)),
    "long loop": lambda _: repeated(scene(0, 20), 50),
    "intro": lambda n: np.append(scene(0, 10), scene(n + 1, 20)),
    "intro and outro": lambda n: np.concatenate([scene(0, 5), scene(n + 1, 20), scene(9, 5)]),
    "jingle between": lambda n: np.concatenate([scene(0, 6), scene(n + 1, 50)][:: 1 - 2 * n]),
    "too short": lambda _: scene(0, 3),
    "unrelated": lambda n: scene(n, 30),
}


@pytest.mark.parametrize("is_noisy", [False, True])
@pytest.mark.parametrize("case", NO_EVIDENCE)
def test_sound_that_does_not_tell_the_time_is_refused(tmp_path, case, is_noisy):
    sounds = [NO_EVIDENCE[case](n) for n in range(2)]
    files = [
        write(tmp_path / f"{n}.wav", noisy(sound, n) if is_noisy else sound)
        for n, sound in enumerate(sounds)
    ]
    assert shift_of(tmp_path, *files) is None


@pytest.fixture(scope="module")
def wave(tmp_path_factory):
    path, samples = tmp_path_factory.mktemp("sound") / "a.wav", scene(0, 6)
    write(path, samples)
    return path.read_bytes(), np.pad(samples, 8 * RATE)


@given(st.integers(-RATE, 7 * RATE), st.integers(1, 4 * RATE), st.integers(100, RATE))
def test_any_range_has_its_samples_and_silence_around_them(wave, first, count, size):
    with Video(io.BytesIO(wave[0])) as video:
        read = np.hstack(list(blocks(video, RATE, first / RATE, (first + count) / RATE, size)))
    np.testing.assert_allclose(read[0], wave[1][8 * RATE + first :][:count], atol=1e-4)


def test_a_video_without_sound_is_silent(tmp_path):
    with write_video(tmp_path / "a.mp4", shot_frames(0, 10)).open("rb") as file:
        assert mono(Video(file), 100, 0, 2).tolist() == [0] * 200


def test_a_storage_error_is_not_silence(tmp_path):
    class Failing(io.BytesIO):
        def read(self, count):
            if 600_000 < self.tell() < 700_000:
                raise ConnectionResetError
            return super().read(count)

    write(tmp_path / "a.wav", scene(0, 30))
    with pytest.raises(ConnectionResetError):
        mono(Video(Failing((tmp_path / "a.wav").read_bytes())), RATE, 0, 30)


def test_a_file_that_storage_will_not_give_is_left_for_later(tmp_path):
    gone = {"key": "gone.wav", "content_id": "a", "heard_s": 5}
    assert print_sounds(Location.parse(tmp_path), [gone]) == []


def signature(seed, seconds):
    return np.random.default_rng(seed).uniform(60, 190, (seconds, 12))


def graded(levels, seed, gain=1):
    noise = np.random.default_rng(seed).normal(0, 1, levels.shape)
    return (gain * levels + noise).round().astype(np.uint8)


def test_signatures_align_whatever_their_exposure():
    levels = signature(0, 100)
    found = align_signatures(graded(levels[:70], 1), graded(levels[40:], 2, gain=0.7))
    assert (found.shift_s, found.overlap_s) == (pytest.approx(40, abs=0.2), 30)


@pytest.mark.parametrize(
    "levels",
    [
        lambda _: signature(0, 1).repeat(60, 0),
        lambda _: np.linspace(*signature(0, 2), 600),
        lambda _: signature(0, 2).repeat(30, 0),
        lambda _: np.tile(signature(0, 7), (9, 1)),
        lambda n: np.vstack([signature(0, 20), signature(n + 1, 40)]),
        lambda n: signature(n, 60),
        lambda _: signature(0, 6),
    ],
    ids=["static", "drifting", "one cut", "loop", "intro", "unrelated", "too short"],
)
def test_signatures_that_do_not_tell_the_time_are_refused(levels):
    assert align_signatures(graded(levels(0), 1), graded(levels(1), 2)) is None


def aligned(store, by="sound"):
    """How much later than the first of two owners the second began."""
    owners = {row["content_id"]: row["owner"] for row in table(store, "assets")}
    shifts = {}
    for row in table(store, "alignments"):
        if row["strength"] and row["by"] == by:
            one, other = owners[row["content_id"]], owners[row["other_id"]]
            shifts[min(one, other), max(one, other)] = row["shift_s"] * (1 if one < other else -1)
    return pytest.approx(shifts, abs=0.02 if by == "sound" else 0.5)


def test_nights_keep_the_alignments_of_a_fresh_build(archive, store, run, tmp_path):
    sound = scene(0, 30)

    def record(owner, start_s, name="20240501_120000.wav"):
        write(archive.root / owner / name, noisy(sound[start_s * RATE :], start_s))

    record("ann", 0)
    run()
    assert table(store, "soundprints") == []
    record("bob", 4)
    run()
    assert aligned(store) == {("ann", "bob"): 4}
    record("cat", 10)
    write(archive.root / "dan/20240501_120000.wav", scene(1, 30))
    run()
    assert aligned(store) == {("ann", "bob"): 4, ("ann", "cat"): 10, ("bob", "cat"): 6}
    archive.remove("bob/20240501_120000.wav")
    run(confirm_removals=True)
    run(store=tmp_path / "fresh")
    assert aligned(store) == {("ann", "cat"): 10}
    for name in ("soundprints", "alignments"):
        assert table(store, name) == table(tmp_path / "fresh", name)


def test_only_each_recordings_best_matches_are_compared(archive, store, run):
    for n in range(24):
        write(archive.root / f"{n}/20240501_120000.wav", scene(n, 20))
    for owner in ("ann", "bob"):
        write(archive.root / owner / "20240501_120000.wav", noisy(scene(0, 20), ord(owner[0])))
    run()
    rows = table(store, "alignments")
    assert len(rows) > 26 >= sum(row["strength"] is not None for row in rows)
    assert aligned(store) == {("0", "ann"): 0, ("0", "bob"): 0, ("ann", "bob"): 0}


def test_recordings_of_one_camera_are_not_aligned(archive, store, run):
    for n, key in enumerate(["ann/20240501_120000.wav", "ann/20240501_130000.wav"]):
        write(archive.root / key, noisy(scene(0, 10), n))
    write(archive.root / "bob/20240501_120000.wav", scene(1, 10))
    run()
    assert aligned(store) == {}


def test_silent_videos_are_aligned_by_their_signatures(archive, store, run):
    frames = joined_shots(np.random.default_rng(0).integers(6, 14, 20))
    for owner, first in (("ann", 0), ("bob", 35)):
        (archive.root / owner).mkdir()
        write_video(archive.root / owner / "20240501_120000.mp4", frames[first:], rate=5)
    run()
    assert aligned(store, "signature") == {("ann", "bob"): 7}
