"""Score summaries and event boundaries against ground truth."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import mean
from typing import Any

from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import ImageNames, Truth
from stillery.support.metrics import CUTOFFS, boundary_f1, summary_scores

_SHORT_NAMES = {"precision": "P", "cluster_recall": "CR", "f1": "F1"}


def score_run(run: Mapping[str, Sequence[str]], truth: Truth) -> dict[str, Any]:
    """P@X, CR@X and F1@X per topic and their means. A topic that the run lacks scores 0."""
    if run and not run.keys() & truth.keys():
        raise UsageError(
            f"The run's topics ({', '.join(list(run)[:5])}) are not those of the ground truth "
            f"({', '.join(list(truth)[:5])})."
        )
    ranked = {}
    for topic, clusters in truth.items():
        relevant = ImageNames(clusters)
        ranked[topic] = [relevant.find(image) or "" for image in run.get(topic, [])]
    topics = {
        topic: {
            f"{_SHORT_NAMES[name]}@{cutoff}": value
            for cutoff in CUTOFFS
            for name, value in summary_scores(ranked[topic], clusters, cutoff).items()
        }
        for topic, clusters in truth.items()
    }
    names = next(iter(topics.values()))
    means = {name: mean(scores[name] for scores in topics.values()) for name in names}
    return {"topics": topics, "mean": means}


def score_events(
    events: Sequence[Mapping[str, Any]], labels: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    """Compare boundaries among the labelled frames, in the order of the labels."""
    event_of = {key: event["event_id"] for event in events for key in event["keys"]}
    names = ImageNames(event_of)
    keys = ((names.find(path, in_any_folder=True), label) for path, label in labels)
    pairs = [(event_of[key], label) for key, label in keys if key]
    if not pairs:
        raise UsageError("None of the labelled pictures is in the store.")
    found, truth = (
        [index for index, (a, b) in enumerate(pairwise(column), 1) if a != b]
        for column in zip(*pairs, strict=True)
    )
    counts = {"frames": len(pairs), "found": len(found), "true": len(truth)}
    return {"boundary_f1": boundary_f1(found, truth), **counts}
