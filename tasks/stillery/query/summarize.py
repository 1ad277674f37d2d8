"""Summaries that are relevant and diverse."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from stillery.analysis import relevance, summaries
from stillery.analysis.events import Floats
from stillery.analysis.relevance import Indices
from stillery.query.evidence import Evidence
from stillery.query.search import results
from stillery.query.topics import Topic

Method = Literal["occasions", "kmeans", "tree"]
METHODS = ("occasions", "kmeans", "tree")

_SMOOTHING_GAP_S = 5 * 60
_OCCASION_GAP_S = 20 * 60
# A long occasion must not crowd out short ones, so each few minutes put up only a few candidates.
_SLOT_S, _PER_SLOT, _MOST_CANDIDATES = 5 * 60, 6, 20_000
# An occasion that falls this far behind the best one is taken for a look-alike.
_LOOK_ALIKE = 4.5
_DETECTED_PER_PLACE = 6
_LIKELY_OBJECT = 0.7
# The published method's settings.
_PAPER_CANDIDATES, _PAPER_QUALITY_PERCENTILE = 400, 35


@dataclass(frozen=True)
class Choice:
    """Positions in the evidence, in summary order."""

    positions: Indices
    scores: Floats
    parts: dict[str, Floats]

    def take(self, order: Indices) -> "Choice":
        parts = {name: part[order] for name, part in self.parts.items()}
        return Choice(self.positions[order], self.scores[order], parts)


def summarize_topic(evidence: Evidence, count: int, method: Method) -> list[dict[str, Any]]:
    topic = evidence.topic
    choice = choose(evidence, topic, count, method)
    found = results(evidence.library, evidence.rows[choice.positions], choice.scores)
    weights, quality = topic.weights.model_dump(), evidence.frames["quality"][choice.positions]
    for index, result in enumerate(found):
        parts = {name: weights[name] * float(part[index]) for name, part in choice.parts.items()}
        if parts:
            parts["neighbours"] = float(choice.scores[index]) - sum(parts.values())
        result["parts"] = {name: round(value, 3) for name, value in parts.items()}
        result |= {"quality": round(quality[index], 3), "topic": topic.id}
    return found


def choose(evidence: Evidence, topic: Topic, count: int, method: Method) -> Choice:
    """`topic` may differ from the evidence's in its weights, window and thresholds."""
    allowed = ~evidence.frames["forbidden"].to_numpy()
    if not allowed.any():
        return Choice(np.array([], np.intp), np.array([]), {})
    percentile = topic.quality_percentile
    if percentile is None:
        percentile = 0 if method == "occasions" else _PAPER_QUALITY_PERCENTILE
    allowed &= relevance.passes_quality(evidence.frames["quality"].to_numpy(), percentile)
    if not evidence.parts:
        return _overview(evidence, np.flatnonzero(allowed), count)

    stream, seconds = (evidence.frames[name].to_numpy() for name in ("stream", "seconds"))
    runs = relevance.number_runs(stream, seconds, _SMOOTHING_GAP_S)
    fused = relevance.fuse(evidence.parts, topic.weights.model_dump())
    everything = Choice(
        np.arange(len(fused)), relevance.smooth(fused, runs, topic.window), evidence.parts
    )
    pool = everything.take(np.flatnonzero(allowed))
    if method == "occasions":
        return _by_occasions(evidence, topic, pool, count)
    return _by_clusters(evidence, topic, pool, count, method)


def _by_clusters(
    evidence: Evidence,
    topic: Topic,
    pool: Choice,
    count: int,
    clustering: Literal["kmeans", "tree"],
) -> Choice:
    pool = pool.take(relevance.top(pool.scores, max(_PAPER_CANDIDATES, 2 * count)))
    if not len(pool.positions):
        return pool
    pool = _with_detections(evidence, topic, pool)
    frames = evidence.frames[pool.positions]
    days = frames["seconds"].to_numpy() / 86400
    time = np.column_stack([(days // 1 - days.min() // 1) / max(np.ptp(days), 1), days % 1])
    blocks = (
        evidence.library.embeddings(evidence.rows[pool.positions]),
        frames["place"].to_dummies().to_numpy(),
        frames["activity"].to_dummies().to_numpy(),
        time,
    )
    features = np.hstack(
        [weight * block for weight, block in zip(topic.cluster_weights, blocks, strict=True)]
    )
    return pool.take(summaries.by_clusters(features, pool.scores, count, clustering))


def _by_occasions(evidence: Evidence, topic: Topic, pool: Choice, count: int) -> Choice:
    frames = evidence.frames.select("stream", "person", "seconds", "quality", "brightness")

    def column(name: str, among: Choice) -> Any:
        return frames[name].to_numpy()[among.positions]

    slots = relevance.number_runs(column("stream", pool), column("seconds", pool) // _SLOT_S, 1)
    pool = pool.take(np.flatnonzero(relevance.ranks_within(slots, pool.scores) < _PER_SLOT))
    pool = pool.take(relevance.top(pool.scores, _MOST_CANDIDATES))
    pool, strength = _matches(evidence, topic, pool)

    in_time = np.lexsort((column("seconds", pool), column("person", pool)))
    pool, strength = pool.take(in_time), strength[in_time]
    occasions = relevance.number_runs(
        column("person", pool), column("seconds", pool), _OCCASION_GAP_S
    )
    kept = summaries.usable(occasions, column("quality", pool), column("brightness", pool))
    order = kept[
        summaries.by_occasions(occasions[kept], strength[kept], column("quality", pool)[kept])
    ]
    if topic.needs_detector:
        order = order[: _DETECTED_PER_PLACE * max(count, 10)]
    pool, occasions, strength = pool.take(order), occasions[order], strength[order]
    if topic.needs_detector:
        before = pool.scores
        pool = _with_detections(evidence, topic, pool)
        needed = [
            pool.parts[name] >= _LIKELY_OBJECT
            for name in ("objects", "people")
            if name in pool.parts
        ]
        kept, strength = np.flatnonzero(np.all(needed, axis=0)), strength + pool.scores - before
        order = kept[
            summaries.by_occasions(occasions[kept], strength[kept], column("quality", pool)[kept])
        ]
        pool, occasions = pool.take(order), occasions[order]
    embeddings = evidence.library.embeddings(evidence.rows[pool.positions[: 100 * count]])
    return pool.take(summaries.without_repeats(embeddings, occasions, count))


def _matches(evidence: Evidence, topic: Topic, pool: Choice) -> tuple[Choice, Floats]:
    """The candidates that really show the topic, and by how much each beats other descriptions."""
    if not len(pool.positions) or (topic.needs_detector and not topic.wanted):
        return pool, pool.scores
    if not topic.wanted:
        logged = relevance.fuse(pool.parts, topic.weights.model_dump())
        kept = np.flatnonzero((logged > 0) & (logged == logged.max()))
        return pool.take(kept), pool.scores[kept]
    baseline = topic.weights.visual * evidence.baseline(pool.positions)
    strength = pool.scores - baseline
    own = relevance.fuse(pool.parts, topic.weights.model_dump()) - baseline
    # A place or an activity from a log ranks the frames that look right, and admits no others.
    looks = (
        pool.parts["visual"] + pool.parts.get("avoid", 0) - baseline / (topic.weights.visual or 1)
    )
    # Neighbours can speak against a frame, but only so far: a glimpse is still a sighting.
    looks = looks + np.clip(strength - own, -1, 0)
    least = max(-topic.tolerance, min(float(looks.max()), 1) - _LOOK_ALIKE)
    kept = np.flatnonzero(looks >= least)
    return pool.take(kept), (strength + pool.scores)[kept] / 2


def _with_detections(evidence: Evidence, topic: Topic, pool: Choice) -> Choice:
    parts = evidence.detected_parts(pool.positions)
    bonus = relevance.fuse(parts, topic.weights.model_dump())
    return Choice(pool.positions, pool.scores + bonus, pool.parts | parts)


def _overview(evidence: Evidence, positions: Indices, count: int) -> Choice:
    """With nothing to look for: the best frames of long and varied events, in time order."""
    frames = evidence.frames[positions].select("quality", "brightness", "seconds")
    event_ids = evidence.library.events["event_id"][evidence.rows[positions]]
    events = (event_ids.rank("dense") - 1).cast(pl.Int64).to_numpy()
    quality = frames["quality"].to_numpy()
    kept = summaries.usable(events, quality, frames["brightness"].to_numpy())
    rounds = relevance.ranks_within(events[kept], quality[kept])
    weights = np.log1p(np.bincount(events))[events] * np.sqrt(quality + 0.01)
    chosen: list[int] = []
    for some in (kept[rounds == 0], kept[(rounds > 0) & (rounds < count)]):
        some = some[relevance.top(weights[some], _MOST_CANDIDATES)]
        embeddings = evidence.library.embeddings(evidence.rows[positions[some]])
        chosen += some[
            summaries.most_varied(embeddings, weights[some], count - len(chosen))
        ].tolist()
    chosen.sort(key=lambda position: frames["seconds"][position])
    return Choice(positions[chosen], weights[chosen], {})
