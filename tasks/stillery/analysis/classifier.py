"""A classifier is a set of named parts and their fusion. Training cross-validates it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stillery.analysis.events import Floats
from stillery.analysis.fusion import Fusion, fit_fusion
from stillery.analysis.parts import PARTS, Tensors
from stillery.analysis.relevance import Indices

# For each part, a row per item. The row is all NaN where the part has nothing to go by.
Features = Mapping[str, Floats]

FOLDS = 5


@dataclass(frozen=True)
class Classifier:
    labels: list[str]
    parts: dict[str, Tensors]
    fusion: Fusion

    def probabilities(self, features: Features) -> Floats:
        scores = [
            _score(name, tensors, features[name], len(self.labels))
            for name, tensors in self.parts.items()
        ]
        return self.fusion.fused(np.stack(scores))


@dataclass(frozen=True)
class Examples:
    """Rows in the order in which they were taken. Everything is numbered from 0, without gaps."""

    features: Features
    labels: Indices
    files: Indices
    collections: Indices


@dataclass(frozen=True)
class HeldOut:
    """Each row's probabilities, from parts and a fusion that were fitted on the other folds."""

    parts: dict[str, Floats]
    fused: Floats
    folds: Indices
    # Classes whose only collection had to be cut.
    lone_classes: list[int]


def train(examples: Examples, labels: list[str]) -> tuple[Classifier, HeldOut]:
    classes = len(labels)
    groups, lone_classes = _cut_lone_collections(examples, classes)
    folds = assign_folds(examples.labels, groups)
    everything = np.arange(len(folds))
    splits = [(everything[folds != fold], everything[folds == fold]) for fold in np.unique(folds)]
    fitted = {name: _fit(name, examples, everything, classes) for name in examples.features}
    parts = {name: tensors for name, tensors in fitted.items() if tensors}

    scores = np.empty((len(parts), len(folds), classes))
    for kept, held in splits:
        for number, name in enumerate(parts):
            tensors = _fit(name, examples, kept, classes)
            scores[number, held] = _score(name, tensors, examples.features[name][held], classes)

    def fuse(rows: Indices) -> Fusion:
        most = [PARTS[name].untested_weight if lone_classes else np.inf for name in parts]
        return fit_fusion(scores[:, rows], examples.labels[rows], _weights(examples, rows), most)

    calibrated, fused = np.empty_like(scores), np.empty_like(scores[0])
    for kept, held in splits:
        fusion = fuse(kept)
        calibrated[:, held] = fusion.calibrated(scores[:, held])
        fused[held] = fusion.fused(scores[:, held])
    held_out = HeldOut(dict(zip(parts, calibrated, strict=True)), fused, folds, lone_classes)
    return Classifier(labels, parts, fuse(everything)), held_out


def assign_folds(labels: Indices, groups: Indices) -> Indices:
    """Whole groups, largest first, each into the fold that has least of its classes so far."""
    groups = np.unique(groups, return_inverse=True)[1]
    shares = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(shares, (groups, labels), 1 / np.bincount(labels)[labels])
    held, fold_of = np.zeros((FOLDS, shares.shape[1])), np.empty(len(shares), np.intp)
    for group in np.argsort(-shares.sum(axis=1), kind="stable"):
        fold_of[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[fold_of[group]] += shares[group]
    return fold_of[groups]


def _cut_lone_collections(examples: Examples, classes: int) -> tuple[Indices, list[int]]:
    """A class's only collection cannot be held out, so its files are cut into stretches of time."""
    groups, lone_classes = examples.collections.copy(), []
    for label in range(classes):
        rows = examples.labels == label
        if len(np.unique(examples.collections[rows])) == 1:
            order = np.unique(examples.files[rows], return_inverse=True)[1]
            groups[rows] = groups.max() + 1 + order * FOLDS // (order.max() + 1)
            lone_classes.append(label)
    return groups, lone_classes


def _weights(examples: Examples, rows: Indices) -> Floats:
    """Files weigh alike within a class, and so do classes: what was labelled is no fair sample."""
    files, labels = examples.files[rows], examples.labels[rows]
    weights = 1 / np.bincount(files)[files]
    per_class = np.bincount(labels, weights)
    balanced: Floats = weights / per_class[labels] * per_class[per_class > 0].mean()
    return balanced


def _fit(name: str, examples: Examples, rows: Indices, classes: int) -> Tensors | None:
    features = examples.features[name]
    rows = rows[~np.isnan(features[rows]).all(axis=1)]
    if len(np.unique(labels := examples.labels[rows])) < 2:
        return None
    return PARTS[name].fit(features[rows], labels, _weights(examples, rows), classes)


def _score(name: str, tensors: Tensors | None, features: Floats, classes: int) -> Floats:
    scores = np.full((len(features), classes), np.nan)
    if tensors:
        has_features = ~np.isnan(features).all(axis=1)
        scores[has_features] = PARTS[name].score(tensors, features[has_features])
    return scores
