"""What a user writes. This module is light, because `import stillery` imports it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

# From a batch of pictures to a value for each of them, by column.
Compute = Callable[[list[Any]], Mapping[str, Any]]


@dataclass(frozen=True)
class Feature:
    name: str
    columns: Mapping[str, Any]
    version: int
    side: int
    load: Callable[..., Compute]
    enlarge: bool = True

    def __call__(self, device: Any) -> Compute:
        return self.load(device)


def feature(
    *, columns: Mapping[str, Any], version: int = 1, side: int = 256, enlarge: bool = True
) -> Callable[[Callable[..., Compute]], Feature]:
    """Declare a table that has the function's name, and `columns` of PyArrow types.

    Each worker calls the function once, with a `torch.device`. It returns `compute(pictures)`,
    which takes upright RGB arrays of uint8 whose shorter side is about `side`, and returns a dict
    with one value per picture for each column. Raise `version` to have all rows made again.
    Without `enlarge`, a picture that is smaller than `side` keeps its size.
    """
    return lambda load: Feature(load.__name__, columns, version, side, load, enlarge)
