"""Which names a name that matches nothing may have been meant for."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher

_ALIKE = 0.8


def resembling(name: str, choices: Iterable[str], *, or_longer: bool = True) -> list[str]:
    """Those that are spelt nearly alike, or that hold all of its words. The closest come first."""
    words = _words(name)
    scores = {}
    for choice in choices:
        others = _words(choice)
        ratio = SequenceMatcher(None, "".join(words), "".join(others)).ratio()
        # Ward A is not Ward B, nor is u1 u2.
        labels, other_labels = _labels(words), _labels(others)
        is_another = labels and other_labels and labels != other_labels
        is_longer = set(words) < set(others)
        if words and not is_another and (or_longer if is_longer else ratio >= _ALIKE):
            scores[choice] = ratio
    return sorted(scores, key=lambda choice: (-scores[choice], choice))


def _words(name: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", name.casefold())
    plain = "".join(
        one for one in letters if not unicodedata.combining(one) and one not in "'\u2019"
    )
    return re.findall(r"\d+|[^\W\d_]+", plain)


def _labels(words: list[str]) -> list[str]:
    return [word.lstrip("0") for word in words if word.isdigit() or len(word) == 1]
