"""The steps between int8 products, each fused into one pass over a row while it is in the cache."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Levels = NDArray[np.uint8]
# The bits of bfloat16 numbers, which are the upper half of a float32's.
Bfloats = NDArray[np.int16]

_F = np.float32
_LOG2_E = _F(np.log2(np.e))
# The tanh form of GELU is x / (1 + 2**-(a*x + b*x**3)).
_GELU = _F(2.3022082), _F(0.10294324)
# A parabola through 2**x on [0, 1], which is closer than bfloat16 can tell.
_POWER = _F(1.0017247), _F(0.6576363), _F(0.3371894)


def _kernel[Function: Callable[..., Any]](function: Function) -> Function:
    compiled: Any = numba.njit(nogil=True, fastmath=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        compiled.enable_caching()
    return cast(Function, compiled)


@_kernel
def norm_to_levels(hidden: Floats, gain: Floats, shift: Floats, epsilon: float) -> Levels:
    """Layer normalisation, rounded to bytes."""
    levels = np.empty(hidden.shape, np.uint8)
    width = hidden.shape[1]
    for row in range(len(hidden)):
        total = spread = _F(0)
        for at in range(width):
            total += hidden[row, at]
        mean = total / _F(width)
        for at in range(width):
            spread += (hidden[row, at] - mean) * (hidden[row, at] - mean)
        scale = _F(1) / np.sqrt(spread / _F(width) + _F(epsilon))
        for at in range(width):
            level = (hidden[row, at] - mean) * scale * gain[at] + shift[at] + _F(0.5)
            levels[row, at] = np.int32(min(max(level, _F(0)), _F(255)))
    return levels


@_kernel
def rows_to_levels(
    values: Floats, gain: Floats, below: int, above: int, gelu: bool
) -> tuple[Levels, Floats]:
    """Each row, after any GELU and times `gain`, in steps of its own size.

    There are so many steps `below` and `above` zero.
    """
    levels, steps = np.empty(values.shape, np.uint8), np.empty(len(values), np.float32)
    down, up, zero = _F(-1 / below), _F(1 / above), _F(below + 0.5)
    scaled = np.empty(values.shape[1], np.float32)
    for row in range(len(values)):
        # Positive floats have the order of their bits, and a maximum of integers is vectorised.
        largest = _F(1e-12).view(np.int32)
        for at in range(len(scaled)):
            value = values[row, at]
            if gelu:
                value /= _F(1) + _power_of_two(-value * (_GELU[0] + _GELU[1] * value * value))
            scaled[at] = value = value * gain[at]
            largest = max(largest, _F(max(value * up, value * down)).view(np.int32))
        steps[row] = np.int32(largest).view(np.float32)
        scale = _F(1) / steps[row]
        for at in range(len(scaled)):
            levels[row, at] = np.int32(scaled[at] * scale + zero)
    return levels, steps


@_kernel
def add_product(hidden: Floats, product: Floats, steps: Floats, bias: Floats) -> None:
    for row in range(len(hidden)):
        step = steps[row]
        for at in range(hidden.shape[1]):
            hidden[row, at] += product[row, at] * step + bias[at]


@_kernel
def split_heads(by_token: Bfloats, by_head: Bfloats) -> None:
    for token in range(by_token.shape[0]):
        for head in range(by_token.shape[1]):
            for at in range(by_token.shape[2]):
                by_head[head, token, at] = by_token[token, head, at]


@_kernel
def join_heads(by_head: Bfloats, totals: Floats, by_token: Floats) -> None:
    """Each head's token is also divided by its total, which completes the softmax."""
    for token in range(by_token.shape[0]):
        for head in range(by_token.shape[1]):
            scale = _F(1) / totals[head, token]
            for at in range(by_token.shape[2]):
                value = np.int32(by_head[head, token, at] << 16).view(np.float32)
                by_token[token, head, at] = value * scale


@_kernel
def exponentiate(scores: Bfloats) -> Floats:
    """Each row's softmax in place, but for the division by its total, which is returned."""
    width = scores.shape[1]
    totals = np.empty(len(scores), np.float32)
    for row in range(len(scores)):
        # Bits with the sign set run backwards.
        top = np.int16(-(2**15))
        for at in range(width):
            top = max(top, np.int16(scores[row, at] ^ (scores[row, at] >> 15 & 0x7FFF)))
        largest = np.int32((top ^ (top >> 15 & 0x7FFF)) << 16).view(np.float32)
        total = _F(0)
        for at in range(width):
            score = np.int32(scores[row, at] << 16).view(np.float32)
            power = _power_of_two((score - largest) * _LOG2_E)
            total += power
            scores[row, at] = np.int32(_F(power).view(np.int32) + 0x8000) >> 16
        totals[row] = total
    return totals


@_kernel
def _power_of_two(exponent: np.float32) -> np.float32:
    biased = min(max(exponent + _F(127), _F(64)), _F(190))
    whole = np.int32(biased)
    part = biased - _F(whole)
    power = np.int32(whole << 23).view(np.float32)
    return _F(power * (_POWER[0] + part * (_POWER[1] + part * _POWER[2])))
