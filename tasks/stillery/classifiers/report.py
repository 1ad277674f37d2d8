"""How a classifier did on the collections that it had not seen."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from stillery.classifiers.classifier import Examples, HeldOut
from stillery.classifiers.fusion import means, with_collections
from stillery.classifiers.parts import TEXT
from stillery.support.arrays import Floats, Indices


def cross_validated(
    examples: Examples, held_out: HeldOut, events: Indices, labels: Sequence[str]
) -> dict[str, Any]:
    first = np.unique(examples.files, return_index=True)[1]

    def per_file(probabilities: Floats) -> dict[str, Any]:
        """The mean of those of a file's windows that have an answer."""
        sums = means(np.nan_to_num(probabilities), examples.files)
        with np.errstate(invalid="ignore"):
            return _scores(sums / sums.sum(axis=1, keepdims=True), examples.labels[first], labels)

    def within_folds(groups: Indices) -> Indices:
        pairs = np.column_stack([groups, held_out.folds])
        return np.unique(pairs, axis=0, return_inverse=True)[1]

    in_events, _ = with_collections(held_out.fused, examples.files, within_folds(events))
    collections = within_folds(examples.collections)[first]
    truth = means(np.eye(len(labels))[examples.labels[first]], collections)
    verdicts = means(means(held_out.fused, examples.files), collections)
    # A group with several labels, such as a ready-made fold, has no right verdict.
    is_pure = truth.max(axis=1) == 1
    fusion = per_file(held_out.fused)
    parts = {name: per_file(values) for name, values in held_out.parts.items()}
    return {
        **{name: fusion[name] for name in ("accuracy", "average_precision", "confusion")},
        "text": parts.pop(TEXT, None),
        "parts": parts,
        "fusion": fusion,
        "with_events": per_file(in_events),
        "collections": _scores(verdicts[is_pure], truth[is_pure].argmax(axis=1), labels),
    }


def _scores(probabilities: Floats, truth: Indices, labels: Sequence[str]) -> dict[str, Any]:
    """Over the rows that have an answer. The confusion matrix has a row per true label."""
    from sklearn.metrics import average_precision_score

    has_answer = ~np.isnan(probabilities[:, 0])
    probabilities, truth = probabilities[has_answer], truth[has_answer]
    confusion = np.zeros((len(labels), len(labels)), int)
    np.add.at(confusion, (truth, probabilities.argmax(axis=1)), 1)
    precisions = {
        labels[label]: round(average_precision_score(truth == label, probabilities[:, label]), 4)
        for label in np.unique(truth)
    }
    return {
        "count": len(truth),
        "accuracy": round(float(confusion.trace() / len(truth)), 4) if precisions else None,
        "average_precision": round(fmean(precisions.values()), 4) if precisions else None,
        "average_precisions": precisions,
        "confusion": confusion.tolist(),
    }
