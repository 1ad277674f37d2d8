"""Find dates, ranges of them and days of the week in a sentence.

Date libraries take "a march", "may" and "2000 people" for dates, so a word that has another
meaning counts here only where the words around it settle that.
"""

import calendar
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from stillery.sentences.periods import (
    DAY,
    MONTH,
    PERIOD,
    SEASON,
    SHORT_WEEKDAY,
    WEEKDAY,
    YEAR,
    Period,
    periods_named,
    weekday_of,
)
from stillery.sentences.sentence import DASH, Sentence

_TO = rf"(?: ?{DASH} ?| (?:to|until|till|through|thru) )"
_JOIN = rf"(?:{_TO}|,? (?:and|or|&) |, )"
_LEAD = r"(?:back in|in|on|during|from|of|for|over|at|between|since|after|before|until|till|up to)"
_DATES = re.compile(
    rf"(?<![\w$€£#/.:-])(?:(?P<lead>{_LEAD}) )?(?P<all>"
    rf"(?:(?P<day>{DAY})(?P<link>{_TO}| and | or )(?={DAY} (?:of )?{MONTH}\b))?"
    rf"(?P<periods>{PERIOD}(?:{_JOIN}{PERIOD}\b)*))"
    r"(?P<own>'s)?(?![\w%]|[-/.:']\w)",
    re.IGNORECASE,
)
# As in "July 3-9, 2019".
_DAYS_OF_MONTH = re.compile(
    rf"\b(?:{_LEAD} )?({MONTH})\.? ({DAY}){_TO}({DAY})(?! {MONTH}\b| ?[ap]\.?m\b|:)(,? {YEAR})?\b",
    re.IGNORECASE,
)
_ONE_WEEKDAY = rf"(?:(?:{WEEKDAY}|weekend|weekday|workday)s?|{SHORT_WEEKDAY})\b"
_WEEKDAYS = re.compile(
    r"\b(?:(?P<lead>(?:on|at|over|during|from|between|every|each)(?: an?| the)?) )?"
    rf"(?P<all>{_ONE_WEEKDAY}(?:{_JOIN}(?:on )?{_ONE_WEEKDAY})*)(?P<own>'s)?(?!['-])",
    re.IGNORECASE,
)
_DAY_PART = re.compile(r" (?:(?:morning|afternoon|evening|night)s?|lunchtime)\b", re.IGNORECASE)
# After these, a word is a thing or a person, and a number is a label.
_NOT_BEFORE_A_TIME = frozenset(
    "a an the my our your his her their with and aunt auntie uncle grandma little baby happy "
    "room number no flight route bus model class page about over than".split()
)
_DAY = timedelta(1)


@dataclass(frozen=True)
class Calendar:
    """What dates mean in one store. Each is worked out only for a sentence that needs it."""

    today: Callable[[], date]
    has_year: Callable[[int], bool]
    is_south: Callable[[], bool]

    def periods(self, words: str) -> list[Period]:
        is_south = bool(re.search(SEASON, words, re.IGNORECASE)) and self.is_south()
        return periods_named(words, self.today, is_south)


def read_dates(sentence: Sentence, known: Calendar) -> None:
    def take(match: re.Match[str], periods: list[Period]) -> None:
        values, labels = [one.value for one in periods], [one.label for one in periods]
        sentence.take(*match.span(), "dates", values, " or ".join(labels))

    for match in _DAYS_OF_MONTH.finditer(sentence.unread):
        month, first, last, year = match.groups("")
        ends = [known.periods(f"{month} {day}{year}") for day in (first, last)]
        if all(ends) and (periods := _between(*ends)):
            take(match, periods)
    for match in _DATES.finditer(sentence.unread):
        if _is_a_date(sentence, match, known) and (periods := _periods(match, known)):
            take(match, periods)
    for match in re.finditer(r"\btonight\b", sentence.unread, re.IGNORECASE):
        # Its "night" is left for the hours.
        today = Period(known.today(), known.today())
        sentence.take(match.start(), match.start() + 2, "dates", [today.value], today.label)


def read_weekdays(sentence: Sentence) -> None:
    for match in _WEEKDAYS.finditer(sentence.unread):
        words, lead = match["all"].lower(), (match["lead"] or "").lower()
        has_part = bool(_DAY_PART.match(sentence.unread, match.end()))
        is_complete = sentence.is_complete(match.end())
        if re.fullmatch(SHORT_WEEKDAY, words):
            is_meant = has_part or (lead == "on" and is_complete)
        elif lead:
            is_meant = has_part or is_complete or lead in {"on", "every", "each"}
        else:
            is_thing = sentence.before(match.start()).lower() in _NOT_BEFORE_A_TIME
            is_said = is_complete or bool(match["own"]) or words == "weekday"
            is_meant = has_part or (is_said and not is_thing)
        if is_meant:
            names = [calendar.day_name[day] for day in _weekdays(words, lead == "between")]
            sentence.take(*match.span(), "weekday", names, ", ".join(names))


def _weekdays(words: str, is_range: bool) -> list[int]:
    days: list[int] = []
    for link, name in re.findall(rf"({_TO})?\b({_ONE_WEEKDAY})", words):
        if name.startswith(("week", "work")):
            days += [5, 6] if name.startswith("weekend") else range(5)
        elif days and (link or is_range):
            days += [(days[-1] + n + 1) % 7 for n in range((weekday_of(name) - days[-1]) % 7)]
        else:
            days.append(weekday_of(name))
    return list(dict.fromkeys(days))


def _is_a_date(sentence: Sentence, match: re.Match[str], known: Calendar) -> bool:
    words, lead, (start, end) = match["all"].lower(), (match["lead"] or "").lower(), match.span()
    is_complete, is_alone = sentence.is_complete(end), sentence.is_alone(start, end)
    has_lead = lead not in {"", "of", "for", "at", "on", "over"}
    before = sentence.before(start)
    # "Yesterday's dinner" has a date, and "April's dog" an owner.
    if match["own"] and " " not in words:
        return words in {"yesterday", "today"}
    is_label = not lead and before.lower() in _NOT_BEFORE_A_TIME
    if re.fullmatch(rf"{YEAR}(?:{_JOIN}{YEAR})*", words):
        if is_alone or (has_lead and is_complete):
            return True
        # "2000 people" is a count, "a 1967 Mustang" a model, and "Peugeot 2008" may well be one.
        is_count = re.fullmatch(r"\w+s|people|men|women|children|feet|\w\w?", sentence.after(end))
        is_label |= bool(lead) and not has_lead and before.lower() != "best"
        is_placed = is_complete or not (is_count or before)
        return is_placed and not is_label and known.has_year(int(words[:4]))
    if re.fullmatch(rf"(?:the )?{SEASON}|(?:the )?\d+'?s", words):
        return (has_lead and is_complete) or (is_alone and words[-1] == "s")
    if re.fullmatch(MONTH, words):
        is_capitalised = sentence.is_capitalised(match.start("all"))
        if is_alone and len(words) > 2 and words not in {"march", "may", "mar", "jan"}:
            return True
        if has_lead:
            return is_complete or (is_capitalised and not sentence.after(end)[:1].isupper())
        if words in {"march", "may"}:
            is_name = before[:1].isupper() or lead
            return match["all"].istitle() and (
                is_alone or (is_complete and start > 0 and not (is_label or is_name))
            )
        if words in {"april", "june", "august"}:
            return is_complete and start > 0 and not (is_label or lead)
        return len(words) > 3 and not is_label
    if re.fullmatch(r"\d+ (?:may|march)|(?:may|march) \d+|(?:this|last) (?:may|march|fall)", words):
        return is_complete or bool(_DAY_PART.match(sentence.unread, end)) or lead == "on"
    # As in "the last day of school".
    return not (re.match("(?:the )?last ", words) and sentence.after(end).lower() == "of")


def _periods(match: re.Match[str], known: Calendar) -> list[Period]:
    lead = (match["lead"] or "").lower()
    # The lookaheads of "last night" need what follows.
    pattern = re.compile(rf"({_JOIN})?({PERIOD})\b", re.IGNORECASE)
    found = pattern.finditer(match.string, match.start("periods"))
    parts = [(one[1] or "", one[2]) for one in found if one.start() < match.end()]
    if match["day"]:
        opening = re.sub(DAY, match["day"], parts[0][1], count=1, flags=re.IGNORECASE)
        parts = [("", opening), (match["link"], parts[0][1]), *parts[1:]]
    named = [known.periods(words) for _, words in parts]
    if not all(named):
        return []
    # A year that is said once holds for all.
    for at in reversed(range(len(named) - 1)):
        if named[at][0].is_yearly and not (later := named[at + 1][-1]).is_yearly:
            named[at] = [named[at][0].latest(later.last)]
    periods = named[0]
    for (link, _), these in zip(parts[1:], named[1:], strict=True):
        if lead == "between" or re.fullmatch(_TO, link, re.IGNORECASE):
            if not (periods := _between(periods, these)):
                return []
        else:
            periods = [*periods, *these]
    if lead not in {"since", "after", "before", "until", "till", "up to"}:
        return periods
    first, last = periods[0].latest(known.today()).first, periods[-1].latest(known.today()).last
    if lead in {"since", "after"}:
        return [Period(first if lead == "since" else last + _DAY, date.max)]
    return [Period(date.min, first - _DAY if lead == "before" else last)]


def _between(starts: list[Period], ends: list[Period]) -> list[Period]:
    start, end = starts[0], ends[-1]
    if end.is_yearly:
        end = end.in_year(start.first.year)
        end = end.in_year(start.first.year + (end.last < start.first))
    return [Period(start.first, end.last)] if start.first <= end.last else []
