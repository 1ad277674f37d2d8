"""Probabilistic linear discriminant analysis, in its two-covariance form.

A class's centre is drawn from one Gaussian, and its examples from another around that centre.
"""

import numpy as np

from stillery.classifiers.parts import Tensors
from stillery.support.arrays import Floats, Indices

# Both covariances are pulled towards a sphere, as if by this many examples per dimension.
_PRIOR_EXAMPLES = 1.0


def fit_plda(vectors: Floats, labels: Indices, weights: Floats, classes: int) -> Tensors:
    """`weights` add up to the number of independent examples, which says how far to trust them."""
    from scipy.linalg import eigh

    members = np.eye(classes)[labels] * weights[:, None]
    counts, size = members.sum(axis=0), vectors.shape[1]
    centred = vectors - (centre := np.average(vectors, axis=0, weights=weights))
    means = members.T @ centred / np.maximum(counts, 1e-9)[:, None]
    residuals = centred - means[labels]
    sphere = np.eye(size) * max(np.average(centred**2, axis=0, weights=weights).mean(), 1e-6)
    prior = _PRIOR_EXAMPLES * size
    within = ((residuals.T * weights) @ residuals + prior * sphere) / (counts.sum() + prior)
    between = means.T @ means / np.count_nonzero(counts)
    # Along these axes, examples vary by 1 around their class's centre, and centres by `spreads`.
    spreads, axes = eigh(between, within)
    spreads, axes = spreads[-classes:].clip(0), axes[:, -classes:]
    doubts = spreads / (1 + counts[:, None] * spreads)
    return {
        "plda_centre": centre,
        "plda_axes": np.ascontiguousarray(axes),
        "plda_means": counts[:, None] * doubts * (means @ axes),
        "plda_variances": 1 + doubts,
        "plda_is_known": counts > 0,
    }


def score_plda(plda: Tensors, vectors: Floats) -> Floats:
    """Log likelihoods, less their mean. A class without examples gets that mean."""
    points, variances = (vectors - plda["plda_centre"]) @ plda["plda_axes"], plda["plda_variances"]
    distances = (points[:, None] - plda["plda_means"]) ** 2 / variances
    likelihoods = -0.5 * (distances + np.log(variances)).sum(axis=2)
    is_known = plda["plda_is_known"]
    odds: Floats = is_known * (likelihoods - likelihoods[:, is_known].mean(axis=1, keepdims=True))
    return odds
