"""Every ordinary kind of picture is read, upright, once."""

import csv
import io
import os
import shutil
import struct
import zlib
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

import stillery
from archives import (
    BLUE,
    GREEN,
    MORNING,
    RED,
    by_key,
    counts,
    encode,
    exif,
    picture,
    raw_file,
    table,
)
from stillery.errors import BadFileError
from stillery.media.pictures import decode
from stillery.models.samples import sample_photo

WHITE = (250, 250, 250)
# How a camera stores an upright picture under each orientation tag.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def quarters(size=(128, 96)):
    image = Image.new("RGB", (2, 2))
    image.putdata([RED, GREEN, BLUE, WHITE])
    return image.resize(size, Image.Resampling.NEAREST)


def stored(orientation, mark=0):
    """Files with the same pixels would be one picture, and only one decode would be seen."""
    (image := quarters()).paste((mark,) * 3, (0, 0, 8, 8))
    return image.transpose(STORED[orientation]) if orientation > 1 else image


def thumbnails(store):
    jpegs = {row["picture_id"]: row["thumbnail"] for row in table(store, "pictures")}
    return {
        key: Image.open(io.BytesIO(jpegs[row["picture_id"]])) for key, row in by_key(store).items()
    }


def corner_colours(image):
    return np.asarray(image.resize((2, 2), Image.Resampling.NEAREST), float).reshape(4, 3)


def assert_all_upright(store, keys):
    assert stillery.status(store)["failures"] == []
    shown, frames = thumbnails(store), by_key(store)
    for key in keys:
        assert (frames[key]["width"], frames[key]["height"]) == (128, 96), key
        assert np.abs(corner_colours(shown[key]) - [RED, GREEN, BLUE, WHITE]).max() < 25, key


def heic(image, tags):
    import pillow_heif

    pillow_heif.from_pillow(image).save(file := io.BytesIO(), quality=90, exif=tags.tobytes())
    return file.getvalue()


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return b"\x89PNG\r\n\x1a\n" + chunk + b"\0\0\0\0IDAT"


def test_all_eight_orientations_in_every_format(archive, store, run):
    keys = []
    for number in range(1, 9):
        for at, format in enumerate(("JPEG", "PNG", "WEBP", "TIFF", "AVIF")):
            data = encode(stored(number, 25 * number + at), format, exif=exif(Orientation=number))
            keys.append(archive.write(f"{number}.{format}", data))
        data = heic(stored(number, 25 * number), exif(Orientation=number))
        keys.append(archive.write(f"{number}.HEIC", data))
        keys.append(
            archive.write(f"raw{number}.NEF", raw_file(stored(number), exif(Orientation=number)))
        )
    run()
    assert_all_upright(store, keys)


def test_kinds_of_picture_whatever_their_names(archive, store, run):
    image = quarters()
    files = {
        "progressive.jpg": encode(image, progressive=True),
        "cmyk.JPG": encode(image.convert("CMYK")),
        "stereo.mpo": encode(image, "MPO", save_all=True, append_images=[ImageOps.flip(image)]),
        "motion.MP.jpg": encode(image, quality=83) + b"\0\0\0\x18ftypmp42" + bytes(5000),
        "no end marker.jpg": encode(image, quality=91)[:-2],
        "animated.gif": encode(image, "GIF", save_all=True, append_images=[ImageOps.flip(image)]),
        "palette.png": encode(image.quantize(), "PNG"),
        "lzw.tif": encode(image, "TIFF", compression="tiff_lzw"),
        "png named.jpeg": encode(stored(1), "PNG"),
        "heic named.jpg": heic(image, exif()),
        "jpeg named.cr2": encode(image, quality=80),
        "no extension": encode(image, quality=81),
        "odd.jpg_original": encode(image, quality=82),
        "olympus.orf": raw_file(image, exif(), magic=b"IIRO"),
        "fuji.raf": b"FUJIFILMCCD-RAW " + bytes(100) + encode(image, quality=84),
    }
    keys = [archive.write(key, data) for key, data in files.items()]
    run()
    assert_all_upright(store, keys)


def test_depth_transparency_and_extreme_shapes(archive, store, run):
    grey = np.full((40, 40), 0x8000, np.uint16)
    expected = {
        archive.write("grey.jpg", encode(Image.new("L", (40, 40), 128))): 128,
        archive.write("16.png", encode(Image.fromarray(grey), "PNG")): 128,
        archive.write("16.tif", encode(Image.fromarray(grey + 1), "TIFF")): 128,
        archive.write("12.tif", encode(Image.fromarray(grey >> 4), "TIFF")): 128,
        archive.write("clear.png", encode(Image.new("RGBA", (900, 900)), "PNG")): 255,
        archive.write("clear.tif", encode(Image.new("LA", (40, 40)), "TIFF")): 255,
        archive.write("fax.tif", encode(Image.new("1", (900, 900), 1), "TIFF")): 255,
        archive.write("dot.png", encode(Image.new("RGB", (1, 1)), "PNG")): 0,
        archive.write("panorama.jpg", encode(Image.new("L", (30_000, 300), 60))): 60,
    }
    run()
    levels = {key: np.mean(image) for key, image in thumbnails(store).items()}
    assert levels == pytest.approx(expected, abs=2)
    assert by_key(store)["panorama.jpg"]["width"] == 30_000


def test_sharp_pictures_outrank_blurred_blank_and_noisy_ones(archive, store, run):
    photo = sample_photo("coffee.png")
    noise = np.random.default_rng(0).normal((90, 80, 40), 6, (300, 400, 3)).astype(np.uint8)
    good = {"sharp": photo, "dim": ImageEnhance.Brightness(photo).enhance(0.35)}
    poor = {
        "blurred": photo.filter(ImageFilter.GaussianBlur(4)),
        "blank": Image.new("RGB", (400, 300), "grey"),
        "noisy wall": Image.fromarray(noise),
    }
    for name, image in (good | poor).items():
        archive.write(f"{name}.jpg", encode(image, quality=95))
    run()
    quality = {key.removesuffix(".jpg"): frame["quality"] for key, frame in by_key(store).items()}
    assert all(0.35 < quality[name] <= 1 for name in good), quality
    assert all(0 <= quality[name] < 0.15 for name in poor), quality


def test_a_200_megapixel_photo_works_and_larger_things_are_refused(archive, store, run):
    archive.write("200mp.jpg", encode(Image.new("L", (16_320, 12_240), 90)))
    archive.write("bomb.png", png_header(20_000, 20_000))
    archive.write("bigger bomb.png", png_header(200_000, 200_000))
    os.truncate(archive.root / archive.write("huge.tif", b"II*\0"), 2**30 + 1)
    assert counts(run()) == (1, 0, 0, 3)
    assert by_key(store)["200mp.jpg"]["height"] == 12_240
    assert {failure["key"]: failure["error"] for failure in stillery.status(store)["failures"]} == {
        "bomb.png": "more than the limit of 300 megapixels",
        "bigger bomb.png": "more than the limit of 300 megapixels",
        "huge.tif": "larger than the limit of 1 GiB",
    }


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF", "GIF"]), st.data())
def test_a_damaged_file_is_decoded_or_refused(format, draws):
    tags = exif(MORNING, "+01:00", (53.3, -6.2), MORNING, Make="Acme")
    data = bytearray(encode(quarters((16, 12)), format, exif=tags))
    for _ in range(3):
        data[draws.draw(st.integers(0, len(data) - 1))] = draws.draw(st.integers(0, 255))
    try:
        assert decode(bytes(data), "a", 64).pixels.shape[2] == 3
    except BadFileError as error:
        assert str(error)


def test_a_raw_and_its_jpeg_are_one_moment(archive, store, run):
    archive.photo("DCIM/JPG/IMG_1.JPG", taken=MORNING)
    archive.write("DCIM/RAW/IMG_1.CR2", raw_file(quarters(), exif(MORNING)))
    archive.write("DCIM/RAW/IMG_2.CR2", raw_file(picture(2), exif(MORNING + timedelta(minutes=1))))
    archive.photo("DCIM/JPG/IMG_2.JPG", taken=MORNING + timedelta(days=400))
    run()
    assets = by_key(store, "assets")
    assert assets["DCIM/RAW/IMG_1.CR2"]["frame_id"] == assets["DCIM/JPG/IMG_1.JPG"]["frame_id"]
    assert by_key(store).keys() == assets.keys() - {"DCIM/RAW/IMG_1.CR2"}

    archive.write("DCIM/RAW/IMG_1.CR2.xmp", '<x DateTimeOriginal="2016-01-02T10:00:00"/>')
    run()
    assert by_key(store)["DCIM/JPG/IMG_1.JPG"]["day"] == "2016-01-02"

    archive.remove("DCIM/JPG/IMG_1.JPG", "DCIM/RAW/IMG_1.CR2.xmp")
    assert run()["to_read"] == 0
    assert by_key(store)["DCIM/RAW/IMG_1.CR2"]["local_time"] == MORNING


def test_a_live_photo_is_one_moment_even_with_a_broken_clip(archive, store, run):
    archive.write("IMG_1.HEIC", heic(quarters(), exif(MORNING)))
    archive.write("IMG_1.MOV", b"broken")
    assert counts(run()) == (1, 0, 0, 1)
    assert [event["keys"] for event in stillery.events(store)] == [["IMG_1.HEIC"]]


def test_copies_and_moves_are_embedded_once(archive, store, run):
    keys = [
        archive.photo(f"alice/card/{n}.jpg", taken=MORNING + timedelta(minutes=n))
        for n in range(30)
    ]
    for folder in ("alice/zz backup", "bob"):
        shutil.copytree(archive.root / "alice/card", archive.root / folder)
    assert run()["embedded"] == 30
    assert len(table(store, "frames")) == 60
    assert [event["keys"] for event in stillery.events(store) if event["owner"] == "alice"] == [
        keys
    ]
    before = {frame["frame_id"]: frame["embedding"] for frame in table(store, "frames")}
    event_ids = [event["event_id"] for event in stillery.events(store)]

    for number, key in enumerate(keys):
        archive.move(key, f"alice/sorted/holiday {number}.jpg")
    assert run()["embedded"] == 0
    assert {frame["frame_id"]: frame["embedding"] for frame in table(store, "frames")} == before
    assert [event["event_id"] for event in stillery.events(store)] == event_ids


def test_litter_is_passed_over_and_other_files_are_counted(archive, store, run):
    archive.photo("a.jpg")
    for key in ("._a.jpg", ".DS_Store", "x/Thumbs.db", "@eaDir/a.jpg/SYNOPHOTO_THUMB_M.jpg"):
        archive.photo(key)
    for key in ("a.txt", "b.TXT", "clip.lrv", "README", "data.xyz", "album.json"):
        archive.write(key, "text")
    archive.write("labels.csv", "path,label,time,lat\na.jpg,cat,08:00,1\n")
    assert counts(run()) == (1, 0, 0, 0)
    status = stillery.status(store)
    assert status["skipped"] == {"txt": 2, "lrv": 1, "other": 1, "xyz": 1, "json": 1, "csv": 1}
    assert status["problems"] == []


ODD_KEYS = [
    *(
        "a1.jpg",
        "a[1].jpg",
        "*.jpg",
        "what?.jpg",
        "50%25 #1&+.jpg",
        " spaces .jpg",
        "new\nline.jpg",
    ),
    *(
        "back\\slash.jpg",
        "é.jpg",
        "e\u0301.jpg",
        "写真📷.jpg",
        "a::b.jpg",
        'it\'s "so".jpg',
        "~/x.jpg",
    ),
]


def test_any_file_name_works(archive, store, run):
    for key in [*ODD_KEYS, os.fsdecode(b"caf\xe9.jpg")]:
        archive.write(key, encode(picture(os.fsencode(key)), exif=exif(MORNING)))
    assert counts(run(owner="me")) == (len(ODD_KEYS) + 1, 0, 0, 0)
    assert by_key(store).keys() > set(ODD_KEYS)
    archive.remove("a[1].jpg")
    assert counts(run(owner="me")) == (0, len(ODD_KEYS), 1, 0)
    assert "a1.jpg" in by_key(store)


def test_any_s3_key_works(store, run, s3, bucket):
    # moto cannot store a line break, and SeaweedFS makes a slash of a backslash.
    keys = [
        *(key for key in ODD_KEYS if not set(key) & set("\n\\")),
        "a.jpg?versionId=1.jpg",
        "ends in space.jpg ",
    ]
    prefix = bucket.removeprefix("s3://tests/")
    for key in keys:
        s3.call_s3("put_object", Bucket="tests", Key=f"{prefix}/{key}", Body=encode(picture(key)))
    assert counts(run(bucket)) == (len(keys), 0, 0, 0)
    assert len({frame["content_id"] for frame in table(store, "frames")}) == len(keys)
    assert by_key(store).keys() == set(keys)


def test_real_camera_files_agree_with_exiftool(data, store, run):
    run(data / "camera-files")
    status = stillery.status(store)
    assert status["failures"] == []
    assets, shown = by_key(store, "assets"), thumbnails(store)
    frames = {frame["frame_id"]: frame for frame in table(store, "frames")}
    with (data / "camera-files/labels.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["stored_width"]]
    assert assets.keys() == {row["path"] for row in rows}
    for row in rows:
        frame = frames[assets[row["path"]]["frame_id"]]
        size = int(row["stored_width"]), int(row["stored_height"])
        is_turned = int(row["exif_orientation"] or 1) >= 5 or "rot1" in row["path"]
        is_turned |= row["video_rotation"] == "90"
        assert (frame["width"], frame["height"]) == (size[::-1] if is_turned else size), row
        if row["label"] == "mp4":
            started = frame["utc_time"] - timedelta(seconds=frame["position_s"])
            assert f"{started:%Y:%m:%d %H:%M:%S}" == row["create_date"], row
        elif taken := row["datetime_original"] or row["create_date"]:
            assert f"{frame['local_time']:%Y:%m:%d %H:%M:%S}" == taken[:19], row
        if offset := row["offset_original"] or row["datetime_original"][19:]:
            found = frame["local_time"] - frame["utc_time"].replace(tzinfo=None)
            assert found == datetime.strptime(offset, "%z").utcoffset(), row
        if row["lat"]:
            position = float(row["lat"]), float(row["lon"])
            assert (frame["lat"], frame["lon"]) == pytest.approx(position, abs=2e-5), row
    for shape in ("landscape", "portrait"):
        first, *others = (
            np.asarray(
                shown[f"exif-samples/jpg/orientation/{shape}_{number}.jpg"].convert("L").reduce(16),
                float,
            )
            for number in range(1, 9)
        )
        assert all(np.corrcoef(first.ravel(), other.ravel())[0, 1] > 0.9 for other in others)
