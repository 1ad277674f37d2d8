"""Fingerprints of rows. They depend on the values alone, and on no library's own hash."""

import hashlib
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

_Edges = NDArray[np.int64]


def fingerprints(rows: pl.DataFrame, by: str) -> dict[str, str]:
    """A hash of each group's rows, whatever their order."""
    if rows.is_empty():
        return {}
    flat = [name for name, kind in rows.schema.items() if name != by and not kind.is_nested()]
    order = rows.select(pl.arg_sort_by(by, *flat)).to_series()
    groups = rows[by].gather(order).rle().struct
    hashes = [hashlib.sha256() for _ in groups.field("len")]
    for column in rows.drop(by):
        for data, edges in _buffers(column.gather(order), _starts(groups.field("len"))):
            for own, (start, end) in zip(hashes, pairwise(edges.tolist()), strict=True):
                own.update(data[start:end])
    return {
        group: own.hexdigest()[:16]
        for group, own in zip(groups.field("value"), hashes, strict=True)
    }


def _buffers(values: pl.Series, edges: _Edges) -> Iterator[tuple[memoryview, _Edges]]:
    """A column as plain arrays, each with the places at which the groups start in it."""
    yield values.is_null().to_numpy().view(np.uint8).data, edges
    if values.dtype == pl.Struct:
        for field in values.struct.unnest():
            yield from _buffers(field, edges)
    elif values.dtype == pl.List:
        yield from _buffers(lengths := values.list.len().cast(pl.Int64).fill_null(0), edges)
        yield from _buffers(values.filter(lengths > 0).explode(), _starts(lengths)[edges])
    elif values.dtype in (pl.String, pl.Binary):
        values = values.cast(pl.Binary).fill_null(b"").rechunk()
        yield from _buffers(lengths := values.bin.size().cast(pl.Int64), edges)
        data = values.to_arrow(compat_level=pl.CompatLevel.oldest()).buffers()[2]
        yield memoryview(data or b""), _starts(lengths)[edges]
    else:
        wide = pl.Float64 if values.dtype.is_float() else pl.Int64
        yield (
            values.to_physical().cast(wide, wrap_numerical=True).fill_null(0).to_numpy().data,
            edges,
        )


def _starts(lengths: pl.Series) -> _Edges:
    return np.concatenate([[0], lengths.to_numpy().cumsum(dtype=np.int64)])
