"""What a folder's name suggests: an album, with or without a title, or a person."""

import calendar
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.resources import files

from stillery.ingest.owners import NAMES_NOBODY
from stillery.ingest.towns import city_names

_NUMBERED = re.compile(r"([^\W\d_]*)[-_ ]?(?:\d{1,3}|(?<![^\W_])[a-z])")
# A login such as `maria_2015` has no space.
_WITH_YEAR = re.compile(r".* \(?(?:19|20)\d\d\b.*")
_POSSESSIVE = re.compile(r"['\u2019]s\b")
_LEADING_DATE = re.compile(r"^[\d\W_]*\d{4}(?:[-_.]?\d\d){1,2}(?![^\W_])[\W_]*")
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th)?")
_MONTHS = {name.lower() for name in (*calendar.month_name, *calendar.month_abbr)}
_LONG_WORD = 7
_LONGEST_TITLE = 60


class Named(Enum):
    ALBUM = auto()
    # For a place or a year, as some people and logins are too.
    LIKELY_ALBUM = auto()
    UNKNOWN = auto()
    PERSON = auto()


def named(folder: str) -> Named:
    if re.fullmatch(NAMES_NOBODY, folder):
        return Named.ALBUM
    text = _plain(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", folder))
    words = re.findall(r"[^\W\d_]+", _POSSESSIVE.sub("", text))
    if any(_is_in("topics", word) for word in words) or any(map(text.__contains__, _parts())):
        return Named.ALBUM
    rest = [word for word in words if not _is_in("containers", word)]
    if (words and not rest) or _series(folder) in _listed("numbered"):
        return Named.ALBUM
    has_name = any(word in _listed("people") for word in rest)
    has_year = _WITH_YEAR.fullmatch(text)
    if has_name or _POSSESSIVE.search(text) or _series(folder) is not None:
        return Named.UNKNOWN if has_year else Named.PERSON
    is_likely = has_year or " ".join(rest) in _places()
    return Named.LIKELY_ALBUM if is_likely else Named.UNKNOWN


@lru_cache(maxsize=1024)
def album_name(folder: str, owner: str) -> str | None:
    """The last part of `folder` without a leading date, if it reads like a title."""
    above, _, name = folder.rpartition("/")
    text = " ".join(_LEADING_DATE.sub("", name).replace("_", " ").split())
    words = [word for word in re.findall(r"[^\W_]+", _plain(text)) if not _NUMBER.fullmatch(word)]
    is_code = _series(name) is not None or any(map(str.isdigit, "".join(words)))
    # One word at the top is as likely a person or a device as an occasion.
    is_lone = not above and len(name.split()) == 1 and text == name.replace("_", " ")
    says_nothing = all(
        _is_in("containers", word) or word in _MONTHS or (len(word) < 3 and word.isascii())
        for word in words
    )
    is_title = not (is_code or is_lone or says_nothing or name == owner)
    return text if is_title and len(text) <= _LONGEST_TITLE else None


def have_codes(folders: Iterable[str]) -> bool:
    """Whether some are numbered as participants and cameras are."""
    series = Counter(_series(one) for one in folders if not re.fullmatch(NAMES_NOBODY, one))
    return any(series[stem] > 1 for stem in series.keys() - {None} - _listed("numbered"))


def _series(folder: str) -> str | None:
    match = _NUMBERED.fullmatch(_plain(folder))
    return match[1] if match else None


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _is_in(kind: str, word: str) -> bool:
    return word in _listed(kind) or word.removesuffix("s") in _listed(kind)


@cache
def _listed(kind: str) -> frozenset[str]:
    lists = tomllib.loads(files("stillery.ingest").joinpath("folder_words.toml").read_text("utf-8"))
    return frozenset(_plain(lists[kind]).split())


@cache
def _parts() -> list[str]:
    """The topics that count within a word, as in Kindergeburtstag or 家族写真."""
    return [
        word
        for word in _listed("topics")
        if len(word) >= _LONG_WORD or unicodedata.east_asian_width(word[0]) == "W"
    ]


@cache
def _places() -> set[str]:
    return set(map(_plain, city_names()))
