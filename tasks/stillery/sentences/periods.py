"""What the name of one day, month, season or year stands for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.parser import parserinfo
from dateutil.relativedelta import relativedelta

from stillery.support.wording import date_range

_NAMES = parserinfo()
MONTH = "(?:{})".format("|".join(name.lower() for names in _NAMES.MONTHS for name in names[::-1]))
WEEKDAY = "(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
SHORT_WEEKDAY = "(?:mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)"
SEASON = "(?:spring|summer|autumn|fall|winter)"
YEAR = r"(?:(?:19|20)\d\d)"
COUNTS = "one two three four five six seven eight nine ten eleven twelve".split()

_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
).split()
DAY = rf"(?:(?:the )?(?:\d\d?(?:st|nd|rd|th)?(?!\d)|(?:{'|'.join(_ORDINALS)})(?= of)))"
_FEASTS = {
    "christmas eve": (12, 24),
    "christmas day": (12, 25),
    "boxing day": (12, 26),
    "new year'?s eve": (12, 31),
    "new year'?s day": (1, 1),
    "valentine'?s day": (2, 14),
}
_FIRST_MONTHS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_COUNT = rf"(?:\d{{1,3}}|an?|{'|'.join(COUNTS)})"
_UNIT = "(?:day|week|fortnight|month|year)"
_OF_YEAR = rf"(?:,? (?:of |in )?(?:{YEAR}|(?:last|this) year|'\d\d))?"
_THIRD = "(?:(?:early|mid|late|(?:the )?(?:start|beginning|middle|end) of)[ -])?"
_NAMED_DAY = rf"(?:(?:{WEEKDAY}|{SHORT_WEEKDAY}),? )?"
_RELATIVE = (
    r"(?:the day before )?yesterday|today|last(?= night\b)|this(?= (?:morning|afternoon|evening)\b)"
    rf"|(?:the )?(?:last|past) {_COUNT} {_UNIT}s|(?:the last|(?:the |this )?past) {_UNIT}"
    rf"|{_COUNT} {_UNIT}s? ago"
    rf"|(?:last|this) (?:weekend|week|month|year|{WEEKDAY}|{MONTH}|{SEASON})"
)
PERIOD = (
    rf"(?:{_RELATIVE}|{YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]{YEAR}"
    rf"|{YEAR}[-/](?:0[1-9]|1[0-2])(?!\d)|(?:0?[1-9]|1[0-2])/{YEAR}|\d\d?-{MONTH}-{YEAR}"
    rf"|(?:{_NAMED_DAY}(?:{DAY}\.? ?(?:of )?{MONTH}|{MONTH}\.? {DAY}(?![:.]\d| ?[ap]\.?m\b))"
    rf"|{'|'.join(_FEASTS)}|{_THIRD}{MONTH}|(?:the )?(?:early |late )?{SEASON}){_OF_YEAR}"
    rf"|(?:the )?(?:(?:19|20)\d0|(?<=the )[3-9]0)'?s|{_THIRD}{YEAR})"
)
# A leap year, in which every day that recurs exists.
_ANY_YEAR = 4


@dataclass(frozen=True)
class Period:
    """Both ends are included. One that comes every year is placed in `_ANY_YEAR`."""

    first: date
    last: date

    @property
    def is_yearly(self) -> bool:
        return self.first.year <= _ANY_YEAR + 1 and self.first != date.min

    def in_year(self, year: int) -> "Period":
        shift = relativedelta(years=year - self.first.year)
        return Period(self.first + shift, self.last + timedelta(1) + shift - timedelta(1))

    def latest(self, by: date) -> "Period":
        """The last time that it began, up to some day."""
        if not self.is_yearly:
            return self
        return self.in_year(by.year - (self.in_year(by.year).first > by))

    @property
    def value(self) -> str:
        """As the filter `dates` takes it."""
        form = "%m-%d" if self.is_yearly else "%Y-%m-%d"
        days = dict.fromkeys((self.first, self.last))
        if self.is_yearly and self.last == date(_ANY_YEAR + 1, 2, 28):
            return f"{self.first:{form}}..02-29"
        return "..".join("" if day in (date.min, date.max) else f"{day:{form}}" for day in days)

    @property
    def label(self) -> str:
        first, last = self.first, self.last
        if first == date.min:
            return f"up to {date_range(last, last)}"
        if last == date.max:
            return f"from {date_range(first, first)}"
        if first.day > 1 or (last + timedelta(1)).day > 1:
            words = date_range(first, last)
        else:
            is_years = (first.month, last.month) == (1, 12) and not self.is_yearly
            names = (f"{'' if is_years else f'{day:%B} '}{day.year}" for day in (first, last))
            words = " \N{EN DASH} ".join(dict.fromkeys(names))
        return re.sub(r"(?<=[a-z]) \d\b", "", words) + " of any year" if self.is_yearly else words


def periods_named(words: str, today: Callable[[], date], is_south: bool) -> list[Period]:
    """For words that match `PERIOD`: two if they can be read both ways, none if no such day is."""
    words = words.lower()
    try:
        if re.fullmatch(_RELATIVE, words) or words in {"last", "this"}:
            return [_relative(words, today(), is_south)]
        return _absolute(words, today, is_south)
    except (ValueError, OverflowError):
        return []


def weekday_of(name: str) -> int:
    """From 0 for Monday."""
    return int(_NAMES.weekday(name[:3]))


def _absolute(words: str, today: Callable[[], date], is_south: bool) -> list[Period]:
    if match := re.search(r"(\d*0)'?s$", words):
        return [_months(int(match[1].rjust(4).replace("  ", "19")), 1, 120)]
    if re.fullmatch(r"\d+([-/.]\d+)+", words):
        return _numeric(words)
    year = _ANY_YEAR
    if match := re.search(rf"({YEAR})$|'(\d\d)$|(last|this) year$", words):
        full, short, relative = match.groups()
        words, year = words[: match.start()], int(full or today().year - (relative == "last"))
        year -= (year - int(short)) % 100 if short else 0
    for feast, (month, day) in _FEASTS.items():
        if re.match(feast, words):
            return [_day(date(year, month, day))]
    if match := re.search(SEASON, words):
        month = (_FIRST_MONTHS[match[0]] + 6 * is_south - 1) % 12 + 1
        # The winter of a year may be the one that ends in it, or the one that begins in it.
        years = [year - 1, year][: 1 if year == _ANY_YEAR else 2] if month == 12 else [year]
        return [_third(_months(one, month, 3), words) for one in years]
    if not (match := re.search(rf"(?<![a-z]){MONTH}\b", words)):
        return [_third(_months(year, 1, 12), words)]
    month = _NAMES.month(match[0])
    if named := re.search(rf"\d+|\b(?:{'|'.join(_ORDINALS)})\b", words):
        number = int(named[0]) if named[0].isdigit() else _ORDINALS.index(named[0]) + 1
        return [_day(date(year, month, number))]
    return [_third(_months(year, month, 1), words)]


def _numeric(words: str) -> list[Period]:
    numbers = [int(part) for part in re.split("[-/.]", words)]
    if len(numbers) == 2:
        return [_months(max(numbers), min(numbers), 1)]
    if numbers[0] > 31:
        return [_day(date(*numbers))]
    one, other, year = numbers
    # With points the day comes first everywhere. Otherwise that depends on the country.
    orders = [(other, one)] if "." in words else sorted({(one, other), (other, one)})
    return [_day(date(year, month, day)) for month, day in orders if month <= 12]


def _relative(words: str, today: date, is_south: bool) -> Period:
    days_ago = {"today": 0, "this": 0, "yesterday": 1, "last": 1, "the day before yesterday": 2}
    if words in days_ago:
        return _day(today - timedelta(days_ago[words]))
    *others, name = words.removesuffix(" ago").split()
    is_last = others == ["last"]
    if re.fullmatch(WEEKDAY, name):
        return _day(today - timedelta((today.weekday() - weekday_of(name) - is_last) % 7 + is_last))
    if name == "weekend":
        back = (today.weekday() - 5) % 7
        saturday = today - timedelta(back + 7 * (is_last and back < 2))
        return Period(saturday, saturday + timedelta(1))
    if not re.fullmatch(_UNIT, unit := name.removesuffix("s")):
        (yearly,) = _absolute(name, lambda: today, is_south)
        latest = yearly.latest(today)
        return yearly.in_year(latest.first.year - (is_last and latest.last >= today))
    word = others[-1]
    count = int(word) if word.isdigit() else COUNTS.index(word) + 1 if word in COUNTS else 1
    span = relativedelta(**{"weeks": 2 * count} if unit == "fortnight" else {f"{unit}s": count})
    if not words.endswith(" ago") and others not in (["last"], ["this"]):
        return Period(today - span, today)
    day = today if others == ["this"] else today - span
    if unit in {"month", "year"}:
        return _months(day.year, day.month, 1) if unit == "month" else _months(day.year, 1, 12)
    monday = day - timedelta(day.weekday())
    return _day(day) if unit == "day" else Period(monday, monday + timedelta(6))


def _day(day: date) -> Period:
    return Period(day, day)


def _months(year: int, month: int, count: int) -> Period:
    first = date(year, month, 1)
    return Period(first, first + relativedelta(months=count, days=-1))


def _third(period: Period, words: str) -> Period:
    """Such as "early July". The parts overlap, since people draw the lines differently."""
    reach = (period.last - period.first) * 0.6
    if re.search(r"\b(?:early|start|beginning)\b", words):
        return Period(period.first, period.last - reach)
    if re.search(r"\b(?:late|end)\b", words):
        return Period(period.first + reach, period.last)
    if re.search(r"\bmid", words):
        return Period(period.first + reach / 2, period.last - reach / 2)
    return period
