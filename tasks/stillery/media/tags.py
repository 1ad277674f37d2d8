"""The words and the rating that people have put in a file, less what devices put there."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Literal

from stillery.media.stamps import as_number

Field = Literal["keyword", "title", "description", "person", "rating", "percent"]
# One thing that a file says, as its metadata has it. Any value may be of the wrong type.
Tag = tuple[Field, object]

FIELDS = ("keyword", "title", "description", "person")
# For each field of a file: some 10,000 keywords, or 40 pages of description.
MAX_CHARACTERS = 100_000

# IPTC cuts a text off at 32 bytes or more, where XMP has all of it.
_SHORTEST_CUT = 30
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]+")
_WORD = re.compile(r"[^\W_]+")
_MAKERS = (
    "olympus|om|sony|samsung|(?:konica )?minolta|konica|kodak|sanyo|nikon|canon|pentax|fujifilm|"
    "casio|ricoh|panasonic|leica|lg|ge|hp|benq|jvc|vivitar|toshiba|traveler|medion"
)
_BOILERPLATE = re.compile(
    "|".join(
        (
            rf"(?:(?:{_MAKERS}) )?digital (?:still |video )?camera(?: \S*\d\S*)?",
            rf"(?:{_MAKERS}) (?:dsc|csc|camera(?: pictures)?|digital (?:still |video )?camera .*)",
            r"default|untitled|none|null|unknown|binary comment|my beautiful picture|samsung",
            r"(?:image|picture|photo)?[ _]?(?:title|description)|jpeg image|camera|dc[fp] ?1\.0",
            r"exif_jpeg\w*|smacap_\w+|<.*(?:samsung|digimax|kenox).*>|maker:.*date:.*",
            # Huawei's shooting modes.
            r"dav|sdr|cof|mde|ptr|btr|bty|bst|edf|rpt|rbt|fbt|nor|r?hdr(?:pl)?|oz(?:nor|edf)\w*",
            r"(?:created|processed|made|edited) with (?:the )?(?:gimp|vsco|snapseed|moldiv).*",
            # A file's name, a card's folder, or a list of settings.
            r"dcim[\\/].*|[^ ]+\.(?:jpe?g|heic|png|tiff?|dng|mov|mp4|avi)",
            r"(?:img|dsc[nf]?|vid|mvi|pxl|dji|gopr|pict|imgp)[_-]?\d[\d_-]*",
            r"(?:\w+=[^ ,;]*[,; ]+){2}.*",
        )
    ),
    re.IGNORECASE,
)
# What photo managers write for a face that has no name.
_NOBODY = re.compile(r"unknown|unconfirmed|ignored|unnamed|f{16}", re.IGNORECASE)


def as_json(tags: Iterable[Tag], device: Iterable[str | None] = ()) -> str:
    """Each field's texts, and the first `rating`. The names of the `device` describe nothing."""
    texts: dict[str, dict[str, str]] = {}
    room, ratings = dict.fromkeys(FIELDS, MAX_CHARACTERS), []
    for field, value in tags:
        if field in ("rating", "percent"):
            ratings.append(_stars(value, field == "percent"))
        elif (text := _text(value)[: room[field]]) and _has_words(field, text, device):
            own, folded = texts.setdefault(field, {}), text.casefold()
            is_cut = len(text) >= _SHORTEST_CUT and any(one.startswith(folded) for one in own)
            if folded not in own and not is_cut:
                own[folded] = text
                room[field] -= len(text)
    found: dict[str, object] = {field: list(own.values()) for field, own in texts.items()}
    if (rating := next((stars for stars in ratings if stars is not None), None)) is not None:
        found["rating"] = rating
    return json.dumps(found, ensure_ascii=False) if found else "{}"


def keywords(value: object, separators: str) -> Iterator[Tag]:
    """Those of a list that is written as one text, or the levels of a hierarchical keyword."""
    return (("keyword", part) for part in re.split(f"[{separators}]", _text(value)))


def _text(value: object) -> str:
    if isinstance(value, bytes):
        value = _decoded(value.partition(b"\0")[0])
    if not isinstance(value, str):
        return ""
    return unicodedata.normalize("NFC", _BLANKS.sub(" ", value).strip())


def _decoded(data: bytes) -> str:
    if data.isascii():
        return data.decode()
    # Few files need this import.
    from stillery.media.text import decoded

    return decoded(data)


def _has_words(field: str, text: str, device: Iterable[str | None]) -> bool:
    if field == "keyword":
        return True
    if field == "person":
        return not _NOBODY.fullmatch(text)
    own = set(_WORD.findall(" ".join(filter(None, device)).casefold()))
    is_device = own.issuperset(_WORD.findall(text.casefold()))
    return not (is_device or _BOILERPLATE.fullmatch(text[:200]))


def _stars(value: object, is_percent: bool) -> int | None:
    """From -1, for a rejected photo, to 5. Windows writes 1 to 5 stars as 1, 25, 50, 75 and 99."""
    number = None if isinstance(value, bool) else as_number(value)
    if number is None:
        return None
    if is_percent:
        return (round(number / 25) + 1 if number else 0) if 0 <= number <= 100 else None
    if number in (-1, 0xFFFF):  # EXIF has no sign.
        return -1
    return int(number + 0.5) if 0 <= number <= 5 else None
