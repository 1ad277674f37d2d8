"""What the name of a top-level folder suggests."""

import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from importlib.resources import files

from stillery.ingest.owners import NAMES_NOBODY
from stillery.ingest.towns import city_names

_NUMBERED = re.compile(r"([^\W\d_]*)[-_ ]?(?:\d{1,3}|(?<![^\W_])[a-z])")
# A login such as `maria_2015` has no space.
_WITH_YEAR = re.compile(r".* \(?(?:19|20)\d\d\b.*")
_POSSESSIVE = re.compile(r"['\u2019]s\b")
_LONG_WORD = 7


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
