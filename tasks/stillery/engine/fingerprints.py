"""Fingerprints of rows. They depend on the values alone, and on no library's own hash."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_Edges = NDArray[np.int64]
_MOST_BYTES = 64 << 20


def fingerprints(rows: pl.DataFrame, by: str) -> dict[str, str]:
    """A hash of each group's rows, whatever their order."""
    if rows.is_empty():
        return {}
    if rows.estimated_size() > _MOST_BYTES and len(names := rows[by].unique().sort()) > 1:
        # Hashing takes several copies, so a large table goes a few groups at a time.
        some = (names.gather_every(8, first).implode() for first in range(8))
        parts = (fingerprints(rows.filter(pl.col(by).is_in(own)), by) for own in some)
        return dict(sorted(item for part in parts for item in part.items()))
    flat = [name for name, kind in rows.schema.items() if name != by and not kind.is_nested()]
    order = rows.select(pl.arg_sort_by(by, *flat)).to_series()
    groups = rows[by].gather(order).rle().struct.unnest()
    hashes, starts = (
        [hashlib.sha256() for _ in range(groups.height)],
        _starts(groups["len"].to_numpy()),
    )
    for column in rows.drop(by):
        # Each call of Polars has a fixed cost, which most tables are too small to outweigh.
        values = column.gather(order).to_arrow(compat_level=pl.CompatLevel.oldest())
        for data, edges in _buffers(values, starts):
            flat_bytes = data.view(np.uint8).data
            for own, (start, end) in zip(hashes, pairwise(edges * data.itemsize), strict=True):
                own.update(flat_bytes[start:end])
    return {group: own.hexdigest()[:16] for group, own in zip(groups["value"], hashes, strict=True)}


def _buffers(values: pa.Array, edges: _Edges) -> Iterator[tuple[NDArray[Any], _Edges]]:
    """A column as plain arrays, each with the places at which the groups start in it."""
    kind = values.type
    yield values.is_null().to_numpy(zero_copy_only=False), edges
    if pa.types.is_struct(kind):
        for field in values.flatten():
            yield from _buffers(field, edges)
    elif pa.types.is_large_list(kind):
        yield from _buffers(lengths := values.value_lengths().fill_null(0), edges)
        yield from _buffers(values.flatten(), _starts(lengths.to_numpy())[edges])
    elif kind in (pa.large_string(), pa.large_binary()):
        values = values.cast(pa.large_binary()).fill_null(b"")
        yield from _buffers(lengths := pc.binary_length(values), edges)
        yield (
            np.frombuffer(values.buffers()[2] or b"", np.uint8),
            _starts(lengths.to_numpy())[edges],
        )
    else:
        values = values.cast(pa.int32()) if kind == pa.date32() else values
        wide = pa.float64() if pa.types.is_floating(kind) else pa.int64()
        yield values.cast(wide, safe=False).fill_null(0).to_numpy(), edges


def _starts(lengths: NDArray[Any]) -> _Edges:
    return np.concatenate([[0], lengths.cumsum(dtype=np.int64)])
