"""The columns of a feature: how a store records their types, and which values fit them."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from stillery.engine.table import INSTANT, WALL_CLOCK

# What Delta holds without loss, besides lists and structs of these.
_PLAIN = {
    str(kind): kind
    for kind in (
        *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
        *(pa.string(), pa.binary(), pa.date32(), INSTANT, WALL_CLOCK),
    )
}
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def as_data(kind: object) -> Any:
    """A type as JSON holds it: a name, a list of one type, or a struct's types by field."""
    if isinstance(kind, _LISTS):
        return [as_data(kind.value_type)]
    if isinstance(kind, pa.StructType) and kind.num_fields:
        return {field.name: as_data(field.type) for field in kind}
    if isinstance(kind, pa.DataType) and (name := str(kind).removeprefix("large_")) in _PLAIN:
        return name
    raise ValueError(
        f"a Delta table cannot hold the type {kind}. Use PyArrow's bool_(), int8() to int64(), "
        "float32(), float64(), string(), binary(), date32() or timestamp('us'), or a list_() or "
        "struct() of them"
    )


def as_type(data: Any) -> pa.DataType:
    if isinstance(data, list):
        return pa.list_(as_type(data[0]))
    if isinstance(data, dict):
        return pa.struct({name: as_type(field) for name, field in data.items()})
    return _PLAIN[data]


def as_rows(result: object, columns: Mapping[str, pa.DataType], count: int) -> pa.Table:
    """What a feature returned for `count` pictures, or a ValueError that says what is wrong."""
    if not isinstance(result, Mapping) or result.keys() != columns.keys():
        found = list(result) if isinstance(result, Mapping) else f"a {type(result).__name__}"
        raise ValueError(f"it must return a dict with the keys {list(columns)}, not {found}")
    arrays = {}
    for name, kind in columns.items():
        values = _plain(result[name])
        if not isinstance(values, list) or len(values) != count:
            given = len(values) if isinstance(values, list) else f"a {type(values).__name__}"
            raise ValueError(f"{name} must have a value for each of {count} pictures, not {given}")
        try:
            _check(values, kind)
            arrays[name] = pa.array(values, kind).cast(as_type(as_data(kind)))
        except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
            raise ValueError(f"the values of {name} are not of type {kind}: {error}") from error
    return pa.table(arrays)


def _plain(value: Any) -> Any:
    """Without the arrays, tensors and scalars of NumPy, PyTorch and PyArrow."""
    if type(value) is float:
        return value
    if isinstance(value, list | tuple):
        return [_plain(one) for one in value]
    if isinstance(value, Mapping):
        return {name: _plain(one) for name, one in value.items()}
    if getattr(value, "dtype", None) == "object":
        return _plain(value.tolist())
    convert = getattr(value, "tolist", None) or getattr(value, "to_pylist", None)
    return convert() if convert else value


def _check(values: list[Any], kind: pa.DataType) -> None:
    """PyArrow would cut a fraction off, spell out a word as a list, and drop unknown fields."""
    values = [value for value in values if value is not None]
    if isinstance(kind, _LISTS):
        if not all(isinstance(value, list) for value in values):
            raise ValueError("one is no list")
        _check([item for value in values for item in value], kind.value_type)
    elif isinstance(kind, pa.StructType):
        if not all(isinstance(value, dict) and value.keys() == {*kind.names} for value in values):
            raise ValueError(f"one is no dict with the keys {kind.names}")
        for field in kind:
            _check([value[field.name] for value in values], field.type)
    elif pa.types.is_integer(kind) and any(isinstance(v, float) and v % 1 for v in values):
        raise ValueError("one is no whole number")
