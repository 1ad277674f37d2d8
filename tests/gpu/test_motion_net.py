"""The motion network fits on CUDA, and scores there as it does on the CPU."""

import numpy as np
import pytest
import torch

from stillery.classifiers.motion_net import fit_motion, score_motion

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

LABELS = np.arange(24) % 2


def windows_of(seed):
    """Noise, and a patch that goes left in one class and right in the other."""
    random = np.random.default_rng(seed)
    windows = random.integers(-4, 5, (len(LABELS), 15, 2, 32, 48), np.int8)
    for flows, label in zip(windows, LABELS, strict=True):
        top, left = random.integers(20, size=2)
        flows[:, 0, top : top + 10, left : left + 10] += 40 if label else -40
    return list(windows)


@pytest.mark.parametrize("freeze", [False, True])
def test_a_network_fitted_on_cuda_scores_alike_on_both(freeze):
    examples, unseen = (windows_of(0), LABELS, np.ones(len(LABELS)), 2), windows_of(1)
    start = fit_motion(*examples, device="cuda")
    tensors = fit_motion(*examples, start=start, freeze=freeze, device="cuda")
    scores = score_motion(tensors, unseen, device="cuda")
    assert scores.argmax(axis=1).tolist() == LABELS.tolist()
    assert scores == pytest.approx(score_motion(tensors, unseen), abs=0.02)
