"""Phrases that messages, printed results and pages have in common."""

import difflib
from collections.abc import Iterable, Sequence
from datetime import date


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def near_matches(word: str, choices: Iterable[str]) -> str:
    spellings = {choice.casefold(): choice for choice in choices}
    matches = [spellings[near] for near in difflib.get_close_matches(word.casefold(), spellings)]
    return f" Did you mean {' or '.join(matches)}?" if matches else ""


def listed(names: Sequence[str], most: int = 6) -> str:
    """Such as "Caen, Bayeux and Rouen", or "Caen, Bayeux and 5 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def date_range(first: date, last: date) -> str:
    """Such as "3 to 9 July 2019", with a dash, and with nothing said twice."""
    end = f"{last.day} {last:%B %Y}"
    if first == last:
        return end
    if (first.year, first.month) == (last.year, last.month):
        return f"{first.day}\N{EN DASH}{end}"
    year = f" {first.year}" * (first.year != last.year)
    return f"{first.day} {first:%B}{year} \N{EN DASH} {end}"
