"""Fill the site's templates. All text from the archive is escaped."""

from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from stillery.support.hashing import digest
from stillery.support.wording import amount, listed

# Raise it when code, and not a template, changes what a page or its pictures show.
_VERSION = 1
_PACKAGE = Path(__file__).parents[1]
COVER_SIZE = (240, 180)
COVERS_PER_ROW = 6

_UNITS = {"y": 365 * 86_400, "d": 86_400, "h": 3600, "min": 60, "s": 1}


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(**values).encode()


def duration(seconds: float) -> str:
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min" if minutes else "a moment"


def exact_duration(seconds: float) -> str:
    """To the second, or finer if it is short, without its sign."""
    if abs(seconds) < 10:
        return f"{round(abs(seconds), 2):g} s"
    parts, rest = [], round(abs(seconds))
    for unit, length in _UNITS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(f"{count}\N{NO-BREAK SPACE}{unit}")
    return " ".join(parts)


def position(seconds: float) -> str:
    """A time in a video, as players show it."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


def page_name(stem: str, part: int) -> str:
    """A list that is too long for one page is cut into parts, which count from 0."""
    return f"{stem}_{part + 1}.html" if part else f"{stem}.html"


def page_title(page: str, pattern: str = "%A, {day} %B %Y") -> str:
    """A day's page is named by its date, with a part number from the second part on."""
    name, _, part = page.partition("_")
    suffix = f", part {part}" if part else ""
    if not name[0].isdigit():
        return f"Undated{suffix}"
    day = date.fromisoformat(name)
    return day.strftime(pattern.format(day=day.day)) + suffix


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(sorted(_PACKAGE.glob("*/templates"))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=duration,
        exact_duration=exact_duration,
        percent="{:.0%}".format,
        position=position,
        counted=amount,
        listed=listed,
        page_title=page_title,
    )
    environment.globals["covers_per_row"] = COVERS_PER_ROW
    return environment


@cache
def design() -> str:
    """A fingerprint of how pages are made, so that they are written again when that changes."""
    return digest(
        _VERSION, [path.read_text("utf-8") for path in sorted(_PACKAGE.glob("*/templates/*"))]
    )
