"""Name an event from a vocabulary of places and activities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from stillery.recognition.event_types import EventTypes
from stillery.recognition.names import Name, built_in_names
from stillery.recognition.scores import score_prompts
from stillery.recognition.zero_shot import ODDS_PER_COSINE, built_in_words, shares
from stillery.support.arrays import Floats

# Most frames show a place and no activity, so an activity is named only when it is clear.
_CLEAR_ACTIVITY = 0.3
# A few frames agree by chance, so one frame needs this much more, and many next to nothing.
_MARGIN = 0.18


@dataclass(frozen=True)
class Vocabulary:
    places: tuple[str, ...]
    activities: tuple[str, ...]
    types: EventTypes
    # A user's places are all that there are, so one of them is always taken.
    has_own_places: bool
    # Whether the descriptions of `names.toml` are used. Without them, a place is always taken too.
    has_names: bool = True

    @classmethod
    def of(
        cls,
        places: Sequence[str],
        activities: Sequence[str],
        event_types: Mapping[str, Sequence[str]] | None = None,
    ) -> Self:
        built_in = built_in_words("vocabulary.toml")
        # Types are judged against the built-in words, so that renaming places does not move them.
        types = EventTypes.of(event_types or {}, _captions(**built_in))
        words = tuple(places or built_in["places"]), tuple(activities or built_in["activities"])
        return cls(*words, types, has_own_places=bool(places))

    @property
    def label_prompts(self) -> list[str]:
        return [caption for _, caption in _captions(self.places, self.activities)]

    @cached_property
    def prompts(self) -> list[str]:
        """All that has to be embedded: the labels' prompts, then what types and scores add."""
        labels = self.label_prompts
        more = self.types.prompts + (score_prompts() if self.has_names else [])
        return labels + [text for text in dict.fromkeys(more) if text not in labels]

    def type_anchors(self, prompts: Floats) -> Floats:
        """What the types compare frames with, from the embeddings of `prompts`."""
        return self.types.anchors(self.embeddings_of(self.types.prompts, prompts))

    def describe(
        self, embeddings: Floats, quality: Floats, prompts: Floats
    ) -> tuple[Name | None, Name | None]:
        """An event's place and its activity, each only if the frames carry it."""
        split = len(self.places)
        logits = ODDS_PER_COSINE * embeddings @ prompts[: split + len(self.activities)].T
        # An activity has to fit better than the bare place, or every sea would be a swim.
        rival = logits[:, :split].max(1, keepdims=True)
        likeliest = _elected(self.activities, np.hstack([logits[:, split:], rival]), quality)
        needed = _CLEAR_ACTIVITY + _MARGIN / np.sqrt(len(logits))
        activity = likeliest if likeliest.confidence >= needed else None
        if self.has_own_places or not self.has_names:
            return _elected(self.places, logits[:, :split], quality), activity
        names = built_in_names()
        place, sight = names.describe(embeddings, self.embeddings_of(names.prompts, prompts))
        return place or (None if activity else sight), activity

    def embeddings_of(self, texts: Sequence[str], prompts: Floats) -> Floats:
        rows = {text: row for row, text in enumerate(self.prompts)}
        return prompts[[rows[text] for text in texts]]


def title(place: str | None, occasion: str | None) -> str:
    if place and occasion and place.casefold() in occasion.casefold():
        place = None
    text = " · ".join(filter(None, (occasion, place))) or "pictures"
    return text[0].upper() + text[1:]


def _captions(places: Sequence[str], activities: Sequence[str]) -> list[tuple[str, str]]:
    return [(place, f"a photo of a {place}.") for place in places] + [
        (activity, f"a photo of someone {activity}.") for activity in activities
    ]


def _elected(names: Sequence[str], logits: Floats, quality: Floats) -> Name:
    """The name that most of the usable frames vote for. Further columns only take votes away."""
    votes = np.average(shares(logits), axis=0, weights=quality + 0.05)[: len(names)]
    return Name(names[int(votes.argmax())], float(votes.max()))
