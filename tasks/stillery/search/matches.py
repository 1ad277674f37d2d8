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
from stillery.support.arrays import Floats, Indices, thinned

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
_SAMPLE, _BATCH = 500, 4096


@dataclass(frozen=True)
class Fit:
    """How one text fits some `rows` of a library."""

    library: Library
    rows: Indices
    cosines: Floats
    strengths: Floats
    # How far these frames are beyond showing the thing at all.
    shown: float
    # The everyday descriptions that say something else, less what all descriptions share.
    rivals: Floats

    @classmethod
    def of(cls, library: Library, models: Models, text: str, rows: Indices | None = None) -> Self:
        everyday = models.rivals()
        typical = everyday.mean(0)
        (asked,), (short,) = models.texts([text]), models.texts([text], _SHORT_FORMS)
        # Descriptions that say the same pull a text their way, so that its wording matters less.
        kinship = _unit(everyday - typical) @ _unit(asked - typical)
        both = np.vstack([_unit(asked + _PULL * np.maximum(kinship, 0) ** 4 @ everyday), short])
        scanned = library.similarities(np.vstack([both, typical, asked]), rows)
        shared, cosines = scanned[2:]
        # The more a text says, the further its cosines swing, both by right and by chance.
        reach = np.sqrt(2 * np.linalg.norm(both - typical, axis=1, keepdims=True))
        beyond = scanned[:2] - np.maximum(shared / 2, shared - _SHARED_FIT)
        strengths, signs = beyond * (ODDS_PER_COSINE / (reach + 1e-9))
        rivals = everyday[kinship <= _SYNONYM_DEVIATIONS * kinship.std()] - typical
        rows = np.arange(len(cosines)) if rows is None else rows
        if not len(best := top(signs, _SAMPLE)):
            return cls(library, rows, cosines, strengths, -1, rivals)
        # Every kitchen is a little like a laundry, but it is more like a kitchen.
        behind = _best_fit(library.embeddings(rows[best]), rivals + typical - short)
        peak, unrivalled = signs.max(), (signs[best] - behind).max()
        odds = peak + np.log(np.exp(signs - peak).mean())
        shown = max(min(odds - _SHOWN, unrivalled - _FAINT), peak - _CLEAR)
        return cls(library, rows, cosines, strengths, float(shown), rivals)

    def leads(self, among: Indices | slice = slice(None)) -> Floats:
        """The leads of all the rows, or of those at some positions."""
        strengths, rows = self.strengths[among], self.rows[among]
        peak = self.strengths.max(initial=0)
        if self.shown < 0 or not peak:
            return np.asarray(strengths - peak + min(self.shown, 0))
        best = top(self.strengths, _BEST_FEW)
        best = best[self.strengths[best] >= _SHARE * peak]
        level, examples = self.strengths[best].mean(), self.library.embeddings(self.rows[best])
        leads = strengths - _SHARE * level
        if len(others := self.rows[self.strengths < _SHARE * level]):
            # Likeness goes from 0 for the frames that do not match to 1 for the best. It finds
            # those that the words describe less well.
            usual = self.library.embeddings(thinned(others, _SAMPLE)).mean(0)
            apart = examples.mean(0) - usual
            (products,) = self.library.similarities(apart[None], rows)
            likeness = (products - usual @ apart) / (apart @ apart)
            leads += _LIKENESS * (level * likeness - strengths)
        ahead, allowed = np.flatnonzero(leads >= 0), _best_fit(examples, self.rivals).mean()
        for some in np.array_split(ahead, len(ahead) // _BATCH + 1):
            rivalry = _best_fit(self.library.embeddings(rows[some]), self.rivals)
            leads[some] -= _RIVALRY * np.maximum(rivalry - allowed, 0)
        return np.asarray(leads)


def relative_leads(cosines: Floats) -> Floats:
    """From -0.5 for the mean to 0.5 for the best few. These tell what matches an example."""
    if not len(cosines):
        return cosines
    # The very best may be a copy of the example, or a freak.
    mean, best = cosines.mean(), cosines[top(cosines, 3)].mean()
    share = (cosines - mean) / (best - mean) if best > mean else np.ones_like(cosines)
    return np.asarray(share - 0.5)


def _best_fit(embeddings: Floats, directions: Floats) -> Floats:
    return np.asarray(ODDS_PER_COSINE * (embeddings @ directions.T).max(1, initial=0))


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9))
