"""Make archives and a tiny model, and read stores back without Stillery."""

import io
import json
import os
import random
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from PIL import Image, ImageDraw, ImageOps
from PIL.ExifTags import IFD, Base

RED, GREEN, BLUE = (200, 40, 40), (40, 180, 60), (40, 60, 200)
HOME, PARK = (53.35, -6.26), (53.36, -6.33)
MORNING = datetime(2015, 4, 1, 8)


def picture(seed, colour=RED, size=(96, 72)):
    """Blocks on a plain ground. Pictures of one colour look like one place."""
    rng = random.Random(str(seed))
    image = Image.new("RGB", size, colour)
    for _ in range(12):
        x, y = rng.randrange(size[0]), rng.randrange(size[1])
        ImageDraw.Draw(image).rectangle((x, y, x + 6, y + 6), tuple(rng.choices(range(256), k=3)))
    return image


def view(step):
    """One detailed red scene, from a little further along at each step."""
    noise = Image.frombytes("L", (60, 40), random.Random(0).randbytes(2400))
    scene = ImageOps.colorize(noise.resize((360, 240), Image.BICUBIC), "black", RED)
    return scene.crop((step, 0, step + 320, 240))


def exif(taken=None, offset=None, position=None, gps_time=None, **main_tags):
    tags = Image.Exif()
    tags.update({Base[name]: value for name, value in main_tags.items()})
    if taken:
        text = f"{taken:%Y:%m:%d %H:%M:%S}" if isinstance(taken, datetime) else taken
        tags.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = text
    if offset:
        tags.get_ifd(IFD.Exif)[Base.OffsetTimeOriginal] = offset
    if position:
        lat, lon = position
        tags.get_ifd(IFD.GPSInfo).update(
            {1: "NS"[lat < 0], 2: (abs(lat), 0, 0), 3: "EW"[lon < 0], 4: (abs(lon), 0, 0)}
        )
    if gps_time:
        clock = (gps_time.hour, gps_time.minute, gps_time.second)
        tags.get_ifd(IFD.GPSInfo).update({7: clock, 29: f"{gps_time:%Y:%m:%d}"})
    return tags


def encode(image, format="JPEG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def raw_file(preview, tags, magic=b"II*\0"):
    """A TIFF container with a small and a large preview and lossless sensor data, as RAWs have."""
    tags.endian = "<"
    sensor = b"\xff\xd8\xff\xc4\0\x02\xff\xc3\0\x0b\x0e\x10\0\x10\0\x01\x01\x11\0" + bytes(200)
    header = tags.tobytes().removeprefix(b"Exif\0\0")
    return magic + header[4:] + encode(picture(0, size=(16, 12))) + encode(preview) + sensor


def track(*points):
    body = "".join(
        f'<trkpt lat="{lat}" lon="{lon}"><time>2015-04-01T{time}:00Z</time></trkpt>'
        for time, (lat, lon) in points
    )
    return f"<gpx><trk><trkseg>{body}</trkseg></trk></gpx>"


class Archive:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, key, data, modified=None):
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        if modified:
            os.utime(path, (modified.timestamp(),) * 2)
        return key

    def photo(self, key, colour=RED, modified=None, **tags):
        return self.write(key, encode(picture(key, colour), exif=exif(**tags)), modified)

    def clip(self, start, count, colour=RED, owner=""):
        """A wearable camera's frames, one every 30 seconds."""
        times = (start + timedelta(seconds=30 * index) for index in range(count))
        return [self.photo(f"{owner}{time:%Y/%m/%d/%H%M%S}.jpg", colour) for time in times]

    def look(self, start, steps, owner):
        """Like `clip`, but of the scene that `view` shows."""
        for index, step in enumerate(steps):
            time = start + timedelta(seconds=30 * index)
            self.write(f"{owner}{time:%Y/%m/%d/%H%M%S}.jpg", encode(view(step)))

    def move(self, key, new_key):
        (self.root / new_key).parent.mkdir(parents=True, exist_ok=True)
        (self.root / key).rename(self.root / new_key)

    def remove(self, *keys):
        for key in keys:
            (self.root / key).unlink()

    def upload(self, s3, url):
        for path in self.root.rglob("*"):
            if path.is_file():
                s3.pipe_file(f"{url}/{path.relative_to(self.root)}", path.read_bytes())
        return url


def save_tiny_model(folder, seed=0, family="Siglip"):
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(seed)
    layers = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    layers["num_attention_heads"] = 2
    config = getattr(transformers, f"{family}Config")(
        text_config=layers | {"vocab_size": 32, "max_position_embeddings": 32},
        vision_config=layers | {"image_size": 32, "patch_size": 8},
    )
    getattr(transformers, f"{family}Model")(config).save_pretrained(folder)
    size = {"height": 32, "width": 32}
    processor = {"size": size, "crop_size": size, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    letters = {letter: index for index, letter in enumerate("_? abcdefghijklmnopqrstuvwxyz")}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="_").save_pretrained(
        folder
    )
    return str(folder)


def delta(store, name):
    options = {"AWS_ALLOW_HTTP": "true"} if "://" in str(store) else None
    return DeltaTable(f"{store}/tables/{name}", storage_options=options)


def table(store, name):
    query = QueryBuilder().register("rows", delta(store, name)).execute("select * from rows")
    rows = pa.table(query.read_all())
    # A frame's code is relative to the other frames of its file, however those came together.
    rows = rows.drop_columns(["code", "code_origin"] if "code_origin" in rows.schema.names else [])
    rows = rows.to_pylist()
    # Files are scanned in any order, and a video's frames may lie in several.
    rows.sort(key=lambda row: row.get("position_s") or 0)
    return sorted(rows, key=lambda row: row.get("key") or str(next(iter(row.values()))))


def by_key(store, name="frames"):
    return {row["key"]: row for row in table(store, name)}


def comparable(store):
    """Every table, less what depends on where the archive is kept."""
    return {
        name: [row | {"token": None, "modified": None} for row in table(store, name)]
        for name in ("assets", "frames", "pictures", "events", "scenes", "context")
    }


def counts(report):
    return tuple(report[name] for name in ("extracted", "unchanged", "removed", "failed"))


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


def cli(*arguments, env=None):
    command = [sys.executable, "-m", "stillery", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=env)
