"""Transformer layers in 8-bit integers, for processors with VNNI or AMX.

Weights are scaled per output channel. Part of each input channel's range is first moved into the
weights ("smoothing"), using statistics from a few sample photos. A picture's result does not
depend on the others in its batch.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Adding this to a float32 rounds it and leaves the integer in the low bits.
_ROUNDER = 1.5 * 2**23
_CENTRED = 128
# Activation functions go only a little below zero, so their zero sits low in the byte.
_MOSTLY_POSITIVE = 48
_FUSED_ACTIVATIONS = {"gelu_pytorch_tanh": "tanh", "gelu": "none"}


class _Weights:
    """A linear layer's weights as int8, for inputs that were divided by `input_scale`."""

    def __init__(self, weight: Tensor, input_scale: Tensor) -> None:
        smoothed = weight * input_scale
        self.scale = smoothed.abs().amax(1).clamp_min(1e-12) / 127
        self.integers = smoothed.div_(self.scale[:, None]).round_().to(torch.int8)
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack(self.integers, None)

    def multiply(
        self,
        inputs: Tensor,
        zero_point: int,
        bias: Tensor | None = None,
        dtype: torch.dtype = torch.float32,
        gelu: str | None = None,
    ) -> Tensor:
        # The inputs must be unsigned: for signed ones oneDNN falls back to a very slow kernel.
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(inputs, 1.0, zero_point),
            *(self.packed, self.scale, self.zero_points, bias),
            *(1.0, 0, dtype),
            *("gelu" if gelu else "none", [], gelu or ""),
        )
        return result


class _NormThenLinear:
    """A normalised input has a steady range, so one fixed scale serves and folds into the norm."""

    def __init__(self, norm: nn.LayerNorm, weight: Tensor, bias: Tensor, sample: Tensor) -> None:
        gain, shift = norm.weight.float(), norm.bias.float()
        normalised = functional.layer_norm(sample, gain.shape, gain, shift, norm.eps)
        mean = normalised.mean(0)
        centred = normalised - mean
        scale = _smoothing(centred, weight, strength=0.65)
        scale *= (centred / scale).abs().max().clamp_min(1e-6) / 127
        self.norm = gain.shape, gain / scale, (shift - mean) / scale + _CENTRED, norm.eps
        self.weights = _Weights(weight, scale)
        self.bias = bias + weight @ mean
        del self.weights.integers

    def __call__(self, hidden: Tensor, dtype: torch.dtype, gelu: str | None = None) -> Tensor:
        levels = functional.layer_norm(hidden, *self.norm).clamp_(0, 255).add_(_ROUNDER)
        return self.weights.multiply(_low_bytes(levels), _CENTRED, self.bias, dtype, gelu)


class _LinearOntoResidual:
    """A few tokens carry huge values here, so each token gets a scale of its own."""

    def __init__(self, linear: nn.Linear, sample: Tensor, zero_point: int) -> None:
        weight = linear.weight.float()
        per_token = sample / sample.abs().amax(1, keepdim=True).clamp_min(1e-12)
        scale = _smoothing(per_token, weight, strength=0.5)
        self.inverse_scale = 1 / scale
        self.weights = _Weights(weight, scale)
        self.zero_point = zero_point
        # The bias also takes back the mean error of rounding the weights.
        mean = sample.mean(0)
        rounded = self.weights.integers.float() @ (mean / scale) * self.weights.scale
        self.bias = linear.bias.float() + weight @ mean - rounded
        del self.weights.integers

    def __call__(self, inputs: Tensor, residual: Tensor) -> Tensor:
        smoothed = inputs.mul_(self.inverse_scale)
        step = torch.maximum(
            smoothed.amax(1, keepdim=True) / (255 - self.zero_point),
            smoothed.amin(1, keepdim=True) / -self.zero_point,
        ).clamp_min_(1e-12)
        levels = smoothed.mul_(1 / step).add_(_ROUNDER + self.zero_point)
        product = self.weights.multiply(_low_bytes(levels), self.zero_point)
        return product.mul_(step).add_(residual).add_(self.bias)


class Int8Layer(nn.Module):
    """Stands in for a SigLIP or CLIP encoder layer. Its first call calibrates it."""

    def __init__(self, layer: Any, float_dtype: torch.dtype) -> None:
        super().__init__()
        self.float_dtype = float_dtype
        self.heads = layer.self_attn.num_heads
        self.gelu = _FUSED_ACTIVATIONS.get(layer.mlp.config.hidden_act)
        self.activation = nn.Identity() if self.gelu else layer.mlp.activation_fn
        # In a list, so that it is no submodule and is freed once calibrated.
        self.uncalibrated = [layer]

    def forward(self, hidden: Tensor, *_: Any, **__: Any) -> Tensor:
        layer = self.uncalibrated.pop() if self.uncalibrated else None
        tokens = hidden.flatten(0, 1).float()
        if layer:
            self.qkv = _NormThenLinear(layer.layer_norm1, *_joined_qkv(layer.self_attn), tokens)
        attended = self._attend(self.qkv(tokens, self.float_dtype), len(hidden))
        if layer:
            self.project = _LinearOntoResidual(layer.self_attn.out_proj, attended, _CENTRED)
        tokens = self.project(attended, tokens)
        if layer:
            weight, bias = layer.mlp.fc1.weight.float(), layer.mlp.fc1.bias.float()
            self.expand = _NormThenLinear(layer.layer_norm2, weight, bias, tokens)
        expanded = self.activation(self.expand(tokens, torch.float32, self.gelu))
        if layer:
            self.contract = _LinearOntoResidual(layer.mlp.fc2, expanded, _MOSTLY_POSITIVE)
        return self.contract(expanded, tokens).view(hidden.shape)

    def _attend(self, qkv: Tensor, pictures: int) -> Tensor:
        by_head = qkv.view(pictures, -1, 3, self.heads, qkv.shape[1] // (3 * self.heads))
        attended = torch.empty(by_head[:, :, 0].shape)
        # One picture at a time stays in the cache, and beats torch's fused kernel at this length.
        for picture, result in zip(by_head, attended, strict=True):
            query, key, value = picture.permute(1, 2, 0, 3).contiguous()
            result.transpose(0, 1).copy_((query @ key.mT).softmax(-1) @ value)
        return attended.view(len(qkv), -1)


def _joined_qkv(attention: Any) -> tuple[Tensor, Tensor]:
    query, key, value = attention.q_proj, attention.k_proj, attention.v_proj
    weight = torch.cat([query.weight * attention.scale, key.weight, value.weight])
    bias = torch.cat([query.bias * attention.scale, key.bias, value.bias])
    return weight.float(), bias.float()


def _smoothing(inputs: Tensor, weight: Tensor, strength: float) -> Tensor:
    input_size = inputs.square().mean(0).sqrt()
    input_size = input_size.clamp_min(input_size.median() / 10 + 1e-6)
    weight_size = weight.square().mean(0).sqrt().clamp_min(1e-5)
    scale: Tensor = input_size**strength / weight_size ** (1 - strength)
    return scale


def _low_bytes(levels: Tensor) -> Tensor:
    return levels.view(torch.int32).to(torch.uint8)
