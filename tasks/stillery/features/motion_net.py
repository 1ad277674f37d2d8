"""A small ConvNet that tells classes apart by stacks of optical flow."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from stillery.analysis.events import Floats
from stillery.analysis.parts import SEED, Tensors
from stillery.analysis.relevance import Indices
from stillery.features.flow import FLOW_SHAPE, STEPS_PER_LOG

Flows = NDArray[np.int8]
Network = dict[str, Tensor]

STACK = 10

_MAPS = 6
_WIDTHS = (16, 24, 32)
_FEATURES = 2 * sum(_WIDTHS)
_BATCH = 16
_EPOCHS = 20
_STEPS = (60, 2000)
_RATE = 4e-3
_DECAY = 0.05
_DROPOUT = 0.2
_SIDE_PENALTY = 0.1
_CROP = (28, 42)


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
    random = np.random.default_rng(SEED)
    trunk = {name: (start or {}).get(name, array) for name, array in _new_trunk(random).items()}
    head = {"head": np.zeros((2, _FEATURES, classes)), "offsets": np.zeros(classes)}
    network = _network(trunk | head, device)
    learning = [network[name].requires_grad_() for name in (head if freeze else network)]
    steps = int(np.clip(_EPOCHS * len(windows) / _BATCH, *_STEPS))
    optimizer = torch.optim.AdamW(learning, _RATE, weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=steps)
    for rows in random.choice(len(windows), (steps, _BATCH), p=weights / weights.sum()):
        stacks = torch.from_numpy(np.stack([_random_stack(windows[row], random) for row in rows]))
        sides = torch.from_numpy(random.choice([-1, 1], _BATCH)).to(device)
        kept = (random.random((_BATCH, _FEATURES)) > _DROPOUT) / (1 - _DROPOUT)
        features = _features(network, stacks.to(device), sides)
        odds = _odds(network, features * torch.from_numpy(kept).to(features), sides)
        loss = functional.cross_entropy(odds, torch.tensor(labels[rows], device=device).long())
        optimizer.zero_grad()
        (loss + _SIDE_PENALTY * network["head"][1].square().sum()).backward()
        optimizer.step()
        schedule.step()
    return {name: tensor.detach().cpu().numpy() for name, tensor in network.items()}


def score_motion(
    tensors: Tensors, windows: Sequence[Flows], device: str | torch.device = "cpu"
) -> Floats:
    network = _network(tensors, device)
    scores = np.empty((len(windows), len(tensors["offsets"])))
    for row, flows in enumerate(windows):
        spare = max(len(flows) - STACK, 0)
        firsts = np.linspace(0, spare, -(-spare // 5) + 1).round().astype(int)
        stacks = torch.from_numpy(np.stack([_stack(flows, first) for first in firsts] * 2))
        sides = torch.tensor([1, -1], device=device).repeat_interleave(len(firsts))
        odds = _odds(network, _features(network, stacks.to(device), sides), sides)
        scores[row] = odds.mean(dim=0).cpu().numpy()
    return scores


def _new_trunk(random):
    shapes = [
        (_WIDTHS[0], _MAPS, 3, 3),
        (_WIDTHS[1], _WIDTHS[0], 3, 3),
        (_WIDTHS[2], _WIDTHS[1], 3, 3),
    ]
    trunk = {}
    for number, shape in enumerate(shapes):
        trunk[f"kernels{number}"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        trunk[f"biases{number}"] = np.zeros(shape[0])
    return trunk


def _network(tensors: Tensors, device: str | torch.device) -> Network:
    return {
        name: torch.tensor(array, dtype=torch.float32, device=device)
        for name, array in tensors.items()
    }


def _stack(flows: Flows, first: int) -> Flows:
    return np.pad(
        flows[first : first + STACK],
        [(0, max(STACK - len(flows), 0)), (0, 0), (0, 0), (0, 0)],
        "symmetric",
    )


def _random_stack(flows: Flows, random: np.random.Generator) -> Flows:
    top, left = random.integers(np.subtract(FLOW_SHAPE, _CROP) + 1)
    stack = _stack(flows, random.integers(max(len(flows) - STACK, 0) + 1))
    return stack[..., top : top + _CROP[0], left : left + _CROP[1]]


def _features(network: Network, stacks: Tensor, sides: Tensor) -> Tensor:
    flows = torch.where(sides.view(-1, 1, 1, 1, 1) < 0, stacks.flip(-1), stacks) / STEPS_PER_LOG
    flows[:, :, 0] *= sides.view(-1, 1, 1, 1)
    maps = torch.cat([flows.mean(1), flows.abs().mean(1), flows.diff(dim=1).abs().mean(1)], 1)
    pooled = []
    for number in range(len(_WIDTHS)):
        maps = functional.conv2d(
            maps, network[f"kernels{number}"], network[f"biases{number}"], 2, 1
        ).relu()
        pooled += [maps.mean((2, 3)), maps.amax((2, 3))]
    return torch.cat(pooled, 1)


def _odds(network: Network, features: Tensor, sides: Tensor) -> Tensor:
    either, sided = features @ network["head"]
    return either + sides[:, None] * sided + network["offsets"]
