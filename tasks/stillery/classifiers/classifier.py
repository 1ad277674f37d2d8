"""A classifier is a set of named parts and their fusion. Training cross-validates it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stillery.classifiers.fusion import Fusion, fit_fusion
from stillery.classifiers.parts import CLIP_PARTS, PARTS, TEXT, Part, Tensors
from stillery.support.arrays import Floats, Indices

# For each part, a row per item. The row is all NaN where the part has nothing to go by.
Features = Mapping[str, Floats]

FOLDS = 5
# Descriptions read the embedding that the looks read, so they mostly repeat its evidence.
_USUAL_WEIGHTS = {TEXT: 0.25}


@dataclass(frozen=True)
class Classifier:
    labels: list[str]
    parts: dict[str, Tensors]
    fusion: Fusion

    def probabilities(self, features: Features) -> Floats:
        return self.fusion.fused(np.stack([self._odds(name, features) for name in self.parts]))

    def _odds(self, name: str, features: Features) -> Floats:
        if name in CLIP_PARTS:
            return features[name]
        kind = "looks" if name == TEXT else name
        return _score(PARTS[kind], self.parts[name], features[kind], len(self.labels))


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


@dataclass(frozen=True)
class Fitted:
    """A part, unless it had too little to learn from, and its raw odds for the held-out rows."""

    tensors: Tensors | None
    odds: Floats


@dataclass(frozen=True)
class Trial:
    """Fit a part to the `kept` rows, and score the `held` ones."""

    labels: Indices
    files: Indices
    classes: int
    kept: Indices
    held: Indices

    def without_answers(self) -> Fitted:
        return Fitted(None, np.full((len(self.held), self.classes), np.nan))


Fitter = Callable[[Sequence[Trial]], Sequence[Fitted]]


class NothingToLearnError(ValueError):
    """No part has features of two classes."""


def train(
    examples: Examples, labels: list[str], fitters: Mapping[str, Fitter] | None = None
) -> tuple[Classifier, HeldOut]:
    """There is a part for each of the examples' features, and for each of the further `fitters`."""
    classes = len(labels)
    groups, lone_classes = _cut_lone_collections(examples, classes)
    folds = assign_folds(examples.labels, groups)
    rows, trial = np.arange(len(folds)), partial(Trial, examples.labels, examples.files, classes)
    trials = [trial(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]
    local = {name: fitter(PARTS[name], values) for name, values in examples.features.items()}
    parts, scores = {}, {}
    for name, fit in {**local, **(fitters or {})}.items():
        whole, *tried = fit([trial(rows, rows[:0]), *trials])
        if whole.tensors:
            parts[name], scores[name] = whole.tensors, np.empty((len(rows), classes))
            for one, fitted in zip(trials, tried, strict=True):
                scores[name][one.held] = fitted.odds
    if not parts:
        raise NothingToLearnError

    def fuse(names: Sequence[str], kept: Indices) -> Fusion:
        most = [
            PARTS[name].untested_weight if lone_classes and name in PARTS else np.inf
            for name in names
        ]
        usual = [_USUAL_WEIGHTS.get(name, 1.0) for name in names]
        truth, odds = examples.labels[kept], np.stack([scores[name][kept] for name in names])
        return fit_fusion(odds, truth, balanced(examples.files[kept], truth), most, usual)

    def tested(names: Sequence[str]) -> Floats:
        odds, fused = np.stack([scores[name] for name in names]), np.empty((len(rows), classes))
        for one in trials:
            fused[one.held] = fuse(names, one.kept).fused(odds[:, one.held])
        fused[np.isnan(odds).all(axis=(0, 2))] = np.nan
        return fused

    alone = {name: tested([name]) for name in parts}
    if TEXT in parts and "looks" in parts:
        alone["looks"] = tested(["looks", TEXT])
    fused = np.nan_to_num(tested(list(parts)), nan=1 / classes)
    classifier = Classifier(labels, parts, fuse(list(parts), rows))
    return classifier, HeldOut(alone, fused, folds, lone_classes)


def fitter(part: Part, features: Floats) -> Fitter:
    def fit(trial: Trial) -> Fitted:
        rows = trial.kept[~np.isnan(features[trial.kept]).all(axis=1)]
        if len(np.unique(labels := trial.labels[rows])) < 2:
            return trial.without_answers()
        weights = balanced(trial.files[rows], labels)
        tensors = part.fit(features[rows], labels, weights, trial.classes)
        return Fitted(tensors, _score(part, tensors, features[trial.held], trial.classes))

    return lambda trials: list(map(fit, trials))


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


def balanced(files: Indices, labels: Indices) -> Floats:
    """Files weigh alike within a class, and so do classes: what was labelled is no fair sample."""
    weights = 1 / np.bincount(files)[files]
    per_class = np.bincount(labels, weights)
    evened: Floats = weights / per_class[labels] * per_class[per_class > 0].mean()
    return evened


def _score(part: Part, tensors: Tensors, features: Floats, classes: int) -> Floats:
    scores = np.full((len(features), classes), np.nan)
    if (has_features := ~np.isnan(features).all(axis=1)).any():
        scores[has_features] = part.score(tensors, features[has_features])
    return scores
