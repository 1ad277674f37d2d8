"""The kinds of array that the analyses take and give, and their thinning."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def thinned(indices: Indices, most: int) -> Indices:
    """At most so many of them, evenly spaced."""
    return indices[:: -(-len(indices) // most)]
