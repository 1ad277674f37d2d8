"""Compare a query with many embeddings: all of them exactly, or first by their binary codes."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import simsimd
from numpy.typing import NDArray

from stillery.frames.hashing import as_planes, code_type, rotated
from stillery.search.relevance import top
from stillery.storage.files import LENGTH_BYTES, as_bytes, read_ranges
from stillery.storage.location import Location
from stillery.support.arrays import Floats, Indices
from stillery.support.threads import usable_cores

Halves = NDArray[np.float16]

# So many embeddings are read at a time, and no more than that are compared without their codes.
_FEW = 8192
# The query has one bit a number for all frames, and three for the best share of them.
_PLANES, _SHARE = 3, 1 / 16
# An estimate is off by about 0.65 of the frame's scale times the query's length. A frame is read
# if two such errors would make it one of the best.
_MARGIN = 1.3
# How many frames each round reads at most, for each one that is wanted.
_ROUNDS = (4, 24, 128)
_FEWEST_WANTED = 100
# So many evenly spaced frames stand for all.
SAMPLE = 500
# Rows between two that are wanted are read with them, up to so many.
_LOCAL_GAP, _REMOTE_GAP = 3, 128
_SCANNED_AT_ONCE = 1 << 16


class HeldVectors:
    """Embeddings in memory. Half precision halves both the memory and the scan."""

    def __init__(self, blocks: Sequence[Halves]) -> None:
        self._blocks = blocks
        self._starts = np.cumsum([0, *map(len, blocks)])

    def similarities(self, queries: Floats, rows: Indices | None, best: int) -> Floats:
        if rows is not None and len(rows) <= _FEW < self._starts[-1]:
            return _products(queries, self.halves(rows))
        cosines = np.empty((len(queries), self._starts[-1]), np.float32)
        wanted = np.arange(len(self._blocks))
        if rows is not None:
            wanted = np.flatnonzero(np.bincount(holders(self._starts, rows)))

        def scan(numbers: Indices) -> None:
            for number in numbers:
                own = slice(*self._starts[number : number + 2])
                cosines[:, own] = _products(queries, self._blocks[number])

        with ThreadPoolExecutor(cores := usable_cores()) as pool:
            list(pool.map(scan, np.array_split(wanted, cores)))
        return cosines if rows is None else cosines[:, rows]

    def halves(self, rows: Indices) -> Halves:
        numbers = holders(self._starts, rows)
        found = np.empty((len(rows), self._blocks[0].shape[1] if self._blocks else 0), np.float16)
        for number in np.unique(numbers):
            inside = numbers == number
            found[inside] = self._blocks[number][rows[inside] - self._starts[number]]
        return found


@dataclass(frozen=True)
class FileCodes:
    """The codes of some rows of a file."""

    path: str
    # The byte at which the file's half-precision embeddings begin.
    start: int
    text_axis: Floats
    centres: Halves
    signs: NDArray[np.uint8]
    # Two rows each: the scale and the lean; the row in the file, and the number of its centre.
    factors: NDArray[np.float32]
    numbers: NDArray[np.uint16]

    @classmethod
    def of(cls, path: str, table: pa.Table, end: int, rows: Indices) -> Self:
        """`end` is the byte at which the file's half-precision embeddings end."""
        origins = as_bytes(table["code_origin"].drop_null()).view("<f2")
        centres, axes = np.hsplit(origins, 2)
        codes = as_bytes(table["code"]).view(code_type(centres.shape[1]))[rows, 0]
        runs = table["code_origin"].is_valid().to_numpy().cumsum() - 1
        return cls(
            path,
            end - len(table) * (LENGTH_BYTES + centres[0].nbytes),
            axes[0].copy(),
            centres.copy(),
            codes["signs"],
            np.array([codes["scale"], codes["lean"]], np.float32),
            np.array([rows, runs[rows]], np.uint16),
        )


class CodedVectors:
    """Codes in memory. The embeddings stay in their files, and are read by byte range."""

    def __init__(self, store: Location, files: Iterable[FileCodes], most: int) -> None:
        """The files have at most so many rows. Each is let go once it is copied."""
        self._store, self.files, self._starts = store, list[FileCodes](), np.zeros(1, np.intp)
        self._factors, self._numbers = np.empty((2, most), np.float32), np.empty((2, most), "u2")
        self._runs, starts, runs = np.empty(most, np.int32), [0], 0
        for file in files:
            if not self.files:
                self._signs = np.empty((most, file.signs.shape[1]), np.uint8)
            own = slice(starts[-1], starts[-1] + len(file.signs))
            self._signs[own], self._factors[:, own] = file.signs, file.factors
            self._numbers[:, own] = file.numbers
            views = self._signs[own], self._factors[:, own], self._numbers[:, own]
            self._runs[own] = file.numbers[1] + np.int32(runs)
            self.files.append(
                FileCodes(file.path, file.start, file.text_axis, file.centres, *views)
            )
            starts.append(own.stop)
            runs += len(file.centres)
        self._starts = np.array(starts)
        self._centres = np.vstack([file.centres for file in self.files])
        self._first_bytes = np.array([file.start for file in self.files])
        # Files differ in this only a little, and only if the vocabulary has changed.
        self._text_axis = np.mean([file.text_axis for file in self.files], 0, np.float32)

    def similarities(self, queries: Floats, rows: Indices | None, best: int) -> Floats:
        if rows is not None and len(rows) <= _FEW:
            return self._exact(queries, rows)
        found = [self._ranked(query, rows, best) for query in queries]
        return found[0][None] if len(found) == 1 else np.stack(found)

    def halves(self, rows: Indices) -> Halves:
        found = np.empty((len(rows), self._centres.shape[1]), np.float16)
        for positions, halves, places in self._read(rows):
            found[positions] = halves[places]
        return found

    def _ranked(self, query: Floats, rows: Indices | None, best: int) -> Floats:
        lean = float(query @ self._text_axis)
        rest = rotated(query - lean * self._text_axis)
        (offsets,) = _products(query[None], self._centres)
        scores = self._estimates(offsets, lean, rest, 1, rows)
        wanted = max(best, _FEWEST_WANTED)
        share, sample = max(_SHARE, _ROUNDS[-1] * wanted / len(scores)), len(scores) // _FEW + 1
        bar = np.quantile(scores[::sample], 1 - share) if share < 1 else -np.inf
        near = np.flatnonzero(scores >= bar)
        near_rows = near if rows is None else rows[near]
        scores[near] = closer = self._estimates(offsets, lean, rest, _PLANES, near_rows)
        if not best:
            return scores
        hopes = closer + _MARGIN * np.linalg.norm(rest) * self._factors[0].take(near_rows)
        read, cosines, bar = np.empty(0, np.intp), np.empty(0, np.float32), -np.inf
        for size in _ROUNDS:
            hopeful = np.flatnonzero(hopes > bar)
            some = hopeful[top(hopes[hopeful], size * wanted)]
            hopes[some], read = -np.inf, np.append(read, some)
            cosines = np.append(cosines, self._exact(query[None], near_rows[some]))
            bar = cosines[top(cosines, best)[-1]]
        # No estimate may come before the best.
        np.minimum(scores, np.nextafter(bar, -np.inf), out=scores)
        scores[near[read]] = cosines
        return scores

    def _estimates(
        self, offsets: Floats, lean: float, rest: Floats, planes: int, rows: Indices | None
    ) -> NDArray[np.float32]:
        """`offsets` are the query's products with the centres, and `rest` is rotated."""
        import faiss

        signs, weights = as_planes(rest, planes)
        found = np.empty(self._starts[-1] if rows is None else len(rows), np.float32)

        def scan(start: int) -> None:
            part = slice(start, min(start + _SCANNED_AT_ONCE, len(found)))
            own = part if rows is None else rows[part]
            codes = self._signs[part] if rows is None else self._signs.take(rows[part], 0)
            unlike = np.empty((planes, len(codes)), np.int32)
            ours, theirs = faiss.swig_ptr(signs), faiss.swig_ptr(codes)
            out = faiss.swig_ptr(unlike)
            faiss.hammings(ours, theirs, *unlike.shape, codes.shape[1], out)  # type: ignore[attr-defined]
            products = np.full(len(codes), len(rest) * weights.sum(), np.float32)
            for weight, counts in zip(weights, unlike, strict=True):
                products -= 2 * weight * counts.astype(np.float32)
            products *= self._factors[0][own]
            products += lean * self._factors[1][own]
            np.add(products, offsets.take(self._runs[own]), out=found[part])

        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(scan, range(0, len(found), _SCANNED_AT_ONCE)))
        return found

    def _exact(self, queries: Floats, rows: Indices) -> Floats:
        found = np.empty((len(queries), len(rows)), np.float32)
        for positions, halves, places in self._read(rows):
            found[:, positions] = _products(queries, halves)[:, places]
        return found

    def _read(self, rows: Indices) -> Iterator[tuple[Indices, Halves, Indices]]:
        """In batches: positions in `rows`, the embeddings that were read, and which is whose."""
        if (step := self._starts[-1] // SAMPLE) < 2:
            yield from self._from_files(rows)
            return
        is_held = rows % step == 0
        held, others = np.flatnonzero(is_held), np.flatnonzero(~is_held)
        if len(held) < SAMPLE // 10:  # Too few to be a question for the sample.
            others = np.arange(len(rows))
        else:
            yield held, self._sample, rows[held] // step
        for positions, halves, places in self._from_files(rows[others]):
            yield others[positions], halves, places

    @cached_property
    def _sample(self) -> Halves:
        """Every text is judged against these frames, and nearly each is in a file of its own."""
        rows = np.arange(0, self._starts[-1], self._starts[-1] // SAMPLE)
        return np.vstack([halves[places] for _, halves, places in self._from_files(rows)])

    def _from_files(self, rows: Indices) -> Iterator[tuple[Indices, Halves, Indices]]:
        stride = LENGTH_BYTES + self._centres[0].nbytes
        gap, order = _LOCAL_GAP if self._store.is_local else _REMOTE_GAP, np.argsort(rows)
        for start in range(0, len(rows), _FEW):
            own = rows[positions := order[start : start + _FEW]]
            files, numbers = holders(self._starts, own), self._numbers[0][own].astype(np.intp)
            steps = np.diff(numbers, prepend=0)
            is_first = (np.diff(files, prepend=-1) != 0) | (steps > gap)
            places = np.where(is_first, 1, steps).cumsum() - 1
            ranges = zip(
                [self.files[file].path for file in files[is_first].tolist()],
                (self._first_bytes[files] + numbers * stride)[is_first].tolist(),
                (np.diff(places[is_first], append=places[-1] + 1) * stride).tolist(),
                strict=True,
            )
            values = read_ranges(self._store, list(ranges)).reshape(-1, stride)
            if (values[:, :LENGTH_BYTES].view("<u4") != stride - LENGTH_BYTES).any():
                raise OSError("A file of `frames` is damaged. `stillery verify` tells which.")
            yield positions, values[:, LENGTH_BYTES:].view("<f2"), places


def holders(starts: Indices, rows: Indices) -> Indices:
    """The number of the block that holds each row, if blocks begin at `starts`."""
    return np.searchsorted(starts, rows, "right") - 1


def _products(queries: Floats, halves: Halves) -> Floats:
    if not len(halves):
        return np.empty((len(queries), 0), np.float32)
    own = np.ascontiguousarray(queries, np.float16)
    return np.asarray(simsimd.cdist(own, halves, "dot", out_dtype="float32"))
