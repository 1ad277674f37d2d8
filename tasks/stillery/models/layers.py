"""A transformer's layers in floats. Importing transformers for these would take seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from stillery.errors import UsageError
from stillery.models.checkpoint import Checkpoint

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "quick_gelu": lambda values: values * torch.sigmoid(1.702 * values),
}


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    bias: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs.to(self.weight.dtype), self.weight, self.bias)


@dataclass(frozen=True)
class Norm:
    gain: Tensor
    shift: Tensor
    epsilon: float

    def __call__(self, hidden: Tensor) -> Tensor:
        return functional.layer_norm(hidden, self.gain.shape, self.gain, self.shift, self.epsilon)


@dataclass(frozen=True)
class Loader:
    """Puts a checkpoint's parts on a device. They multiply in `dtype`."""

    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype

    @property
    def hidden_dtype(self) -> torch.dtype:
        """On a CPU, summing in full precision costs next to nothing. float16 could overflow."""
        is_wide = self.device.type == "cpu" or self.dtype == torch.float16
        return torch.float32 if is_wide else self.dtype

    def vectors(self, name: str) -> Tensor:
        return self.checkpoint[name].to(self.device, self.hidden_dtype, copy=True)

    def linear(self, *names: str) -> Linear:
        """Several layers that take the same input become one."""
        weights = [self.checkpoint[f"{name}.weight"].flatten(1) for name in names]
        biases = [self.checkpoint.get(f"{name}.bias") for name in names]
        bias = torch.cat(
            [torch.zeros(len(w)) if b is None else b for w, b in zip(weights, biases, strict=True)]
        )
        weight = torch.cat(weights) if len(weights) > 1 else weights[0]
        return Linear(weight.to(self.device, self.dtype), bias.to(self.device, self.dtype))

    def norm(self, name: str) -> Norm:
        gain, shift = (self.vectors(f"{name}.{part}") for part in ("weight", "bias"))
        return Norm(gain, shift, self.checkpoint.config["layer_norm_eps"])


@dataclass(frozen=True)
class Mlp:
    norm: Norm
    expand: Linear
    activation: str
    contract: Linear

    @classmethod
    def load(cls, loader: Loader, name: str, norm: str) -> Self:
        if (activation := loader.checkpoint.config["hidden_act"]) not in ACTIVATIONS:
            raise UsageError(f"The model's activation function, {activation}, is not supported.")
        expand, contract = (loader.linear(f"{name}.mlp.{part}") for part in ("fc1", "fc2"))
        return cls(loader.norm(f"{name}.{norm}"), expand, activation, contract)

    def __call__(self, hidden: Tensor) -> Tensor:
        return hidden + self.contract(ACTIVATIONS[self.activation](self.expand(self.norm(hidden))))


@dataclass(frozen=True)
class Layer:
    norm: Norm
    qkv: Linear
    heads: int
    project: Linear
    mlp: Mlp

    @classmethod
    def load(cls, loader: Loader, number: int) -> Self:
        name = f"encoder.layers.{number}"
        return cls(
            loader.norm(f"{name}.layer_norm1"),
            loader.linear(*(f"{name}.self_attn.{part}_proj" for part in "qkv")),
            loader.checkpoint.config["num_attention_heads"],
            loader.linear(f"{name}.self_attn.out_proj"),
            Mlp.load(loader, name, "layer_norm2"),
        )

    def __call__(self, hidden: Tensor, is_causal: bool = False) -> Tensor:
        by_head = self.qkv(self.norm(hidden)).unflatten(-1, (3, self.heads, -1))
        query, key, value = by_head.permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal)
        return self.mlp(hidden + self.project(attended.transpose(1, 2).flatten(2)))


def load_layers(loader: Loader) -> list[Layer]:
    return [Layer.load(loader, n) for n in range(loader.checkpoint.config["num_hidden_layers"])]
