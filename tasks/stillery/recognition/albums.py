"""Tell the name that someone gave an album from the folders that cameras and programs make."""

import calendar
import re
from functools import lru_cache

from stillery.recognition.zero_shot import built_in_words

_WORD = re.compile(r"[^\W_]+")
_DATE = re.compile(r"^[\d\W_]*\d{4}(?:[-_.]?\d\d){1,2}(?![^\W_])[\W_]*")
_NUMBER = re.compile(r"\d+(?:st|nd|rd|th)?")
_LONGEST = 60
_MONTHS = {name.lower() for name in (*calendar.month_name, *calendar.month_abbr)}
_CONTAINERS = _MONTHS | {*built_in_words("names.toml")["containers"]}


@lru_cache(maxsize=1024)
def album_name(folder: str, owner: str) -> str | None:
    """The last part of `folder` without a leading date, if it reads like a title."""
    above, _, name = folder.rpartition("/")
    text = " ".join(_DATE.sub("", name).replace("_", " ").split())
    words = [word for word in _WORD.findall(text.casefold()) if not _NUMBER.fullmatch(word)]
    is_code = any(character.isdigit() for word in words for character in word)
    # One word at the top is as likely a person or a device as an occasion.
    is_lone = not above and len(name.split()) == 1 and text == name.replace("_", " ")
    says_nothing = all(word in _CONTAINERS or (len(word) < 3 and word.isascii()) for word in words)
    is_title = not (is_code or is_lone or says_nothing or name == owner or len(text) > _LONGEST)
    return text if is_title else None
