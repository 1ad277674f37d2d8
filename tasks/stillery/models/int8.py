"""Transformer layers in 8-bit integers, for x86 processors.

Weights are scaled per output channel. Part of each input channel's range is first moved into the
weights ("smoothing"), using statistics from a few sample photos. A picture's result does not
depend on the others in its batch.
"""

import torch
from torch import Tensor

from stillery.models import hardware, kernels
from stillery.models.layers import ACTIVATIONS, Layer, Linear, Norm

_CENTRED = 128
# Activation functions go only a little below zero, so their zero sits low in the byte.
_MOSTLY_POSITIVE = 48
_FUSED_ACTIVATION = "gelu_pytorch_tanh"


class _Weights:
    """A linear layer's weights as int8, for inputs that were divided by `input_scale`."""

    def __init__(self, weight: Tensor, input_scale: Tensor) -> None:
        largest = hardware.largest_int8_weight()
        levels, steps = kernels.rows_to_levels(
            weight.numpy(), input_scale.numpy(), largest, largest, False
        )
        integers = torch.from_numpy(levels).sub_(largest).view(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self._scale = torch.from_numpy(steps)
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)

    def multiply(
        self,
        levels: kernels.Levels,
        zero_point: int,
        bias: Tensor | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> Tensor:
        # The inputs must be unsigned: for signed ones oneDNN falls back to a very slow kernel.
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(torch.from_numpy(levels), 1.0, zero_point),
            *(self._packed, self._scale, self._zero_points, bias),
            *(1.0, 0, dtype, "none", [], ""),
        )
        return result


class _NormThenLinear:
    """A normalised input has a steady range, so one fixed scale serves and folds into the norm."""

    def __init__(self, norm: Norm, linear: Linear, sample: Tensor) -> None:
        normalised = norm(sample)
        mean = normalised.mean(0)
        scale = _smoothing(normalised.sub_(mean), linear.weight, strength=0.65)
        scale *= normalised.div_(scale).abs_().max().clamp_min(1e-6) / 127
        gain, shift = norm.gain / scale, (norm.shift - mean) / scale + _CENTRED
        self._norm = gain.numpy(), shift.numpy(), norm.epsilon
        self._weights = _Weights(linear.weight, scale)
        self._bias = linear.bias + linear.weight @ mean

    def __call__(self, tokens: Tensor, dtype: torch.dtype) -> Tensor:
        levels = kernels.norm_to_levels(tokens.numpy(), *self._norm)
        return self._weights.multiply(levels, _CENTRED, self._bias, dtype)


class _LinearOntoResidual:
    """A few tokens carry huge values here, so each token gets a scale of its own."""

    def __init__(self, linear: Linear, sample: Tensor, zero_point: int) -> None:
        size = torch.maximum(sample.amax(1), -sample.amin(1)).clamp_min_(1e-12)
        scale = _smoothing(sample / size[:, None], linear.weight, strength=0.5)
        self._gain, self._zero_point = (1 / scale).numpy(), zero_point
        self._weights = _Weights(linear.weight, scale)
        # The bias also takes back the mean error of rounding. One row's own rounding would not
        # average out, and would shift every token alike.
        rounded, steps = self._product(sample)
        exact = linear.bias + linear.weight @ sample.mean(0)
        self._bias = exact.numpy() - steps @ rounded / len(steps)

    def add(self, inputs: Tensor, residual: Tensor, gelu: bool = False) -> None:
        kernels.add_product(residual.numpy(), *self._product(inputs, gelu), self._bias)

    def _product(self, inputs: Tensor, gelu: bool = False) -> tuple[kernels.Floats, kernels.Floats]:
        zero = self._zero_point
        levels, steps = kernels.rows_to_levels(inputs.numpy(), self._gain, zero, 255 - zero, gelu)
        return self._weights.multiply(levels, zero).numpy(), steps


class Int8Layer:
    """Stands in for a float32 layer. The first call calibrates it."""

    def __init__(self, layer: Layer, float_dtype: torch.dtype) -> None:
        self._uncalibrated: Layer | None = layer
        self._float_dtype, self._heads = float_dtype, layer.heads
        self._is_fused = layer.mlp.activation == _FUSED_ACTIVATION
        self._activation = ACTIVATIONS[layer.mlp.activation]

    def __call__(self, hidden: Tensor) -> Tensor:
        """`hidden` is changed in place."""
        tokens = hidden.view(-1, hidden.shape[2])
        layer, self._uncalibrated = self._uncalibrated, None
        if layer:
            self._qkv = _NormThenLinear(layer.norm, _with_scaled_queries(layer), tokens)
        qkv = self._qkv(tokens, self._float_dtype)
        attended = _attend(qkv.view(*hidden.shape[:2], 3, self._heads, -1)).view(tokens.shape)
        if layer:
            self._project = _LinearOntoResidual(layer.project, attended, _CENTRED)
        self._project.add(attended, tokens)
        if layer:
            self._expand = _NormThenLinear(layer.mlp.norm, layer.mlp.expand, tokens)
        expanded = self._expand(tokens, torch.float32)
        fuses = self._is_fused and not layer
        expanded = expanded if fuses else self._activation(expanded)
        if layer:
            self._contract = _LinearOntoResidual(layer.mlp.contract, expanded, _MOSTLY_POSITIVE)
        self._contract.add(expanded, tokens, gelu=fuses)
        return hidden


def _attend(qkv: Tensor) -> Tensor:
    """One picture at a time stays in the cache, and beats torch's fused kernel at this length."""
    attended = torch.empty(qkv[:, :, 0].shape)
    if qkv.dtype != torch.bfloat16:
        for picture, result in zip(qkv, attended, strict=True):
            query, key, value = picture.permute(1, 2, 0, 3).contiguous()
            result.transpose(0, 1).copy_((query @ key.mT).softmax(-1) @ value)
        return attended
    _, count, _, heads, width = qkv.shape
    query, key, value = by_head = qkv.new_empty(3, heads, count, width)
    scores, mixed = qkv.new_empty(heads, count, count), torch.empty_like(value)
    for bits, into in zip(_bits(qkv.flatten(2, 3)), attended.numpy(), strict=True):
        kernels.split_heads(bits, _bits(by_head.flatten(0, 1)))
        torch.bmm(query, key.mT, out=scores)
        totals = kernels.exponentiate(_bits(scores.flatten(0, 1)))
        torch.bmm(scores, value, out=mixed)
        kernels.join_heads(_bits(mixed), totals.reshape(heads, count), into)
    return attended


def _bits(values: Tensor) -> kernels.Bfloats:
    return values.view(torch.int16).numpy()


def _with_scaled_queries(layer: Layer) -> Linear:
    width = len(layer.project.weight)
    gain = torch.ones(3 * width)
    gain[:width] = (width / layer.heads) ** -0.5
    return Linear(layer.qkv.weight * gain[:, None], layer.qkv.bias * gain)


def _smoothing(inputs: Tensor, weight: Tensor, strength: float) -> Tensor:
    input_size = inputs.square().mean(0).sqrt()
    input_size = input_size.clamp_min(input_size.median() / 10 + 1e-6)
    weight_size = weight.square().mean(0).sqrt().clamp_min(1e-5)
    scale: Tensor = input_size**strength / weight_size ** (1 - strength)
    return scale
