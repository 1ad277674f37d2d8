"""Cuts: sudden changes that neither motion nor light explains."""

from stillery.features.footage import Footage, Transition


def find_cuts(footage: Footage) -> list[Transition]:
    steps, times = footage.steps, footage.times.tolist()
    return [
        Transition(times[i], times[i], "cut")
        for i in range(1, len(times) - 1)
        if steps[i] > 3 + 1.5 * max(steps[i - 1], steps[i + 1]) and footage.mismatch(i - 1, i) > 0.2
    ]
