"""Scores against ground truth."""

from collections.abc import Collection, Mapping, Sequence

CUTOFFS = (5, 10, 20, 30, 40, 50)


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
