"""Train a model on labelled files, and report how it does on collections that it has not seen."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl

from stillery.analysis.classifier import Examples, HeldOut, train
from stillery.analysis.events import Floats
from stillery.analysis.fusion import means, with_collections
from stillery.analysis.parts import SEED
from stillery.analysis.relevance import Indices
from stillery.errors import UsageError
from stillery.features.recipe import Recipe
from stillery.jobs.classify import features_of, read_frames
from stillery.query.benchmark_files import read_grouped_labels
from stillery.query.classify import frames_of_files
from stillery.query.labelled import labelled_frames
from stillery.query.records import File
from stillery.store.classifiers import Model, check_name, write_model
from stillery.store.schemas import ASSETS, FRAMES
from stillery.store.store import Snapshot, as_arrow, as_frame

LEAST_FILES = 3
MOST_LABELS = 200
MOST_FRAMES = 20_000


def train_model(tables: Snapshot, recipe: Recipe, name: str, file: File) -> dict[str, Any]:
    check_name(name)
    keys = tables.read(ASSETS, ["key"])["key"].to_list()
    labelled, unusable = labelled_frames(read_grouped_labels(file), keys, frames_of_files(tables))
    labels = _checked_labels(labelled)
    chosen = _sampled(labelled, MOST_FRAMES // len(labels))
    days = [tables.files(FRAMES)[day] for day in chosen["day"].unique()]
    frames = read_frames(tables.location, days, as_arrow(chosen)["frame_id"])
    # A modification time says nothing of the order, and would differ in a copy of the archive.
    taken = pl.when(pl.col("time_known") != "none").then("local_time")
    chosen = chosen.with_columns(as_frame(frames.select(["time_known", "local_time"])))
    chosen = chosen.with_row_index().sort(taken.min().over("key"), "key", "frame_id")
    examples = Examples(
        features_of(frames.take(chosen["index"].to_numpy())),
        labels=chosen["label"].replace_strict(labels, range(len(labels))).to_numpy(),
        files=_numbers(chosen["key"]),
        collections=_numbers(chosen["collection"]),
    )
    classifier, held_out = train(examples, labels)
    weights = zip(classifier.parts, classifier.fusion.weights.round(3).tolist(), strict=True)
    report = {
        "name": name,
        "labels": labels,
        "examples": dict(chosen.group_by("label").agg(pl.n_unique("key")).sort("label").rows()),
        "folds": len(np.unique(held_out.folds)),
        **_cross_validated(examples, held_out, _numbers(chosen["event_id"]), labels),
        "weights": {part: dict(zip(labels, values, strict=True)) for part, values in weights},
        "notes": list(_notes(labels, held_out, unusable, labelled.height - chosen.height)),
    }
    content_ids = sorted(set(chosen["content_id"]))
    write_model(tables.location, Model(name, recipe, classifier, content_ids, report))
    return report


def _checked_labels(labelled: pl.DataFrame) -> list[str]:
    counts = dict(labelled.group_by("label").agg(pl.n_unique("key")).sort("label").rows())
    if len(counts) < 2:
        found = (
            f"only one class, {next(iter(counts))!r}" if counts else "no usable picture or video"
        )
        raise UsageError(
            f"The labels name {found}. Training needs at least two classes, so label some "
            "counter-examples too, as `other` for instance."
        )
    if len(counts) > MOST_LABELS:
        raise UsageError(f"There are {len(counts):,} different labels. The limit is {MOST_LABELS}.")
    if few := [f"{label!r} has {count}" for label, count in counts.items() if count < LEAST_FILES]:
        raise UsageError(
            f"Too few examples: {', '.join(few[:10])}. Each label needs at least {LEAST_FILES} "
            "different pictures or videos, and 20 or more are better."
        )
    return list(counts)


def _sampled(labelled: pl.DataFrame, most_per_label: int) -> pl.DataFrame:
    """Every file gives one frame before any gives a second."""
    shuffled = labelled.sample(fraction=1, shuffle=True, seed=SEED)
    in_turn = shuffled.sort(pl.row_index().over("key"), maintain_order=True)
    return in_turn.filter(pl.row_index().over("label") < most_per_label)


def _numbers(names: pl.Series) -> Indices:
    """From 0, in order of appearance."""
    distinct = names.unique(maintain_order=True)
    return names.replace_strict(distinct, range(len(distinct))).to_numpy()


def _cross_validated(
    examples: Examples, held_out: HeldOut, events: Indices, labels: Sequence[str]
) -> dict[str, Any]:
    first = np.unique(examples.files, return_index=True)[1]

    def per_file(probabilities: Floats) -> dict[str, Any]:
        return _scores(means(probabilities, examples.files), examples.labels[first], labels)

    def within_folds(groups: Indices) -> Indices:
        pairs = np.column_stack([groups, held_out.folds])
        return np.unique(pairs, axis=0, return_inverse=True)[1]

    in_events, _ = with_collections(held_out.fused, examples.files, within_folds(events))
    collections = within_folds(examples.collections)[first]
    truth = means(np.eye(len(labels))[examples.labels[first]], collections)
    verdicts = means(means(held_out.fused, examples.files), collections)
    fusion = per_file(held_out.fused)
    return {
        **{name: fusion[name] for name in ("accuracy", "average_precision", "confusion")},
        "parts": {name: per_file(values) for name, values in held_out.parts.items()},
        "fusion": fusion,
        "with_events": per_file(in_events),
        "collections": _scores(verdicts, truth.argmax(axis=1), labels),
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


def _notes(labels: Sequence[str], held_out: HeldOut, unusable: int, left_out: int) -> Iterator[str]:
    if lone := ", ".join(repr(labels[label]) for label in held_out.lone_classes):
        yield (
            f"There is a single collection each of {lone}, which was cut into stretches to be "
            "tested. If its files are of one occasion, these scores are too high: label another "
            "occasion, or tell them apart in a `group` column."
        )
    if "metadata" not in held_out.parts:
        yield "Fewer than two classes have capture metadata, so it is not used."
    if unusable:
        yield f"{unusable:,} labelled files have no usable picture, and were left out."
    if left_out:
        yield f"{left_out:,} frames of the largest classes were left out, at random."
