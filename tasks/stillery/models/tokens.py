"""A batch's tokens, of which those that repeat each other can be merged.

Tokens are joined by Ward's method, each weighted by the attention that it receives. A picture of
a wall loses many and a busy one few, and a token that the model looks at closely is left alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from stillery.models import kernels

# By layer, the most that one merge may cost. Earlier layers have yet to tell their tokens apart.
MOST_COSTS = {4: 0.06, 6: 0.04, 9: 0.03}

# oneDNN compiles a kernel for each number of rows, so there should be few such numbers.
_COUNT_STEP = 8
_FEWEST = 64


@dataclass(frozen=True)
class Tokens:
    values: Tensor
    # How many of the original tokens each row stands for, and the row of each original.
    sizes: Tensor
    origins: Tensor
    counts: list[int]

    @classmethod
    def of(cls, hidden: Tensor) -> Self:
        values = hidden.flatten(0, 1)
        counts = [hidden.shape[1]] * len(hidden)
        return cls(values, torch.ones(len(values)), torch.arange(len(values)), counts)

    def by_picture(self, *columns: Tensor) -> Iterator[tuple[Tensor, ...]]:
        return zip(*(column.split(self.counts) for column in columns), strict=True)

    def merged(self, received: Sequence[Tensor], most_cost: float, dtype: torch.dtype) -> "Tokens":
        width = self.values.shape[1]
        directions = functional.layer_norm(self.values, [width]).to(dtype)
        rows, counts = [], list[int]()
        for own, attention in zip(directions.split(self.counts), received, strict=True):
            likeness = (own @ own.T).float().div_(width).numpy()
            weights = attention.clamp_min(1e-6).numpy()
            groups = kernels.ward_groups(likeness, weights, most_cost, _COUNT_STEP, _FEWEST)
            rows.append(torch.from_numpy(groups) + sum(counts))
            counts.append(int(groups.max()) + 1)
        row = torch.cat(rows)
        sizes = torch.zeros(sum(counts)).index_add_(0, row, self.sizes)
        shares = self.values.mul_((self.sizes / sizes[row])[:, None])
        values = torch.zeros(len(sizes), width).index_add_(0, row, shares)
        return Tokens(values, sizes, row[self.origins], counts)
