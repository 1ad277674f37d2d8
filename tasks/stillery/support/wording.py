"""Phrases that messages, printed results and pages have in common."""

import difflib
from collections.abc import Iterable


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def near_matches(word: str, choices: Iterable[str]) -> str:
    spellings = {choice.casefold(): choice for choice in choices}
    matches = [spellings[near] for near in difflib.get_close_matches(word.casefold(), spellings)]
    return f" Did you mean {' or '.join(matches)}?" if matches else ""
