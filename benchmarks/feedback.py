"""How much of a summary's error a simulated user removes, on the months of `summaries.py`.

In each round the user goes through the undecided frames, keeps those that are relevant and of a new
occasion, and drops the rest. Nothing is added. The summary after the last round is scored as it
is, with its unseen frames. A month's hardest topics are the third with the lowest automatic F1@10.
Needs STILLERY_DATA.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from stillery.commands.query import querying
from stillery.summaries.corrected import REFILLS, corrected_summary, decide
from stillery.summaries.topics import Topic
from stillery.support.metrics import summary_scores
from summaries import months

COUNT, ROUNDS = 10, 3
KINDS = {
    "with a location": lambda scene: Topic(places=[scene], locations=[scene]),
    "text alone": lambda scene: Topic(text=[scene]),
}


def f1_by_round(ask, topic, clusters, refill):
    decisions = ask.library.tables.location / "decisions"
    decisions.clear()
    covered, scores = set(), []
    for round_number in range(ROUNDS + 1):
        frames = corrected_summary(ask, topic, COUNT, refill)["frames"]
        scores.append(summary_scores([frame["key"] for frame in frames], clusters, COUNT)["f1"])
        for frame in frames:
            if round_number < ROUNDS and not frame["is_kept"]:
                new = set(clusters.get(frame["key"], ())) - covered
                covered |= new
                decide(ask, topic, "keep" if new else "drop", frame["frame_id"])
    decisions.clear()
    return scores


def measure(stores, refills=REFILLS):
    found = defaultdict(list)
    for store, truth in stores:
        with querying(store, COUNT, None, {}, has_text=True) as ask:
            for kind, topic_of in KINDS.items():
                for refill in refills:
                    topics = [f1_by_round(ask, topic_of(s), truth[s], refill) for s in truth]
                    topics.sort(key=lambda scores: scores[0])
                    found[kind, refill, "hardest"] += topics[: len(topics) // 3]
                    found[kind, refill, "all"] += topics
    return {name: [mean(one) for one in zip(*some, strict=True)] for name, some in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22])
    parser.add_argument("--keep", type=Path, help="work here, and reuse its stores next time")
    parser.add_argument("--photos", choices=["views", "grey", "plain"], default="views")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = options.keep or Path(temporary)
        scratch.mkdir(exist_ok=True)
        found = measure(months(options.seeds, scratch, options.photos))
    for name, scores in found.items():
        removed = (scores[-1] - scores[0]) / max(1 - scores[0], 1e-9)
        by_round = " ".join(f"{score:.3f}" for score in scores)
        print(f"{', '.join(name):38} F1@10 {by_round}  error removed {removed:.0%}")


if __name__ == "__main__":
    main()
