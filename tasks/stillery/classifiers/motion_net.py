"""Small ConvNets that tell classes apart by stacks of optical flow.

A few hundred clips are too few to learn filters over time from, so the first layer is fixed: it
turns a stack into maps of how each place moves. The layers on top are learnt, by several networks
side by side whose answers are averaged.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stillery.errors import UsageError

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Flows = NDArray[np.int8]
Tensors = Mapping[str, NDArray[Any]]
Network = dict[str, Tensor]

STACK = 10

_SEED = 0
_MAPS, _MEMBERS, _WIDTH = 16, 3, 16
# Each learnt layer's inputs per member, side, stride, and groups.
_LAYERS = {"mix": (_MAPS, 1, 1, 1), "shape": (_WIDTH, 3, 2, _MEMBERS)}
# The mean and the peak of every channel, so that it does not matter where the motion is.
_FEATURES = 2 * _WIDTH * len(_LAYERS)

_STACKS_PER_WINDOW, _MOST_STACKS = 5, 5000
_BATCH = 32
_STEPS_PER_WINDOW, _STEPS = 2.5, (100, 3000)
_RATE, _DECAY, _DROPOUT, _SMOOTHING = 0.01, 0.05, 0.1, 0.1
_CROP = 7 / 8
# On a log scale: how far the size of a crop, and the strength of its motion, are varied.
_ZOOM, _GAIN = 0.3, 0.25
# Left and right count only where the labels insist on it.
_SIDE_PENALTY = 1.0


def fit_motion(
    windows: Sequence[Flows],
    labels: Indices,
    weights: Floats,
    classes: int,
    *,
    start: Tensors | None = None,
    freeze: bool = False,
    device: str | torch.device = "cpu",
) -> Tensors:
    """`start` is an earlier fit, of any classes. Its layers are fine-tuned, or kept by `freeze`."""
    if freeze and start is None:
        raise UsageError("Only a motion network that starts from an earlier one can be frozen.")
    random = np.random.default_rng(_SEED)
    rows, maps = _drawn(windows, weights, random, device)
    trunk = _new_trunk(maps, random)
    if start is not None:
        trunk = {name: start[name] for name in trunk}
    network = _network(trunk | _new_head(classes), device)
    layers = [] if freeze else [name for name in trunk if name != "units"]
    learning = [network[name].requires_grad_() for name in [*layers, "either", "sided", "offsets"]]

    steps = int(np.clip(_STEPS_PER_WINDOW * len(windows), *_STEPS))
    optimizer = torch.optim.AdamW(learning, _RATE, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=steps)
    targets = torch.tensor(labels[rows], device=device).long()[:, None].expand(-1, _MEMBERS)
    for batch in random.integers(len(rows), size=(steps, _BATCH)):
        kept = (random.random((_BATCH, _MEMBERS, _FEATURES)) > _DROPOUT) / (1 - _DROPOUT)
        odds = _odds(network, _varied(maps[batch], random), maps.new_tensor(kept))
        loss = functional.cross_entropy(odds, targets[batch], label_smoothing=_SMOOTHING)
        optimizer.zero_grad()
        (loss + _SIDE_PENALTY * network["sided"].square().sum() / _MEMBERS).backward()
        optimizer.step()
        schedule.step()
    return {name: tensor.detach().cpu().numpy() for name, tensor in network.items()}


def score_motion(
    tensors: Tensors, windows: Sequence[Flows], device: str | torch.device = "cpu"
) -> Floats:
    """Raw log odds for each window and class: the mean over stacks that overlap by half."""
    network = _network(tensors, device)
    scores = np.empty((len(windows), tensors["offsets"].shape[0]))
    for row, flows in enumerate(windows):
        spare = max(len(flows) - STACK, 0)
        firsts = np.linspace(0, spare, math.ceil(2 * spare / STACK) + 1).round().astype(int)
        maps = _maps([_stack(flows, first) for first in firsts], device)
        scores[row] = _odds(network, torch.cat([maps, maps])).mean(dim=(0, 2)).cpu().numpy()
    return scores


def _stack(flows: Flows, first: int) -> Flows:
    """A window that is too short is run to and fro, which adds no jump to it."""
    there_and_back = np.pad(np.arange(len(flows)), (0, STACK), "symmetric")
    return flows[there_and_back[first : first + STACK]]


def _maps(stacks: Sequence[Flows], device: str | torch.device) -> Tensor:
    """Eight measures of each place, for both axes of motion. Only the first has a sign."""
    flows = torch.from_numpy(np.stack(stacks)).to(device).float()
    earlier, later = flows[:, :-2], flows[:, 2:]
    across, down = flows.diff(dim=4), flows.diff(dim=3)

    def strength(values: Tensor) -> Tensor:
        return values.abs().mean(dim=1)

    measures = [
        flows.mean(dim=1),
        strength(flows),
        strength(flows.diff(dim=1)),
        strength(later - earlier),
        (-earlier * later).relu().sqrt().mean(dim=1),  # Turning back.
        strength(across),
        strength(down),
        strength(across.diff(dim=1))[..., 1:, :] + strength(down.diff(dim=1))[..., 1:],
    ]
    size = (flows.shape[3] // 2, flows.shape[4] // 2)
    return torch.cat([functional.adaptive_avg_pool2d(one, size) for one in measures], dim=1)


def _drawn(
    windows: Sequence[Flows],
    weights: Floats,
    random: np.random.Generator,
    device: str | torch.device,
) -> tuple[Indices, Tensor]:
    """The stacks to train on, as their windows and maps. A window's share follows its weight."""
    count = min(_STACKS_PER_WINDOW * len(windows), _MOST_STACKS)
    ends = np.cumsum(weights, dtype=float)
    rows = np.searchsorted(ends, (np.arange(count) + random.random(count)) / count * ends[-1])

    def any_stack(flows: Flows) -> Flows:
        return _stack(flows, int(random.integers(max(len(flows) - STACK, 0) + 1)))

    batches = np.array_split(rows, math.ceil(count / 8))
    maps = [_maps([any_stack(windows[row]) for row in batch], device) for batch in batches]
    return rows, torch.cat(maps)


def _varied(maps: Tensor, random: np.random.Generator) -> Tensor:
    height, width = (round(side * _CROP) for side in maps.shape[2:])
    top, left = random.integers(np.subtract(maps.shape[2:], (height, width)) + 1)
    gains = maps.new_tensor(random.lognormal(0, _GAIN, (len(maps), 1, 1, 1)))
    crops = maps[..., top : top + height, left : left + width] * gains
    zoom = math.exp(random.uniform(-_ZOOM, _ZOOM))
    crops = crops.contiguous(memory_format=torch.channels_last)
    zoomed: Tensor = functional.interpolate(crops, scale_factor=zoom, mode="bilinear")
    return zoomed


def _odds(network: Network, maps: Tensor, dropout: Tensor | None = None) -> Tensor:
    """(stack, class, member). The second half of the stacks is seen in a mirror.

    Blind flips would make leftwards and rightwards alike. So the classifier has a second set of
    weights, whose sign turns with the mirror.
    """
    half = len(maps) // 2
    mirrored = maps[half:].flip(-1)
    mirrored[:, 0] *= -1
    maps = torch.cat([maps[:half], mirrored]) / network["units"]
    maps, pooled = maps.contiguous(memory_format=torch.channels_last), []
    for name, (_, side, stride, groups) in _LAYERS.items():
        kernels, biases = network[f"{name}_kernels"], network[f"{name}_biases"]
        maps = functional.conv2d(maps, kernels, biases, stride, side // 2, groups=groups).relu()
        pooled += [maps.mean(dim=(2, 3)), functional.adaptive_max_pool2d(maps, 1)]
    joined = torch.cat([one.reshape(len(maps), _MEMBERS, _WIDTH) for one in pooled], dim=2)
    features = functional.batch_norm(
        joined.flatten(1), network["means"], network["variances"], training=dropout is not None
    ).view_as(joined)
    if dropout is not None:
        features = features * dropout
    either, sided = (
        torch.einsum("smf,cmf->scm", features, network[name]) for name in ("either", "sided")
    )
    return either + torch.cat([sided[:half], -sided[half:]]) + network["offsets"]


def _new_trunk(maps: Tensor, random: np.random.Generator) -> dict[str, Floats]:
    sizes = torch.linalg.vector_norm(maps, dim=(0, 2, 3)) / math.sqrt(maps[:, 0].numel())
    # A measure that hardly varies is not blown up beyond one step of the stored flow.
    trunk: dict[str, Floats] = {"units": sizes.clamp(min=1).view(-1, 1, 1).cpu().numpy()}
    for name, (inputs, side, _, _) in _LAYERS.items():
        shape, most = (_MEMBERS * _WIDTH, inputs, side, side), (inputs * side**2) ** -0.5
        trunk[f"{name}_kernels"] = random.uniform(-most, most, shape)
        trunk[f"{name}_biases"] = np.zeros(shape[0])
    return trunk


def _new_head(classes: int) -> dict[str, Floats]:
    return {
        "means": np.zeros(_MEMBERS * _FEATURES),
        "variances": np.ones(_MEMBERS * _FEATURES),
        "either": np.zeros((classes, _MEMBERS, _FEATURES)),
        "sided": np.zeros((classes, _MEMBERS, _FEATURES)),
        "offsets": np.zeros((classes, _MEMBERS)),
    }


def _network(tensors: Tensors, device: str | torch.device) -> Network:
    return {
        name: torch.tensor(array, dtype=torch.float32, device=device)
        for name, array in tensors.items()
    }
