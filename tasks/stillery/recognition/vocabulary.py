"""Name an event from a vocabulary of places and activities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stillery.recognition.event_types import EventTypes
from stillery.recognition.zero_shot import ODDS_PER_COSINE, built_in_words, shares
from stillery.support.arrays import Floats

# Most frames show a place and no activity, so an activity is named only when it is clear.
_CLEAR_ACTIVITY = 0.4


@dataclass(frozen=True)
class Vocabulary:
    places: tuple[str, ...]
    activities: tuple[str, ...]
    types: EventTypes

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
        return cls(
            tuple(places or built_in["places"]), tuple(activities or built_in["activities"]), types
        )

    @property
    def label_prompts(self) -> list[str]:
        return [caption for _, caption in _captions(self.places, self.activities)]

    @property
    def prompts(self) -> list[str]:
        """All that has to be embedded: the labels' prompts, then what the types add to them."""
        labels = self.label_prompts
        return labels + [text for text in dict.fromkeys(self.types.prompts) if text not in labels]

    def type_anchors(self, prompts: Floats) -> Floats:
        """What the types compare frames with, from the embeddings of `prompts`."""
        rows = {text: row for row, text in enumerate(self.prompts)}
        return self.types.anchors(prompts[[rows[text] for text in self.types.prompts]])

    def describe(
        self, embeddings: Floats, quality: Floats, prompts: Floats
    ) -> tuple[str, str | None]:
        """The place and the activity that most of an event's usable frames vote for."""
        split = len(self.places)
        logits = ODDS_PER_COSINE * embeddings @ prompts[: split + len(self.activities)].T
        weights = quality + 0.05
        place = int(_votes(logits[:, :split], weights).argmax())
        # An activity has to beat the likelier places as well as the other activities.
        rival = np.percentile(logits[:, :split], 90, axis=1, keepdims=True)
        votes = _votes(np.hstack([logits[:, split:], rival]), weights)[:-1]
        activity = self.activities[votes.argmax()] if votes.max() >= _CLEAR_ACTIVITY else None
        return self.places[place], activity


def title(place: str, activity: str | None) -> str:
    text = f"{activity} · {place}" if activity else place
    return text[0].upper() + text[1:]


def _captions(places: Sequence[str], activities: Sequence[str]) -> list[tuple[str, str]]:
    return [(place, f"a photo of a {place}.") for place in places] + [
        (activity, f"a photo of someone {activity}.") for activity in activities
    ]


def _votes(logits: Floats, weights: Floats) -> Floats:
    votes: Floats = np.average(shares(logits), axis=0, weights=weights)
    return votes
