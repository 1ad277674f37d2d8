"""A generated lifelog of any length, whose extraction has been done for it.

The photos are empty files. Their shards are put where a run that died would have left them, with
seeded embeddings and thumbnails of the real sizes, and no EXIF, so that times come from the names.
Each day has a sidecar, and there is a log row for every minute.
"""

import json
import os
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa

from photos import FRAMES_PER_DAY, distinct_jpegs
from stand_in import thumbnail_of
from stillery.engine.store import Store
from stillery.engine.table import VECTOR
from stillery.frames.tables import PICTURES
from stillery.ingest.listing import file_token
from stillery.ingest.staging import SHARD, staging_folder
from stillery.models.recipe import resolve
from stillery.recognition.prompts import prompts_path
from stillery.recognition.vocabulary import Vocabulary
from stillery.storage.files import PicturesWriter, write_parquet
from stillery.storage.location import Location

FIRST_DAY = datetime(2024, 1, 1)
FRAMES_PER_VISIT, PLACES = 96, 200
_CLOCKS = [f"{timedelta(hours=7, seconds=30 * n)}".zfill(8) for n in range(FRAMES_PER_DAY)]


def unit_vectors(values):
    values = (values / np.linalg.norm(values, axis=1, keepdims=True)).astype(np.float32)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1]).cast(VECTOR)


def keys_of(day, owner="u1"):
    folder = f"{owner}/{FIRST_DAY + timedelta(day):%Y-%m-%d/%Y%m%d}"
    return [f"{folder}_{clock.replace(':', '')}_000.jpg" for clock in _CLOCKS]


def stage_prompts(store, recipe, width, seed):
    location = Store.open_or_create(Location.parse(store)).location
    prompts = Vocabulary.of([], []).prompts
    vectors = np.random.default_rng(seed).normal(size=(len(prompts), width))
    table = pa.table({"embedding": unit_vectors(vectors)})
    write_parquet(location, prompts_path(recipe, prompts), table)


class Lifelog:
    def __init__(self, folder, model, width, seed, first_day=0):
        self.source, self._shards = folder / "archive", Location.parse(folder / "shards")
        self.model, self._recipe = model, resolve(model, None, None)
        self.days, self._seed = range(first_day, first_day), seed
        self.frames = 0
        self._places = np.random.default_rng(seed).normal(size=(PLACES, width))
        self._thumbnail = thumbnail_of(next(distinct_jpegs(1, seed=seed)))

    def continued_in(self, folder):
        """An empty archive that begins with the day that this one would have next."""
        return Lifelog(folder, self.model, self._places.shape[1], self._seed, self.days.stop)

    def grow(self, count, *, has_photos=False):
        """Add days up to `count`, with one log for them all, and return the new ones."""
        new = range(self.days.stop, self.days.start + count)
        for day in new:
            keys = keys_of(day)
            (self.source / keys[0]).parent.mkdir(parents=True)
            sidecar = {"photoTakenTime": {}, "geoData": {"latitude": 53.3, "longitude": -6.2}}
            (self.source / f"{keys[0]}.json").write_text(json.dumps(sidecar))
            (self._add_photos if has_photos else self._add_stand_ins)(day, keys)
        self.frames += len(new) * FRAMES_PER_DAY
        if new:
            self._log(new).write_csv(self.source / f"u1/minutes-{new.start}.csv")
        self.days = range(self.days.start, new.stop)
        return new

    def stage(self, store, days):
        """Give a store these days' shards, and seeded embeddings of the vocabulary."""
        stage_prompts(store, self._recipe, self._places.shape[1], self._seed)
        for day in days:
            # Without its `tables`, a run would begin to load the model.
            (store / "tables").mkdir(exist_ok=True)
            for area in ("files", "pictures"):
                (store / (path := self._path(area, day))).parent.mkdir(parents=True, exist_ok=True)
                os.link(self._shards.path(path), store / path)

    def add_one(self):
        """Add a real picture between two of the last day's."""
        day, self.frames = self.days[-1], self.frames + 1
        self._add_photos(day, [keys_of(day)[7].replace("_000.", "_500.")])

    def _path(self, area, day):
        return f"{staging_folder(self._recipe, area)}/{day}.parquet"

    def _add_photos(self, day, keys):
        for key, jpeg in zip(keys, distinct_jpegs(len(keys), seed=self._seed + day), strict=True):
            (self.source / key).write_bytes(jpeg)

    def _add_stand_ins(self, day, keys):
        rng, count = np.random.default_rng([self._seed, day]), len(keys)
        looks = rng.choice(self._places, count // FRAMES_PER_VISIT).repeat(FRAMES_PER_VISIT, axis=0)
        ids = [row.tobytes().hex() for row in rng.integers(256, size=(count, 16), dtype=np.uint8)]
        same = {"state": "ok", "retry": False, "width": 1024, "height": 768, "kind": "picture"}
        same |= {"colour": [1 / 64] * 64, "brightness": 0.5, "thumbnail": self._thumbnail}
        columns = {name: [value] * count for name, value in same.items()} | {
            "key": keys,
            "token": [_touched(f"{self.source}/{key}") for key in keys],
            "content_id": ids,
            "picture_id": ids,
            "pixel_id": ids,
            "pictures_file": [self._path("pictures", day)] * count,
            "quality": rng.random(count),
            "embedding": unit_vectors(looks + 0.35 * rng.standard_normal(looks.shape, np.float32)),
        }
        shard = {one.name: columns.get(one.name, pa.nulls(count, one.type)) for one in SHARD}
        rows = pa.table(shard, SHARD)
        with self._shards.writing(self._path("pictures", day)) as file:
            writer = PicturesWriter(file, PICTURES.file_schema)
            writer.write(rows.select(PICTURES.file_schema.names))
            writer.close()
        for name in ("thumbnail", "embedding", "colour"):
            shard[name] = pa.nulls(count, SHARD.field(name).type)
        write_parquet(self._shards, self._path("files", day), pa.table(shard, SHARD))

    def _log(self, days):
        """The LSC 2020 layout."""
        start, end = (FIRST_DAY + timedelta(day) for day in (days.start, days.stop))
        utc = pl.datetime_range(start, end, "1m", closed="left", eager=True)
        local = utc.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Dublin")
        rng = np.random.default_rng([self._seed, days.start, days.stop])
        return pl.select(
            minute_id=utc.dt.strftime("%Y%m%d_%H%M"),
            utc_time=utc.dt.strftime("UTC_%Y-%m-%d_%H:%M"),
            local_time=local.dt.strftime("%Y-%m-%d_%H:%M"),
            timezone=pl.lit("Europe/Dublin"),
            lat=rng.normal(53.35, 0.02, len(utc)).round(5),
            lon=rng.normal(-6.26, 0.02, len(utc)).round(5),
            semantic_name=pl.format("Place {}", utc.dt.hour()),
            heart=rng.integers(50, 150, len(utc)),
            calories=rng.random(len(utc)).round(2),
            activity_type=pl.lit("walking"),
            steps=rng.integers(0, 120, len(utc)),
        )


def _touched(path):
    with open(path, "wb") as file:
        return file_token(os.fstat(file.fileno()))
