"""Summaries that are relevant and diverse."""

from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from stillery.search import relevance
from stillery.search.library import Library
from stillery.search.search import results
from stillery.summaries import selection as summaries
from stillery.summaries.evidence import Evidence
from stillery.summaries.topics import Topic
from stillery.support.arrays import Floats, Indices

Method = Literal["occasions", "kmeans", "tree"]
METHODS = get_args(Method)

SMOOTHING_GAP_S = 5 * 60
# A long occasion must not crowd out short ones, so each few minutes put up only a few candidates.
_SLOT_S, _PER_SLOT, _MOST_CANDIDATES = 5 * 60, 6, 8000
# In relevance: how far neighbours can pull a frame down. A glimpse is still a sighting.
_NEIGHBOURS_SAY = 2
_DETECTED_PER_PLACE = 6
_LIKELY_OBJECT = 0.7
_PAPER_QUALITY_PERCENTILE = 35


@dataclass(frozen=True)
class Choice:
    """Positions in the evidence, in summary order."""

    positions: Indices
    scores: Floats
    parts: dict[str, Floats]

    def take(self, order: Indices) -> "Choice":
        parts = {name: part[order] for name, part in self.parts.items()}
        return Choice(self.positions[order], self.scores[order], parts)


@dataclass(frozen=True)
class Chosen:
    """A summary, the frames that it was drawn from, and how far each is from a bare match."""

    summary: Choice
    considered: Choice
    lead: Floats


def described(
    library: Library, topic: Topic, rows: Indices, choice: Choice
) -> list[dict[str, Any]]:
    found = results(library, rows, choice.scores)
    weights, quality = topic.weights.model_dump(), library.frames["quality"].gather(rows)
    for text in topic.wanted:
        for row, words in library.words.hits(text).shown(rows.tolist()).items():
            own = found[rows.tolist().index(row)]["words"]
            own += [one for one in words if one not in own]
    for index, result in enumerate(found):
        parts = {name: weights[name] * float(part[index]) for name, part in choice.parts.items()}
        if parts:
            parts["neighbours"] = float(choice.scores[index]) - sum(parts.values())
        result["parts"] = {name: round(value, 3) for name, value in parts.items()}
        result |= {"quality": round(quality[index], 3), "topic": topic.id}
    return found


def choose(evidence: Evidence, topic: Topic, count: int, method: Method) -> Choice:
    """`topic` may differ from the evidence's in its weights, window and thresholds."""
    return choose_among(evidence, topic, count, method).summary


def choose_among(evidence: Evidence, topic: Topic, count: int, method: Method) -> Chosen:
    allowed = ~evidence.frames["forbidden"].to_numpy()
    if not allowed.any():
        nothing = Choice(np.array([], np.intp), np.array([]), {})
        return Chosen(nothing, nothing, nothing.scores)
    percentile = topic.quality_percentile
    if percentile is None:
        percentile = 0 if method == "occasions" else _PAPER_QUALITY_PERCENTILE
    allowed &= relevance.passes_quality(evidence.frames["quality"].to_numpy(), percentile)
    if not evidence.parts:
        return _overview(evidence, np.flatnonzero(allowed), count)

    pool, runs = _all_frames(evidence, topic)
    if method == "occasions":
        return _by_occasions(evidence, topic, pool.take(np.flatnonzero(allowed)), runs, count)
    pool = replace(pool, scores=relevance.smooth(pool.scores, runs, topic.window))
    return _by_clusters(evidence, topic, pool.take(np.flatnonzero(allowed)), count, method)


def every_lead(evidence: Evidence) -> Floats:
    """How far each frame is from a bare match, as a summary judges its candidates."""
    leads = np.zeros(evidence.frames.height)
    if evidence.parts:
        pool, runs = _all_frames(evidence, evidence.topic)
        leads += pool.scores
        near = np.flatnonzero(pool.scores >= -_NEIGHBOURS_SAY)
        for some in np.array_split(near, len(near) // _MOST_CANDIDATES + 1):
            leads[some] = _leads(evidence, evidence.topic, pool.take(some), runs)[1]
    return leads


def _all_frames(evidence: Evidence, topic: Topic) -> tuple[Choice, Indices]:
    """With their scores, and the runs within which those are smoothed."""
    stream, seconds = (evidence.frames[name].to_numpy() for name in ("stream", "seconds"))
    fused = relevance.fuse(evidence.parts, topic.weights.model_dump())
    runs = relevance.number_runs(stream, seconds, SMOOTHING_GAP_S)
    return Choice(np.arange(len(fused)), fused, evidence.parts), runs


def _by_clusters(
    evidence: Evidence,
    topic: Topic,
    pool: Choice,
    count: int,
    clustering: Literal["kmeans", "tree"],
) -> Chosen:
    pool = pool.take(relevance.top(pool.scores, max(topic.candidates, count)))
    if not len(pool.positions):
        return Chosen(pool, pool, pool.scores)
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
    summary = pool.take(summaries.by_clusters(features, pool.scores, count, clustering))
    return Chosen(summary, pool, pool.scores - pool.scores.min())


def _by_occasions(
    evidence: Evidence, topic: Topic, pool: Choice, runs: Indices, count: int
) -> Chosen:
    def column(name: str, among: Choice) -> Any:
        return evidence.frames[name].gather(among.positions).to_numpy()

    def in_summary_order(some: Choice, occasions: Indices) -> tuple[Choice, Indices]:
        # Where a detector has the last word, it should see the weak matches too.
        frames, keeps_weak = evidence.frames[some.positions], topic.needs_detector
        order = summaries.by_occasions(occasions, some.scores, frames, keeps_weak=keeps_weak)
        return some.take(order), occasions[order]

    slots = relevance.number_runs(column("stream", pool), column("seconds", pool) // _SLOT_S, 1)
    # A video's key frames have been thinned already.
    is_keyframe = ~np.isnan(column("position_s", pool))
    is_ahead = relevance.ranks_within(slots, pool.scores) < _PER_SLOT
    pool = pool.take(np.flatnonzero(is_keyframe | is_ahead))
    pool = pool.take(relevance.top(pool.scores, _MOST_CANDIDATES))
    considered, lead = _leads(evidence, topic, pool, runs)
    pool = considered.take(np.flatnonzero(lead >= 0))
    pool = pool.take(np.lexsort((column("seconds", pool), column("person", pool))))
    occasions = relevance.number_occasions(column("person", pool), column("seconds", pool))
    pool, occasions = in_summary_order(pool, occasions)
    if topic.needs_detector and len(occasions):
        pool = pool.take(np.arange(min(len(occasions), _DETECTED_PER_PLACE * max(count, 10))))
        pool = _with_detections(evidence, topic, pool)
        needed = [pool.parts[name] for name in ("objects", "people") if name in pool.parts]
        kept = np.flatnonzero(np.min(needed, axis=0) >= _LIKELY_OBJECT)
        pool, occasions = in_summary_order(pool.take(kept), occasions[kept])
        considered, lead = pool, pool.scores - pool.scores.min(initial=np.inf)
    embeddings = evidence.library.embeddings(evidence.rows[pool.positions[: 100 * count]])
    summary = pool.take(summaries.without_repeats(embeddings, occasions, count))
    return Chosen(summary, considered, lead)


def _leads(evidence: Evidence, topic: Topic, pool: Choice, runs: Indices) -> tuple[Choice, Floats]:
    """Candidates scored with their neighbours. Those that show the topic lead by 0 or more."""
    if not len(pool.positions) or (topic.needs_detector and not topic.wanted):
        return pool, np.zeros(len(pool.positions))
    if not topic.wanted:
        pool = pool.take(np.flatnonzero((pool.scores > 0) & (pool.scores == pool.scores.max())))
        return pool, pool.scores

    reach = np.arange(-(topic.window // 2), topic.window // 2 + 1)
    around = np.unique(np.clip(pool.positions[:, None] + reach, 0, len(runs) - 1))
    visual = evidence.parts["visual"][around]
    smoothed = relevance.smooth(visual, runs[around], topic.window, evidence.looks(around))
    neighbours = (smoothed - visual)[np.searchsorted(around, pool.positions)]
    neighbours = np.maximum(neighbours, -_NEIGHBOURS_SAY)
    words = topic.weights.words * pool.parts.get("words", np.zeros(len(neighbours)))
    # What its neighbours look like says nothing against a frame's words.
    neighbours = np.where(words > 0, np.maximum(neighbours, 0), neighbours)
    scores = pool.scores + neighbours

    # A log, which may be wrong, counts for half here, and cannot make up for a topic that no frame
    # shows.
    avoided = topic.weights.avoid * pool.parts.get("avoid", 0)
    looks = pool.parts["visual"] + words + neighbours + avoided
    lead = (looks + scores) / 2 + topic.tolerance
    if (best := float(looks.max()) + topic.tolerance) < 0:
        lead = np.minimum(lead, best)
    return replace(pool, scores=scores), lead


def _with_detections(evidence: Evidence, topic: Topic, pool: Choice) -> Choice:
    parts = evidence.detected_parts(pool.positions)
    bonus = relevance.fuse(parts, topic.weights.model_dump())
    return Choice(pool.positions, pool.scores + bonus, pool.parts | parts)


def _overview(evidence: Evidence, positions: Indices, count: int) -> Chosen:
    """With nothing to look for: the best frames of long and varied events, in time order."""
    columns = ("quality", "interest", "looks", "kind", "brightness", "seconds")
    frames = evidence.frames.select(columns)[positions]
    events = evidence.events[positions]
    quality, appeal = frames["quality"].to_numpy(), summaries.appeal(frames)
    kept = summaries.usable(events, quality, frames["brightness"].to_numpy())
    rounds = relevance.ranks_within(events[kept], appeal[kept])
    weights = np.log1p(np.bincount(events))[events] * np.sqrt(appeal + 0.01)
    # A screenshot is often an event of its own, but only fills a place that no photo takes.
    turns = (rounds > 0) + 2 * (frames["kind"].fill_null("photo") != "photo").to_numpy()[kept]
    chosen: list[int] = []
    for turn in np.unique(turns):
        some = kept[(turns == turn) & (rounds < count)]
        some = some[relevance.top(weights[some], _MOST_CANDIDATES)]
        embeddings = evidence.library.embeddings(evidence.rows[positions[some]])
        chosen += some[
            summaries.most_varied(embeddings, weights[some], count - len(chosen))
        ].tolist()
    chosen.sort(key=lambda position: frames["seconds"][position])
    pool = Choice(positions, weights, {})
    best = kept[summaries.round_robin(rounds, weights[kept])[:_MOST_CANDIDATES]]
    best = np.union1d(best, chosen).astype(np.intp)
    return Chosen(pool.take(np.array(chosen, np.intp)), pool.take(best), weights[best])
