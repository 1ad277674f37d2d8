"""Embeddings of the vocabulary, computed once per model and kept in the store."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.table import VECTOR
from stillery.models.recipe import Recipe
from stillery.recognition.vocabulary import Vocabulary
from stillery.runtime import worker
from stillery.storage.files import as_matrix, read_parquet, write_parquet
from stillery.storage.location import Location


def prompts_path(recipe: Recipe, prompts: Sequence[str]) -> str:
    digest = hashlib.sha256(json.dumps(prompts).encode()).hexdigest()[:16]
    return f"cache/prompts/{recipe.id}-{digest}.parquet"


def prompt_tasks(store: Location, recipe: Recipe, words: Vocabulary) -> list[Callable[[], int]]:
    """The tasks that embed the vocabulary, unless the store has their results."""
    lists, built_in = [words.prompts], replace(Vocabulary.of([], []), has_names=words.has_names)
    # Summaries use the built-in labels, and should not have to embed them each time.
    if built_in.prompts not in lists:
        lists.append(built_in.label_prompts)
    return [
        partial(embed_prompts, store, recipe, prompts)
        for prompts in lists
        if not store.exists(prompts_path(recipe, prompts))
    ]


def stored_vocabulary(build: Build) -> Vocabulary:
    """An erasure must not need the model, so it makes do with the words that format 3 embedded."""
    words = vocabulary_of(build.settings)
    path = prompts_path(build.recipe, words.prompts)
    return replace(words, has_names=build.state.has_source or build.store.exists(path))


def vocabulary_of(settings: Settings) -> Vocabulary:
    return Vocabulary.of(settings.places, settings.activities, settings.event_types)


def embed_prompts(store: Location, recipe: Recipe, prompts: Sequence[str]) -> int:
    """Store the embeddings. Returns 0, the number of pictures that this task finishes."""
    known: dict[str, NDArray[np.float32]] = {}
    built_in = Vocabulary.of([], []).prompts
    if (shipped := shipped_prompts(recipe, built_in)).exists():
        known.update(zip(built_in, np.load(shipped).astype(np.float32), strict=True))
    if new := [text for text in prompts if text not in known]:
        worker.start_torch(worker.cores())
        from stillery.models.text import TextEncoder

        with worker.loading:
            known.update(zip(new, TextEncoder(recipe.folder()).embed(new), strict=True))
    table = pa.table({"embedding": pa.array([known[text] for text in prompts], VECTOR)})
    write_parquet(store, prompts_path(recipe, prompts), table)
    return 0


def shipped_prompts(recipe: Recipe, prompts: Sequence[str]) -> Path:
    """The default model's result for the built-in words. Running this module writes it anew."""
    name = Path(prompts_path(recipe, prompts)).with_suffix(".npy").name
    return Path(__file__).with_name("embedded_prompts") / name


def read_prompts(store: Location, recipe: Recipe, prompts: Sequence[str]) -> NDArray[np.float32]:
    return as_matrix(read_parquet(store, prompts_path(recipe, prompts))["embedding"])


if __name__ == "__main__":
    from stillery.models.recipe import resolve
    from stillery.models.text import TextEncoder

    default, built_in = resolve(Settings().model, None, None), Vocabulary.of([], []).prompts
    vectors = TextEncoder(default.folder()).embed(built_in)
    np.save(shipped_prompts(default, built_in), vectors.astype(np.float16))
