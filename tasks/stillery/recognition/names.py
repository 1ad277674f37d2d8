"""Say where an event was, as exactly as its frames carry it and no more."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from stillery.recognition.zero_shot import ODDS_PER_COSINE, built_in_words, shares
from stillery.support.arrays import Floats

# A name needs twice the evidence of everything else together.
SURE = 2 / 3
# Evidence for no name at all. The first keeps one weak frame from deciding, and the second a few
# frames of a long event.
_DOUBT, _DOUBT_PER_FRAME = 0.1, 0.004


class Name(NamedTuple):
    text: str
    confidence: float


@dataclass(frozen=True)
class Level:
    """Names that are equally exact, and which descriptions count for each."""

    names: list[str]
    members: Floats

    @classmethod
    def of(cls, name_of_each_description: list[str]) -> Self:
        names = sorted(set(name_of_each_description) - {"", "either"})
        members = np.array(name_of_each_description)[:, None] == np.array(names)
        return cls(names, members.astype(np.float32))

    def judge(self, chances: Floats) -> Name | None:
        # Squared, so that frames which fit many names a little say next to nothing.
        evidence = np.square(chances @ self.members).sum(0)
        confidence = evidence.max() / (evidence.sum() + _DOUBT + _DOUBT_PER_FRAME * len(chances))
        is_sure = confidence >= SURE
        return Name(self.names[evidence.argmax()], float(confidence)) if is_sure else None


@dataclass(frozen=True)
class Names:
    prompts: list[str]
    places: list[Level]
    sights: Level
    # The descriptions from here on are dull.
    first_dull: int

    def is_plain(self, name: str) -> bool:
        """Whether it says no more of the place than inside or outside."""
        return name in self.places[-1].names or name in self.sights.names

    def describe(self, embeddings: Floats, anchors: Floats) -> tuple[Name | None, Name | None]:
        """The most exact place that is sure, and what the frames show if that is no place."""
        chances = shares(ODDS_PER_COSINE * embeddings @ anchors.T)
        found = (level.judge(chances) for level in self.places)
        return next(filter(None, found), None), self.sights.judge(chances)


@cache
def built_in_names() -> Names:
    words = built_in_words("names.toml")
    sides = words["places"]
    places = [
        (f"a photo of a {place}.", place, family or place, side, "")
        for side, families in sides.items()
        for family, members in families.items()
        for place in members
    ]
    telling, dull = (
        [
            (f"a photo of {sight}.", "", "", *((name, "") if name in sides else ("", name)))
            for name, members in words["sights"][kind].items()
            for sight in members
        ]
        for kind in ("telling", "dull")
    )
    prompts, *columns = map(list, zip(*places, *telling, *dull, strict=True))
    *levels, shown = map(Level.of, columns)
    return Names(prompts, levels, shown, len(places) + len(telling))
