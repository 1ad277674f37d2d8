"""Scores against ground truth."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from math import comb
from statistics import mean

CUTOFFS = (5, 10, 20, 30, 40, 50)
_LARGEST_ERROR_S = 1800


def summary_scores(
    ranked: Sequence[str], clusters_of: Mapping[str, Collection[str]], cutoff: int
) -> dict[str, float]:
    """ImageCLEF's precision, cluster recall and F1. A short list is scored on all X places."""
    relevant = {image for image in ranked[:cutoff] if image in clusters_of}
    precision = len(relevant) / cutoff
    found = {cluster for image in relevant for cluster in clusters_of[image]}
    recall = len(found) / len({cluster for some in clusters_of.values() for cluster in some})
    f1 = 2 * precision * recall / (precision + recall) if relevant else 0
    return {"precision": precision, "cluster_recall": recall, "f1": f1}


def boundary_f1(found: Sequence[int], truth: Sequence[int], tolerance: int = 5) -> float:
    """F1 of boundaries, matched one to one within `tolerance` frames."""
    unmatched = sorted(found)
    for boundary in sorted(truth):
        if near := [index for index in unmatched if abs(index - boundary) <= tolerance]:
            unmatched.remove(near[0])
    return 2 * (len(found) - len(unmatched)) / (len(found) + len(truth)) if found or truth else 1


def synchronization_scores(errors_s: Sequence[float | None]) -> dict[str, float | None]:
    """MediaEval's scores, from the error of each gallery but the reference. None is a miss."""
    small = [error for error in errors_s if error is not None and error < _LARGEST_ERROR_S]
    return {
        "precision": len(small) / len(errors_s),
        "accuracy": 1 - mean(small) / _LARGEST_ERROR_S if small else None,
        "synchronized": len(small),
        "galleries": len(errors_s),
    }


def clustering_scores(found: Sequence[Hashable], truth: Sequence[Hashable]) -> dict[str, float]:
    """F1, Jaccard and Rand index over the pairs of items, from each item's cluster in both."""
    both = _pairs_together(zip(found, truth, strict=True))
    wrong = _pairs_together(found) + _pairs_together(truth) - 2 * both
    if not wrong:
        return {"f1": 1.0, "jaccard": 1.0, "rand": 1.0}
    return {
        "f1": 2 * both / (2 * both + wrong),
        "jaccard": both / (both + wrong),
        "rand": 1 - wrong / comb(len(truth), 2),
    }


def _pairs_together(clusters: Iterable[Hashable]) -> int:
    return sum(comb(size, 2) for size in Counter(clusters).values())
