"""The parts of a classifier. Each is plain arrays once fitted, and predicts with numpy alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stillery.recognition.zero_shot import ODDS_PER_COSINE
from stillery.support.arrays import Floats, Indices

Tensors = Mapping[str, NDArray[Any]]

# These are fitted and applied on workers, so a classifier is handed their raw odds.
# Each has a version. Raise it when the features change, so that old ones and old models go unused.
CLIP_PARTS = {"sound": 1, "motion": 1}
# The half of the looks that comes from descriptions. It is linear in the embedding too.
TEXT = "text"

SEED = 0
_TREES = 100
_MOST_LEAVES = 256
# Keeps a class that no tree votes for possible.
_LEAST_VOTE = 0.02
# About the log odds that a margin of 1 is worth, which is where calibration starts from.
_ODDS_PER_MARGIN = 3


@dataclass(frozen=True)
class Part:
    """`fit(features, labels, weights, class_count)` gives arrays, and `score` raw log odds.

    A row of features that is all NaN is one that the part has nothing for, and neither sees it.
    """

    fit: Callable[[Floats, Indices, Floats, int], Tensors]
    score: Callable[[Tensors, Floats], Floats]
    # The most that it may weigh in a fusion that could not be tested on other occasions.
    untested_weight: float = np.inf


def capture_features(day_of_year: Floats, hour: Floats, *camera_settings: Floats) -> Floats:
    """Each cycle is given twice, so that one split can span New Year or midnight."""
    cycles = (day_of_year, (day_of_year + 183) % 366, hour, (hour + 12) % 24)
    return np.column_stack([*cycles, *camera_settings]).astype(np.float32)


def zero_shot(descriptions: Floats) -> Tensors:
    slopes = descriptions * ODDS_PER_COSINE / _ODDS_PER_MARGIN
    return {"slopes": slopes, "offsets": np.zeros(len(slopes))}


def described(descriptions: Floats) -> Part:
    return Part(partial(_fit_text, descriptions), _score_svm)


def _fit_text(
    descriptions: Floats, embeddings: Floats, _labels: Indices, weights: Floats, _classes: int
) -> Tensors:
    """Some texts are nearer to every picture than others, and examples show by how much."""
    slopes = zero_shot(descriptions)["slopes"]
    return {"slopes": slopes, "offsets": -slopes @ np.average(embeddings, axis=0, weights=weights)}


def _fit_svm(embeddings: Floats, labels: Indices, weights: Floats, classes: int) -> Tensors:
    from sklearn.svm import LinearSVC

    # Embeddings fill a narrow cone, whose width depends on the model and on the photos.
    centre = np.average(embeddings, axis=0, weights=weights)
    spread = max(np.linalg.norm(embeddings - centre, axis=1).mean(), 1e-6)
    svm = LinearSVC(dual=False, random_state=SEED)
    svm.fit((embeddings - centre) / spread, labels, sample_weight=weights)
    sides = np.array([-1, 1]) if len(svm.classes_) == 2 else np.ones(1)
    slopes, offsets = np.zeros((classes, len(centre))), np.full(classes, -1.0)
    slopes[svm.classes_] = sides[:, None] * svm.coef_ / spread
    offsets[svm.classes_] = sides * svm.intercept_
    return {"slopes": slopes, "offsets": offsets - slopes @ centre}


def _score_svm(svm: Tensors, embeddings: Floats) -> Floats:
    odds: Floats = _ODDS_PER_MARGIN * (embeddings @ svm["slopes"].T + svm["offsets"])
    return odds


def _fit_forest(features: Floats, labels: Indices, weights: Floats, classes: int) -> Tensors:
    """Gaps are filled with values drawn from other photos, so that a gap itself says nothing."""
    from sklearn.ensemble import RandomForestClassifier

    random = np.random.default_rng(SEED)
    filled, stand_ins = np.nan_to_num(features), np.zeros((_TREES, features.shape[1]), np.float32)
    for column, is_gap in enumerate(np.isnan(features).T):
        if len(known := features[~is_gap, column]):
            filled[is_gap, column] = random.choice(known, is_gap.sum())
            stand_ins[:, column] = random.choice(known, _TREES)
    forest = RandomForestClassifier(
        _TREES, max_features=0.5, max_leaf_nodes=_MOST_LEAVES, random_state=SEED
    ).fit(filled, labels, sample_weight=weights)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [
        np.column_stack([tree.children_left, tree.children_right]) + root
        for tree, root in zip(trees, roots, strict=True)
    ]
    shares = np.concatenate([tree.value[:, 0] for tree in trees])
    # A class that had no metadata is neither favoured nor ruled out.
    votes = np.full((len(shares), classes), 1 / classes, np.float32)
    votes[:, forest.classes_] = shares * len(forest.classes_) / classes
    return {
        "roots": roots,
        "children": np.concatenate(children).astype(np.int32),
        "columns": np.concatenate([tree.feature for tree in trees]).astype(np.int8),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "votes": votes,
        "stand_ins": stand_ins,
    }


def _score_forest(forest: Tensors, features: Floats) -> Floats:
    """Each tree fills a gap with another value, so the forest averages over what it might be."""
    columns, is_gap = forest["columns"], np.isnan(features)
    votes = np.zeros((len(features), forest["votes"].shape[1]))
    for root, stand_ins in zip(forest["roots"], forest["stand_ins"], strict=True):
        filled = np.where(is_gap, stand_ins, features)
        nodes, rows = np.full(len(features), root), np.arange(len(features))
        while len(rows := rows[columns[nodes[rows]] >= 0]):
            at = nodes[rows]
            goes_right = filled[rows, columns[at]] > forest["thresholds"][at]
            nodes[rows] = forest["children"][at, goes_right.astype(np.intp)]
        votes += forest["votes"][nodes]
    odds: Floats = np.log(votes / len(forest["roots"]) + _LEAST_VOTE)
    return odds


PARTS = {
    "looks": Part(_fit_svm, _score_svm),
    # Within one album the date alone gives the label away.
    "metadata": Part(_fit_forest, _score_forest, untested_weight=0.4),
}
