"""Split a question into filters and the words that are left to look for."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from stillery.config.filters import Filters, parse_dates
from stillery.sentences.dates import Calendar, read_dates, read_weekdays
from stillery.sentences.hours import read_hours
from stillery.sentences.names import Places, read_owners, read_places
from stillery.sentences.sentence import PICTURES, TAKEN, Phrase, Sentence, is_filler

_QUESTION = re.compile(
    r"^(?:(?:how (?:often|long|many times|much time)|when|what|where)(?:,| and)? )+"
    rf"(?:did|do|does|was|were|am|is|have|has) (?:i|we|{TAKEN}+)"
    r"(?: (?:been|spend|spent|last|go to|go|have|see))* ",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    rf"^(?:(?:show|find|give)(?: me)? )?(?:(?:all|my|our|the|any) )*"
    rf"(?:(?:{PICTURES})(?: taken)?(?: of| with)? )?",
    re.IGNORECASE,
)
# What was understood goes with the words that only tied it to the rest.
_GAP = re.compile(
    rf"(?:[\s,;:]|\b(?:and|or|taken|in|on|at|from|of|the)\b)*+{TAKEN}+[,;:.?!]*", re.IGNORECASE
)
_QUOTES = re.compile('["“”„]')


@dataclass(frozen=True)
class Known:
    """What a store can be filtered by. It has no calendar if none of its frames has a date."""

    calendar: Calendar | None
    has_clock: bool
    places: Places
    owners: Collection[str]


@dataclass(frozen=True)
class Reading:
    text: str | None
    filters: Filters
    # Each has the `words`, their `meaning`, and the question that takes them `literally`.
    parts: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def line(self) -> str:
        parts = [f"{part['words']!r} as {part['meaning']}" for part in self.parts]
        rest = f" Looking for {self.text!r}." if self.text else ""
        return (
            f"Understood {'; '.join(parts)}.{rest} Double quotes or --literal keep words as words."
        )

    def shown(self) -> dict[str, Any]:
        filters = self.filters.model_dump(mode="json", exclude_defaults=True)
        return {"text": self.text, "filters": filters, "parts": self.parts, "notes": self.notes}


def read_question(text: str, given: Filters, known: Known) -> Reading:
    """`given` filters hold as well, and win where both cannot."""
    sentence = Sentence.of(text)
    if known.calendar:
        read_dates(sentence, known.calendar)
        read_weekdays(sentence)
    if known.has_clock:
        read_hours(sentence)
    read_owners(sentence, known.owners)
    read_places(sentence, known.places)

    phrases = sorted(sentence.phrases, key=lambda phrase: phrase.start)
    found: dict[str, Any] = {}
    parts = []
    has_place = any(phrase.filter == "place" and phrase.values for phrase in phrases)
    for phrase in phrases:
        if not phrase.values or (phrase.filter == "path" and has_place):
            continue
        if is_used := not _is_overruled(phrase, given):
            found[phrase.filter] = list(
                dict.fromkeys([*found.get(phrase.filter, ()), *phrase.values])
            )
        start, end = _whole_words(sentence.text, phrase)
        words = sentence.text[start:end]
        parts.append(
            {
                "words": words,
                "meaning": phrase.label if is_used else "overruled by a filter",
                "literally": f'{sentence.text[:start]}"{words}"{sentence.text[end:]}',
            }
        )
    if "hours" in found:
        found["hours"] = ",".join(found["hours"])
    return Reading(_rest(sentence), given.model_copy(update=found), parts, sentence.notes)


def has_subject(text: str | None) -> bool:
    """Whether any store would leave words to look for, so that the model can start loading."""
    sentence = Sentence.of(text or "")
    read_dates(sentence, Calendar(datetime.now(UTC).date, lambda _: True, lambda: False))
    read_weekdays(sentence)
    read_hours(sentence)
    opening = re.split(r"(?i)\b(?:in|from|at|near|to|of|by|around)\b|\S+'s", sentence.unread)[0]
    return not is_filler(re.sub(r"\b[A-Z]\S*", "", opening))


def _is_overruled(phrase: Phrase, given: Filters) -> bool:
    if phrase.filter == "owner":
        allowed = {name.casefold() for name in given.owner}
        return bool(allowed) and phrase.values[0].casefold() not in allowed
    if phrase.filter in {"dates", "weekday"} and given.day:
        return True
    if phrase.filter == "dates" and not given.dates:
        since, until = (day and int(f"{day:%Y%m%d}") for day in (given.since, given.until))
        return all(
            not span.is_yearly and (span.last < (since or 0) or span.first > (until or span.first))
            for span in map(parse_dates, phrase.values)
        )
    return bool(getattr(given, phrase.filter) or (phrase.filter == "path" and given.place))


def _whole_words(text: str, phrase: Phrase) -> tuple[int, int]:
    """ "Tonight" is two phrases."""
    start, end = re.search(r"\w*$", text[: phrase.start]), re.match(r"\w*", text[phrase.end :])
    assert start and end
    return start.start(), phrase.end + end.end()


def _rest(sentence: Sentence) -> str | None:
    letters = zip(sentence.text, sentence.unread, strict=True)
    rest = "".join(TAKEN if mark == TAKEN else letter for letter, mark in letters)
    if (unasked := _QUESTION.sub("", rest)) != rest:
        rest = unasked.rstrip("?")
    if sentence.phrases:
        if is_filler(sentence.unread):
            return None
        rest = _REQUEST.sub("", " ".join(_GAP.sub(" ", rest).split()))
    return " ".join(_QUOTES.sub("", rest).split()) or None
