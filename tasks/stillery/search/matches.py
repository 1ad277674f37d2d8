"""Which frames match a question. Search, Explore, summaries and topics all go by this.

A frame's strength is how well a text fits it, in units of about 0.01 of cosine. Its lead is how far
it is beyond a bare match, so the frames that match have a lead of 0 or more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stillery.recognition.models import Models
from stillery.recognition.zero_shot import ODDS_PER_COSINE
from stillery.search.library import Library
from stillery.search.relevance import top
from stillery.search.vectors import SAMPLE
from stillery.support.arrays import Floats, Indices, Mask, thinned

# "A photo of" ranks frames well, but these forms tell better whether a thing is there at all.
_SHORT_FORMS = ("a {}", "{}.")
_PULL, _SYNONYM_DEVIATIONS = 6, 2.5
# Some pictures fit every text a little, and in some models all do. Half of that fit is left to the
# picture, up to this cosine.
_SHARED_FIT = 0.03
# A thing is shown if its mean odds over all frames reach this strength. As a mean, it asks more of
# the best frame where there are more frames that could fit by chance.
_SHOWN = 4.15
# However many frames there are, the best must be more than faint, and need not be more than clear.
_FAINT, _CLEAR = 6, 12
# A match has this share of the strength of the best few.
_SHARE, _BEST_FEW = 0.62, 10
# The say of a frame's likeness to those few, and of another description that fits it well.
_LIKENESS, _RIVALRY = 0.35, 0.75
_ALL_STUDIED, _BATCH = 4096, 4096
# A lead that is estimated to be at most so far behind is worked out exactly.
_DOUBT = 1


@dataclass(frozen=True)
class Fit:
    """How one text fits some `rows` of a library. The best few and a sample set the measure."""

    library: Library
    rows: Indices
    cosines: Floats
    # The text, the everyday description, and what turns the text's cosines into strengths.
    own: Floats
    typical: Floats
    gain: float
    # The rows that set the measure, their strengths, and which of them are the sample.
    studied: Indices
    strengths: Floats
    is_sampled: Mask
    # How far these frames fall short of showing the thing at all: 0 or less.
    shown: float
    # The everyday descriptions that say something else, less what all descriptions share.
    rivals: Floats

    @classmethod
    def of(
        cls,
        library: Library,
        models: Models,
        text: str,
        rows: Indices | None = None,
        best: int = 100,
    ) -> Self:
        """At least the `best` cosines are exact."""
        everyday = models.rivals()
        typical = everyday.mean(0)
        (asked,), (short,) = models.texts([text]), models.texts([text], _SHORT_FORMS)
        # Descriptions that say the same pull a text their way, so that its wording matters less.
        kinship = _unit(everyday - typical) @ _unit(asked - typical)
        both = np.vstack([_unit(asked + _PULL * np.maximum(kinship, 0) ** 4 @ everyday), short])
        (cosines,) = library.similarities(asked[None], rows, best)
        rows = np.arange(len(cosines)) if rows is None else rows
        sample = np.arange(0, len(rows), 1 if len(rows) <= _ALL_STUDIED else len(rows) // SAMPLE)
        positions = np.union1d(nearest := top(cosines, SAMPLE), sample)
        studied, is_sampled = rows[positions], np.isin(positions, sample)
        scanned = library.similarities(np.vstack([both, typical]), studied)
        # The more a text says, the further its cosines swing, both by right and by chance.
        gains = ODDS_PER_COSINE / (np.sqrt(2 * np.linalg.norm(both - typical, axis=1)) + 1e-9)
        strengths, signs = _beyond(scanned[:2], scanned[2]) * gains[:, None]
        rivals = everyday[kinship <= _SYNONYM_DEVIATIONS * kinship.std()] - typical
        shown = -1.0
        if len(rows) and (shown := (peak := signs.max()) - _CLEAR) < 0:
            # A sampled frame stands for its share of those that are not among the nearest.
            is_near = np.isin(positions, nearest)
            weights = np.where(
                is_near, 1, (len(rows) - len(nearest)) / max(len(positions) - len(nearest), 1)
            )
            odds = peak + np.log(np.average(np.exp(signs - peak), weights=weights))
            # Every kitchen is a little like a laundry, but it is more like a kitchen.
            strongest = top(signs, SAMPLE)
            behind = _best_fit(library.embeddings(studied[strongest]), rivals + typical - short)
            shown = max(min(odds - _SHOWN, (signs[strongest] - behind).max() - _FAINT), shown)
        measure = studied, strengths, is_sampled, min(float(shown), 0)
        return cls(library, rows, cosines, both[0], typical, float(gains[0]), *measure, rivals)

    def leads(self, among: Indices | slice = slice(None)) -> Floats:
        """The leads of all the rows, or of those at some positions."""
        library, rows, peak = self.library, self.rows[among], self.strengths.max(initial=0)
        if self.shown < 0 or not peak:
            own, shared = library.similarities(np.vstack([self.own, self.typical]), rows, 0)
            return np.asarray(np.minimum(self.gain * _beyond(own, shared) - peak, 0) + self.shown)
        best = top(self.strengths, _BEST_FEW)
        best = best[self.strengths[best] >= _SHARE * peak]
        level, examples = self.strengths[best].mean(), library.embeddings(self.studied[best])
        # A lead is a product with one direction, less a bar, less what every text would get.
        gain, direction, bar = self.gain, self.own, float(_SHARE * level)
        if len(others := self.studied[self.is_sampled & (self.strengths < bar)]):
            # Likeness goes from 0 for the frames that do not match to 1 for the best. It finds
            # those that the words describe less well.
            usual = library.embeddings(thinned(others, SAMPLE)).mean(0)
            apart = examples.mean(0) - usual
            likeness = _LIKENESS * level * apart / (apart @ apart)
            gain *= 1 - _LIKENESS
            direction, bar = direction + likeness / gain, bar + float(usual @ likeness)
        directions = np.vstack([direction, self.typical])
        leads = gain * _beyond(*library.similarities(directions, rows, 0)) - bar
        near = np.flatnonzero(leads >= (0 if library.is_exact else -_DOUBT))
        allowed = _best_fit(examples, self.rivals).mean()
        for some in np.array_split(near, len(near) // _BATCH + 1):
            embeddings = library.embeddings(rows[some])
            exact = gain * _beyond(*(directions @ embeddings.T)) - bar
            rivalry = np.maximum(_best_fit(embeddings[exact >= 0], self.rivals) - allowed, 0)
            exact[exact >= 0] -= _RIVALRY * rivalry
            leads[some] = exact
        return np.asarray(leads)


def relative_leads(cosines: Floats) -> Floats:
    """From -0.5 for the mean to 0.5 for the best few. These tell what matches an example."""
    if not len(cosines):
        return cosines
    # The very best may be a copy of the example, or a freak.
    mean, best = cosines.mean(), cosines[top(cosines, 3)].mean()
    share = (cosines - mean) / (best - mean) if best > mean else np.ones_like(cosines)
    return np.asarray(share - 0.5)


def _beyond(cosines: Floats, shared: Floats) -> Floats:
    return np.asarray(cosines - np.maximum(shared / 2, shared - _SHARED_FIT))


def _best_fit(embeddings: Floats, directions: Floats) -> Floats:
    return np.asarray(ODDS_PER_COSINE * (embeddings @ directions.T).max(1, initial=0))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))
