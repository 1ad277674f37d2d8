"""Refill a summary after someone has kept and dropped frames, and learn from what they chose."""

from dataclasses import dataclass, fields, replace
from math import ceil
from typing import Literal

import numpy as np

from stillery.search.relevance import OCCASION_GAP_S, number_occasions, ranks_within, top
from stillery.summaries import selection as summaries
from stillery.support.arrays import Floats, Indices, Mask

Refill = Literal["recluster", "first"]

# In units of relevance: how far above or below a bare match a decision puts its frame.
_KEPT_LEAD, _DROPPED_LEAD = 4.0, -3.0
# How far a decision may be doubted. A frame dropped beside a kept one is mostly just a repeat.
_DOUBT, _DOUBT_OF_REPEAT = 0.3, 10.0
_LESSONS = 200
# A frame that is shown has sunk only when it is this far behind a bare match.
_STAYING = 0.5
# More than the merits of any two frames differ.
_PRECEDENCE = 1e4
_SPARE_CLUSTERS, _CLUSTERED = 1.2, 200


@dataclass(frozen=True)
class Candidates:
    """`lead` is the relevance beyond what a match needs. `centre` is the typical embedding."""

    embeddings: Floats
    centre: Floats
    lead: Floats
    appeal: Floats
    quality: Floats
    brightness: Floats
    person: Indices
    seconds: Floats

    def joined(self, more: "Candidates") -> "Candidates":
        names = [field.name for field in fields(self) if field.name != "centre"]
        both = {name: np.concatenate([getattr(self, name), getattr(more, name)]) for name in names}
        return replace(self, **both)

    def occasions(self, among: Mask) -> Indices:
        """Each of these frames' occasion, and -1 for the others."""
        some = np.flatnonzero(among)
        some = some[np.lexsort((self.seconds[some], self.person[some]))]
        numbers = np.full(len(among), -1)
        numbers[some] = number_occasions(self.person[some], self.seconds[some])
        return numbers

    def during(self, members: Mask) -> Mask:
        """These frames, and all that were taken between two of them on one occasion."""
        occasions, found = self.occasions(members), members.copy()
        for occasion in range(occasions.max(initial=-1) + 1):
            inside = occasions == occasion
            first, last = self.seconds[inside].min(), self.seconds[inside].max()
            is_theirs = self.person == self.person[inside][0]
            found |= is_theirs & (self.seconds >= first) & (self.seconds <= last)
        return found


def learned_lead(candidates: Candidates, kept: Indices, dropped: Indices) -> Floats:
    """Each candidate's lead, corrected by a ridge regression on the latest decisions."""
    kept, dropped = kept[-_LESSONS:], dropped[-_LESSONS:]
    decided, lead = np.concatenate([kept, dropped]), candidates.lead
    if not len(decided):
        return lead
    is_beside = (candidates.person[dropped, None] == candidates.person[kept]) & (
        np.abs(candidates.seconds[dropped, None] - candidates.seconds[kept]) < OCCASION_GAP_S
    )
    doubt = np.full(len(decided), _DOUBT)
    doubt[len(kept) :][is_beside.any(1)] = _DOUBT_OF_REPEAT
    errors = np.concatenate(
        [np.maximum(_KEPT_LEAD - lead[kept], 1), np.minimum(_DROPPED_LEAD - lead[dropped], -1)]
    )
    examples = candidates.embeddings[decided] - candidates.centre
    examples /= max(float(np.linalg.norm(examples, axis=1).mean()), 1e-6) ** 2
    likeness = examples @ (candidates.embeddings[decided] - candidates.centre).T
    direction = np.linalg.solve(likeness + np.diag(doubt), errors).astype(np.float32) @ examples
    return np.asarray(lead + candidates.embeddings @ direction - candidates.centre @ direction)


def matching_occasions(
    candidates: Candidates, lead: Floats, allowed: Mask, also: Indices
) -> Indices:
    """Frames that matched before the decisions count too, or a drop could empty a summary."""
    among = allowed & (np.maximum(lead, candidates.lead) >= 0)
    among[also] = True
    return candidates.occasions(among)


def refilled(
    candidates: Candidates,
    lead: Floats,
    shown: Indices,
    kept: Indices,
    allowed: Mask,
    count: int,
    refill: Refill,
) -> Indices:
    """The next summary. Frames that stay keep their places, and new ones take those set free."""
    kept, lead = kept[:count], lead.copy()
    lead[shown] += _STAYING
    is_kept = np.isin(np.arange(len(lead)), kept)
    occasions = matching_occasions(candidates, lead, allowed, kept)
    some = np.flatnonzero((occasions >= 0) & ~is_kept)
    some = some[
        summaries.usable(occasions[some], candidates.quality[some], candidates.brightness[some])
    ]
    merit = summaries.merit(lead, candidates.appeal).astype(float)
    # A frame that is shown yields only if it has sunk, or if it repeats an occasion.
    merit[shown] += _PRECEDENCE
    has_sunk = lead < 0
    merit[has_sunk] -= 2 * _PRECEDENCE
    rounds = ranks_within(occasions[some], merit[some])
    rounds += np.bincount(occasions[kept], minlength=len(lead))[occasions[some]]
    some = some[np.lexsort((-merit[some], rounds, has_sunk[some]))]

    def first_of(*ranked: Indices) -> Indices:
        order = np.concatenate(ranked)[: 100 * count]
        embeddings = candidates.embeddings[order]
        return order[summaries.without_repeats(embeddings, occasions[order], count, len(kept))]

    chosen = first_of(kept, some)
    if refill == "recluster":
        staying = chosen[is_kept[chosen] | np.isin(chosen, shown)]
        rest = some[~np.isin(occasions[some], occasions[staying]) & ~has_sunk[some]][:_CLUSTERED]
        fresh = rest[_cluster_heads(candidates, rest, merit[rest], len(chosen) - len(staying))]
        fresh = fresh[ranks_within(occasions[fresh], merit[fresh]) == 0]
        others = chosen[~np.isin(chosen, staying) & ~np.isin(chosen, fresh)]
        is_covered = np.isin(occasions[others], occasions[fresh])
        others = others[np.lexsort((is_covered, has_sunk[others]))]
        chosen = np.concatenate([staying, fresh, others])[:count]
    return _in_place(shown.tolist(), chosen.tolist())


def _cluster_heads(candidates: Candidates, some: Indices, merit: Floats, places: int) -> Indices:
    """The best frame of each of the best clusters, out of a few more clusters than places."""
    from sklearn.cluster import AgglomerativeClustering

    clusters = ceil(_SPARE_CLUSTERS * places)
    if not places or len(some) <= clusters:
        return top(merit, len(some))[:places]
    days = candidates.seconds[some] / 86400
    features = np.column_stack(
        [candidates.embeddings[some], (days - days.min()) / max(np.ptp(days), 1), days % 1]
    )
    heads = np.flatnonzero(
        ranks_within(AgglomerativeClustering(clusters).fit_predict(features), merit) == 0
    )
    return heads[top(merit[heads], places)]


def _in_place(shown: list[int], chosen: list[int]) -> Indices:
    staying = set(shown) & set(chosen)
    new = (frame for frame in chosen if frame not in staying)
    places = [frame if frame in staying else next(new, None) for frame in shown]
    return np.array([frame for frame in (*places, *new) if frame is not None], np.intp)
