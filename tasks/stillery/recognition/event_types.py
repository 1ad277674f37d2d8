"""Tell what kind of occasion an event is, from descriptions alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np

from stillery.recognition.names import SURE
from stillery.recognition.zero_shot import ODDS_PER_COSINE, built_in_words, shares
from stillery.support.arrays import Floats

NONE = "none"

# The odds in favour of a type in its season, and against a broad one.
_FAVOUR = 4
# An event of n frames is judged by its n ** _TELLING most telling ones: 5 of 10, 45 of 300.
_TELLING = 2 / 3
# It is an occasion if they give the types this much of their votes.
_OCCASION = 1 / 3
_MAJORITY = 0.5
# With this many frames' worth of votes, an event keeps its type whatever its neighbours are.
_OWN_EVIDENCE = 3
_MANY = 5
# The columns of the votes that follow the types' own.
_NEUTRAL, _EVERYDAY = -2, -1


class Verdict(NamedTuple):
    name: str
    confidence: float


@dataclass(frozen=True)
class EventType:
    name: str
    descriptions: Sequence[str]
    # The first and the last day, as MM-DD.
    season: Sequence[str] = ()
    broad: bool = False

    def is_in_season(self, day: date | None) -> bool:
        if not (day and self.season):
            return False
        (first, last), today = self.season, f"{day:%m-%d}"
        return first <= today <= last if first <= last else not last < today < first


@dataclass(frozen=True)
class EventTypes:
    types: tuple[EventType, ...]
    neutral: tuple[str, ...]
    everyday: tuple[str, ...]

    @classmethod
    def of(cls, own: Mapping[str, Sequence[str]], labels: Sequence[tuple[str, str]]) -> Self:
        """The built-in types and the user's. `labels` are everyday words with their prompts."""
        built_in = built_in_words("event_types.toml")
        types = {name: EventType(name, **fields) for name, fields in built_in["types"].items()}
        for name, descriptions in own.items():
            types[name.casefold()] = EventType(name, tuple(descriptions or [name]))
        neutral = _prompts(built_in["neutral"])
        everyday = _prompts(built_in["everyday"]) + [
            prompt
            for word, prompt in labels
            if word not in {*types, *built_in["festive"]} and prompt not in neutral
        ]
        return cls(tuple(types.values()), tuple(neutral), tuple(everyday))

    @property
    def prompts(self) -> list[str]:
        described = [prompt for kind in self.types for prompt in _prompts(kind.descriptions)]
        return [*described, *self.neutral, *self.everyday]

    def anchors(self, prompts: Floats) -> Floats:
        """The prompts' embeddings, with each description moved halfway to the mean of its type's.

        Otherwise any children would match "children trick-or-treating", and any guests a wedding.
        """
        *described, others = np.split(prompts, np.cumsum(self._sizes))
        moved = np.vstack([rows + rows.mean(0) for rows in described])
        return np.vstack([moved / np.linalg.norm(moved, axis=1, keepdims=True), others])

    def votes(self, embeddings: Floats, anchors: Floats, day: date | None) -> Floats:
        """How each frame divides its one vote among the types, the neutral and the everyday."""
        odds = shares(ODDS_PER_COSINE * embeddings @ anchors.T)
        odds = np.add.reduceat(odds, np.cumsum([0, *self._sizes, len(self.neutral)]), axis=1)
        odds[:, :_NEUTRAL] *= [_FAVOUR if kind.is_in_season(day) else 1 for kind in self.types]
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def judge(self, session: Sequence[Floats]) -> list[Verdict]:
        """The type of each of some events that follow one another, from their frames' votes.

        One occasion is often cut into several events, of which only one shows the cake. So
        neighbours are judged together, as far as the next plainly everyday event.
        """
        verdicts = []
        for is_everyday, group in groupby(session, _is_everyday):
            events = list(group)
            shared = None if is_everyday else self._verdict(np.vstack(events))
            for votes in events:
                own = self._verdict(votes)
                if shared and shared.name != NONE and not self._stands_alone(votes, own):
                    own = shared
                verdicts.append(own)
        return verdicts

    def is_title(self, verdict: Verdict, frame_count: int) -> bool:
        """Whether the type is a definite occasion, and sure enough to name the event."""
        is_definite = any(kind.name == verdict.name and not kind.broad for kind in self.types)
        return is_definite and _is_sure(verdict.confidence, frame_count)

    @property
    def _sizes(self) -> list[int]:
        return [len(kind.descriptions) for kind in self.types]

    def _verdict(self, votes: Floats) -> Verdict:
        count = math.ceil(len(votes) ** _TELLING)
        typed = votes[:, :_NEUTRAL]
        share = float(np.sort(typed.sum(1))[-count:].mean())
        occasion = float(np.interp(share, [0, _OCCASION, 1], [0, _MAJORITY, 1]))
        if occasion < _MAJORITY:
            return Verdict(NONE, 1 - occasion)
        evidence = np.sort(typed, axis=0)[-count:].sum(0)
        evidence /= [_FAVOUR if kind.broad else 1 for kind in self.types]
        best = int(evidence.argmax())
        return Verdict(self.types[best].name, occasion * float(evidence[best] / evidence.sum()))

    def _stands_alone(self, votes: Floats, verdict: Verdict) -> bool:
        return any(
            kind.name == verdict.name and not kind.broad and total >= _OWN_EVIDENCE
            for kind, total in zip(self.types, votes[:, :_NEUTRAL].sum(0), strict=True)
        )


def stated_type(event: Mapping[str, Any]) -> str | None:
    """A stored event's type, if it is sure enough to show. Filters also find the less sure."""
    is_sure = _is_sure(event["event_type_confidence"] or 0, event["frame_count"])
    return event["event_type"] if is_sure and event["event_type"] != NONE else None


def _is_sure(confidence: float, frame_count: int) -> bool:
    # Many frames never all agree, and a few agree by chance.
    return confidence >= (_OCCASION if frame_count >= _MANY else SURE)


def _is_everyday(votes: Floats) -> bool:
    return bool(votes[:, _EVERYDAY].mean() >= _MAJORITY)


def _prompts(descriptions: Sequence[str]) -> list[str]:
    return [f"a photo of {description}." for description in descriptions]
