"""Learn a topic's weights, window and thresholds from labelled days."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import mean
from typing import Any

import polars as pl

from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import ImageNames, read_image_ids, read_truth, topic_id
from stillery.ingest.records import File
from stillery.search.library import Library
from stillery.summaries.evidence import Evidence
from stillery.summaries.summarize import Method, choose
from stillery.summaries.topics import Topic
from stillery.support.metrics import summary_scores

_WEIGHTS = (0, 0.5, 1, 2, 4, 8)
_CHOICES = {
    "window": (1, 3, 5, 7, 11),
    "quality_percentile": (0, 10, 35, 50),
    "tolerance": (-1, 0, 1, 2, 4),
    "candidates": (50, 100, 200, 400),
}
_PASSES = 2
_HOLD_OUT_EVERY = 3


def relevant_keys(
    library: Library, topics: list[Topic], wanted_id: str | None, truth: File, ids: File | None
) -> tuple[Topic, dict[str, set[str]]]:
    """The topic to tune, and the clusters of each key that the ground truth has for it."""
    if len(topics) > 1:
        raise UsageError("The file has several topics. Choose one with --topic-id.")
    by_topic = read_truth(truth)
    name = topic_id(str(wanted_id or topics[0].id))
    if name not in by_topic and (wanted_id or len(by_topic) > 1):
        raise UsageError(
            f"The ground truth has no topic {name}. Choose one of {', '.join(list(by_topic)[:20])} "
            "with --topic-id."
        )
    name = name if name in by_topic else next(iter(by_topic))
    paths = {own_id: path for path, own_id in (read_image_ids(ids) if ids else {}).items()}
    names = ImageNames(library.frames["key"])
    keys = ((names.find(paths.get(image, image)), some) for image, some in by_topic[name].items())
    topic = (
        topics[0] if topic_id(topics[0].id) == name else topics[0].model_copy(update={"id": name})
    )
    return topic, {key: clusters for key, clusters in keys if key}


def tune_topic(
    evidence: Evidence, clusters_of: Mapping[str, Collection[str]], count: int, method: Method
) -> tuple[Topic, dict[str, Any]]:
    """Search one setting at a time on two days in three, and score the result on the others.

    `clusters_of` gives the clusters of each relevant key.
    """
    days = evidence.frames.filter(pl.col("key").is_in(list(clusters_of)))["day"].unique().sort()
    if len(days) < 2:
        raise UsageError(
            f"Tuning needs relevant frames on two days or more, and the ground truth has "
            f"{len(days)} in this store. Check its topic id and its image ids."
        )
    held_out = days[1::_HOLD_OUT_EVERY].to_list()
    training = [day for day in days if day not in held_out]

    def scorer(some_days: list[str]) -> Any:
        part = replace(evidence, frames=evidence.frames.filter(pl.col("day").is_in(some_days)))
        keys = part.frames["key"]
        truth = {key: clusters_of[key] for key in keys if key in clusters_of}

        def score(topic: Topic, cutoffs: tuple[int, ...] = (count,)) -> float:
            ranked = keys[choose(part, topic, max(cutoffs), method).positions].to_list()
            return mean(summary_scores(ranked, truth, cutoff)["f1"] for cutoff in cutoffs)

        return score

    on_training, on_held_out = scorer(training), scorer(held_out)
    # Two cut-offs give a steadier target than one.
    cutoffs = (count, 2 * count)
    best, best_score = evidence.topic, on_training(evidence.topic, cutoffs)
    for _ in range(_PASSES):
        for update in _updates(evidence):
            weights = best.weights.model_copy(update=update.get("weights", {}))
            candidate = best.model_copy(update=update | {"weights": weights})
            if (score := on_training(candidate, cutoffs)) > best_score:
                best, best_score = candidate, score
    return best, {
        "metric": f"F1@{count}",
        "training_days": training,
        "held_out_days": held_out,
        "training": {"before": on_training(evidence.topic), "after": on_training(best)},
        "held_out": {"before": on_held_out(evidence.topic), "after": on_held_out(best)},
    }


def _updates(evidence: Evidence) -> list[dict[str, Any]]:
    topic = evidence.topic
    # The visual weight sets the scale of the others, so it stays.
    names = [name for name in evidence.parts if name != "visual"]
    names += ["objects"] * bool(topic.objects) + ["people"] * bool(topic.min_people)
    updates: list[dict[str, Any]] = [{"weights": {name: w}} for name in names for w in _WEIGHTS]
    return updates + [{name: value} for name, values in _CHOICES.items() for value in values]
