"""Find where one shot of a video ends and the next begins."""

import numpy as np
from numpy.typing import NDArray

from stillery.features.cuts import find_cuts
from stillery.features.footage import Footage, Transition

__all__ = ["REACH_S", "Transition", "find_transitions"]

# No frame further than this from a transition's `at_s` has a say in it.
REACH_S = 4.0


def find_transitions(glimpses: NDArray[np.uint8], times: NDArray[np.float64]) -> list[Transition]:
    """The transitions in order, from (n, 3, 36, 64) YUV frames and their times in seconds."""
    footage = Footage(glimpses, times)
    return sorted(find_cuts(footage), key=lambda transition: transition.at_s)
