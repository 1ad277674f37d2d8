"""Short binary codes that stand in for unit vectors, and their nearest neighbours."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from stillery.support.arrays import Floats, Indices

Codes = NDArray[np.uint8]

# For this few queries, a scan is quicker than building a graph.
_MOST_SCANNED = 2048
_GRAPH_DEGREE = 16


def encode(vectors: Floats, bits: int) -> Codes:
    """On which side of each of some fixed random planes a vector lies."""
    return np.packbits(vectors @ _planes(vectors.shape[1], bits) > 0, axis=1)


def cosines(one: Codes, other: Codes) -> Floats:
    """Codes differ in about the share of bits that their vectors' angle is of a half turn."""
    differing = np.bitwise_count(one.view(np.uint64) ^ other.view(np.uint64)).sum(-1)
    return np.asarray(np.cos(np.pi * differing / (8 * one.shape[-1])))


def nearest(codes: Codes, rows: Indices, count: int) -> Indices:
    """For each of these rows, `count` rows with near codes. Its own is among them."""
    import faiss

    bits, count = 8 * codes.shape[1], min(count, len(codes))
    index: faiss.IndexBinary = faiss.IndexBinaryFlat(bits)
    if len(rows) > _MOST_SCANNED:
        index = graph = faiss.IndexBinaryHNSW(bits, _GRAPH_DEGREE)
        graph.hnsw.efSearch = 2 * count
    index.add(codes)
    _, found = index.search(codes[rows], count)
    return np.where(found < 0, rows[:, None], found)


@cache
def _planes(width: int, bits: int) -> Floats:
    # Stored codes depend on these numbers, and only the legacy generator promises to keep them.
    return np.random.RandomState(0).standard_normal((width, bits)).astype(np.float32)
