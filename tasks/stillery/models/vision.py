"""What comes before and after a vision tower's layers."""

import torch
from torch import Tensor
from torch.nn import functional

from stillery.models.layers import Linear, Loader, Mlp


class Stem:
    """From normalised pixels to tokens."""

    def __init__(self, loader: Loader) -> None:
        self._side = loader.checkpoint["embeddings.patch_embedding.weight"].shape[-1]
        self._embed = loader.linear("embeddings.patch_embedding")
        self._positions = loader.vectors("embeddings.position_embedding.weight")
        self._is_clip = loader.checkpoint.is_clip
        if self._is_clip:
            self._class_token = loader.vectors("embeddings.class_embedding")
            self._norm = loader.norm("pre_layrnorm")

    def __call__(self, pixels: Tensor) -> Tensor:
        side = self._side
        patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        tokens = self._embed(patches.flatten(3).flatten(1, 2))
        if not self._is_clip:
            return tokens + self._positions
        tokens = torch.cat([self._class_token.expand(len(tokens), 1, -1), tokens], 1)
        return self._norm(tokens + self._positions)


class ClassTokenHead:
    """CLIP's embedding is its first token's."""

    def __init__(self, loader: Loader) -> None:
        self._norm, self._project = (
            loader.norm("post_layernorm"),
            loader.linear("visual_projection"),
        )

    def __call__(self, hidden: Tensor) -> Tensor:
        return functional.normalize(self._project(self._norm(hidden[:, 0])).float())


class AttentionHead:
    """SigLIP pools with one fixed query, so no token needs a key or a value of its own."""

    def __init__(self, loader: Loader) -> None:
        heads = loader.checkpoint.config["num_attention_heads"]
        weights, biases = (
            loader.checkpoint[f"head.attention.in_proj_{part}"].float().unflatten(0, (3, heads, -1))
            for part in ("weight", "bias")
        )
        query = weights[0] @ loader.checkpoint["head.probe"].float().flatten() + biases[0]
        probes = torch.einsum("hd,hdw->hw", query * query.shape[1] ** -0.5, weights[1])
        self._probes = probes.to(loader.device, loader.hidden_dtype)
        self._values = Linear(*(one[2].to(self._probes, copy=True) for one in (weights, biases)))
        self._norm = loader.norm("post_layernorm")
        self._project = loader.linear("head.attention.out_proj")
        self._mlp = Mlp.load(loader, "head", "layernorm")

    def __call__(self, hidden: Tensor) -> Tensor:
        hidden = self._norm(hidden)
        mixed = (self._probes @ hidden.mT).softmax(-1) @ hidden
        values = torch.einsum("bhw,hdw->bhd", mixed, self._values.weight) + self._values.bias
        pooled = self._project(values.flatten(1)).to(hidden.dtype)
        return functional.normalize(self._mlp(pooled).float())
