"""Score summaries and event boundaries against ground truth."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import mean
from typing import Any

from stillery.analysis.metrics import CUTOFFS, boundary_f1, summary_scores
from stillery.errors import UsageError
from stillery.query.benchmark_files import Truth, image_id

_SHORT_NAMES = {"precision": "P", "cluster_recall": "CR", "f1": "F1"}


def score_run(run: Mapping[str, Sequence[str]], truth: Truth) -> dict[str, Any]:
    """P@X, CR@X and F1@X per topic and their means. A topic that the run lacks scores 0."""
    if not run.keys() & truth.keys():
        raise UsageError(
            f"The run's topics ({', '.join(list(run)[:5])}) are not those of the ground truth "
            f"({', '.join(list(truth)[:5])})."
        )
    topics = {
        topic: {
            f"{_SHORT_NAMES[name]}@{cutoff}": value
            for cutoff in CUTOFFS
            for name, value in summary_scores(run.get(topic, []), clusters, cutoff).items()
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
    event_of: dict[str, str | None] = {}
    for event in events:
        for name in map(image_id, event["keys"]):
            event_of[name] = None if name in event_of else event["event_id"]
    pairs = [(event_of[image], label) for image, label in labels if image in event_of]
    if not pairs:
        raise UsageError("None of the labelled pictures is in the store.")
    if any(event is None for event, _ in pairs):
        raise UsageError("Several frames share a labelled file name. Narrow it with `--day`.")
    found, truth = (
        [index for index, (a, b) in enumerate(pairwise(column), 1) if a != b]
        for column in zip(*pairs, strict=True)
    )
    counts = {"frames": len(pairs), "found": len(found), "true": len(truth)}
    return {"boundary_f1": boundary_f1(found, truth), **counts}
