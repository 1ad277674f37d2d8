"""Train a model on labelled files, or make one of descriptions alone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from stillery.classifiers.classifier import (
    Classifier,
    Examples,
    Fitter,
    HeldOut,
    NothingToLearnError,
    fitter,
    train,
)
from stillery.classifiers.clip_tasks import Options
from stillery.classifiers.clips import SUITS, ClipParts
from stillery.classifiers.descriptions import embedded, listed_texts, texts_by_label
from stillery.classifiers.fusion import Fusion
from stillery.classifiers.labelled import labelled_windows
from stillery.classifiers.options import TrainingSpec
from stillery.classifiers.parts import CLIP_PARTS, PARTS, SEED, TEXT, described, zero_shot
from stillery.classifiers.report import cross_validated
from stillery.classifiers.saved import Model, read_network, write_model
from stillery.classifiers.scoring import features_of, read_frames
from stillery.classifiers.windows import IS_CLIP, SOUND_DAY
from stillery.engine.store import Snapshot, as_arrow, as_frame, every_file
from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import folded, read_grouped_labels
from stillery.frames.tables import FRAMES
from stillery.ingest.records import File
from stillery.ingest.staging import Row
from stillery.ingest.tables import ASSETS
from stillery.recognition.models import Models
from stillery.storage.location import Location
from stillery.support.arrays import Indices

LEAST_FILES = 3
MOST_LABELS = 200
MOST_FRAMES = 20_000
# A worker holds the sound or motion of all of them while it fits.
MOST_WINDOWS = 3_000


def train_model(models: Models, source: Location, spec: TrainingSpec) -> dict[str, Any]:
    store = models.tables.location
    classifier, content_ids, report = (
        _from_examples(models, source, spec, spec.labels)
        if spec.labels
        else _from_descriptions(models, spec)
    )
    report = {"name": spec.name, "labels": classifier.labels, **report}
    # Notes may name a file, and a model outlasts `forget`.
    kept = {name: value for name, value in report.items() if name != "notes"}
    write_model(store, Model(spec.name, models.recipe, classifier, content_ids, kept))
    return report


def _from_descriptions(models: Models, spec: TrainingSpec) -> tuple[Classifier, list[str], Row]:
    labels = sorted({folded(label): label for label, _ in reversed(spec.texts)}.values())
    if not 2 <= len(labels) <= MOST_LABELS:
        raise UsageError(
            f"Give a labels file, or describe 2 to {MOST_LABELS} classes, as in "
            "--describe 'fight=people fighting' --describe 'other=people going about their day'."
        )
    texts = texts_by_label(spec.texts, labels)
    parts = {TEXT: zero_shot(embedded(models, labels, texts))}
    report = {
        "descriptions": texts,
        "examples": dict.fromkeys(labels, 0),
        "folds": 0,
        **dict.fromkeys(("accuracy", "average_precision", "confusion", "fusion")),
        "parts": {},
        "notes": ["It goes by descriptions alone, so it is untested, and judges no sound files."],
    }
    return Classifier(labels, parts, Fusion(np.ones(1), np.ones((1, len(labels))))), [], report


def _from_examples(
    models: Models, source: Location, spec: TrainingSpec, file: File
) -> tuple[Classifier, list[str], Row]:
    tables = models.tables
    start = read_network(tables.location, spec.start_from) if spec.start_from else None
    clips = ClipParts.of(tables, source, models.settings, models.cluster)
    keys = tables.read(ASSETS, ["key"])["key"].to_list()
    usable = clips.windows if spec.uses("sound") else clips.windows.drop_nulls("looks_id")
    labelled, unusable = labelled_windows(read_grouped_labels(file), keys, usable)
    labels = _checked_labels(labelled)
    texts = texts_by_label([*spec.texts, *listed_texts(file)], labels)
    clip_parts = [
        part
        for part in CLIP_PARTS
        if spec.uses(part) and labelled.filter(SUITS[part])["label"].n_unique() > 1
    ]
    if start and "motion" not in clip_parts:
        raise UsageError("To start from a motion network, at least two classes need videos.")
    chosen = _sampled(labelled, MOST_FRAMES // len(labels))
    if clip_parts:
        windows = _sampled(chosen.filter(IS_CLIP), MOST_WINDOWS // len(labels))
        chosen = pl.concat([chosen.filter(~IS_CLIP), windows])
    chosen, examples = _examples(tables, chosen, labels, spec)

    fitters: dict[str, Fitter] = {}
    if "looks" in examples.features and chosen["looks_id"].is_not_null().any():
        fitters[TEXT] = fitter(
            described(embedded(models, labels, texts)), examples.features["looks"]
        )
    options, unread = Options(spec.ivector_size, start, spec.freeze), set[str]()
    for part in clip_parts:
        fitters[part], failed = clips.fitter(part, chosen, options)
        unread |= failed
    unread_note = (
        f"{len(unread):,} originals, such as {min(unread, default='')!r}, have changed or could "
        "not be read, so their sound and motion were left out. `--source` says where they are."
    )
    try:
        classifier, held_out = train(examples, labels, fitters)
    except NothingToLearnError:
        problem = "None of the parts has anything to go by in two or more of the classes."
        raise UsageError(f"{problem} {unread_note}" if unread else problem) from None
    photo_parts = ["metadata"] if chosen["start_s"].has_nulls() else []
    notes = list(_notes(labels, held_out, spec.parts or photo_parts + clip_parts))
    if unread:
        notes.append(unread_note)
    if unusable:
        notes.append(f"{unusable:,} labelled files have nothing usable, and were left out.")
    if left_out := labelled.height - chosen.height:
        notes.append(f"{left_out:,} frames or windows of the largest classes were left out.")
    weights = zip(classifier.parts, classifier.fusion.weights.round(3).tolist(), strict=True)
    report = {
        "descriptions": texts,
        "examples": dict(chosen.group_by("label").agg(pl.n_unique("key")).sort("label").rows()),
        "folds": len(np.unique(held_out.folds)),
        **cross_validated(examples, held_out, _numbers(chosen["event_id"]), labels),
        "weights": {part: dict(zip(labels, values, strict=True)) for part, values in weights},
        "notes": notes,
    }
    return classifier, sorted(set(chosen["picture_id"])), report


def _examples(
    tables: Snapshot, chosen: pl.DataFrame, labels: list[str], spec: TrainingSpec
) -> tuple[pl.DataFrame, Examples]:
    """The rows in the order in which they were taken, and what the frames say of them."""
    days = {day: tables.files(FRAMES)[day] for day in chosen["day"].unique() if day != SOUND_DAY}
    frames = read_frames(tables.location, every_file(days), as_arrow(chosen))
    # A modification time says nothing of the order, and would differ in a copy of the archive.
    taken = pl.when(pl.col("time_known") != "none").then("local_time")
    chosen = chosen.with_columns(as_frame(frames.select(["time_known", "local_time"])))
    chosen = chosen.with_row_index().sort(taken.min().over("key"), "key", "window_id")
    features = features_of(frames.take(chosen["index"].to_numpy()))
    if not spec.parts:
        # A clip's date is often that of its cutting, which may be done one class at a time.
        features["metadata"][chosen.select(IS_CLIP).to_series().to_numpy()] = np.nan
    return chosen, Examples(
        {name: features[name] for name in PARTS if spec.uses(name)},
        labels=chosen["label"].replace_strict(labels, range(len(labels))).to_numpy(),
        files=_numbers(chosen["key"]),
        collections=_numbers(chosen["collection"]),
    )


def _checked_labels(labelled: pl.DataFrame) -> list[str]:
    counts = dict(labelled.group_by("label").agg(pl.n_unique("key")).sort("label").rows())
    if len(counts) < 2:
        found = f"only one class, {next(iter(counts))!r}" if counts else "no usable picture or clip"
        raise UsageError(
            f"The labels name {found}. Training needs at least two classes, so label some "
            "counter-examples too, as `other` for instance."
        )
    if len(counts) > MOST_LABELS:
        raise UsageError(f"There are {len(counts):,} different labels. The limit is {MOST_LABELS}.")
    if few := [f"{label!r} has {count}" for label, count in counts.items() if count < LEAST_FILES]:
        raise UsageError(
            f"Too few examples: {', '.join(few[:10])}. Each label needs at least {LEAST_FILES} "
            "different pictures or clips, and 20 or more are better."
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


def _notes(labels: Sequence[str], held_out: HeldOut, tried: Iterable[str]) -> Iterator[str]:
    if lone := ", ".join(repr(labels[label]) for label in held_out.lone_classes):
        yield (
            f"There is a single collection each of {lone}, which was cut into stretches to be "
            "tested. If its files are of one occasion, these scores are too high: label another "
            "occasion, or tell them apart in a `group` column."
        )
    for part in tried:
        if part not in held_out.parts:
            yield f"Fewer than two classes have {part} to go by, so it is not used."
