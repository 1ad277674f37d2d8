"""Short binary codes of embeddings, from which a cosine can be estimated, as in RaBitQ.

A code is the signs of an embedding after a fixed rotation, so nothing is trained and no code ever
goes stale. Two things are taken out first, since they would drown what sets a frame apart: the
centre of its neighbours in time, and its lean along the axis that all texts share.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from stillery.support.arrays import Floats

_FRAMES_PER_CENTRE = 256


def code_type(width: int) -> np.dtype[np.void]:
    """The signs fill whole words of 64 bits. `scale` is what one of them stands for."""
    return np.dtype([("signs", "u1", (-(-width // 64) * 8,)), ("scale", "<f2"), ("lean", "<f2")])


def encode(embeddings: Floats, text_axis: Floats) -> tuple[list[bytes], list[bytes | None]]:
    """Each row's code, and the centre and axis on the first of the rows that share them."""
    codes: list[bytes] = []
    origins: list[bytes | None] = []
    if not len(embeddings):
        return codes, origins
    for run in np.array_split(embeddings, -(-len(embeddings) // _FRAMES_PER_CENTRE)):
        centre, axis = origin = np.array([run.mean(0), text_axis], "<f2")
        own = np.zeros(len(run), code_type(run.shape[1]))
        own["lean"] = lean = (run - centre) @ axis
        rest = rotated(run - centre - np.outer(lean, axis))
        own["signs"] = signs_of(rest)
        own["scale"] = np.square(rest).sum(1) / (np.abs(rest).sum(1) + 1e-12)
        codes += [code.tobytes() for code in own]
        origins += [origin.tobytes(), *[None] * (len(run) - 1)]
    return codes, origins


def rotated(vectors: Floats) -> Floats:
    """Two rounds of fixed sign flips and a Hartley transform, which are the same everywhere."""
    flips = np.frombuffer(hashlib.shake_128(b"stillery").digest(2 * vectors.shape[-1]), np.uint8)
    for own in flips.reshape(2, -1):
        spectrum = np.fft.fft(np.where(own & 1, vectors, -vectors), norm="ortho")
        vectors = spectrum.real - spectrum.imag
    return vectors


def signs_of(vectors: Floats) -> NDArray[np.uint8]:
    signs = np.packbits(vectors > 0, axis=1)
    return np.pad(signs, ((0, 0), (0, -signs.shape[1] % 8)))


def as_planes(vector: Floats, count: int) -> tuple[NDArray[np.uint8], Floats]:
    """Rows of signs whose weighted sum is nearly this vector. Each mends the ones before it."""
    rests, weights = [vector], []
    for _ in range(count):
        weights.append(np.abs(rest := rests[-1]).mean())
        rests.append(rest - np.where(rest > 0, weights[-1], -weights[-1]))
    gain = vector @ vector / ((vector - rests.pop()) @ vector + 1e-12)
    return signs_of(np.array(rests)), np.array(weights, np.float32) * np.float32(gain)
