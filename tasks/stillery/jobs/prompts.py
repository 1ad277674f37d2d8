"""Embeddings of the vocabulary, computed once per model and kept in the store."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stillery.features.recipe import Recipe
from stillery.jobs import worker
from stillery.location import Location
from stillery.store.files import as_matrix, read_parquet, write_parquet
from stillery.store.schemas import VECTOR


def prompts_path(recipe: Recipe, prompts: Sequence[str]) -> str:
    digest = hashlib.sha256(json.dumps(prompts).encode()).hexdigest()[:16]
    return f"cache/prompts/{recipe.id}-{digest}.parquet"


def embed_prompts(store: Location, recipe: Recipe, prompts: Sequence[str]) -> int:
    """Store the embeddings. Returns 0, the number of pictures that this task finishes."""
    worker.start_torch(worker.cores())
    from stillery.features.text import TextEncoder

    with worker.loading:
        embeddings = pa.array(list(TextEncoder(recipe.folder()).embed(prompts)), VECTOR)
    write_parquet(store, prompts_path(recipe, prompts), pa.table({"embedding": embeddings}))
    return 0


def read_prompts(store: Location, recipe: Recipe, prompts: Sequence[str]) -> NDArray[np.float32]:
    return as_matrix(read_parquet(store, prompts_path(recipe, prompts))["embedding"])
