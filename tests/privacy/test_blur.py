import base64
import csv
import io
import json
import os
import re
from datetime import timedelta
from itertools import product

import av
import numpy as np
import pytest
from PIL import Image, ImageCms
from skimage.data import astronaut

import blur as benchmark
import stillery
from archives import BLUE, GREEN, MORNING, RED, Archive, cli, encode, exif, files_in, picture
from stillery.config.settings import Settings
from stillery.errors import StilleryError, UsageError
from stillery.models.faces import face_finder
from stillery.privacy.blur import FILL, HELD_FRAMES, NO_BLUR, Blur
from stillery.privacy.pictures import outgoing, outgoing_film
from videos import write_video

PORTRAIT = astronaut()
FACE = np.s_[75:170, 185:265]
FORMATS = ("json", "csv", "imageclef", "sheet", "time-use", "skim", "v3c", "vtt", "edl")
SECRET, LAT, LON = "Confidential", 53.3125, 6.28125
TELLING = re.compile(rb"Confidential|53\.31|6\.281|Exif\0|ICC_PROFILE|iCCP|xmpmeta")


@pytest.fixture(scope="module")
def yunet():
    model = os.environ.get("STILLERY_TEST_YUNET", Settings().face_detector)
    try:
        Blur(model).check()
    except StilleryError:
        pytest.skip("The hub has no YuNet, and STILLERY_TEST_YUNET names no folder with it")
    return model


@pytest.fixture(scope="module")
def portraits(tmp_path_factory, model, scheduler):
    """Two cameras and a video that all show one face, in files full of metadata."""
    folder = tmp_path_factory.mktemp("portraits")
    archive, store = Archive(folder / "archive"), folder / "store"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for scene, (number, camera) in product(range(3), enumerate(("One", "Two"))):
        taken = MORNING + timedelta(minutes=17 * scene**2, hours=number)
        tags = exif(taken, position=(LAT, LON), Model=camera, Artist=SECRET)
        xmp = f"<x:xmpmeta xmlns:x='adobe:ns:meta/'>{SECRET}</x:xmpmeta>".encode()
        image = picture(scene, (RED, GREEN, BLUE)[scene]).resize((384, 288))
        image.paste(Image.fromarray(PORTRAIT[40:200, 160:290]), (20 + 100 * scene + number, 60))
        data = encode(image, exif=tags, xmp=xmp, comment=SECRET, icc_profile=profile)
        archive.write(f"{camera}{scene}.jpg", data)
    frames = [PORTRAIT[:256, 4 * step :][:, :384].copy() for step in range(6)]
    tags = {"title": SECRET, "location": "+53.3125+006.28125/", "creation_time": "2015-04-01T12:00"}
    write_video(archive.root / "VID_20150401_120000.mp4", frames, rate=5, metadata=tags)
    (topic := folder / "topic.toml").write_text("id = 'overview'")

    def run(**settings):
        options = {"model": model, "scheduler": scheduler, "topics": [topic]}
        stillery.run(archive.root, store, **options | settings)

    run()
    return store, run


def pictures_in(folder):
    """Each picture under a folder with its file's name, be it a file, inline or a film's frame."""
    for path in files_in(folder):
        name = str(path.relative_to(folder))
        if path.suffix == ".mp4":
            with av.open(str(path)) as movie:
                yield from ((name, frame.to_image()) for frame in movie.decode(video=0))
        elif path.suffix in {".jpg", ".png"}:
            yield name, Image.open(path)
        else:
            for data in re.findall(r"image/jpeg;base64,([\w+/=]+)", path.read_text()):
                yield name, Image.open(io.BytesIO(base64.b64decode(data)))


def showing_faces(folder, yunet):
    """The files with a face that has not been painted over."""
    names = set()
    for name, image in pictures_in(folder):
        image.thumbnail((320, 320))
        pixels = np.asarray(image.convert("RGB"))
        if (
            name not in names
            and (face_finder(yunet)._search([pixels[..., ::-1]], 0)[:, 4] > 0.7).any()
        ):
            names.add(name)
    return names


def is_filled(pixels):
    return (np.asarray(pixels) == FILL).all()


def test_most_labelled_faces_are_covered_and_little_else(data, yunet):
    pictures = benchmark.labelled(data)[::3]
    results = [benchmark.measured(*one, Blur(yunet), "original") for one in pictures]
    counts, area = benchmark.figures(results)
    covered, faces = counts["32+"]
    assert faces > 50
    assert covered / faces >= 0.95
    assert area <= 3


@pytest.mark.parametrize(("turns", "scale"), [(0, 0.25), (1, 1), (2, 1), (3, 1), (0, 4)])
def test_a_face_is_covered_at_any_size_and_way_up(yunet, turns, scale):
    image = Image.fromarray(np.rot90(PORTRAIT, turns)).resize([round(512 * scale)] * 2)
    shown = outgoing(np.asarray(image), Blur(yunet)).resize((512, 512), Image.Resampling.NEAREST)
    upright = np.rot90(shown, -turns)
    assert is_filled(upright[FACE])
    assert (upright == FILL).all(2).mean() < 0.4


@pytest.mark.parametrize("size", [(1, 1), (1, 900), (900, 2)])
def test_a_sliver_is_left_as_it_is(yunet, size):
    assert not np.asarray(outgoing(np.zeros((*size, 3), np.uint8), Blur(yunet))).any()


def test_people_are_covered_whole():
    pixels = np.pad(PORTRAIT, ((0, 0), (0, 400), (0, 0)))
    shown = np.asarray(outgoing(pixels, Blur(people_model=Settings().detector, device="cpu")))
    assert is_filled(shown[60:480, 60:340])
    assert not shown[:, 600:].any()


def test_frames_that_the_detector_misses_are_covered_by_their_neighbours():
    class Flickering(Blur):
        def boxes(self, image):
            at = image.getpixel((0, 0))[0]
            seen = [[20 + at, 20, 60 + at, 60]] if at in (5, 20) else []
            return np.array(seen, np.float32).reshape(-1, 4)

    frames = (np.full((80, 120, 3), at, np.uint8) for at in range(40))
    shown = [np.asarray(image) for image in outgoing_film(frames, Flickering("any"), None)]
    assert [frame[0, 0, 0] for frame in shown] == list(range(40))
    covered = [at for at, frame in enumerate(shown) if is_filled(frame[20:60, 20 + at : 60 + at])]
    assert covered == list(range(20 + HELD_FRAMES + 1))
    assert np.array_equal(outgoing(PORTRAIT, NO_BLUR), PORTRAIT)


@pytest.mark.parametrize("format", ["sheet", "skim", "v3c"])
def test_exports_show_no_face(portraits, yunet, tmp_path, format):
    options = {
        "format": format,
        "face_detector": yunet,
        "length": 0.6 if format == "skim" else None,
    }
    stillery.export(portraits[0], out=tmp_path, **options)
    assert showing_faces(tmp_path, yunet)
    stillery.export(portraits[0], out=tmp_path, blur="faces", **options)
    assert not showing_faces(tmp_path, yunet)


def test_the_site_follows_the_setting(portraits, yunet, tmp_path):
    store, run = portraits
    plain = showing_faces(store / "site", yunet)
    assert {name.split("/")[0] for name in plain} == {"days", "videos", "clocks", "topics.html"}
    before = files_in(store / "site")
    with pytest.raises(StilleryError, match="face detector"):
        run(blur="faces", face_detector="/no/such/folder")
    assert files_in(store / "site") == before
    run(blur="faces", face_detector=yunet)
    assert not showing_faces(store / "site", yunet)
    run(keyframes=4)
    stillery.export(store, format="sheet", out=tmp_path / "kept")
    assert showing_faces(store / "site", yunet) == showing_faces(tmp_path / "kept", yunet) == set()
    stillery.export(store, format="sheet", out=tmp_path / "plain", reset="blur")
    assert showing_faces(tmp_path / "plain", yunet)
    run(reset=["blur", "keyframes"])
    assert showing_faces(store / "site", yunet) == plain


@pytest.mark.parametrize("format", ["sheet", "skim", "v3c"])
@pytest.mark.parametrize("kind", ["faces", "people"])
def test_without_the_model_nothing_is_written(portraits, tmp_path, monkeypatch, format, kind):
    (broken := tmp_path / "model").mkdir()
    (broken / "face_detection_yunet_2023mar.onnx").write_text("version https://git-lfs")
    monkeypatch.setenv("STILLERY_BLUR", kind)
    models = {"detector": broken, "face_detector": broken}
    with pytest.raises(UsageError, match="Could not load the"):
        stillery.export(portraits[0], format=format, out=tmp_path / "out", **models)
    assert not (tmp_path / "out").exists()


def test_the_command_keeps_the_blur_of_its_config(portraits, tmp_path):
    (config := tmp_path / "settings.toml").write_text(
        f"blur = 'Faces'\nface_detector = '{tmp_path}'"
    )
    done = cli("export", portraits[0], "--format", "sheet", "--out", tmp_path, "--config", config)
    assert done.returncode == 2
    assert "face detector" in done.stderr


def test_nothing_that_leaves_holds_metadata_or_coordinates(portraits, tmp_path):
    store, _ = portraits
    for format in FORMATS:
        stillery.export(
            store, format=format, out=tmp_path, length=0.3 if format == "skim" else None
        )
    for folder in (tmp_path, store / "site"):
        assert not [path for path in files_in(folder) if TELLING.search(path.read_bytes())]
        for _, image in pictures_in(folder):
            assert all(name.startswith("jfif") for name in image.info)
    with av.open(str(tmp_path / "skim.mp4")) as movie:
        tags = {name for part in (movie, *movie.streams) for name in part.metadata}
    assert tags <= {
        *("major_brand", "minor_version", "compatible_brands"),
        *("encoder", "language", "handler_name", "vendor_id"),
    }


def test_coordinates_come_on_request(portraits, tmp_path):
    for format in ("json", "csv", "v3c"):
        stillery.export(portraits[0], format=format, out=tmp_path, coordinates=True)
    rows = [
        *json.loads((tmp_path / "summary.json").read_text()),
        *csv.DictReader((tmp_path / "summary.csv").read_text("utf-8-sig").splitlines()),
        json.loads((tmp_path / "info/00001.json").read_text()),
    ]
    for row in rows:
        assert (float(row["lat"]), float(row["lon"])) == pytest.approx((LAT, LON), abs=1e-3)
    with pytest.raises(UsageError, match="hold coordinates"):
        stillery.export(portraits[0], format="sheet", out=tmp_path, coordinates=True)
