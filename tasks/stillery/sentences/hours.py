"""Find parts of the day and clock times in a sentence."""

import re
from collections.abc import Iterator

from stillery.sentences.periods import COUNTS
from stillery.sentences.sentence import DASH, PICTURES, TAKEN, Sentence

# In hours. Past 24 is the next day.
_PARTS = {
    "early morning": (4, 9),
    "late morning": (10, 12),
    "morning": (5, 12),
    "lunchtime": (11.5, 14.5),
    "early afternoon": (12, 15),
    "late afternoon": (15, 18),
    "afternoon": (12, 18),
    "early evening": (17, 20),
    "late evening": (20, 24),
    "evening": (17, 23),
    "late night": (22, 29),
    "night": (20, 29),
    "daytime": (7, 19),
}
# "Friday night" begins with the evening.
_NIGHT_OF_A_DAY = (18, 29)
_DAY_MIN = 24 * 60
_AT_MIN, _AROUND_MIN = 30, 60

_PART = (
    r"(?:(?:early|late) (?:in the |at )?)?"
    r"(?:(?:morning|afternoon|evening|night)s?|night-?time|lunch ?time|daytime)\b"
)
_DAY_PARTS = re.compile(
    rf"\b(?P<lead>(?:(?:in|during|on|from) the|at|by|during|every|each) )?"
    rf"(?P<all>{_PART}(?:(?:,| and| or) (?:in the |at )?{_PART})*)(?!['-])",
    re.IGNORECASE,
)
_HALF = r"(?: ?[ap]\.?m\b\.?)"
_TIME = (
    rf"(?:(?:\d\d?(?::[0-5]\d(?::[0-5]\d)?|\.[0-5]\d(?={_HALF}))?|{'|'.join(COUNTS)})"
    rf"(?: o'?clock)?{_HALF}?|noon|midday|midnight)"
)
_CLOCK = re.compile(
    r"(?<![\w:.$€£-])"
    r"(?:(?P<lead>(?:at )?(?:around|about)|at|between|from|after|since|before|until) )?"
    rf"(?P<first>{_TIME})(?:(?P<link> ?{DASH} ?| (?:to|until|till|and) )(?P<last>{_TIME}))?"
    r"(?P<part> in the (?:morning|afternoon|evening)| at night)?(?![\w:-])",
    re.IGNORECASE,
)

Span = tuple[int, int]


def read_hours(sentence: Sentence) -> None:
    """After the days, since a night that is given a day runs into the next."""
    has_day = sentence.has("dates", "weekday")
    parts = list(_day_parts(sentence, has_day))
    clocks = [
        (match, spans)
        for match in _CLOCK.finditer(sentence.unread)
        if (spans := _clock_spans(sentence, match, " ".join(part[0] for part, _ in parts)))
    ]
    for match, spans in clocks or parts:
        values = [_written(span, has_day) for span in spans]
        label = " or ".join(values).replace("+1", " the next day")
        sentence.take(*match.span(), "hours", values, label)
    # In "Monday morning at 9", the morning has only said which 9.
    for match, _ in parts if clocks else ():
        if TAKEN not in sentence.unread[slice(*match.span())]:
            sentence.take(*match.span(), "hours", [], "")


def _day_parts(sentence: Sentence, has_day: bool) -> Iterator[tuple[re.Match[str], list[Span]]]:
    for match in _DAY_PARTS.finditer(sentence.unread):
        words, (start, end) = match["all"].lower(), match.span()
        follows_day = not match["lead"] and sentence.unread[:start].rstrip().endswith(TAKEN)
        # "Morning coffee" and "movie night" are things.
        is_time = match["lead"] or re.search(r"s$|time$|\b(?:the|at)\b", words)
        is_time = is_time and (match["lead"] or words[-1] != "s" or not sentence.before(start))
        names_pictures = re.fullmatch(PICTURES, sentence.after(end), re.IGNORECASE)
        is_plain = sentence.is_alone(start, end) or (names_pictures and not sentence.before(start))
        if follows_day or is_plain or (is_time and sentence.is_complete(end)):
            spans = []
            for part in re.findall(_PART, words):
                name = re.sub(r"in the |\bat |s$|(?<=night)-?time|(?<=lunch) ", "", part)
                hours = _PARTS.get(name) or _PARTS[name.split()[-1]]
                hours = _NIGHT_OF_A_DAY if name == "night" and has_day else hours
                spans.append((int(60 * hours[0]), int(60 * hours[1])))
            yield match, spans


def _clock_spans(sentence: Sentence, match: re.Match[str], day_parts: str) -> list[Span]:
    lead, first, last, link = (
        (match[name] or "").lower() for name in ("lead", "first", "last", "link")
    )
    said, part = f"{first} {last}", (match["part"] or day_parts).lower()
    is_complete = sentence.is_complete(match.end())
    if re.search("noon|midday|midnight", said):
        is_meant = sentence.is_alone(*match.span()) or (is_complete and bool(lead or last))
    elif re.search(_HALF, said):
        is_meant = bool(lead or re.search(r"\d", said))
    elif ":" in said or "clock" in said:
        is_meant = bool(lead or last) or sentence.unread[: match.start()].rstrip()[-1:] == TAKEN
    else:
        is_meant = bool(lead and part and is_complete)
    if not is_meant or (link == " and " and lead not in {"between", "at"}):
        return []
    starts, ends = _minutes(first, part), _minutes(last or first, part)
    if not (starts and ends):
        return []
    if last and (link != " and " or lead == "between"):
        # Of the ways to read "9 to 5pm", the shortest; and of equals, the one in waking hours.
        spans = [
            (start, start + ((end - start) % _DAY_MIN or _DAY_MIN))
            for start in starts
            for end in ends
        ]
        return [min(spans, key=lambda span: (span[1] - span[0], span[0] < 7 * 60))]
    at = starts[-1] if starts[0] < 7 * 60 else starts[0]
    if lead in {"after", "since", "from"}:
        return [(0, int(60 * _PARTS["morning"][0])) if first == "midnight" else (at, _DAY_MIN)]
    if lead in {"before", "until"}:
        return [(0, at or _DAY_MIN)]
    reach = _AROUND_MIN if "around" in lead or "about" in lead else _AT_MIN
    times = [_DAY_MIN] if first == "midnight" else dict.fromkeys(starts + ends)
    return [(max(time - reach, 0), time + reach) for time in times]


def _minutes(time: str, part: str) -> list[int]:
    """Since midnight: two if it could be in either half of the day, and none if it is no time."""
    if time in {"noon", "midday", "midnight"}:
        return [0 if time == "midnight" else 12 * 60]
    numbers = re.findall(r"\d+", time) or [COUNTS.index(re.findall("|".join(COUNTS), time)[0]) + 1]
    hour, minute = (int(number) for number in [*numbers, 0][:2])
    half = re.search(r"([ap])\.?m\.?$", time)
    if hour > 12 or (time[0] == "0" and not half):
        return [hour % 24 * 60 + minute] if hour <= 24 else []
    early = hour % 12 * 60 + minute
    if half:
        return [early + 12 * 60 * (half[1] == "p")]
    if part:
        is_early = "morning" in part or ("night" in part and hour % 12 < 5)
        return [early + 12 * 60 * (not is_early)]
    return [early, early + 12 * 60]


def _written(span: Span, has_day: bool) -> str:
    """As the filter `hours` takes it."""
    start, end = span
    ends = (start, end - _DAY_MIN * (end > _DAY_MIN))
    next_day = "+1" if has_day and end > _DAY_MIN else ""
    return "-".join(f"{time // 60:02}:{time % 60:02}" for time in ends) + next_day
