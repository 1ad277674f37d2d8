"""The models that questions need, each loaded only if it is used."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.caches import Cache
from stillery.engine.store import Snapshot
from stillery.errors import BadFileError, UsageError
from stillery.frames.tables import FRAMES, PICTURES
from stillery.models.recipe import Recipe, detector_folder, read_config
from stillery.recognition.detect import detect_objects
from stillery.recognition.prompts import embed_prompts, prompts_path, read_prompts
from stillery.recognition.tables import DETECTIONS
from stillery.recognition.vocabulary import Vocabulary
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location
from stillery.support.arrays import Floats
from stillery.support.progress import progress
from stillery.support.wording import near_matches

if TYPE_CHECKING:
    from stillery.models.extractor import Extractor
    from stillery.models.text import TextEncoder

_PICTURES_PER_TASK = 16
_FORMS = ("{}", "a photo of {}.")
_rivals: dict[tuple[Location, Recipe], Floats] = {}


@dataclass(frozen=True)
class Models:
    tables: Snapshot
    recipe: Recipe
    settings: Settings
    cluster: Cluster
    # A nightly task may run where there is no torch, so it has the workers embed its texts.
    embeds_on_cluster: bool = False

    def texts(self, texts: Sequence[str], forms: tuple[str, str] = _FORMS) -> Floats:
        """Each text's embedding: the mean of two forms, by default bare and captioned."""
        # "A cafe" and "cafe" are one question.
        texts = [re.sub(r"(?i)^\s*(an?|the)\s+(?=\S)", "", text) for text in texts]
        embeddings = self._prompts([form.format(text) for text in texts for form in forms])
        means = embeddings[0::2] + embeddings[1::2]
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    def rivals(self) -> Floats:
        """Everyday descriptions, which show how well a picture fits any text."""
        if (key := (self.tables.location, self.recipe)) not in _rivals:
            _rivals[key] = self._read_rivals()
        return _rivals[key]

    def _read_rivals(self) -> Floats:
        built_in = Vocabulary.of([], [])
        # A run has stored either these alone, or the whole list that begins with them.
        has_all = self.tables.location.exists(prompts_path(self.recipe, built_in.prompts))
        prompts = built_in.prompts if has_all else built_in.label_prompts
        return self._prompts(prompts)[: len(built_in.label_prompts)]

    def picture(self, path: Path) -> Floats:
        extractor, row = _extractor(self.recipe), dict[str, Any]()
        try:
            extractor.fill_rows([(row, extractor.decode(path.read_bytes(), path.name))])
        except BadFileError as error:
            raise UsageError(f"Cannot use {path} as an example: {error}") from error
        return np.asarray(row["embedding"])

    def object_names(self, names: Sequence[str]) -> list[str]:
        if not names:
            return []
        labels = read_config(detector_folder(self.settings.detector))["id2label"].values()
        known = {label.casefold(): label for label in labels if label != "N/A"}
        for name in names:
            if name.casefold() not in known:
                raise UsageError(f"The detector knows no {name!r}.{near_matches(name, known)}")
        return [known[name.casefold()] for name in names]

    def detections(self, frames: pl.DataFrame) -> pl.DataFrame:
        """Each frame's `labels` and `scores`. What is not cached is detected on Dask."""
        store, detector = self.tables.location, self.settings.detector
        cached = read_detections(store, detector)
        missing = frames.select("day", "picture_id").unique("picture_id").sort("day")
        missing = missing.join(cached, on="picture_id", how="anti", maintain_order="left")
        if not missing.is_empty():
            self._detect(missing)
            cached = read_detections(store, detector)
        return frames.select("picture_id").join(cached, "picture_id", "left", maintain_order="left")

    def _detect(self, contents: pl.DataFrame) -> None:
        store, files = self.tables.location, self.tables.files(PICTURES)

        def tasks() -> Iterator[Callable[[], list[dict[str, Any]]]]:
            for part in contents.iter_slices(_PICTURES_PER_TASK):
                by_day = part.group_by("day").agg("picture_id").iter_rows()
                wanted = {files[day].paths: ids for day, ids in by_day}
                yield DETECTIONS.task(
                    detect_objects, store, self.settings.detector, self.settings.device, wanted
                )

        with progress("detect", contents.height, "pictures") as advance:
            Cache(DETECTIONS).add_all(store, self.cluster.run(tasks()), advance)

    def _prompts(self, prompts: Sequence[str]) -> Floats:
        store = self.tables.location
        if not store.exists(prompts_path(self.recipe, prompts)):
            if not self.embeds_on_cluster:
                return _embed(self.recipe, tuple(prompts))
            list(self.cluster.run([partial(embed_prompts, store, self.recipe, prompts)]))
        return read_prompts(store, self.recipe, prompts)


def update_detections(build: Build) -> None:
    if build.settings.detect_all:
        models = Models(build.tables, build.recipe, build.settings, build.cluster)
        models.detections(build.tables.read(FRAMES, ["picture_id", "day"]))


def read_detections(store: Location, detector: str) -> pl.DataFrame:
    return Cache(DETECTIONS).read(store, pl.col("detector") == detector).unique("picture_id")


@lru_cache(maxsize=64)
def _embed(recipe: Recipe, prompts: tuple[str, ...]) -> Floats:
    return text_encoder(recipe).embed(prompts)


@lru_cache(maxsize=1)
def text_encoder(recipe: Recipe) -> "TextEncoder":
    from stillery.models.text import TextEncoder

    return TextEncoder(recipe.folder())


@lru_cache(maxsize=1)
def _extractor(recipe: Recipe) -> "Extractor":
    import torch

    from stillery.models.extractor import Extractor

    # For one picture, calibrating int8 would take longer than it saves.
    return Extractor(recipe.folder(), torch.device("cpu"), "float32")
