"""Name an event from a vocabulary of places and activities."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from stillery.analysis.events import Floats

# The scale at which SigLIP and CLIP models turn similarities into odds.
_SHARPNESS = 100
# Most frames show a place and no activity, so an activity is named only when it is clear.
_CLEAR_ACTIVITY = 0.4


@dataclass(frozen=True)
class Vocabulary:
    places: tuple[str, ...]
    activities: tuple[str, ...]

    @classmethod
    def of(cls, places: Sequence[str], activities: Sequence[str]) -> Self:
        built_in = tomllib.loads(
            (files("stillery.analysis") / "vocabulary.toml").read_text("utf-8")
        )
        return cls(tuple(places or built_in["places"]), tuple(activities or built_in["activities"]))

    @property
    def prompts(self) -> list[str]:
        return [f"a photo of a {place}." for place in self.places] + [
            f"a photo of someone {activity}." for activity in self.activities
        ]

    def describe(
        self, embeddings: Floats, quality: Floats, prompts: Floats
    ) -> tuple[str, str | None]:
        """The place and the activity that most of an event's usable frames vote for."""
        logits = _SHARPNESS * embeddings @ prompts.T
        weights = quality + 0.05
        split = len(self.places)
        place = int(_votes(logits[:, :split], weights).argmax())
        # An activity has to beat the likelier places as well as the other activities.
        rival = np.percentile(logits[:, :split], 90, axis=1, keepdims=True)
        votes = _votes(np.hstack([logits[:, split:], rival]), weights)[:-1]
        activity = self.activities[votes.argmax()] if votes.max() >= _CLEAR_ACTIVITY else None
        return self.places[place], activity


def title(place: str, activity: str | None) -> str:
    text = f"{activity} · {place}" if activity else place
    return text[0].upper() + text[1:]


def _votes(logits: Floats, weights: Floats) -> Floats:
    odds = np.exp(logits - logits.max(1, keepdims=True))
    votes: Floats = np.average(odds / odds.sum(1, keepdims=True), axis=0, weights=weights)
    return votes
